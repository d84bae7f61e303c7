"""A filesystem stops after I/O errors: the store's, or the one inside an image. No guest is needed.

The shutdown ioctl leaves it as a failed write to its journal would, and every call on it then
fails with EIO until it is mounted again.
"""

import contextlib
import os
from pathlib import Path

import pytest

from harness.csi import CsiError, Driver, capability, refused
from harness.mounts import detach_loops_below
from harness.pools import shut_down
from harness.process import run
from harness.storage_node import condition_of
from harness.stores import IMAGE, MIB, loop_devices, make_disk, restart, wait_swept
from harness.wait import wait_for

KINDS = {"directory": {}, "image": {"parameters": IMAGE},
         "block": {"parameters": IMAGE, "block": True}}
CONFIG = {"apply": False, "reserve": "0"}


def file_in(path):
    return path / "file" if path.is_dir() else path


def write_flushed(path):
    with open(file_in(path), "wb", buffering=0) as file:
        file.write(b"precious")
        os.fsync(file.fileno())


def read(path):
    with open(file_in(path), "rb") as file:
        return file.read(8)


@pytest.mark.parametrize("filesystem", ["ext4", "xfs"])
def test_the_stores_filesystem_stops(make_filesystem, make_orlop, cleanup, filesystem):
    disk = make_disk(make_filesystem, filesystem)
    orlop = make_orlop(state_dir=disk / "orlop", config=CONFIG)
    driver = cleanup.enter_context(Driver(orlop))
    volumes = {kind: driver.create(**options) for kind, options in KINDS.items()}
    idle = driver.create()
    snapshot = driver.snapshot(idle)
    paths = {kind: driver.mount(volumes[kind], block=kind == "block") for kind in KINDS}
    for path in paths.values():
        write_flushed(path)

    shut_down(disk)
    problem = condition_of(orlop, "Disk")
    assert problem["reason"] == "Failed" and "dmesg" in problem["message"]
    assert "dmesg" in orlop.cli("doctor", check=False).stdout
    for call in (driver.create, lambda: driver.snapshot(idle), lambda: driver.mount(idle),
                 lambda: driver.DeleteVolume(volume_id=idle),
                 lambda: driver.DeleteSnapshot(snapshot_id=snapshot)):
        with refused("INTERNAL", "error", "dmesg"):
            call()
    # Pods must be able to go, or the disk could never be unmounted for its repair.
    for kind in ("directory", "image"):
        driver.unmount(volumes[kind], paths[kind])
    driver.NodeUnpublishVolume(volume_id=volumes["block"], target_path=str(paths["block"]))
    with contextlib.suppress(CsiError):
        driver.unmount(volumes["block"])
    # A raw image that cannot be opened keeps its device until the reboot, for which this stands.
    detach_loops_below(orlop.state_dir)
    wait_for("the loop devices to go", lambda: not loop_devices(orlop))

    orlop.stop()
    orlop.start(wait=False)
    assert orlop.process.wait() == 1 and "dmesg" in orlop.log(1)
    wait_for("the disk to be free", lambda: run("umount", disk))
    run("mount", "-o", "loop", disk.with_name("image"), disk)
    restart(driver)
    assert condition_of(orlop, "Disk") is None
    for kind, volume in volumes.items():
        with driver.mounted(volume, block=kind == "block") as path:
            assert read(path) == b"precious"
    assert [entry.snapshot.snapshot_id for entry in driver.ListSnapshots().entries] == [snapshot]
    driver.DeleteSnapshot(snapshot_id=snapshot)
    for volume in (idle, *volumes.values()):
        driver.DeleteVolume(volume_id=volume)
    wait_swept(orlop)


def test_errors_make_an_ext4_store_read_only(make_filesystem, make_orlop, cleanup):
    disk = make_filesystem("ext4", mount_options=["errors=remount-ro"])
    orlop = make_orlop(state_dir=disk / "orlop", config=CONFIG)
    driver = cleanup.enter_context(Driver(orlop))
    volume = driver.create()
    with driver.mounted(volume) as path:
        write_flushed(path)
    device = Path(run("findmnt", "-no", "SOURCE", disk).stdout.strip()).name
    assert device.startswith("loop")
    Path(f"/sys/fs/ext4/{device}/trigger_fs_error").write_text("a test")

    assert condition_of(orlop, "Disk")["reason"] == "ReadOnly"
    with refused("INTERNAL", "Read-only", "dmesg"):
        driver.create()
    with driver.mounted(volume) as path:
        assert read(path) == b"precious"


@pytest.mark.parametrize("fs_type, size", [("ext4", 16 * MIB), ("xfs", 300 * MIB)])
def test_an_images_filesystem_stops(make_filesystem, make_orlop, cleanup, fs_type, size):
    orlop = make_orlop(state_dir=make_disk(make_filesystem, "ext4") / "orlop", config=CONFIG)
    driver = cleanup.enter_context(Driver(orlop))
    volume = driver.create(size=size, parameters=IMAGE, fs_type=fs_type)
    with driver.mounted(volume) as path:
        write_flushed(path)
        shut_down(driver.staging_path(volume))
        condition = driver.NodeGetVolumeStats(volume_id=volume,
                                              volume_path=str(path)).volume_condition
        assert condition.abnormal and "stopped after an error" in condition.message
        with refused("INTERNAL", "dmesg"):
            driver.NodePublishVolume(
                volume_id=volume, staging_target_path=str(driver.staging_path(volume)),
                target_path=str(driver.target_path(volume)), volume_capability=capability())
    with driver.mounted(volume) as path:
        assert read(path) == b"precious"
        write_flushed(path)
