"""A private mount namespace for the whole test run, and scratch filesystems inside it."""

import contextlib
import ctypes
import os
import re
import shutil
import tempfile
from pathlib import Path

from .process import run

CLONE_NEWNS = 0x00020000
CLONE_NEWUSER = 0x10000000
MS_REC = 0x4000
MS_PRIVATE = 0x40000
MNT_DETACH = 2
UMOUNT_NOFOLLOW = 8

_libc = ctypes.CDLL(None, use_errno=True)
_entered = False


def _check(result, attempt):
    if result != 0:
        raise OSError(ctypes.get_errno(), f"{attempt}: {os.strerror(ctypes.get_errno())}")


def enter_private_mount_namespace():
    """Hides every later mount of this process and its children from the rest of the machine.

    Call it before any thread starts. An ordinary user becomes root of a new user namespace,
    which allows bind mounts but neither loop devices nor other owners.
    """
    global _entered
    uid, gid = os.geteuid(), os.getegid()
    _check(_libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)),
           "enter a private mount namespace (run as root, or allow user namespaces)")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"0 {uid} 1")
        Path("/proc/self/gid_map").write_text(f"0 {gid} 1")
    _check(_libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_PRIVATE), None),
           "make all mounts private")
    _entered = True


def require_private_mount_namespace():
    if not _entered:
        raise RuntimeError("call harness.mounts.enter_private_mount_namespace() first")


def is_real_root():
    """False for the root of a user namespace, which has only one user id."""
    return os.geteuid() == 0 and Path("/proc/self/uid_map").read_text().split()[2] != "1"


def mounts_below(path):
    """The mount points at or under path, oldest first."""
    found = []
    # Not /proc/self: an xdist worker sometimes runs its tests outside the main thread, and only
    # that thread has entered the namespace.
    for line in Path("/proc/thread-self/mountinfo").read_bytes().splitlines():
        point = re.sub(rb"\\([0-7]{3})", lambda m: bytes([int(m[1], 8)]), line.split(b" ")[4])
        found.append(Path(os.fsdecode(point)))
    return [point for point in found if point.is_relative_to(path)]


def unmount_below(path):
    while points := mounts_below(path):
        _check(_libc.umount2(bytes(points[-1]), MNT_DETACH | UMOUNT_NOFOLLOW),
               f"unmount {points[-1]}")


def detach_loops_below(path):
    """Detaches the loop devices whose backing files are under path."""
    for backing_file in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):  # another process may detach its own meanwhile
            if Path(backing_file.read_text().rstrip("\n")).is_relative_to(path):
                run("losetup", "--detach", f"/dev/{backing_file.parts[3]}", check=False)


def scratch_directory(purpose):
    """A new directory with a short path, since socket paths end at 108 bytes."""
    path = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir="/tmp")).resolve()
    path.chmod(0o755)
    return path


def remove_scratch_directory(path):
    detach_loops_below(path)
    unmount_below(path)
    # rm copes with trees deeper than Python's recursion limit and PATH_MAX.
    run("rm", "-rf", "--one-file-system", path)


@contextlib.contextmanager
def loop_filesystem(kind, size_mib=512, mkfs_options=(), mount_options=()):
    """Yields the mount point of a new, empty ext4, xfs or btrfs filesystem.

    The kernel frees the loop device with the last mount, even if this process is killed.
    XFS needs at least 300 MiB.
    """
    require_private_mount_namespace()
    directory = scratch_directory(kind)
    image, mount_point = directory / "image", directory / "mnt"
    try:
        mount_point.mkdir()
        image.touch()
        os.truncate(image, size_mib << 20)
        mkfs = shutil.which(f"mkfs.{kind}") or f"/sbin/mkfs.{kind}"
        run(mkfs, "-q", *mkfs_options, image)
        run("mount", "-t", kind, "-o", ",".join(["loop", *mount_options]), image, mount_point)
        yield mount_point
    finally:
        remove_scratch_directory(directory)
