"""Damage and an older release's snapshots never cost a restore point that is good or newer."""

import json
import os

import pytest

from harness import objects
from harness.archives import gnu_tar
from harness.csi import CsiError
from harness.objects import name_of
from harness.recovery import adopt, lose
from harness.schedules import annotate, plant, schedule, series
from harness.storage_node import CLAIM, SNAPSHOT
from harness.stores import MIB
from harness.wait import stays_true, wait_for

LONG_AGO = "2001-01-01T00:00:00Z"


def data_of(node, pv):
    return node.orlop.state_dir / "volumes" / name_of(pv) / "data"


def edit_record(node, snapshot, **members):
    path = node.orlop.state_dir / "by-snapshot" / node.api.namespace / name_of(snapshot)
    wait_for("its link", path.exists)
    record = path.resolve().parent / "record.json"
    changed = json.loads(record.read_text()) | members
    record.write_text(json.dumps({key: value for key, value in changed.items() if value}))


def test_an_older_releases_snapshots_are_in_order_whatever_its_clock_said(api, node):
    """Snapshots 1 and 2 are this release's. After an OS rollback 3 and 4 got no sequence."""
    node.bound_claim("data")
    made = [plant(api, "data", LONG_AGO, number) for number in (1, 2, 3, 4)]
    edit_record(node, made[2], sequence=None, createdNs=2000)
    edit_record(node, made[3], sequence=None, createdNs=1000)
    node.orlop.restart().wait_healthy()
    annotate(api, "data", interval="366d", keep="3")
    wait_for("this release's to go", lambda: series(api, ready=False) == [3, 4, 5])
    node.orlop.restart().wait_healthy()
    annotate(api, "data", keep="2")
    wait_for("the older of the rest to go", lambda: series(api, ready=False) == [4, 5])


@pytest.mark.parametrize("offset, refuses_copies", [(0, True), (1024 + 0x60, False)],
                         ids=["superblock", "features"])
def test_an_image_that_cannot_be_mounted_keeps_its_history(api, node, offset, refuses_copies):
    pv = node.bound_claim("data", storage_class="orlop-image")
    node.write(pv, "good")
    for number in (1, 2):
        good = plant(api, "data", LONG_AGO, number)
    with open(data_of(node, pv), "r+b") as image:
        image.seek(offset)
        image.write(b"\xff" * (8192 if refuses_copies else 4))
    with pytest.raises(CsiError, match="mount"):
        node.read(pv)
    node.wait_problem("Volumes", "Unmountable")
    annotate(api, "data", interval="366d", keep="2")
    if refuses_copies:
        wait_for("the cause", lambda: "superblock" in node.wait_problem("Schedules", "Overdue"))
    else:
        wait_for("a third", lambda: 3 in series(api))
    stays_true("the good ones stay", lambda: series(api)[:2] == [1, 2])

    node.orlop.cli("volume", "rollback", name_of(pv), f"{api.namespace}/{name_of(good)}", "--yes")
    assert node.read(pv) == "good"
    node.orlop.wait_healthy()


def test_damaged_snapshots_do_not_count_as_kept(api, node):
    node.bound_claim("data", storage_class="orlop-image")
    for number in (1, 2, 3):
        plant(api, "data", LONG_AGO, number)
    for each in node.orlop.cli_json("snapshot", "list")["snapshots"]:
        if not each["volumeSnapshot"]["name"].endswith("-1"):
            os.truncate(each["path"], MIB)
    stays_true("the last check grows old", lambda: series(api) == [1, 2, 3], 1)
    annotate(api, "data", interval="366d", keep="2")
    wait_for("a fourth", lambda: 4 in series(api))
    stays_true("the good one stays", lambda: 1 in series(api))


def test_an_image_that_an_older_release_rolled_back_is_not_called_cut_short(node, tmp_path):
    """That release makes a smaller file, and keeps the record's imageBytes."""
    pv = node.bound_claim("data", storage_class="orlop-image")
    node.orlop.stop()
    record = data_of(node, pv).parent / "record.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"imageBytes": 300 * MIB}))
    node.orlop.start().wait_healthy()
    node.orlop.cli("volume", "export", name_of(pv), "-o", tmp_path / "archive")


def test_an_older_snapshot_never_pushes_out_a_newer_archive(api, node, tmp_path):
    pv = node.bound_claim("data")

    def take(name):
        node.write(pv, name)
        node.ready_snapshot(name, "data")

    def export_all():
        node.orlop.cli("snapshot", "export-all", tmp_path, "--keep=1")
        return [gnu_tar("-xzOf", path, "./file") for path in tmp_path.rglob("*.tar.gz")]

    take("january")
    take("june")
    assert export_all() == [b"june"]
    api.delete(SNAPSHOT, "june")
    api.wait_gone(SNAPSHOT, "june")
    assert export_all() == export_all() == [b"june"]
    take("july")
    assert export_all() == [b"july"]


def test_a_schedule_comes_back_with_its_claim_or_is_missed(api, node, tmp_path):
    pv = node.bound_claim("data")
    annotate(api, "data", interval="366d", keep="3")
    wait_for("the schedule to be noted", lambda: series(api) and (
        "schedule" in node.orlop.cli_json("volume", "show", name_of(pv))))
    wanted = schedule(interval="366d", keep="3")
    lose(node, "data")
    manifest = node.orlop.cli_json("volume", "export", name_of(pv), "-o", tmp_path / "archive")
    assert manifest["claim"]["annotations"] == wanted
    adopt(node, "--all")
    assert api.get(CLAIM, "data")["metadata"]["annotations"].items() >= wanted.items()
    wait_for("the new claim's snapshot", lambda: len(series(api)) == 2)

    lose(node, "data")
    api.create(objects.claim("data"))
    adopt(node, "--all")
    assert f"{api.namespace}/data" in node.wait_condition("Schedules", "Ended")["message"]
    annotate(api, "data", interval="off")
    wait_for("the notice to go", lambda: node.condition("Schedules") is None)
