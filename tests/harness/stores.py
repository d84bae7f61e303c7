"""Stores on scratch filesystems of each kind, and looks at what an Orlop did to them."""

import contextlib
import errno
import os
from pathlib import Path

import pytest

from .process import run
from .wait import wait_for

MIB = 1 << 20
IMAGE = {"type": "image"}
# Each kind's filesystem, mkfs options and mount options.
KINDS = {
    "ext4": ("ext4", ["-m0", "-b4096"], []),
    "ext4-quota": ("ext4", ["-m0", "-b4096", "-I256", "-Oproject,quota"], ["prjquota"]),
    "xfs": ("xfs", [], []),
    "xfs-quota": ("xfs", [], ["prjquota"]),
    "btrfs": ("btrfs", [], []),
    "btrfs-quota": ("btrfs", [], []),
}


def make_disk(make_filesystem, kind, size_mib=512):
    """Mounts a new filesystem of that kind, or skips the test if this kernel cannot."""
    filesystem, mkfs_options, mount_options = KINDS[kind]
    try:
        disk = make_filesystem(filesystem, size_mib, mkfs_options, mount_options)
    except Exception as error:
        if "mount" not in str(error):
            raise
        pytest.skip(f"this kernel cannot mount {kind}")
    if kind == "btrfs-quota":
        run("btrfs", "quota", "enable", disk)
    return disk


def free_bytes(path):
    status = os.statvfs(path)
    return status.f_bavail * status.f_frsize


def fill(path, most=1 << 40):
    """Writes until the file has `most` bytes or no byte more fits; returns its size."""
    with open(path, "ab", buffering=0) as file:
        for chunk in (os.urandom(MIB), os.urandom(4096)):
            try:
                while file.tell() < most:
                    file.write(chunk)
                os.fsync(file.fileno())
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                    raise
        return file.tell()


def loop_devices(orlop):
    """The loop devices over the images in that Orlop's store."""
    found = []
    for backing in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            if backing.read_text().startswith(f"{orlop.state_dir}/"):
                found.append(backing.parts[3])
    return sorted(found)


def wait_swept(orlop):
    wait_for("the trash to be empty", lambda: not any(
        any((orlop.state_dir / folder).iterdir()) for folder in ("incoming", "trash")))


def restart(driver):
    """Restarts a Driver's Orlop, or starts it again, and waits for a new connection."""
    driver.orlop.restart()
    wait_for("the driver to answer", lambda: driver.GetPluginInfo().name)
