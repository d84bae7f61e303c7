"""Orlop beside restic and beside other Orlops, and a target that allows no deletions."""

import math
import subprocess
import threading

import pytest

from harness.backup_steps import Stepper
from harness.backup_stories import (alone_arguments, assert_restores, back_up, closed_window,
                                    started, with_cheap_key, write_files)
from harness.backup_targets import new_repository
from harness.clock import MINUTE
from harness.health import conditions
from harness.links import Front
from harness.restic import Restic
from harness.wait import wait_for

pytestmark = pytest.mark.root

KEEP_ONE = {"keep": 1, "keepDaily": 0, "keepWeekly": 0, "keepMonthly": 0}


@pytest.fixture
def start_restic(cleanup):
    def start(repository, *arguments):
        restic = Restic(repository)
        process = cleanup.enter_context(subprocess.Popen(
            restic.argv(*arguments), env=restic.environment(), stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL))
        cleanup.callback(process.kill)
        return process

    return start


def lock_names(repository):
    """Without the file that restic has not yet renamed."""
    return [name for name in repository.files("locks/") if "tmp" not in name]


def test_a_restic_that_backs_up_stops_only_a_prune(make_box, start_restic):
    repository = new_repository("directory")
    box = started(make_box(repository, settings=KEEP_ONE | {"window": closed_window()}))
    back_up(box, file=0.1)
    restic = start_restic(repository, "backup", "--stdin")
    wait_for("restic's lock", lambda: lock_names(repository))
    backup = back_up(box, file=0.1)
    files = repository.files()
    assert len(repository.files("snapshots/")) == 2
    assert f"locked by process {restic.pid}" in box.refused("prune")
    assert conditions(box.orlop, "Backups")["PruneFailed"]["level"] == "notice"

    restic.kill()
    restic.wait()
    assert "`restic unlock`" in box.refused("prune") and repository.files() == files
    Restic(repository).unlock(remove_all=True)
    assert len(box.json("prune")["forgotten"]) == 1
    assert "PruneFailed" not in conditions(box.orlop, "Backups")
    assert_restores(box, *backup)


def test_restic_prunes_only_while_orlop_does_not_write(make_box, start_restic, cleanup):
    repository = new_repository("rest")
    stepper, restic = cleanup.enter_context(Stepper(repository)), Restic(repository)
    box = started(make_box(stepper.repository))
    first = back_up(box, file=0.1)

    # A person removes the lock of an Orlop that still runs.
    contents = write_files(box, file=4)
    with stepper.held_at(box.arguments("run", "--all"), "put data") as orlop:
        assert "already locked" in restic.run("prune", check=False).stderr
        restic.unlock(remove_all=True)
        restic.prune()
    assert orlop.exit_status == 1 and "lapsed or was removed" in stepper.output()
    assert len(repository.files("snapshots/")) == 1

    front = cleanup.enter_context(Front(repository))
    is_held, may_go = threading.Event(), threading.Event()
    cleanup.callback(may_go.set)
    front.observer = lambda request: "/index/" in request.path and (is_held.set(), may_go.wait())
    pruning = start_restic(repository.through(front), "prune")
    wait_for("restic to read the index", is_held.is_set)
    for command in (("run", "--all"), ("check",)):
        assert "wait for that restic" in box.refused(*command)
    assert_restores(box, *first)
    may_go.set()
    assert pruning.wait(60) == 0
    assert_restores(box, box.run_all()["data"]["id"], contents)
    restic.check()


def test_the_lock_of_another_orlop_holds_for_half_an_hour(make_box, cleanup):
    repository = with_cheap_key(new_repository("rest"))
    stepper, front = (cleanup.enter_context(each(repository)) for each in (Stepper, Front))
    box = make_box(repository.through(front))
    box.backup("init")
    with stepper.held_at(alone_arguments(stepper.repository, "prune"), "put locks") as other:
        other.kill()
    later = front.inject(times=math.inf, date_shift=25 * MINUTE)
    assert "lapses in 30 minutes" in box.refused("prune") and len(lock_names(repository)) == 1
    later.date_shift = 31 * MINUTE
    box.backup("prune")
    assert not lock_names(repository)

    # This store's own lock holds as long as its process.
    box.repository = stepper.repository
    with stepper.held_at(box.arguments("restore", "--all", "--yes"), "put locks") as own:
        box.repository = repository
        assert f"locked by process {own.pid}" in box.refused("prune")
        own.kill()
    box.backup("prune")
    assert not lock_names(repository)


def test_an_append_only_target_keeps_everything(make_box):
    repository = new_repository("rest", append_only=True)
    box = started(make_box(repository, settings=KEEP_ONE | {"window": closed_window()}))
    first = back_up(box, file=0.1)
    back_up(box, file=0.1)
    files = repository.files()
    assert box.json("prune")["appendOnly"]
    assert "the backups stay" in box.refused("prune", "--forget", first[0], "--yes")
    assert box.json("check")["backups"] == 2
    assert repository.files() == files and not repository.files("locks/")
    assert {reason: each["level"] for reason, each in conditions(box.orlop, "Backups").items()} == {
        "AppendOnly": "notice", "Protected": "ok"}
    assert_restores(box, *first)
