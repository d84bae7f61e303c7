"""Ways in which pools could lose data, or be wrong under a healthy status."""

import os
import shutil
import subprocess

import pytest

from harness.csi import Driver, refused
from harness.health import findings
from harness.paths import orlop_binary
from harness.pools import (OFFLINE, SMALLEST_FILE, Disk, available, configure, filled_volume,
                           places, pool_conditions, read, settings, states, wait_condition,
                           wait_state, write)
from harness.process import run
from harness.stores import MIB, make_disk
from harness.undo import kept_ids
from harness.wait import wait_for

pytestmark = pytest.mark.root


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
