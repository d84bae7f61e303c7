"""A volume holds its size, and Orlop's own rounding and overheads refuse no request.

No image is copied while it is mounted, since that may freeze a filesystem.
"""

import json
import os

import pytest

from harness.csi import Driver, capability, refused
from harness.process import run
from harness.stores import IMAGE, MIB, make_disk, restart, wait_swept
from harness.wait import wait_for

GIB = 1 << 30
FILESYSTEMS = ["ext4", "xfs", "btrfs"]
FORMS = {"ext4": {"fs_type": "ext4"}, "xfs": {"fs_type": "xfs"}, "raw": {"block": True}}


@pytest.fixture
def start(make_filesystem, make_orlop, cleanup):
    def start(kind="ext4", size_mib=2048, reserve="0"):
        disk = make_disk(make_filesystem, kind, size_mib)
        orlop = make_orlop(state_dir=disk / "orlop", config={"apply": False, "reserve": reserve})
        reserve_file = orlop.state_dir / "ballast"
        wait_for("the reserve file",
                 lambda: reserve_file.exists() and reserve_file.stat().st_size == 4 * MIB)
        return cleanup.enter_context(Driver(orlop))

    return start


def data_of(driver, volume):
    return driver.orlop.state_dir / "volumes" / volume / "data"


def expand(driver, volume, size):
    return driver.ControllerExpandVolume(
        volume_id=volume, capacity_range={"required_bytes": size}).capacity_bytes


def is_allocated(image):
    return image.stat().st_blocks * 512 >= image.stat().st_size


