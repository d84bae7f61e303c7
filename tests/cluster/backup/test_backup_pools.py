"""Backups and exports of a node with several pools, one of which may be absent."""

import json
import os

import pytest

from harness.backup_runs import GROUP, back_up, backups_of, by_hand, snapshot_files
from harness.backup_targets import new_repository
from harness.health import conditions
from harness.pools import (Disk, claim_in, configure, fingerprint, pool_of, settings, text_of,
                           wait_state)
from harness.process import run
from harness.restores import restore, results
from harness.storage_node import CLAIM
from harness.stores import make_disk
from harness.tree_driver import settle
from harness.undo import delete_claim
from harness.wait import wait_for

pytestmark = pytest.mark.root

HOMES = {"data": "default", "wal": "big", "film": "big", "web": "default"}


@pytest.fixture
def disk(make_filesystem):
    return Disk(make_disk(make_filesystem, "ext4", 256))


@pytest.fixture
def box(disk, make_box):
    """`data` and `wal` are a group."""
    box = make_box(new_repository("directory"),
                   by_hand(keep=1, keepDaily=0, keepWeekly=0, keepMonthly=0),
                   config=settings(big=disk.path) | {"keepDeleted": "0",
                                                     "snapshotController": True})
    box.backup("init")
    for claim, pool in HOMES.items():
        claim_in(box, pool, claim, annotations={GROUP: "db"} if claim in ("data", "wal") else {})
    return box


def test_a_restore_goes_to_the_pool_of_the_claims_class(api, box, make_box, tmp_path):
    back_up(box)
    backups = {each["claim"].split("/")[1]: each for each in backups_of(box)}
    assert backups["data"]["time"] == backups["wal"]["time"] and backups["wal"]["groupSize"] == 2
    for claim in HOMES:
        storage_class = api.get(CLAIM, claim)["spec"]["storageClassName"]
        delete_claim(api, claim)
        api.delete("StorageClass", storage_class)
    box.orlop.stop()

    new = make_box(box.repository, by_hand())
    items = restore(new, "--all", status=1)
    assert results(items) == {claim: "Failed" if pool == "big" else "Restored"
                              for claim, pool in HOMES.items()}
    restore(new, new.key("film"), "--class", "orlop")
    configure(new.orlop, big=tmp_path).wait_healthy()
    restore(new, new.key("wal"))
    assert {claim: (pool_of(new, claim), text_of(new, claim)) for claim in HOMES} == {
        claim: (pool, claim) for claim, pool in (HOMES | {"film": "default"}).items()}
    assert "big" in items["film"]["message"] and "--class" in items["film"]["message"]


def test_a_backup_does_not_take_an_absent_pools_claims_for_deleted(api, box, disk):
    first = back_up(box)
    disk.unmount()
    wait_state(box.orlop, "big", "Absent")
    for _ in range(2):
        result = box.backup("run", "--all", "--json", check=False)
        done = {item["claim"] for item in json.loads(result.stdout)["items"]
                if item["result"] == "BackedUp"}
        assert box.key("web") in done and not done & {box.key("film"), box.key("wal")}
        box.orlop.restart()
    assert "big" in box.refused("run", box.key("film"))
    box.backup("prune")
    assert not [each for each in backups_of(box) if "goneAt" in each]
    assert backups_of(box, "data")[0]["incomplete"]
    # Nor does half of the group push out the whole.
    assert {f"snapshots/{first.items[claim]['backup']['id']}"
            for claim in ("film", "wal", "data")} <= snapshot_files(box)
    plan = {item["claim"].split("/")[1]: item
            for item in box.json("restore", "--all", "--dry-run", check=False)["items"]}
    assert plan.keys() == HOMES.keys()
    assert plan["data"]["backup"]["time"] == plan["wal"]["backup"]["time"]

    disk.put_back()
    wait_state(box.orlop, "big", "Present")
    assert {each["claim"]: each["state"] for each in box.orlop.status()["backup"]["claims"]} == {
        box.key(claim): "Protected" for claim in HOMES}
    assert back_up(box).items.keys() == HOMES.keys()


def test_export_all_leaves_the_archives_of_an_absent_pool(api, box, disk, tmp_path):
    def export_all(**options):
        result = box.orlop.cli("snapshot", "export-all", tmp_path, "--keep", "1", "--json",
                               **options)
        return {each["claim"]["name"] for each in json.loads(result.stdout)["exports"]
                if each["new"]}

    for claim in HOMES:
        box.ready_snapshot(claim, claim)
    assert export_all() == HOMES.keys()
    archives = fingerprint(tmp_path / api.namespace / "film")
    disk.unmount()
    wait_state(box.orlop, "big", "Absent")
    box.ready_snapshot("later", "web")
    assert export_all(check=False) == {"web"}
    assert fingerprint(tmp_path / api.namespace / "film") == archives

    disk.put_back()
    wait_state(box.orlop, "big", "Present")
    assert export_all() == set()
    wait_for("no complaint", lambda: not [each for each in conditions(box.orlop, "Exports").values()
                                          if each["level"] != "ok"])


def test_a_pool_that_has_gone_read_only_is_backed_up_in_place(box, disk):
    box.orlop.stop()
    run("mount", "-o", "remount,ro", disk.mount_point)
    box.orlop.start()
    assert {claim: item["result"] for claim, item in back_up(box).items.items()} == dict.fromkeys(
        HOMES, "BackedUp")


def test_a_returned_pools_files_are_read_again_since_it_may_have_lost_a_ctime(box, disk):
    with box.files("film") as directory:
        (directory / "large").write_bytes(os.urandom(4 << 20))
    settle()
    back_up(box)
    assert back_up(box).read_bytes < 1 << 20
    disk.unmount()
    wait_state(box.orlop, "big", "Absent")
    disk.put_back()
    wait_state(box.orlop, "big", "Present")
    assert back_up(box).read_bytes >= 4 << 20
