"""Scratch filesystems, and control over what the page cache holds of them."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from harness import mounts
from harness.process import run

MIB = 1 << 20
# Else the kernel would write ext4's inode tables during the measurements.
MKFS_OPTIONS = {"ext4": ["-E", "lazy_itable_init=0,lazy_journal_init=0"]}


def _bypass_host_cache(root: Path) -> None:
    """Without this a loop device is served from memory, and no file is ever really uncached."""
    device = run("findmnt", "--noheadings", "--output", "SOURCE", root).stdout.strip()
    run("losetup", "--direct-io=on", device)


@contextlib.contextmanager
def scratch_disk(kind: str, size_mib: int) -> Iterator[Path]:
    with mounts.loop_filesystem(kind, size_mib, MKFS_OPTIONS.get(kind, ())) as root:
        _bypass_host_cache(root)
        yield root


def remount(root: Path) -> None:
    """Empties all caches of a scratch disk, as a reboot does. Nothing may be using it."""
    run("umount", root)
    run("mount", "-o", "loop", root.parent / "image", root)
    _bypass_host_cache(root)


def flush(path: Path) -> None:
    run("sync", "-f", path)


def files_below(folder: Path) -> list[str]:
    return [os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names]


def set_cached(folder: Path, cached: bool) -> None:
    """Reads the files' data into the page cache, or drops it. They must be flushed."""
    buffer = bytearray(MIB)
    for path in files_below(folder):
        with open(path, "rb", buffering=0) as file:
            if not cached:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while cached and file.readinto(buffer):
                pass


def cached_mib(path: Path) -> float:
    """Of one file, or of all the files below a directory."""
    files = files_below(path) if path.is_dir() else [str(path)]
    listing = run("fincore", "--bytes", "--noheadings", "--output", "RES", *files)
    return sum(map(int, listing.stdout.split())) / MIB
