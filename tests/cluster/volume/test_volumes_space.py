"""Promises, the reserve and full disks, through the daemon, on real filesystems."""

import os

import pytest

from harness.csi import Driver, refused
from harness.process import run
from harness.stores import IMAGE, MIB, fill, free_bytes, make_disk, restart, wait_swept
from harness.wait import wait_for

FILESYSTEMS = ["ext4", "xfs", "btrfs"]


@pytest.fixture
def start(make_filesystem, make_orlop, cleanup):
    """Starts an Orlop whose reserve leaves it about `room_mib`."""
    def start(kind="ext4", room_mib=100, size_mib=320, mkfs=None, **config):
        disk = make_filesystem(kind, size_mib, mkfs) if mkfs else make_disk(
            make_filesystem, kind, size_mib)
        file_bytes = 4 * MIB
        reserve = free_bytes(disk) - file_bytes - room_mib * MIB if room_mib else 0
        orlop = make_orlop(state_dir=disk / "orlop",
                           config={"apply": False, "reserve": str(reserve), **config})
        wait_for("the reserve file",
                 lambda: (orlop.state_dir / "ballast").stat().st_size == file_bytes
                 if (orlop.state_dir / "ballast").exists() else False)
        return cleanup.enter_context(Driver(orlop))

    return start


def available_mib(driver):
    return driver.GetCapacity().available_capacity / MIB


def test_promises_count_once_whether_or_not_they_are_used(start):
    driver = start()
    volume = driver.create(size=60 * MIB)
    assert 38 < available_mib(driver) < 41
    for parameters in (None, IMAGE):
        with refused("RESOURCE_EXHAUSTED", "is available", "overcommit"):
            driver.create(size=50 * MIB, parameters=parameters)
    with refused("RESOURCE_EXHAUSTED"):
        driver.ControllerExpandVolume(volume_id=volume,
                                      capacity_range={"required_bytes": 110 * MIB})
    assert os.listdir(driver.orlop.state_dir / "volumes") == [volume]

    with driver.mounted(volume) as path:
        fill(path / "file", 30 * MIB)
    wait_for("the volume to be measured", lambda: 38 < available_mib(driver) < 41)
    restart(driver)
    wait_for("the volume to be measured again", lambda: 38 < available_mib(driver) < 41)
    driver.create(size=30 * MIB, block=True)
    assert 8 < available_mib(driver) < 11
    driver.DeleteVolume(volume_id=volume)
    wait_for("the space to come back", lambda: 68 < available_mib(driver) < 71)


def test_overcommit_promises_anything_but_images_must_fit(start):
    driver = start(overcommit=True)
    for _ in range(3):
        driver.create(size=1 << 40)
    driver.create(size=60 * MIB, parameters=IMAGE)
    with refused("RESOURCE_EXHAUSTED", "lower the reserve"):
        driver.create(size=60 * MIB, parameters=IMAGE)


def test_copies_stay_out_of_the_reserve(start):
    driver = start(overcommit=True)
    volume = driver.create()
    with driver.mounted(volume) as path:
        fill(path / "file", 40 * MIB)
    snapshot = driver.snapshot(volume)
    with refused("RESOURCE_EXHAUSTED"):
        driver.create(from_snapshot=snapshot)
    with driver.mounted(volume) as path:
        fill(path / "other", 12 * MIB)
        (path / "file").write_bytes(os.urandom(40 * MIB))
    with refused("RESOURCE_EXHAUSTED"):
        driver.snapshot(volume)
    wait_swept(driver.orlop)
    assert os.listdir(driver.orlop.state_dir / "snapshots") == [snapshot]
    assert available_mib(driver) > 5

    fill(driver.orlop.state_dir.parent / "logs", 20 * MIB)
    assert "reserve" in driver.orlop.cli("status", check=False).stdout
    with refused("RESOURCE_EXHAUSTED", "reserved for the host"):
        driver.create(size=1)


@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_a_reflinked_image_counts_at_full_size(start, kind):
    driver = start(kind, room_mib=150, size_mib=512)
    volume = driver.create(size=48 * MIB, parameters=IMAGE)
    before = available_mib(driver)
    driver.snapshot(volume)
    image_mib = (driver.orlop.state_dir / "volumes" / volume / "data").stat().st_size / MIB
    assert image_mib > 56 and abs(before - available_mib(driver) - image_mib) < 2
    with refused("RESOURCE_EXHAUSTED", "counts at its full"):
        driver.snapshot(volume)


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_with_no_free_byte_images_take_writes_and_deleting_works(start, kind):
    driver = start(kind, room_mib=None)
    doomed, image = driver.create(), driver.create(size=32 * MIB, parameters=IMAGE)
    snapshot = driver.snapshot(doomed)
    with driver.mounted(doomed) as path, driver.mounted(image) as inside:
        fill(path / "file")
        assert free_bytes(path) < 2 * MIB
        assert fill(inside / "file", 16 * MIB) == 16 * MIB
    with refused("RESOURCE_EXHAUSTED"):
        driver.create()

    restart(driver)
    driver.DeleteSnapshot(snapshot_id=snapshot)
    driver.DeleteVolume(volume_id=doomed)
    wait_swept(driver.orlop)
    # btrfs frees nothing until it commits, which by itself it does every 30 s.
    flush = ["btrfs", "filesystem", "sync"] if kind == "btrfs" else ["sync", "-f"]
    wait_for("the space to come back",
             lambda: run(*flush, driver.orlop.state_dir) and available_mib(driver) > 50)
    driver.create()
    assert (driver.orlop.state_dir / "ballast").exists()


def test_deleting_works_with_no_free_inode(start):
    driver = start(room_mib=None, size_mib=64, mkfs=["-N64"])
    volume = driver.create()
    with driver.mounted(volume) as path, pytest.raises(OSError, match="No space"):
        for number in range(10000):
            (path / str(number)).touch()
    with refused("RESOURCE_EXHAUSTED"):
        driver.create()
    driver.DeleteVolume(volume_id=volume)
    wait_swept(driver.orlop)
    driver.create()
