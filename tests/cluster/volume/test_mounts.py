"""Mount options, repeated mounts, and what a loop device's next user finds."""

import os
import shutil
from pathlib import Path

import pytest

from harness.csi import Driver, capability, pod_context, refused
from harness.process import run
from harness.stores import IMAGE, MIB, loop_devices, restart
from harness.wait import wait_for

pytestmark = pytest.mark.root

FORMS = pytest.mark.parametrize("parameters", [None, IMAGE], ids=["directory", "image"])


@pytest.fixture
def driver(make_orlop, cleanup):
    return cleanup.enter_context(Driver(make_orlop(config={"apply": False})))


def stage(driver, volume, *flags):
    driver.NodeStageVolume(volume_id=volume, staging_target_path=str(driver.staging_path(volume)),
                           volume_capability=capability(flags=flags))


def publish(driver, volume, target, *flags):
    driver.NodePublishVolume(volume_id=volume, target_path=str(target),
                             staging_target_path=str(driver.staging_path(volume)),
                             volume_capability=capability(flags=flags))


@FORMS
def test_options_that_only_the_mount_command_knows_do_no_harm(driver, parameters):
    flags = ["_netdev", "nofail", "noauto,x-systemd.device-timeout=5", "comment=data", "noexec"]
    volume = driver.create(parameters=parameters, flags=flags)
    with driver.mounted(volume, flags=flags) as path:
        assert os.statvfs(path).f_flag & os.ST_NOEXEC
    with refused("INVALID_ARGUMENT", "X-mount.subdir=a"):
        driver.create(parameters=parameters, flags=["X-mount.subdir=a"])


@FORMS
@pytest.mark.parametrize("first, second", [
    ([], ["noexec"]), (["noexec"], []), (["noatime"], ["strictatime"]),
    (["strictatime"], []), ([], ["nodiratime"]), (["nosymfollow"], [])], ids=",".join)
def test_publishing_again_with_other_flags_is_refused(driver, parameters, first, second):
    volume = driver.create(parameters=parameters)
    target = driver.target_path(volume)
    stage(driver, volume)
    publish(driver, volume, target, *first)
    publish(driver, volume, target, *first)
    with refused("ALREADY_EXISTS", "other options"):
        publish(driver, volume, target, *second)
    publish(driver, volume, driver.target_path(volume), *second)


def test_staging_again_with_other_options_is_refused(driver):
    volume = driver.create(parameters=IMAGE)
    target = driver.mount(volume, flags=["noatime", "commit=30"])
    restart(driver)
    driver.mount(volume, target, flags=["commit=30,noatime"])
    for flags in (["noatime"], ["noatime", "commit=60"]):
        with refused("ALREADY_EXISTS", "other options"):
            stage(driver, volume, *flags)
    plain = driver.mount(volume, flags=["commit=30"])
    assert [bool(os.statvfs(each).f_flag & os.ST_NOATIME) for each in (target, plain)] == [
        True, False]
    driver.unmount(volume, target, plain)
    stage(driver, volume, "commit=60")
    stage(driver, volume, "commit=60")


def test_an_option_that_the_filesystem_lacks_is_refused_before_a_volume_is_made(driver):
    with refused("INVALID_ARGUMENT", '"commit=30" for xfs'):
        driver.create(size=320 * MIB, parameters=IMAGE, fs_type="xfs", flags=["commit=30"])
    assert not driver.ListVolumes().entries


@FORMS
def test_an_inline_volume_whose_pod_folder_is_gone_is_an_orphan(driver, parameters):
    orlop = driver.orlop

    def publish_inline(volume, folder):
        target = driver.target_path(volume, folder)
        driver.NodePublishVolume(
            volume_id=volume, target_path=str(target), volume_capability=capability(),
            volume_context=pod_context(uid=volume) | (parameters or {}) | {"size": "16Mi"})
        return target

    for volume in ("gone", "rebooted"):
        run("umount", publish_inline(volume, volume))
    publish_inline("mounted", "another-folder")
    shutil.rmtree(orlop.kubelet_dir / "pods/gone")
    restart(driver)

    listed = orlop.cli_json("volume", "list")["volumes"]
    assert {item["id"]: item["orphan"] for item in listed} == {
        "gone": True, "rebooted": False, "mounted": False}
    for volume in ("rebooted", "mounted"):
        assert orlop.cli("volume", "delete", volume, "--yes", check=False).returncode == 1
    orlop.cli("volume", "delete", "gone", "--yes")
    assert sorted(os.listdir(orlop.state_dir / "volumes")) == ["mounted", "rebooted"]
    assert len(loop_devices(orlop)) == (2 if parameters else 0)


class Device:
    """The one loop device that a driver has attached."""

    def __init__(self, driver):
        self.driver = driver
        name, = loop_devices(driver.orlop)
        self.node, self.sysfs = f"/dev/{name}", Path("/sys/block", name)
        self.identity = self.sysfs.stat().st_ino
        assert self.limit("discard_max_bytes") == 0

    def limit(self, name):
        return int((self.sysfs / "queue" / name).read_text())

    def is_new(self):
        return self.sysfs.stat().st_ino != self.identity

    def require_given_back(self):
        # Another test may take it first. Orlop then tries again when it looks at an image.
        self.driver.create(parameters=IMAGE)
        wait_for(f"{self.node} to be made anew",
                 lambda: self.is_new() or not self.driver.orlop.status())
        file = self.driver.orlop.directory / "next-user"
        file.write_bytes(bytes(MIB))
        unused = self.limit("discard_max_hw_bytes") == 0
        if unused and run("losetup", self.node, file, check=False).returncode == 0:
            try:
                assert self.limit("discard_max_bytes") > 0
            finally:
                run("losetup", "--detach", self.node)


@pytest.mark.parametrize("block", [False, True], ids=["filesystem", "block"])
def test_discard_is_back_once_a_volume_is_unstaged(driver, block):
    volume = driver.create(parameters=IMAGE, block=block)
    with driver.mounted(volume, block=block):
        device = Device(driver)
        restart(driver)
        assert device.limit("discard_max_bytes") == 0
    device.require_given_back()


def test_discard_is_back_after_an_inline_volume(driver):
    target = str(driver.target_path("csi-inline"))
    driver.NodePublishVolume(volume_id="csi-inline", target_path=target,
                             volume_capability=capability(),
                             volume_context=pod_context() | IMAGE | {"size": "16Mi"})
    device = Device(driver)
    driver.NodeUnpublishVolume(volume_id="csi-inline", target_path=target)
    device.require_given_back()


def test_discard_is_back_on_a_device_that_udev_kept_open(driver):
    volume = driver.create(parameters=IMAGE)
    target = driver.mount(volume)
    device = Device(driver)
    with open(device.node, "rb"):
        driver.unmount(volume, target)
        assert not device.is_new()
    device.require_given_back()


def test_discard_is_back_on_a_device_that_went_while_orlop_was_dead(driver):
    volume = driver.create(parameters=IMAGE)
    stage(driver, volume)
    device = Device(driver)
    driver.orlop.kill()
    run("umount", driver.staging_path(volume))
    restart(driver)
    device.require_given_back()
