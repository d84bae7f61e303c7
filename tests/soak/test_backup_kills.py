"""Kills and cut links during backup, prune and restore. After each, stock restic finds no error,
and every finished backup restores exactly.

BACKUP_KILLS=N sets how many must land in all, and BACKUP_KILL_SEED=N picks others. No guest.
"""

import collections
import hashlib
import itertools
import math
import os
import random
import shutil
import signal
import threading
import time

import pytest

from harness.backup_steps import Stepper
from harness.backup_stories import with_cheap_key
from harness.backup_targets import KINDS, new_repository
from harness.backups import CONFIG, Box
from harness.mounts import remove_scratch_directory, scratch_directory
from harness.process import run
from harness.restic import Restic
from harness.storage_node import CLAIM
from harness.trees import assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root

SEED = int(os.environ.get("BACKUP_KILL_SEED", 0))
# Nine files fill more than a pack, so the first pack is sent while the volume is being read.
FILES, FILE_BYTES, MORE_THAN_A_PACK = 12, 400 * 1024, 9
COMMAND, DAEMON, LINK = "command killed", "daemon killed", "link cut"
BACKUP_STEPS = ("put locks", "put data", "put data", "put index", "put snapshots")
# A stray is a pack that no index has.
PRUNE_STEPS = ("put locks", "delete snapshots", "get data", "delete stray", "put data",
               "put index", "delete index", "delete data")


