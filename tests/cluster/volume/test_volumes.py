"""What volumes hold and how they are mounted, through the daemon, on real filesystems.

No image is copied while it is mounted, since that may freeze a filesystem.
"""

import errno
import os
import shutil

import pytest

from harness.csi import Driver, capability, pod_context, refused
from harness.mounts import mounts_below
from harness.process import run
from harness.stores import IMAGE, MIB, fill, loop_devices, make_disk, restart, wait_swept
from harness.wait import wait_for

FILESYSTEMS = ["ext4", "xfs", "btrfs"]
CAP_SYS_RESOURCE = 24


@pytest.fixture
def start(make_filesystem, make_orlop, cleanup):
    def start(kind="ext4", size_mib=512):
        disk = make_disk(make_filesystem, kind, size_mib)
        orlop = make_orlop(state_dir=disk / "orlop", config={"apply": False, "reserve": "0"})
        return cleanup.enter_context(Driver(orlop))

    return start


def data_of(driver, volume):
    return driver.orlop.state_dir / "volumes" / volume / "data"


def expand(driver, volume, size):
    return driver.ControllerExpandVolume(
        volume_id=volume, capacity_range={"required_bytes": size}).capacity_bytes


def stats(driver, volume, path):
    return driver.NodeGetVolumeStats(volume_id=volume, volume_path=str(path))


def size_of(path):
    status = os.statvfs(path)
    return status.f_blocks * status.f_frsize


def can_grow_ext4():
    with open("/proc/self/status") as status:
        effective = next(line for line in status if line.startswith("CapEff")).split()[1]
    return int(effective, 16) >> CAP_SYS_RESOURCE & 1


@pytest.mark.parametrize("parameters", [None, IMAGE], ids=["directory", "image"])
@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_snapshots_and_clones_keep_their_own_contents(start, kind, parameters):
    driver = start(kind)
    volume = driver.create(parameters=parameters)
    with driver.mounted(volume) as path:
        assert (os.listdir(path), path.stat().st_mode & 0o777) == ([], 0o777)
        (path / "file").write_text("first")
    snapshot = driver.snapshot(volume)
    with driver.mounted(volume) as path:
        (path / "file").write_text("second")
    clone = driver.create(parameters=parameters, from_volume=volume)
    driver.DeleteVolume(volume_id=volume)
    restored = driver.create(parameters=parameters, from_snapshot=snapshot)
    driver.DeleteSnapshot(snapshot_id=snapshot)

    for copy, text in ((restored, "first"), (clone, "second")):
        with driver.mounted(copy) as path:
            assert (path / "file").read_text() == text
        driver.DeleteVolume(volume_id=copy)
    wait_swept(driver.orlop)
    assert loop_devices(driver.orlop) == []
    assert mounts_below(driver.orlop.kubelet_dir) == []


@pytest.mark.parametrize("kind", ["ext4-quota", "xfs-quota", "btrfs-quota"])
def test_a_quota_stops_writes_until_the_volume_is_expanded(start, kind):
    if kind == "ext4-quota" and can_grow_ext4():
        pytest.skip("ext4 lets a process with CAP_SYS_RESOURCE, such as this one, past its quota")
    driver = start(kind)
    volume, neighbour = driver.create(), driver.create()
    with driver.mounted(volume) as path, driver.mounted(neighbour) as other:
        assert 16 * MIB <= fill(path / "file", 64 * MIB) < 17 * MIB
        assert fill(other / "file", 8 * MIB) == 8 * MIB
        restart(driver)
        assert expand(driver, volume, 32 * MIB) == 32 * MIB
        assert 32 * MIB <= fill(path / "file", 64 * MIB) < 33 * MIB
        run("sync", "-f", path)
        reply = stats(driver, volume, path)
        assert 26 * MIB <= reply.usage[0].used <= reply.usage[0].total == 32 * MIB
        assert reply.usage[1].used == 2
        assert not reply.volume_condition.abnormal

    restored = driver.create(size=40 * MIB, from_snapshot=driver.snapshot(volume))
    with driver.mounted(restored) as path:
        assert 40 * MIB <= fill(path / "file", 64 * MIB) < 41 * MIB


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_without_quotas_the_gap_and_the_overrun_are_reported(start, kind):
    driver = start(kind)
    volume = driver.create(size=4 * MIB)
    with driver.mounted(volume) as path:
        assert fill(path / "file", 6 * MIB) == 6 * MIB
        reply = stats(driver, volume, path)
        assert reply.usage[0].used >= 6 * MIB and reply.usage[0].available == 0
        assert "more than its size" in reply.volume_condition.message
    # Last, since `status` measures too, and a measurement is kept for a while.
    assert "orlop-image" in driver.orlop.cli("status", check=False).stdout


