"""Pools on full or read-only disks, and after an administrator's slips."""

import pytest

from harness.csi import Driver
from harness.orlop import run_orlop
from harness.pools import (OFFLINE, Disk, claim_in, configure, filled_volume, in_pool, places,
                           pool_conditions, read, settings, states, wait_condition, wait_state)
from harness.process import run
from harness.storage_node import StorageNode
from harness.stores import fill, make_disk
from harness.undo import delete_claim, delete_snapshot, undelete

pytestmark = pytest.mark.root

NIGHTLY = {"csi.storage.k8s.io/volumesnapshot/namespace": "shop",
           "csi.storage.k8s.io/volumesnapshot/name": "nightly"}


@pytest.fixture
def disk(make_filesystem):
    return Disk(make_disk(make_filesystem, "ext4", 128))


@pytest.fixture
def node(make_orlop, disk, cleanup):
    """The driver of a daemon with the pool `big` on that disk."""
    return cleanup.enter_context(Driver(make_orlop(config=OFFLINE | settings(big=disk.path))))


@pytest.fixture
def stranded(node, disk):
    """A volume in `big`, whose disk has since gone read-only."""
    volume = filled_volume(node, "big")
    node.orlop.stop()
    run("mount", "-o", "remount,ro", disk.mount_point)
    node.orlop.start()
    return volume


def test_a_volume_can_be_moved_off_a_full_system_disk(make_filesystem, make_orlop, disk, cleanup):
    system = make_disk(make_filesystem, "ext4", 128)
    orlop = make_orlop(state_dir=system / "orlop", config=OFFLINE | settings(big=disk.path))
    node = cleanup.enter_context(Driver(orlop))
    volume = filled_volume(node, "default")
    fill(system / "logs")

    orlop.cli("volume", "move", volume, "big")
    assert places(orlop) == {volume: "big"} and read(node, volume) == b"precious"


def test_a_move_off_a_read_only_disk_is_refused_by_the_pools_name(node, stranded):
    result = node.orlop.cli("volume", "move", stranded, "default", check=False)
    assert result.returncode == 1 and places(node.orlop) == {stranded: "big"}
    assert "pool big" in result.stderr and "read-only" in result.stderr.lower()


def test_a_volume_on_a_read_only_disk_can_be_exported(node, stranded, tmp_path):
    node.orlop.cli("volume", "export", stranded, "-o", tmp_path / "saved.tar.gz")
    assert "precious" in run("tar", "-xOf", tmp_path / "saved.tar.gz").stdout


def test_a_read_only_pool_offers_no_room(node, stranded):
    assert node.GetCapacity(parameters=in_pool("big")).available_capacity == 0


def test_a_disk_that_returns_after_a_forget_is_not_called_the_wrong_one(node, disk):
    orlop = node.orlop
    volume = filled_volume(node, "big")
    disk.unmount()
    wait_state(orlop, "big", "Absent")
    orlop.cli("pool", "forget", "big", "--yes")
    wait_state(orlop, "big", "Present")
    orlop.stop()
    disk.put_back()
    orlop.start()

    if states(orlop)["big"] == "Absent":
        assert "gone for good" not in pool_conditions(orlop, "big")["Absent"]["message"]
        orlop.cli("pool", "forget", "big", "--yes")
        wait_state(orlop, "big", "Present")
    assert read(node, volume) == b"precious"


def test_a_mistyped_path_is_reported_with_the_last_one(node, disk):
    filled_volume(node, "big")
    configure(node.orlop, big=disk.mount_point / "orolp")
    assert str(disk.path) in wait_condition(node.orlop, "big", "Absent")


def test_a_path_inside_a_removed_pool_names_what_is_in_the_way(make_orlop, disk):
    orlop = make_orlop(config=OFFLINE | settings(big=disk.mount_point))
    configure(orlop)
    configure(orlop, big=disk.path)
    assert "store.json" in wait_condition(orlop, "big", "Absent")


def test_a_snapshot_of_an_absent_pool_is_not_called_unknown(node, disk):
    node.snapshot(filled_volume(node, "big"), parameters=NIGHTLY)
    disk.unmount()
    wait_state(node.orlop, "big", "Absent")

    result = node.orlop.cli("snapshot", "ls", "shop/nightly", check=False)
    assert result.returncode == 1 and "pool big" in result.stderr


def test_an_undelete_does_not_pass_over_an_absent_pool(api, bundles, control_plane, make_orlop,
                                                       disk):
    config = OFFLINE | settings(big=disk.path) | {"snapshotController": False}
    node = StorageNode(api, make_orlop(control_plane, config=config))
    for claim, pool in (("web", "default"), ("film", "big")):
        claim_in(node, pool, claim)
        delete_claim(api, claim)
    disk.unmount()
    wait_state(node.orlop, "big", "Absent")

    one = undelete(node, f"{api.namespace}/film", check=False)
    whole = undelete(node, "--namespace", api.namespace, check=False)
    assert (one.returncode, whole.returncode) == (1, 1)
    assert "big" in one.stderr and "keeps nothing" not in one.stderr


def test_a_move_tells_of_a_snapshot_that_was_left_behind(api, bundles, control_plane, make_orlop,
                                                         disk):
    config = OFFLINE | settings(big=disk.path) | {"snapshotController": True}
    node = StorageNode(api, make_orlop(control_plane, config=config))
    volume = claim_in(node, "default", "db")
    node.ready_snapshot("nightly", "db")
    delete_snapshot(api, "nightly")
    node.orlop.cli("volume", "move", volume, "big")
    undelete(node, f"{api.namespace}/nightly", kind="snapshot")

    assert "1 snapshot in another pool" in node.orlop.cli("volume", "move", volume, "big").stdout
    for pool in ("default", "big"):
        assert "another pool" not in node.orlop.cli("volume", "move", volume, pool).stdout
    assert list(places(node.orlop, "snapshot").values()) == ["big"]


def test_forget_does_not_ask_about_a_pool_that_does_not_exist(node):
    assert 'no absent pool "bgi"' in node.orlop.cli("pool", "forget", "bgi", check=False).stderr


def test_a_pool_without_keys_is_said_to_lack_its_path(tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("pools:\n  big:\n    # path: /mnt/big/orlop\n")
    result = run_orlop("render", "--config", config, check=False)
    assert result.returncode == 2 and "path" in result.stderr and "NUL" not in result.stderr