class Story:
    """One claim, and what each of its finished backups must hold."""

    def __init__(self, box, stepper, repository, scratch, seed):
        self.box, self.stepper, self.repository, self.scratch = box, stepper, repository, scratch
        self.restic = Restic(repository)
        self.chance = random.Random(seed)
        self.finished, self.given_up = {}, set()
        self.numbers = itertools.count()
        self.verified = 0
        box.backup("init")
        box.new_claim("data", size="64Mi", storage_class=box.new_class())
        self.back_up(FILES)

    def change(self, count):
        with self.box.files("data") as directory:
            for number in self.chance.sample(range(FILES), count):
                path = directory / f"part-{number % 3}" / f"file-{number}"
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(self.chance.randbytes(FILE_BYTES))
            self.contents = describe(directory)

    def back_up(self, changed_files):
        self.change(changed_files)
        self.finished[self.box.run_all()["data"]["id"]] = self.contents

    def give_up_old(self, keep):
        """Returns the flags that make a prune forget them."""
        old = list(self.finished)[:-keep]
        self.given_up.update(old)
        return ["--yes", *(word for each in old for word in ("--forget", each))]

    def add_stray(self):
        data = self.chance.randbytes(1000)
        name = hashlib.sha256(data).hexdigest()
        self.repository.write(f"data/{name[:2]}/{name}", data)
        return name

    def note_backups(self):
        """A backup is finished once its file is there, even if the command never said so."""
        present = {name.split("/")[1] for name in self.repository.files("snapshots/")}
        assert self.finished.keys() - present <= self.given_up, "a backup has gone"
        self.finished = {each: self.finished.get(each, self.contents)
                         for each in (*self.finished, *present) if each in present}

    def verify(self):
        """Locks are left for Orlop to clear. restic and Orlop take turns to restore."""
        self.note_backups()
        self.restic.check(lock=False)
        for backup, expected in self.finished.items():
            target = self.scratch / "restored"
            self.verified += 1
            if self.chance.random() < 0.5:
                self.restic.restore(backup, target, "--no-lock")
                assert_same(expected, describe(target / self.box.key("data")))
            else:
                result = self.box.json("restore", "--id", backup, "--to", target)
                assert_same(expected, describe(result["path"]))
            shutil.rmtree(target)

    def interrupt(self, arguments, how, step, number=1, delay=0):
        """Strikes `delay` seconds after the command has taken that step so many times. Returns
        whether that landed."""
        taken, stepper = [], self.stepper
        struck = threading.Event()

        def strike():
            {COMMAND: lambda: stepper.process.signal(signal.SIGKILL), DAEMON: self.box.orlop.kill,
             LINK: lambda: stepper.link.down()}[how]()
            struck.set()

        timer = threading.Timer(delay, strike)

        def on_step(each):
            if each == "delete data" and "delete index" not in taken:
                each = "delete stray"
            # Not the deletion by which a prune tries the target, before it has its lock.
            if each == "put locks" or "put locks" in taken:
                taken.append(each)
                if each == step and taken.count(step) == number:
                    timer.start() if delay else strike()

        with stepper.running(arguments, on_step) as process:
            wait_for("the moment", lambda: struck.is_set() or not process.running, interval=0.02)
            if timer.is_alive():
                timer.join()
            return self.outcome(process, how)

    def cut_transfer(self, arguments, **limit):
        """The server itself sees half a request, or the command half an answer."""
        link = self.stepper.link
        link.cut_after(stay_down=True, **limit)
        with self.stepper.running(arguments) as process:
            wait_for("the cut", lambda: link.is_down or not process.running, interval=0.02)
            return self.outcome(process, LINK)

    def outcome(self, process, how):
        """A cut has landed once the command dials again. Then the link returns, and the command
        must finish, or it stays down until the command is killed."""
        link, expected, landed = self.stepper.link, 0, False
        if how == LINK:
            before = link.connections
            wait_for("a new connection", lambda: link.connections > before or not process.running,
                     interval=0.02)
            landed = link.is_down and process.running
            if landed and self.chance.random() < 0.5:
                expected = process.kill()
            link.mend()
        status = process.wait()
        if how != LINK and status != 0:
            landed = True
            expected = -signal.SIGKILL if how == COMMAND else 1
        if not self.box.orlop.running:
            assert how == DAEMON
            self.box.orlop.start()
        elif how == DAEMON:
            expected = 0
        assert status == expected, self.stepper.output()
        return landed

    def delay(self):
        return self.chance.choice((0, 0, self.chance.uniform(0, 0.03)))

    def backup_round(self, how, step):
        self.change(MORE_THAN_A_PACK)
        arguments = self.box.arguments("run", "--all")
        if step == "transfer":
            landed = self.cut_transfer(
                arguments, sent=self.chance.randrange(10_000, MORE_THAN_A_PACK * FILE_BYTES))
        else:
            landed = self.interrupt(arguments, how, step, delay=self.delay())
        self.verify()
        return landed

    def prune_round(self, how, step):
        self.back_up(FILES // 2)
        self.add_stray()
        arguments = self.box.arguments("prune", *self.give_up_old(keep=self.chance.choice((1, 2))))
        landed = self.interrupt(arguments, how, step, self.chance.choice((1, 1, 2)))
        self.verify()
        return landed

    def restore_round(self, how, step):
        """The claim must appear whole or not at all, and the same command must finish it."""
        box, claim = self.box, f"copy-{next(self.numbers)}"
        backup = self.chance.choice(list(self.finished))
        flags = ["--id", backup, "--claim", box.key(claim), "--yes"]
        arguments = box.arguments("restore", *flags)
        if step == "transfer":
            landed = self.cut_transfer(
                arguments, received=self.chance.randrange(20_000, FILES * FILE_BYTES))
        else:
            landed = self.interrupt(arguments, how, step, self.chance.randint(3, FILES + 2),
                                    self.delay())
        self.verify()
        if claim in (each["metadata"]["name"] for each in box.api.list(CLAIM)):
            assert_same(self.finished[backup], box.describe(claim))
        box.backup("restore", *flags)
        assert_same(self.finished[backup], box.describe(claim))
        box.api.delete(CLAIM, claim)
        return landed

    def plans(self):
        """Without end; each pass has every one. A prune that a person runs needs no daemon."""
        plans = [("backup", COMMAND, step) for step in BACKUP_STEPS]
        plans += [("prune", COMMAND, step) for step in PRUNE_STEPS]
        plans += [("backup", DAEMON, "put data"), ("restore", DAEMON, "get data"),
                  ("restore", COMMAND, "get data")] * 3
        if self.stepper.link:
            plans += [("backup", LINK, step) for step in ("put index", "put snapshots")]
            plans += [("prune", LINK, step) for step in PRUNE_STEPS[3:]]
            plans += [("backup", LINK, "transfer"), ("restore", LINK, "transfer")] * 2
        else:
            plans += [("backup", COMMAND, "write"), ("prune", COMMAND, "write")]
        while True:
            self.chance.shuffle(plans)
            yield from plans

    def finish(self):
        """Whatever the interruptions have left, a backup and a prune clear away."""
        self.back_up(1)
        self.box.backup("prune", *self.give_up_old(keep=1))
        self.verify()
        assert "additional files" not in self.restic.check()
        assert not self.repository.files("locks/") and not self.repository.files("tmp/")
        assert sum(self.repository.files("data/").values()) < 1.5 * FILES * FILE_BYTES
        self.box.backup("check", "--read", "100%")
        wait_for("the store to hold no draft and no snapshot",
                 lambda: self.box.on_disk("incoming") + self.box.on_disk("snapshots") == [])


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def story(kind, make_control_plane, make_orlop, cleanup):
    control_plane, repository = make_control_plane(), with_cheap_key(new_repository(kind))
    stepper = cleanup.enter_context(Stepper(repository))
    orlop = make_orlop(control_plane, config=CONFIG | {"apply": True})
    box = Box(control_plane.new_namespace(), orlop, stepper.repository)
    orlop.config = CONFIG  # the bundles are in place now
    scratch = scratch_directory("restores")
    cleanup.callback(remove_scratch_directory, scratch)
    run("mount", "-t", "tmpfs", "tmpfs", scratch)
    return Story(box, stepper, repository, scratch, f"{SEED} {kind}")


def test_interruptions_harm_no_backup(story, kind, capsys):
    share = len(range(KINDS.index(kind), int(os.environ.get("BACKUP_KILLS", 200)), len(KINDS)))
    landed, missed, started = collections.Counter(), 0, time.monotonic()
    plans = story.plans()
    while landed.total() < share:
        work, how, step = plan = next(plans)
        print(*plan)
        # A prune may have nothing to do at that stage, and a late strike may find the work done.
        for _ in range(3):
            if getattr(story, f"{work}_round")(how, step):
                landed[plan] += 1
                break
            missed += 1
        assert missed <= 10 + share, "too few interruptions land"
        if len(story.finished) > 3:
            story.box.backup("prune", *story.give_up_old(keep=2))
            story.note_backups()
    story.finish()
    with capsys.disabled():
        print(f"\n{kind}, in {time.monotonic() - started:.0f} s: {landed.total()} landed, "
              f"{missed} came too late, {story.verified} backups restored")
        for (work, how, step), count in sorted(landed.items()):
            print(f"  {count:3} {work}, {how} at {step}")


def test_a_prune_may_end_at_any_request(story, kind, capsys):
    """It is killed after each request in turn, and on the REST server also refused from each on."""
    box, stepper, repository = story.box, story.stepper, story.repository
    story.back_up(FILES // 2)
    story.back_up(FILES // 2)
    story.add_stray()
    arguments = box.arguments("prune", *story.give_up_old(keep=1))
    files = {name: repository.read(name) for name in repository.files()}
    finished = story.finished

    def rewind():
        present = repository.files().keys()
        for name in present - files.keys():
            repository.delete(name)
        for name in files.keys() - present:
            repository.write(name, files[name])
        story.finished = finished
        shutil.rmtree(box.orlop.state_dir / "backup")

    def kill_after(count):
        taken = []

        def on_step(step):
            taken.append(step)
            if len(taken) == count:
                stepper.process.signal(signal.SIGKILL)

        with stepper.running(arguments, on_step) as process:
            return process.wait(), taken

    def refuse_from(count):
        stepper.front.inject(skip=count - 1, times=math.inf, status=400)
        status, _ = kill_after(math.inf)
        stepper.front.faults.clear()
        return status

    def recover():
        story.verify()
        box.backup("prune", *story.give_up_old(keep=1))
        assert "additional files" not in story.restic.check()

    rewind()
    status, steps = kill_after(math.inf)
    assert status == 0 and set(steps) >= set(PRUNE_STEPS) - {"delete stray"}, stepper.output()
    for count in range(1, len(steps) + 1):
        print(count, steps[count - 1])
        rewind()
        status, taken = kill_after(count)
        assert status == -signal.SIGKILL, f"{taken}\n{stepper.output()}"
        recover()
        if kind == "rest":
            rewind()
            # The last request only gives the lock back.
            assert refuse_from(count) == (count < len(steps)), stepper.output()
            recover()
    with capsys.disabled():
        print(f"\n{kind}: a prune was ended at each of its {len(steps)} steps")
