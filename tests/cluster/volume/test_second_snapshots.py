"""On ext4 a snapshot reads only what has changed since the one before, as far as that is proven."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness.csi import MIB, Driver
from harness.process import run
from harness.tree_driver import settle

pytestmark = pytest.mark.root


def test_unchanged_files_are_read_again_only_after_a_restart(make_orlop, make_filesystem):
    orlop = make_orlop(state_dir=make_filesystem("ext4", 256) / "orlop", config={"reserve": 0})

    def snapshot():
        """Returns the MiB that the daemon read for it."""
        def read():
            return int(re.search(r"rchar: (\d+)", Path(f"/proc/{orlop.pid}/io").read_text())[1])

        settle()
        before = read()
        copy = orlop.state_dir / "snapshots" / driver.snapshot(volume) / "data/large"
        spent = (read() - before) / MIB
        assert copy.read_bytes() == large.read_bytes()
        return spent

    with Driver(orlop) as driver:
        volume = driver.create()
        (large := driver.mount(volume) / "large").write_bytes(os.urandom(8 * MIB))
        snapshot()
        assert snapshot() < 4
        before = large.stat()
        with open(large, "r+b") as file:
            file.write(b"changed in secret")
        os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert snapshot() >= 8
        assert snapshot() < 4
        # Beside the 16 MiB that are owed, there is less room than the volume holds. So the daemon
        # first measures what it will write.
        room = shutil.disk_usage(orlop.state_dir).free
        run("fallocate", "-l", room - 20 * MIB, orlop.state_dir.parent / "filler")
        assert snapshot() < 4
        (orlop.state_dir.parent / "filler").unlink()
        orlop.restart()
        assert snapshot() >= 16
        assert snapshot() < 4