def assert_holds(driver, volume, size):
    """Also checks that the overhead was not overestimated by much."""
    with driver.mounted(volume) as path, open(path / "file", "wb") as file:
        status = os.statvfs(path)
        assert status.f_favail >= max(size // 8192, 16000)
        assert status.f_bavail * status.f_frsize < max(size * 1.05 + 48 * MIB, 256 * MIB)
        os.posix_fallocate(file.fileno(), 0, size)
        file.truncate(0)


@pytest.mark.parametrize("fs_type", ["ext4", "xfs"])
def test_an_image_holds_its_size_with_plenty_of_inodes(start, fs_type):
    driver = start(size_mib=64 * 1024)
    for size in (MIB, 64 * MIB, 100_000_000, 114 * MIB, 128 * MIB, 300 * MIB, GIB - 1, GIB,
                 8 * GIB, 56 * GIB):
        volume = driver.create(size=size, parameters=IMAGE, fs_type=fs_type)
        assert_holds(driver, volume, size)
        driver.DeleteVolume(volume_id=volume)
        wait_swept(driver.orlop)


@pytest.mark.parametrize("fs_type", ["ext4", "xfs"])
def test_an_expanded_image_holds_its_new_size(start, fs_type):
    driver = start(size_mib=10 * 1024)
    volume = driver.create(size=MIB, parameters=IMAGE, fs_type=fs_type)
    for size in (2 * MIB, 114 * MIB, 400_000_000, GIB, 8 * GIB):
        assert expand(driver, volume, size) == size
        if fs_type == "ext4":
            # Growing it while it is mounted needs CAP_SYS_RESOURCE, which a test may lack.
            run("resize2fs", "-f", data_of(driver, volume))
        assert_holds(driver, volume, size)


@pytest.mark.parametrize("kind", ["ext4-quota", "xfs-quota", "btrfs-quota"])
def test_a_quota_lets_a_directory_hold_its_size(start, kind):
    driver = start(kind, 512)
    for size in (MIB, 10_000_001, 64 * MIB):
        volume = driver.create(size=size)
        with driver.mounted(volume) as path, open(path / "file", "wb") as file:
            file.write(os.urandom(size))
            file.flush()
            run("sync", "-f", path)
            reply = driver.NodeGetVolumeStats(volume_id=volume, volume_path=str(path))
            assert "more than its size" not in reply.volume_condition.message


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_an_image_may_take_most_of_the_disk(start, kind, form):
    driver = start(kind)
    volume = driver.create(size=1200 * MIB, parameters=IMAGE, **FORMS[form])
    assert is_allocated(data_of(driver, volume))
    assert expand(driver, volume, 1400 * MIB) == 1400 * MIB
    assert is_allocated(data_of(driver, volume))


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_a_copy_is_allocated_and_counted_once(start, kind):
    driver = start(kind)
    source = driver.create(size=400 * MIB, block=True)
    with open(data_of(driver, source), "r+b") as image:
        for offset in range(0, 400 * MIB, 4 * MIB):
            os.pwrite(image.fileno(), b"text", offset)
    before = driver.GetCapacity().available_capacity
    clone = driver.create(size=1100 * MIB, block=True, from_volume=source)
    assert is_allocated(data_of(driver, clone))
    run("cmp", "-n", str(8 * MIB), data_of(driver, source), data_of(driver, clone))
    assert 1099 * MIB < before - driver.GetCapacity().available_capacity < 1110 * MIB


@pytest.mark.parametrize("size", [MIB, 100_000_000])
@pytest.mark.parametrize("form", FORMS)
def test_a_claim_is_copied_at_its_own_size_within_its_limit(start, form, size):
    driver = start()

    def create(name, source=None, **access):
        return driver.CreateVolume(
            name=name, capacity_range={"required_bytes": size, "limit_bytes": size},
            volume_capabilities=[capability(**access or FORMS[form])], parameters=IMAGE,
            volume_content_source=source).volume

    assert create("source").capacity_bytes == create("source").capacity_bytes == size
    snapshot = driver.CreateSnapshot(name="s", source_volume_id="source").snapshot
    assert snapshot.size_bytes == size
    of_snapshot = {"snapshot": {"snapshot_id": snapshot.snapshot_id}}
    for copy in (create("restored", of_snapshot), create("raw", of_snapshot, block=True),
                 create("clone", {"volume": {"volume_id": "raw"}}, block=True)):
        assert copy.capacity_bytes == size
        image = data_of(driver, copy.volume_id)
        assert image.stat().st_size == data_of(driver, "source").stat().st_size
        assert is_allocated(image)
    larger = {"required_bytes": size + 10_000_000, "limit_bytes": size + 10_000_000}
    for _ in range(2):
        reply = driver.ControllerExpandVolume(volume_id="source", capacity_range=larger)
        assert reply.capacity_bytes == size + 10_000_000


@pytest.mark.parametrize("asked,rounded", [(MIB, 16 * MIB), (100_000_000, 100_003_840)])
def test_an_older_releases_image_is_copied_at_the_size_that_was_asked_for(start, asked, rounded):
    driver = start()
    volume = driver.create(size=asked, parameters=IMAGE)
    image = data_of(driver, volume)
    os.truncate(image, rounded)
    run("mkfs.ext4", "-qF", "-b4096", image)
    (image.parent / "record.json").write_text(json.dumps({
        "version": 1, "type": "image", "fsType": "ext4", "bytes": rounded,
        "filesystemBytes": rounded}))
    restart(driver)
    with driver.mounted(volume) as path:
        (path / "file").write_text("text")
    snapshot = driver.snapshot(volume)
    for origin in ({"from_snapshot": snapshot}, {"from_volume": volume}):
        copy = driver.create(size=asked, **origin)
        assert data_of(driver, copy).stat().st_size == rounded
        with driver.mounted(copy) as path:
            assert (path / "file").read_text() == "text"
    if asked > 16 * MIB:
        with refused("OUT_OF_RANGE", "ask for at least"):
            driver.create(size=asked - 4096, from_snapshot=snapshot)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_the_largest_volume_that_is_offered_is_granted(start, kind, form):
    driver = start(kind, 1024, reserve="10%")
    parameters = None if form == "raw" else IMAGE
    offered = driver.GetCapacity(parameters=parameters,
                                 volume_capabilities=[capability(**FORMS[form])])
    largest = offered.maximum_volume_size.value
    assert offered.available_capacity == largest > 400 * MIB
    driver.create(size=largest, parameters=parameters, **FORMS[form])
    assert driver.GetCapacity().available_capacity < 16 * MIB
