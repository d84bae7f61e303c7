"""Which claims and files a backup takes, and what the status and a terminal show of it."""

import os
import pty
import re

from harness import objects
from harness.backup_runs import (EXCLUDE, GROUP, LARGE, SKIP, Run, annotate, back_up, backups_of,
                                 by_hand, claim_status, configure, filled_claim, gated_repository,
                                 problems, restored, snapshot_files, wait_protected)
from harness.backup_targets import new_repository
from harness.clock import DAY, HOUR, Clock
from harness.health import conditions, expect_condition, promtool, samples
from harness.process import free_port
from harness.wait import wait_for

FILES = ("file", "a.tmp", "cache/x", "deep/cache/x", "deep/b.tmp", "logs/old/x", "logs/new",
         "deep/logs/old", "top/a/x", "top/a/b/x")


def test_annotations_choose_claims_files_and_groups_also_without_the_api_server(box, api):
    skipping = box.new_class(annotations={SKIP: "true", EXCLUDE: "file"})
    grouping = box.new_class(annotations={GROUP: "db", EXCLUDE: "*.tmp"})
    pod = api.create(objects.pod("pod"))["metadata"]
    owner = [{"apiVersion": "v1", "kind": "Pod", "name": "pod", "uid": pod["uid"],
              "controller": True}]
    roots = {name: filled_claim(box, name, **options) for name, options in {
        "skipped": {"annotations": {SKIP: "true", GROUP: "db"}},
        "by-class": {"storage_class": skipping},
        "overriding": {"storage_class": skipping, "annotations": {
            SKIP: "false", EXCLUDE: "cache/, *.tmp\n/logs/old , ./top/*/x"}},
        "pod-scratch": {"ownerReferences": owner},
        "table": {"storage_class": grouping},
        "wal": {},
    }.items()}
    annotate(box, "wal", {GROUP: "db"})
    for path in (roots[name] / file for name in ("overriding", "table") for file in FILES):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    expected = {"overriding": {"file", "logs/new", "deep/logs/old", "top/a/b/x"},
                "table": {file for file in FILES if not file.endswith(".tmp")}}

    def check_newest():
        newest = {each["claim"].split("/")[1]: each for each in reversed(backups_of(box))}
        assert {name: each.get("groupSize") for name, each in newest.items()} == {
            "overriding": None, "table": 2, "wal": 2}
        assert newest["table"]["time"] == newest["wal"]["time"]
        assert {name: set(restored(box, newest[name])) for name in expected} == expected

    items = back_up(box).items
    assert {name for name in items if items[name]["result"] == "Skipped"} == {
        "skipped", "by-class", "pod-scratch"}
    assert SKIP in items["by-class"]["message"]
    check_newest()
    assert set(back_up(box, box.key("wal")).items) == {"table", "wal"}
    assert "no claim" in box.refused("run", box.key("missing"))

    box.orlop.stop()
    kubeconfig = box.orlop.kubeconfig
    text, count = re.subn(r"(https://[\w.]+):\d+", rf"\1:{free_port()}", kubeconfig.read_text())
    assert count == 1
    kubeconfig.write_text(text)
    for name in expected:
        (roots[name] / "offline").touch()
        expected[name].add("offline")
    before = snapshot_files(box)
    configure(box, interval="1s")
    wait_for("three more backups", lambda: len(snapshot_files(box) - before) == 3)
    wait_protected(box, "overriding", "table", "wal")
    status = box.orlop.status()
    assert box.condition("API")["level"] != "ok" and problems(box) == set()
    assert set(status["backup"]["unprotected"]) == set(map(box.key, (
        "skipped", "by-class", "pod-scratch")))
    check_newest()


def test_status_and_metrics_follow_each_claim(make_box, tmp_path):
    clock = Clock(tmp_path / "clock")
    box = make_box(new_repository("directory"), by_hand(), wrapper=clock.wrapper)
    box.backup("init")
    filled_claim(box, "data")
    filled_claim(box, "skipped", annotations={SKIP: "true"})

    def unprotected():
        return {each["labels"]["persistentvolumeclaim"]: each["labels"]["reason"]
                for metric in box.orlop.cli_json("metrics")["metrics"]
                if metric["name"] == "orlop_backup_unprotected" for each in metric["samples"]}

    assert unprotected() == {"data": "Pending", "skipped": "Skipped"}
    assert re.search(rf"Unprotected:.*{box.key('data')} never: Pending",
                     box.orlop.cli("status").stdout, re.S)
    second = new_repository("directory")
    box.backup("init", *second.flags())
    back_up(box, "--all", *second.flags())
    assert claim_status(box, "data")["state"] == "Pending"

    back_up(box)
    assert unprotected() == {"skipped": "Skipped"}
    assert claim_status(box, "data")["consistency"] == "snapshot"
    assert re.search(rf"Backed up: +{box.key('data')} \S+ ago", box.orlop.cli("status").stdout)
    promtool("check", "metrics", input=box.orlop.cli("metrics").stdout)

    for key, value, hint in (("backup.orlop/skipp", "true", "skipp means nothing"),
                             (SKIP, "yes", '"true" or "false"'), (EXCLUDE, "**/x", '"**"')):
        annotate(box, "data", {key: value})
        wait_for(hint, lambda: hint in conditions(box.orlop, "Backups")["BadAnnotation"]["message"])
        assert claim_status(box, "data")["state"] == "Protected"
        annotate(box, "data", {key: None})
    wait_for("the notice to go", lambda: "BadAnnotation" not in conditions(box.orlop, "Backups"))

    # The time of day stays outside the window.
    clock.step(DAY + 12 * HOUR)
    assert problems(box) == set()
    clock.step(DAY)
    assert box.key("data") in expect_condition(box.orlop, "Backups", "Overdue")
    assert unprotected()["data"] == "Overdue"
    age, = samples(box.orlop, "orlop_backup_last_success_age_seconds")
    assert 60 * HOUR <= age < 61 * HOUR
    back_up(box, wrapper=clock.wrapper)
    assert problems(box) == set()


def test_a_terminal_shows_a_progress_bar(make_box, cleanup):
    repository, gate = gated_repository(cleanup)
    box = make_box(repository)
    box.backup("init")
    filled_claim(box, "data", os.urandom(LARGE))
    master, slave = pty.openpty()
    cleanup.callback(os.close, master)
    cleanup.callback(os.close, slave)
    os.set_blocking(master, False)
    screen = bytearray()

    def shows(pattern):
        try:
            screen.extend(os.read(master, 65536))
        except BlockingIOError:
            pass
        return re.search(pattern, screen)

    gate.hold_next_pack()
    with Run(box, "--all", stderr=slave, env={"TERM": "xterm"}) as run:
        wait_for("the bar", lambda: shows(rb"saving +\[#+ +\] +\d\d% .* of 7(\.0)? ?Mi"))
        gate.release()
        run.finish()
    wait_for("the bar to be cleared", lambda: shows(rb"\r\x1b\[K\Z"))
    assert back_up(box, env={"TERM": "xterm"}).errors == ""


def test_a_group_for_backups_needs_no_schedule(make_box):
    box = make_box(new_repository("directory"), by_hand())
    box.backup("init")
    for name in ("table", "wal"):
        filled_claim(box, name, annotations={GROUP: "db"})
    back_up(box)
    assert [each["groupSize"] for each in backups_of(box)] == [2, 2]
    box.orlop.cli("status")
