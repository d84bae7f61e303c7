"""The backups that the daemon starts by itself, and what its status says of them."""

import base64
import json
import os
import signal
import time
from pathlib import Path

from harness.backup_runs import (LARGE, Run, backups_of, by_hand, claim_status, configure, contents,
                                 filled_claim, gated_repository, problems, restored,
                                 scheduled_child, snapshot_files, wait_protected, window)
from harness.backup_targets import new_repository
from harness.clock import DAY, Clock
from harness.health import conditions, expect_condition, samples
from harness.storage_node import CLAIM, PV
from harness.wait import stays_true, wait_for


def runs_seen(front):
    """The requests of each finished run. A run begins by reading the repository's config."""
    runs = []
    for request in list(front.requests):
        if request.method == "GET" and request.path.endswith("/config"):
            runs.append([])
        if runs:
            runs[-1].append(request)
    return runs[:-1]


def wait_idle(box):
    wait_for("the run to end", lambda: not box.orlop.status()["backup"]["running"])


def test_a_server_is_set_up_kept_current_cheaply_and_missed_when_wiped(make_box, cleanup):
    repository, front = gated_repository(cleanup)
    box = make_box(repository)
    roots = [filled_claim(box, name) for name in ("one", "two", "three")]
    configure(box, interval="1s")
    wait_protected(box, "one", "two", "three")
    first = snapshot_files(box)
    assert len(first) == 3
    wait_for("the first check", lambda: samples(box.orlop, "orlop_backup_last_check_age_seconds"))

    front.requests.clear()
    idle = wait_for("an idle interval", lambda: runs_seen(front))[0]
    assert len(idle) <= 10, [(each.method, each.path) for each in idle]
    assert sum(each.sent + each.received for each in idle) < 4096
    assert all("/locks/" in each.path for each in idle if each.method not in ("GET", "HEAD"))
    assert snapshot_files(box) == first

    (roots[0] / "new").touch()
    wait_for("the change to be backed up", lambda: snapshot_files(box) > first)
    backups = backups_of(box)
    assert {each["claim"] for each in backups[:-3]} == {box.key("one")}
    assert restored(box, backups[0]) == contents(roots[0]) and problems(box) == set()

    repository.path.rename(f"{repository.path}-wiped")
    wait_for("the loss to show", lambda: (
        "orlop backup init" in conditions(box.orlop, "Backups")["Failed"]["message"]))
    assert problems(box) >= {"Failed"} and "config" not in repository.files()


def test_a_directory_needs_init_and_a_new_claim_does_not_wait_for_the_interval(make_box):
    box = make_box(new_repository("directory"))
    old = filled_claim(box, "old")
    configure(box, interval="64s")
    assert "orlop backup init" in expect_condition(box.orlop, "Backups", "Failed")
    assert box.repository.files() == {}
    box.backup("init")
    wait_protected(box, "old")
    wait_for("the problem to end", lambda: problems(box) == set())

    def is_backed_up_alone(name):
        wait_idle(box)
        before = claim_status(box, "old")["lastBackupAt"]
        (old / "file").write_text(name)
        box.new_claim(name)
        wait_protected(box, name)
        wait_idle(box)
        return claim_status(box, "old")["lastBackupAt"] == before

    def traces():
        roots = (box.orlop.state_dir, box.repository.path)
        return {path: path.lstat().st_ctime_ns for root in roots
                for path in (root, *root.rglob("*"))}, box.orlop.log()

    def writes_nothing():
        wait_idle(box)
        try:
            before = traces()
            time.sleep(1)  # four of the scheduler's looks
            return traces() == before
        except FileNotFoundError:
            return False

    # An interval may begin during one of the tries, and the last run's copy be erased during one.
    assert any(is_backed_up_alone(f"new-{number}") for number in range(3))
    assert any(writes_nothing() for _ in range(3))


def test_backups_keep_to_the_window(make_box, cleanup, tmp_path):
    repository, gate = gated_repository(cleanup)
    box = make_box(repository)
    root = filled_claim(box, "data", os.urandom(LARGE))
    closed = window(2, 3)
    configure(box, interval="1s", window=closed)
    assert "data" in expect_condition(box.orlop, "Backups", "Pending", "notice")
    stays_true("no request outside the window", lambda: not gate.requests, seconds=1)

    box.backup("init")
    hours, minutes = map(int, closed[-5:].split(":"))
    clock = Clock(tmp_path / "clock", (hours * 3600 + minutes * 60 - 2 - time.time()) % DAY)
    gate.hold_next_pack()
    with Run(box, "--scheduled", wrapper=clock.wrapper) as run:
        assert "the time window has closed" in run.finish(1).errors
    gate.release()
    assert problems(box) <= {"WrongClock"}
    assert snapshot_files(box) == set() and repository.files("locks/") == {}

    configure(box, interval="64s", window=window(-1, 1))
    wait_protected(box, "data")
    assert restored(box, backups_of(box)[0]) == contents(root)


def has_ended(pid):
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_a_killed_or_stopped_backup_is_made_later_and_shows_no_secret(make_box, cleanup, api):
    repository, gate = gated_repository(cleanup)
    box = make_box(repository)
    root = filled_claim(box, "data", os.urandom(LARGE))
    gate.hold_next_pack()
    configure(box, interval="64s")
    gate.wait_holding()
    child = scheduled_child(box)
    assert box.orlop.status()["backup"]["running"]
    seen = {f"{pid}/{name}": Path(f"/proc/{pid}/{name}").read_bytes()
            for pid in (child, box.orlop.pid) for name in ("cmdline", "environ")}

    gate.hold_next_pack()
    os.kill(child, signal.SIGKILL)
    assert "killed by signal 9" in expect_condition(box.orlop, "Backups", "Failed")

    # systemd signals all of a service's processes. The fault keeps the child at work meanwhile.
    for signals_child in (False, True):
        gate.wait_holding()
        child = scheduled_child(box)
        gate.inject(method="DELETE", path="/locks/", status=503)
        if signals_child:
            os.kill(child, signal.SIGTERM)
        box.orlop.stop()
        assert has_ended(child) and repository.files("locks/") == {}
        configure(box, **by_hand())
        assert problems(box) == set() and snapshot_files(box) == set()
        gate.hold_next_pack()
        configure(box, interval="64s")

    gate.wait_holding()
    child = scheduled_child(box)
    box.orlop.kill()
    wait_for("the child to end with the daemon", lambda: has_ended(child))
    gate.release()
    assert snapshot_files(box) == set()
    box.orlop.start()
    wait_protected(box, "data")
    wait_idle(box)
    assert problems(box) == set()
    seen["status"] = json.dumps([box.orlop.status(), box.orlop.cli_json("metrics")]).encode()
    assert restored(box, backups_of(box)[0]) == contents(root)

    seen["log"] = box.orlop.log().encode()
    seen["objects"] = json.dumps([api.list(kind) for kind in (
        CLAIM, PV, "Event", "Node", "CSINode", "StorageClass", "Secret", "ConfigMap")]).encode()
    seen |= {path: path.read_bytes() for path in box.orlop.state_dir.rglob("*") if path.is_file()}
    assert any(str(place).endswith("/state.json") for place in seen)
    server = repository.server
    for secret in (repository.password_file.read_bytes().strip(), server.secret.encode(),
                   base64.b64encode(f"{server.user}:{server.secret}".encode())):
        assert [place for place, text in seen.items() if secret in text] == []
