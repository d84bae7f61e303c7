"""Slips and sick disks, with which pools must lose no data and hide no fault."""

import os
import shutil
import subprocess

import pytest

from harness.csi import Driver, refused
from harness.health import findings
from harness.orlop import run_orlop
from harness.paths import orlop_binary
from harness.pools import (OFFLINE, SMALLEST_FILE, Disk, available, claim_in, configure,
                           filled_volume, in_pool, places, pool_conditions, read, settings, states,
                           wait_condition, wait_state, write)
from harness.process import run
from harness.storage_node import StorageNode
from harness.stores import MIB, fill, make_disk
from harness.undo import delete_claim, delete_snapshot, kept_ids, undelete
from harness.wait import wait_for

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


def problems(orlop, pool):
    return [each["message"] for each in orlop.status()["conditions"]
            if (each["level"], each.get("pool")) == ("problem", pool)]


def start_move(orlop, cleanup, volume, pool):
    """Returns the command's first line, which comes when it waits for pods or has ended."""
    command = cleanup.enter_context(subprocess.Popen(
        [orlop_binary(), "volume", "move", volume, pool, "--socket", orlop.socket],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
    cleanup.callback(command.kill)
    return command.stdout.readline()


def test_a_move_that_fits_erases_no_deleted_data_while_it_waits(node, cleanup):
    orlop = node.orlop
    deleted = filled_volume(node, "big", os.urandom(8 * MIB), claim="film")
    node.DeleteVolume(volume_id=deleted)
    size = available(orlop, "big") * 2 // 3 // MIB * MIB
    volume = filled_volume(node, "default", os.urandom(size - MIB), size)
    brief = filled_volume(node, "big", size=MIB, claim="brief", keepDeleted="3s")
    node.mount(volume)
    assert "The copy is ready" in start_move(orlop, cleanup, volume, "big")

    node.DeleteVolume(volume_id=brief)
    wait_for("the keeper", lambda: brief not in kept_ids(orlop))
    assert kept_ids(orlop) == [deleted]


def test_a_move_does_not_hide_a_pod_that_has_the_dead_filesystem(node, disk, cleanup):
    volume = filled_volume(node, "big")
    node.mount(volume)
    disk.fail()
    wait_state(node.orlop, "big", "Absent")
    disk.put_back()
    wait_condition(node.orlop, "big", "StaleMounts")

    start_move(node.orlop, cleanup, volume, "default")
    assert "StaleMounts" in {each["reason"] for each in node.orlop.status()["conditions"]}


def test_a_move_onto_an_old_copy_of_the_volume_loses_nothing(node, disk):
    volume = filled_volume(node, "default", b"old")
    run("cp", "-a", node.orlop.state_dir / "volumes" / volume, disk.path / "volumes")
    node.orlop.restart()
    write(node, volume, b"new")

    node.orlop.cli("volume", "move", volume, "big", check=False)
    node.orlop.restart()
    assert read(node, volume) == b"new"


@pytest.mark.parametrize("mishap", ["removed", "replaced"])
def test_a_pool_whose_file_has_gone_from_under_its_mount_is_a_problem(make_filesystem, make_orlop,
                                                                      cleanup, mishap):
    path = make_disk(make_filesystem, "ext4", 512) / "fast"
    orlop = make_orlop(config=OFFLINE | settings(fast={"path": path, "size": SMALLEST_FILE}))
    driver = cleanup.enter_context(Driver(orlop))
    filled_volume(driver, "fast")
    assert not problems(orlop, "fast")

    (path / "pool.img").unlink()
    if mishap == "replaced":
        (path / "pool.img").write_bytes(b"an older copy")
    assert any("pool.img" in message for message in problems(orlop, "fast"))


def test_an_old_copy_beneath_the_mount_point_does_not_stand_in_for_the_disk(node, disk, cleanup,
                                                                            tmp_path):
    """The pool began on the root disk, and was copied to a disk that is now mounted over it."""
    volume = filled_volume(node, "big", b"old")
    node.orlop.stop()
    run("cp", "-a", disk.path, tmp_path / "copy")
    disk.unmount()
    shutil.move(tmp_path / "copy", disk.path)
    disk.put_back()
    (tmp_path / "fstab").write_text(f"LABEL=big {disk.mount_point} ext4 nofail 0 2\n")
    run("mount", "--bind", tmp_path / "fstab", "/etc/fstab")
    cleanup.callback(run, "umount", "--lazy", "/etc/fstab")
    node.orlop.start()
    write(node, volume, b"new")

    node.orlop.stop()
    disk.unmount()
    node.orlop.start()
    assert states(node.orlop)["big"] == "Absent"


def test_a_pod_that_still_has_the_original_of_a_copied_pool_is_stale(node, disk):
    volume = filled_volume(node, "big")
    with node.mounted(volume):
        run("cp", "-a", disk.path, disk.mount_point / "copy")
        configure(node.orlop, big=disk.mount_point / "copy")
        assert places(node.orlop) == {volume: "big"}
        assert "StaleMounts" in pool_conditions(node.orlop, "big")


@pytest.mark.parametrize("then", ["return", "restart", "second loss"])
def test_time_in_absence_never_counts_against_deleted_data(node, disk, then):
    orlop = node.orlop
    witness = filled_volume(node, "default", claim="witness", keepDeleted="6s")
    volume = filled_volume(node, "big", claim="film", keepDeleted="6s")
    # While anything is kept, the time that has run is saved.
    other = filled_volume(node, "default", claim="clock", keepDeleted="1h")
    for each in (other, volume, witness):
        node.DeleteVolume(volume_id=each)
    disk.unmount()
    wait_state(orlop, "big", "Absent")
    wait_for("an item of the same age to expire", lambda: kept_ids(orlop) == [other])

    if then == "restart":
        orlop.stop()
        disk.put_back()
        orlop.start()
    elif then == "return":
        disk.put_back()
    else:
        disk.put_back()
        wait_state(orlop, "big", "Present")
        disk.unmount()
        wait_state(orlop, "big", "Absent")
        disk.put_back()
    wait_state(orlop, "big", "Present")
    # Once this one has expired, the keeper has been round the disk.
    node.DeleteVolume(volume_id=filled_volume(node, "big", claim="brief", keepDeleted="1s"))
    wait_for("the keeper", lambda: set(kept_ids(orlop)) <= {other, volume})
    assert volume in kept_ids(orlop)


def test_a_group_is_not_half_deleted_while_one_of_its_pools_is_absent(node, disk):
    volumes = [filled_volume(node, pool) for pool in ("default", "big")]
    group = node.CreateVolumeGroupSnapshot(name="both", source_volume_ids=volumes).group_snapshot
    disk.unmount()
    wait_state(node.orlop, "big", "Absent")
    for call in (node.DeleteVolumeGroupSnapshot, node.GetVolumeGroupSnapshot):
        with refused("UNAVAILABLE"):
            call(group_snapshot_id=group.group_snapshot_id,
                 snapshot_ids=[each.snapshot_id for each in group.snapshots])
    assert list(places(node.orlop, "snapshot").values()) == ["default"]


@pytest.mark.parametrize("damaged", ["roster", "record"])
def test_damage_does_not_make_an_absent_pools_volume_count_as_gone(node, disk, damaged):
    orlop = node.orlop
    volume = filled_volume(node, "big", claim="film")
    orlop.stop()
    if damaged == "record":
        (disk.path / "volumes" / volume / "record.json").write_text("{")
        orlop.start()
        orlop.stop()
    else:
        (orlop.state_dir / "pools/big.json").write_text("{")
    disk.unmount()
    orlop.start()
    with refused("UNAVAILABLE"):
        node.DeleteVolume(volume_id=volume)


def test_doctor_says_that_a_pool_in_memory_does_not_outlive_a_boot(make_orlop, cleanup, tmp_path):
    memory = tmp_path / "memory"
    memory.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", memory)
    cleanup.callback(run, "umount", "--lazy", memory)
    orlop = make_orlop(config=OFFLINE | settings(ram=memory / "orlop"))
    assert states(orlop)["ram"] == "Present"
    assert [each for each in findings(orlop, "--config", orlop.config_file)
            if each["level"] != "ok" and str(memory) in each["message"]]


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
