"""A clone or a restore may have another type, filesystem or pool than its source."""

import os

import pytest

from harness.csi import Driver, refused
from harness.pools import OFFLINE, filled_volume, in_pool, places, read, settings
from harness.stores import MIB, loop_devices, make_disk, wait_swept
from harness.trees import RandomTree, assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root

FS_TYPE = "csi.storage.k8s.io/fstype"
FORMS = {"directory": {"type": "directory"}, "ext4": {"type": "image", FS_TYPE: "ext4"},
         "xfs": {"type": "image", FS_TYPE: "xfs"}}


@pytest.fixture
def make_driver(make_orlop, make_filesystem, cleanup):
    def make(first="ext4", second="xfs"):
        disks = [make_disk(make_filesystem, kind, 2048) for kind in (first, second)]
        return cleanup.enter_context(Driver(make_orlop(
            config=OFFLINE | settings(other=disks[1] / "pool"), state_dir=disks[0] / "state")))

    return make


@pytest.mark.parametrize("source_form, disks", [
    ("directory", ("btrfs", "xfs")), ("ext4", ("xfs", "btrfs")), ("xfs", ("ext4", "xfs"))])
def test_every_form_becomes_every_other_in_either_pool(make_driver, source_form, disks):
    driver = make_driver(*disks)
    source = driver.create(size=64 * MIB, parameters=FORMS[source_form])
    with driver.mounted(source) as directory:
        RandomTree(directory, seed=3).grow(40)
        expected = describe(directory)
    snapshot = driver.snapshot(source)

    for number, (form, parameters) in enumerate(FORMS.items()):
        origins = [{"from_volume": source}, {"from_snapshot": snapshot}]
        for pool, origin in zip(("default", "other"), origins[::-1] if number % 2 else origins):
            copy = driver.create(size=64 * MIB, parameters=in_pool(pool, **parameters), **origin)
            shown = driver.orlop.cli_json("volume", "show", copy)
            assert (shown["pool"], shown.get("fsType", "directory")) == (pool, form)
            with driver.mounted(copy) as directory:
                assert_same(expected, describe(directory))
            driver.DeleteVolume(volume_id=copy)
    wait_swept(driver.orlop)
    wait_for("the loop devices to go", lambda: not loop_devices(driver.orlop))


def test_the_snapshot_of_a_mounted_image_has_its_journal_replayed_and_stays_as_it_is(make_driver):
    driver = make_driver()
    source = driver.create(parameters=FORMS["ext4"])
    with driver.mounted(source) as directory, open(directory / "file", "wb") as file:
        file.write(b"flushed")
        file.flush()
        os.fsync(file.fileno())
        snapshot = driver.snapshot(source, parameters={"consistency": "best-effort"})
    image = driver.orlop.state_dir / "snapshots" / snapshot / "data"
    before = image.read_bytes()
    copy = driver.create(parameters=in_pool("other", type="directory"), from_snapshot=snapshot)
    assert read(driver, copy) == b"flushed"
    assert image.read_bytes() == before


def test_an_image_that_was_never_mounted_becomes_an_empty_directory(make_driver):
    driver = make_driver()
    copy = driver.create(parameters=FORMS["directory"],
                         from_volume=driver.create(parameters=FORMS["ext4"]))
    with driver.mounted(copy) as directory:
        assert list(directory.iterdir()) == [] and directory.stat().st_mode & 0o777 == 0o777


def test_what_cannot_be_converted_is_refused_and_leaves_nothing(make_driver):
    driver = make_driver()
    overfull = filled_volume(driver, "default", os.urandom(40 * MIB))
    raw = driver.create(block=True)
    with refused("OUT_OF_RANGE", "do not fit into the image"):
        driver.create(parameters=FORMS["ext4"], from_volume=overfull)
    with refused("INVALID_ARGUMENT", "a raw block image and cannot become a directory"):
        driver.create(parameters=FORMS["directory"], from_volume=raw)
    with refused("INVALID_ARGUMENT", "a directory and cannot become a raw block image"):
        driver.create(block=True, from_volume=overfull)
    assert set(places(driver.orlop)) == {overfull, raw}
    wait_swept(driver.orlop)
