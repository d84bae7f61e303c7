"""Read-only mounts, where a container runtime clears the flags of its own bind mount."""

import errno
import os

import pytest

from harness.csi import CsiError, Driver, capability, refused
from harness.process import run
from harness.storage_node import condition_of
from harness.stores import IMAGE, MIB
from harness.wait import wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def driver(make_filesystem, make_orlop, cleanup):
    disk = make_filesystem("ext4", 1024)
    orlop = make_orlop(state_dir=disk / "orlop", config={"apply": False, "reserve": "0"})
    return cleanup.enter_context(Driver(orlop))


@pytest.fixture(params=["ext4", "xfs"])
def image(request, driver):
    return driver.create(parameters=IMAGE, fs_type=request.param)


def can_write_in_container(target):
    inside = target.with_name("container")
    inside.mkdir()
    run("mount", "--bind", target, inside)
    try:
        run("mount", "-o", "remount,bind,rw", target, inside)
        (inside / "written").touch()
    except OSError as error:
        assert error.errno == errno.EROFS
        return False
    finally:
        run("umount", inside)
        inside.rmdir()
    return True


def condition(driver, volume, path):
    return driver.NodeGetVolumeStats(volume_id=volume, volume_path=str(path)).volume_condition


def test_an_image_with_the_option_ro_cannot_be_made_writable(driver, image):
    first = driver.mount(image, flags=["ro", "sync"])
    assert not can_write_in_container(first)
    assert os.statvfs(first).f_flag & os.ST_SYNCHRONOUS
    driver.orlop.restart()
    driver.mount(image, first, flags=["ro", "sync"])
    second = driver.mount(image, flags=["ro", "sync"])
    with refused("ALREADY_EXISTS"):
        driver.mount(image, first, flags=["sync"])
    assert not can_write_in_container(first) and not can_write_in_container(second)
    assert not condition(driver, image, first).abnormal

    driver.unmount(image, first, second)
    assert can_write_in_container(driver.mount(image))


def test_a_read_only_image_grows_once_it_is_writable(driver):
    image = driver.create(parameters=IMAGE, fs_type="xfs")
    reader = driver.mount(image, flags=["ro"])
    driver.ControllerExpandVolume(volume_id=image, capacity_range={"required_bytes": 500 * MIB})
    assert not can_write_in_container(driver.mount(image, flags=["ro"]))
    assert not condition(driver, image, reader).abnormal
    assert "cannot grow" not in driver.orlop.log()

    writer = driver.mount(image)
    assert can_write_in_container(writer)
    space = os.statvfs(writer)
    assert space.f_bavail * space.f_frsize >= 500 * MIB
    assert not condition(driver, image, writer).abnormal


def test_a_pod_from_before_the_option_goes_on_writing(driver, image):
    writer = driver.mount(image)
    reader = driver.mount(image, flags=["ro"])
    assert os.statvfs(reader).f_flag & os.ST_RDONLY
    (writer / "file").write_text("text")
    assert "stays writable despite the option ro" in driver.orlop.log()

    driver.NodeUnpublishVolume(volume_id=image, target_path=str(writer))
    with open(driver.staging_path(image) / "data/file", "a") as held:
        driver.mount(image, flags=["ro"])
        held.write(" and more")
    (driver.staging_path(image) / "data/other").touch()
    assert not can_write_in_container(driver.mount(image, flags=["ro"]))
    assert (reader / "file").read_text() == "text and more"


def test_a_read_only_image_is_staged_again_while_a_mount_lingers(driver, image):
    lingering = driver.mount(image, flags=["ro"])
    run("umount", driver.staging_path(image))
    assert not can_write_in_container(driver.mount(image, flags=["ro"]))
    assert not can_write_in_container(lingering)
    run("umount", driver.staging_path(image))
    assert can_write_in_container(driver.mount(image))


def test_the_option_does_not_hide_a_filesystem_that_went_read_only(driver, image):
    first = driver.mount(image, readonly=True)
    run("mount", "-o", "remount,ro", first)
    driver.mount(image, flags=["ro"])
    assert "gone read-only" in condition(driver, image, first).message


def test_only_the_kubelets_word_makes_a_pod_a_reader(driver):
    def readers():
        return [note.name for note in driver.orlop.socket.parent.glob("reader-*")]

    volume = driver.create()
    by_option = driver.mount(volume, flags=["ro"])
    # Its containers may have been started with a writable mount.
    driver.mount(volume, by_option, flags=["ro"], readonly=True)
    by_mode = driver.mount(volume, mode="SINGLE_NODE_READER_ONLY")
    assert readers() == []

    reader = driver.mount(volume, driver.target_path(volume, "a-1"), readonly=True)
    driver.mount(volume, reader, readonly=True)
    assert readers() == [f"reader-a-1.{volume}"]
    driver.NodePublishVolume(volume_id=volume, target_path=str(reader),
                             staging_target_path=str(driver.staging_path(volume)),
                             volume_capability=capability(flags=["ro"]))
    assert readers() == []

    other = driver.mount(volume, readonly=True)
    assert len(readers()) == 1
    driver.unmount(volume, by_option, by_mode, reader, other)
    assert readers() == []


def test_a_refused_pod_leaves_the_filesystem_read_only(driver, image):
    only_pod = driver.mount(image, flags=["ro"], mode="SINGLE_NODE_SINGLE_WRITER")
    with refused("FAILED_PRECONDITION"):
        driver.mount(image, mode="SINGLE_NODE_SINGLE_WRITER")
    assert not can_write_in_container(only_pod)


def test_a_filesystem_that_cannot_be_made_writable_again_is_a_problem(driver, cleanup):
    """A read-only device stands in for the errors after which the kernel refuses."""
    image = driver.create(parameters=IMAGE)
    lingering = driver.mount(image)
    device = run("findmnt", "-no", "SOURCE", driver.staging_path(image)).stdout.strip()
    run("mount", "-o", "remount,ro", lingering)
    cleanup.callback(os.close, os.open(lingering, os.O_RDONLY))
    run("umount", "--lazy", lingering)
    driver.unmount(image, lingering)
    driver.NodeStageVolume(volume_id=image, staging_target_path=str(driver.staging_path(image)),
                           volume_capability=capability())
    run("blockdev", "--setro", device)
    cleanup.callback(run, "blockdev", "--setrw", device)
    with pytest.raises(CsiError, match="writable"):
        driver.mount(image)
    wait_for("the fault", lambda: (
        condition_of(driver.orlop, "Volumes") or {})["reason"] == "Unmountable")


def test_a_writer_that_an_older_release_put_on_it_is_a_problem(driver, image):
    reader = driver.mount(image, flags=["ro"])
    writer = driver.target_path(image, "writer")
    writer.mkdir(parents=True)
    run("mount", "--bind", driver.staging_path(image) / "data", writer)
    run("mount", "-o", "remount,bind,rw", writer)
    assert "gone read-only" in condition(driver, image, reader).message
