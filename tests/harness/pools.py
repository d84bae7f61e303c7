"""Pools as an administrator sees them, and a disk that can be lost and put back."""

import fcntl
import os
import re
import struct
import zlib
from pathlib import Path

from . import objects
from .mounts import mounts_below
from .process import run
from .storage_node import TOPOLOGY_KEY
from .stores import MIB
from .wait import wait_for

# For a daemon with no API server.
OFFLINE = {"apply": False, "reserve": "1Mi"}
SMALLEST_FILE = 300 * MIB
FS_IOC_SHUTDOWN = 0x8004587D
# Neither flushes nor freezes.
NO_LOG_FLUSH = 2
LOOP_MAJOR = 7


def settings(**pools):
    """The configuration for these pools. Each is a path, or a dict of its keys."""
    def keys(pool):
        return {key: str(value)
                for key, value in (pool if isinstance(pool, dict) else {"path": pool}).items()}

    return {"pools": {name: keys(pool) for name, pool in pools.items()}}


def configure(orlop, **pools):
    """Starts the daemon, or restarts it, with just these pools."""
    orlop.config = orlop.config | settings(**pools)
    return orlop.restart()


def pools(orlop):
    """By name. Asking for the status makes the daemon look at them."""
    return {each["name"]: each for each in orlop.status()["pools"]}


def states(orlop):
    return {name: each["state"] for name, each in pools(orlop).items()}


def wait_state(orlop, name, state):
    wait_for(f"pool {name} to be {state}", lambda: states(orlop)[name] == state)


def available(orlop, name):
    return pools(orlop)[name]["space"]["availableBytes"]


def pool_conditions(orlop, name, kind="Pool"):
    """That pool's conditions of one type, by reason."""
    return {each["reason"]: each for each in orlop.status()["conditions"]
            if (each["type"], each.get("pool")) == (kind, name)}


def wait_condition(orlop, name, reason, kind="Pool", level="problem"):
    """Returns its message."""
    condition = wait_for(f"{kind} {reason} of pool {name}",
                         lambda: pool_conditions(orlop, name, kind)[reason])
    assert condition["level"] == level
    return condition["message"]


def wait_well(orlop, name):
    wait_for(f"pool {name} to be present, and no more",
             lambda: list(pool_conditions(orlop, name)) == ["Present"])


def places(orlop, kind="volume", *flags):
    """The pool of each volume or snapshot that is listed, by its id."""
    return {each["id"]: each["pool"] for each in orlop.cli_json(kind, "list", *flags)[f"{kind}s"]}


def in_pool(name, claim=None, **parameters):
    """Parameters for Driver.create(). A volume with a claim's name is kept after its deletion."""
    named = {"csi.storage.k8s.io/pvc/namespace": "shop", "csi.storage.k8s.io/pvc/name": claim}
    return {"pool": name, **parameters, **(named if claim else {})}


def pool_class(api, name, binding="WaitForFirstConsumer", **parameters):
    """Makes a StorageClass that leads to that pool, and returns its name."""
    return objects.name_of(api.create(objects.storage_class(
        objects.unique_name(name), binding, parameters=in_pool(name, **parameters))))


def write(driver, volume, data):
    with driver.mounted(volume) as directory, open(directory / "file", "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def read(driver, volume):
    with driver.mounted(volume) as directory:
        return (directory / "file").read_bytes()


def filled_volume(driver, name, data=b"precious", size=16 * MIB, **parameters):
    volume = driver.create(size=size, parameters=in_pool(name, **parameters))
    write(driver, volume, data)
    return volume


def take_space(path, size):
    with open(path, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)
    return path


def _checksum(path):
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(MIB):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def fingerprint(root):
    """It differs after any write below root, even one of the same bytes."""
    found = {}
    for path in (root, *root.rglob("*")):
        status = path.lstat()
        is_file = path.is_file() and not path.is_symlink()
        found[str(path)] = (status.st_ino, status.st_ctime_ns, is_file and _checksum(path))
    return found


def loops_over(file):
    """The directories in /sys of the loop devices that it backs."""
    names = run("losetup", "--noheadings", "--output", "NAME", "--associated", file).stdout
    return [Path("/sys/block") / Path(name).name for name in names.split()]


def shut_down(mount_point):
    """Leaves a loop filesystem as a failed write to its journal would."""
    fd = os.open(mount_point, os.O_RDONLY)
    try:
        assert os.path.ismount(mount_point) and os.major(os.fstat(fd).st_dev) == LOOP_MAJOR
        fcntl.ioctl(fd, FS_IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))
    finally:
        os.close(fd)


class Disk:
    """A filesystem from make_filesystem(), with the path of a pool on it."""

    def __init__(self, mount_point):
        self.mount_point, self.path = mount_point, mount_point / "orlop"
        self._image = mount_point.with_name("image")
        self._is_xfs = run("stat", "-fc%T", mount_point).stdout == "xfs\n"
        self._has_failed = False

    @property
    def is_mounted(self):
        return self.mount_point in mounts_below(self.mount_point)

    def unmount(self):
        run("umount", "--lazy", self.mount_point)

    def fail(self):
        """The dead filesystem stays mounted, and has all that was written to it."""
        run("sync", "--file-system", self.mount_point)
        shut_down(self.mount_point)
        self._has_failed = True

    def put_back(self):
        """A dead mount goes first. Orlop detaches only that of a device that has vanished, which
        a loop device cannot do."""
        if self._has_failed and self.is_mounted:
            self.unmount()
        assert not self.is_mounted
        if not self._has_failed:
            # This finds the filesystem again if something still holds it.
            wait_for("the disk to mount", lambda: run("mount", "-o", "loop", self._image,
                                                      self.mount_point))
            return
        # As a disk that is plugged in again, it is another device.
        device = run("losetup", "--find", "--show", self._image).stdout.strip()
        try:
            run("mount", *(["-o", "nouuid"] if self._is_xfs else []), device, self.mount_point)
        finally:
            run("losetup", "--detach", device)
        self._has_failed = False

    def assert_nothing_in_its_place(self):
        assert not self.is_mounted and list(self.mount_point.iterdir()) == []


def capacities(node):
    """What that StorageNode offers the scheduler, in bytes, by class."""
    def size(text):
        number, unit = re.fullmatch(r"(\d+)(\D*)", text).groups()
        return int(number) * (1024 if "i" in unit else 1000) ** " KMGTP".find(unit[:1].upper())

    return {each["storageClassName"]: size(each["capacity"])
            for each in node.api.list("CSIStorageCapacity", "kube-system")
            if each["nodeTopology"]["matchLabels"] == {TOPOLOGY_KEY: node.store}}


def claim_in(node, name, claim, **options):
    """Makes a claim in that pool whose file holds the claim's name. Returns the volume's id, once
    the daemon has noted the binding."""
    pv = node.bound_claim(claim, **{"storage_class": pool_class(node.api, name), **options})
    volume, pool = objects.name_of(pv), pools(node.orlop)[name]
    record = Path(pool["path"], "mnt" if "file" in pool else "", "volumes", volume, "record.json")
    wait_for("the binding to be noted", lambda: "pvUid" in record.read_text())
    node.write(pv, claim)
    return volume


def link_of(orlop, claim):
    """Waits for the link to the data of NAMESPACE/CLAIM, and returns where it leads."""
    return wait_for("the link", lambda: (orlop.state_dir / "by-claim" / claim).resolve(strict=True))


def text_of(node, claim):
    return node.read(node.pv_of(claim))


def pool_of(node, claim):
    volume = objects.name_of(node.pv_of(claim))
    return places(node.orlop)[volume]