@pytest.mark.parametrize("fs_type,size", [("ext4", 32 * MIB), ("xfs", 300 * MIB)])
def test_an_image_is_limited_and_grows_while_mounted(start, fs_type, size):
    driver = start(size_mib=768)
    volume = driver.create(size=size, parameters=IMAGE, fs_type=fs_type)
    with driver.mounted(volume, fs_type=fs_type) as path, open(path / "file", "wb") as file:
        with pytest.raises(OSError) as failure:
            os.posix_fallocate(file.fileno(), 0, size * 5 // 4)
        assert failure.value.errno == errno.ENOSPC
        file.truncate(0)
        assert stats(driver, volume, path).usage[0].total == size_of(path) >= size
        if fs_type == "ext4" and not can_grow_ext4():
            pytest.skip("growing a mounted ext4 needs CAP_SYS_RESOURCE")
        assert expand(driver, volume, size + 100 * MIB) == size + 100 * MIB
        os.posix_fallocate(file.fileno(), 0, size + 100 * MIB)
    assert data_of(driver, volume).stat().st_blocks * 512 >= size + 100 * MIB


def test_an_unmounted_ext4_grows_at_its_next_mount_or_says_why_not(start):
    driver = start()
    volume = driver.create(parameters=IMAGE)
    expand(driver, volume, 64 * MIB)
    with driver.mounted(volume) as path:
        problem = stats(driver, volume, path).volume_condition.message
        if can_grow_ext4():
            assert size_of(path) > 64 * MIB
        else:
            assert "could not be grown to 64 MiB" in problem


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_a_restored_xfs_fills_a_larger_claim_beside_its_source(start, kind):
    driver = start(kind, 1536)
    source = driver.create(size=MIB, parameters=IMAGE, fs_type="xfs")
    with driver.mounted(source) as path:
        (path / "file").write_text("text")
    snapshot = driver.snapshot(source)
    restored = driver.create(size=400 * MIB, parameters=IMAGE, from_snapshot=snapshot)
    assert data_of(driver, restored).stat().st_blocks * 512 >= 400 * MIB
    with driver.mounted(source) as old, driver.mounted(restored) as new:
        assert (new / "file").read_text() == "text"
        assert size_of(new) - size_of(old) > 90 * MIB


def test_an_image_that_does_not_mount_is_never_formatted(start):
    driver = start()
    volume = driver.create(parameters=IMAGE)
    with open(data_of(driver, volume), "r+b") as image:
        image.write(bytes(2 * MIB) + b"what a repair could still save")
    before = data_of(driver, volume).read_bytes()
    with refused("INVALID_ARGUMENT", "no sound ext4"):
        driver.mount(volume)
    assert driver.create(volume, parameters=IMAGE) == volume
    assert data_of(driver, volume).read_bytes() == before
    wait_for("the loop device to go", lambda: not loop_devices(driver.orlop))


def test_raw_block_is_written_grown_and_copied(start):
    driver = start()
    volume = driver.create(block=True)
    path = driver.mount(volume, block=True)
    with open(path, "r+b", buffering=0) as device:
        assert device.read(4096) == bytes(4096)
        device.write(b"raw")
        os.fsync(device.fileno())
        expand(driver, volume, 24 * MIB)
        assert device.seek(0, os.SEEK_END) == 24 * MIB
    assert stats(driver, volume, path).usage[0].total == 24 * MIB

    read_only = driver.mount(volume, block=True, readonly=True)
    with pytest.raises(OSError), open(read_only, "r+b", buffering=0) as device:
        device.write(b"no")
    with refused("FAILED_PRECONDITION", "still published"):
        driver.unmount(volume, path)
    driver.unmount(volume, read_only)
    assert loop_devices(driver.orlop) == [] and not path.exists()

    clone = driver.create(size=24 * MIB, block=True, from_volume=volume)
    with driver.mounted(clone, block=True) as path:
        assert path.read_bytes()[4096:4099] == b"raw"


@pytest.mark.parametrize("block", [False, True], ids=["filesystem", "block"])
def test_loop_devices_are_found_again_after_a_kill(start, block):
    driver = start()
    volume = driver.create(parameters=IMAGE, block=block)
    first = driver.mount(volume, block=block)
    devices = loop_devices(driver.orlop)
    driver.orlop.kill()
    restart(driver)

    driver.mount(volume, target=first, block=block)
    second = driver.mount(volume, block=block)
    assert loop_devices(driver.orlop) == devices and len(devices) == 1
    assert mounts_below(first) == [first]
    with refused("FAILED_PRECONDITION", "is mounted at"):
        driver.DeleteVolume(volume_id=volume)
    driver.unmount(volume, first, second)
    wait_for("the loop device to go", lambda: not loop_devices(driver.orlop))


def test_a_publish_never_trusts_a_staging_mount_that_is_gone(start):
    driver = start()
    volume = driver.create(parameters=IMAGE)
    path = driver.mount(volume)
    (path / "file").write_text("text")
    run("umount", path, driver.staging_path(volume))
    with refused("NOT_FOUND"):
        stats(driver, volume, path)
    driver.NodePublishVolume(volume_id=volume, target_path=str(path),
                             staging_target_path=str(driver.staging_path(volume)),
                             volume_capability=capability())
    assert (path / "file").read_text() == "text"


@pytest.mark.parametrize("parameters", [None, IMAGE], ids=["directory", "image"])
def test_modes_and_options_hold_for_each_mount(start, parameters):
    driver = start()
    volume, other = driver.create(parameters=parameters), driver.create(parameters=parameters)
    read_only = driver.mount(volume, readonly=True, flags=["noexec"])
    wanted = os.ST_RDONLY | os.ST_NOEXEC | os.ST_NOSUID | os.ST_NODEV
    assert os.statvfs(read_only).f_flag & wanted == wanted
    with refused("ALREADY_EXISTS"):
        driver.mount(volume, target=read_only)
    with refused("ALREADY_EXISTS"):
        driver.mount(other, target=read_only, readonly=True)
    with refused("FAILED_PRECONDITION", "one pod at a time"):
        driver.mount(volume, mode="SINGLE_NODE_SINGLE_WRITER")
    with refused("FAILED_PRECONDITION", "is mounted at"):
        driver.DeleteVolume(volume_id=volume)

    (driver.mount(volume) / "file").write_text("text")
    assert (read_only / "file").read_text() == "text"
    assert not stats(driver, volume, read_only).volume_condition.abnormal


@pytest.mark.parametrize("kind", ["directory", "image"])
def test_an_inline_volume_lives_as_long_as_its_mount(start, kind):
    driver = start()
    path = driver.target_path("csi-1")

    def publish(**attributes):
        driver.NodePublishVolume(volume_id="csi-1", target_path=str(path),
                                 volume_capability=capability(),
                                 volume_context=pod_context() | attributes)

    with refused("INVALID_ARGUMENT", 'did you mean "size"'):
        publish(type=kind, sise="20Mi")
    with refused("RESOURCE_EXHAUSTED"):
        publish(type=kind, size="1Ti")
    publish(type=kind, size="20Mi")
    (path / "file").write_text("text")
    restart(driver)
    publish(type=kind, size="20Mi")
    assert os.listdir(path) == ["file"]
    assert 20 * MIB <= stats(driver, "csi-1", path).usage[0].total < 24 * MIB

    driver.NodeUnpublishVolume(volume_id="csi-1", target_path=str(path))
    wait_swept(driver.orlop)
    assert os.listdir(driver.orlop.state_dir / "volumes") == []
    assert mounts_below(driver.orlop.directory) == loop_devices(driver.orlop) == []


def test_lost_data_is_not_replaced_by_an_empty_folder(start):
    driver = start()
    volume = driver.create()
    shutil.rmtree(data_of(driver, volume))
    with refused("INTERNAL", "open data"):
        driver.mount(volume)
    assert mounts_below(driver.orlop.kubelet_dir) == []
    driver.DeleteVolume(volume_id=volume)


@pytest.mark.parametrize("place", ["lost+found/#12", "renamed"])
def test_an_image_whose_folder_was_moved_gives_no_empty_one(start, place):
    driver = start()
    volume = driver.create(parameters=IMAGE)
    path, root = driver.mount(volume), driver.staging_path(volume)
    (path / "file").write_text("text")
    driver.NodeUnpublishVolume(volume_id=volume, target_path=str(path))
    (root / "data").rename(root / place)
    with refused("INTERNAL", "the pods' directory is gone", place.split("/")[0]):
        driver.mount(volume)
    (root / place).rename(root / "data")
    assert (driver.mount(volume) / "file").read_text() == "text"


def test_a_read_only_disk_still_lets_pods_read(start):
    driver = start()
    volume = driver.create()
    with driver.mounted(volume) as path:
        (path / "file").write_text("text")
    driver.orlop.stop()
    run("mount", "-o", "remount,ro", driver.orlop.state_dir.parent)
    restart(driver)
    with driver.mounted(volume) as path:
        driver.mount(volume, target=path)
        assert (path / "file").read_text() == "text"
        assert "read-only" in stats(driver, volume, path).volume_condition.message
    with refused("INTERNAL", "Read-only"):
        driver.DeleteVolume(volume_id=volume)


def test_a_missing_data_disk_stops_the_start(start, tmp_path):
    driver = start()
    orlop, disk = driver.orlop, driver.orlop.state_dir.parent
    volume = driver.create()
    with driver.mounted(volume) as path:
        (path / "file").write_text("text")
    orlop.stop()

    run("mount", "--move", disk, tmp_path)
    try:
        orlop.start(wait=False)
        wait_for("Orlop to exit", lambda: not orlop.running)
        assert "mount the data disk" in orlop.log()
        assert os.listdir(disk) == []
    finally:
        run("mount", "--move", tmp_path, disk)
    restart(driver)
    with driver.mounted(volume) as path:
        assert (path / "file").read_text() == "text"
