"""A node with a small disk and a clock of its own, and the data in its store."""

import contextlib
import errno
import json
import os
from dataclasses import dataclass

from .. import mounts
from ..clock import Clock
from ..process import run
from ..storage_node import StorageNode

KIB, MIB = 1 << 10, 1 << 20
DISK_MIB, RESERVE_MIB = 160, 16


@dataclass(frozen=True)
class Content:
    """A volume's one file: a label that no other has, repeated up to a size."""
    label: str
    size: int = 0

    def data(self):
        line = f"{self.label}\n".encode()
        return (line * (self.size // len(line) + 1))[:self.size]

    def __repr__(self):
        return f"<{self.label}>"


EMPTY, ERASED = Content("empty"), Content("erased")


def content_in(folder, whole=True):
    """Unless `whole`, only the file's first line and its size are read."""
    try:
        with open(folder / "file", "rb") as file:
            found = Content(file.readline(200).decode(errors="replace").strip(),
                            os.fstat(file.fileno()).st_size)
            file.seek(0)
            return found if not whole or file.read() == found.data() else Content("damaged")
    except FileNotFoundError:
        return EMPTY if folder.exists() else ERASED


@contextlib.contextmanager
def unless_full():
    try:
        yield
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


@contextlib.contextmanager
def small_disk():
    """Yields the mount point of an ext4 or, without real root, of a tmpfs."""
    if mounts.is_real_root():
        with mounts.loop_filesystem("ext4", DISK_MIB, ["-m0", "-b4096"]) as disk:
            yield disk
        return
    disk = mounts.scratch_directory("tmpfs")
    try:
        run("mount", "-t", "tmpfs", "-o", f"size={DISK_MIB}m", "tmpfs", disk)
        yield disk
    finally:
        mounts.remove_scratch_directory(disk)


class Site(StorageNode):
    def __init__(self, api, make_worker, disk, clock_file):
        self.disk, self.clock = disk, Clock(clock_file)
        self._filler = disk / "filler"
        super().__init__(api, make_worker({"reserve": f"{RESERVE_MIB}Mi"}, state_dir=disk / "state",
                                          wrapper=self.clock.wrapper))

    def data(self, folder, item_id):
        return self.orlop.state_dir / folder / item_id / "data"

    def record(self, volume_id):
        return json.loads(self.data("volumes", volume_id).with_name("record.json").read_text())

    def put(self, volume_id, content):
        """Replaces the file by one rename, with nothing mounted, so no copy has to pause anything.
        Returns False if the disk is full."""
        staged = self.disk / "staged"
        with unless_full():
            staged.write_bytes(content.data())
            staged.replace(self.data("volumes", volume_id) / "file")
            return True
        staged.unlink(missing_ok=True)
        return False

    @property
    def is_filled(self):
        return self._filler.exists()

    def free_bytes(self):
        space = os.statvfs(self.disk)
        return space.f_bavail * space.f_frsize

    def fill(self, size):
        """Takes that much with a file of the host's, or what there is of it."""
        with open(self._filler, "wb") as filler, unless_full():
            # A tmpfs gives all or nothing, so the last part is taken in pieces.
            start = 0
            for end in reversed(range(size, max(size - 2 * MIB, 0), -64 * KIB)):
                os.posix_fallocate(filler.fileno(), start, end - start)
                start = end

    def free(self):
        self._filler.unlink()
