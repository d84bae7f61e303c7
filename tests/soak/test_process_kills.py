"""SIGKILL under load loses no acknowledged data, and leaves nothing stuck or leaked.

KILLS=N sets how many there are in all, and KILL_SEED=N picks other moments and steps. No guest.
"""

import os
import time

import pytest

from harness.kills import kill_under_load
from harness.storage_node import StorageNode
from harness.stores import make_disk

FILESYSTEMS = ["ext4", "xfs", "btrfs"]


@pytest.mark.parametrize("kind", FILESYSTEMS)
def test_kills_under_load_lose_and_leak_nothing(kind, make_control_plane, make_filesystem,
                                                make_orlop, capsys):
    share = len(range(FILESYSTEMS.index(kind), int(os.environ.get("KILLS", 2000)), 3))
    control_plane = make_control_plane()
    orlop = make_orlop(control_plane, state_dir=make_disk(make_filesystem, kind, 4096) / "orlop")
    node = StorageNode(control_plane.new_namespace(), orlop)
    orlop.config = {"apply": False}  # the bundles are in place now
    started = time.monotonic()
    counts = kill_under_load(node, share, int(os.environ.get("KILL_SEED", 0)))
    with capsys.disabled():
        print(f"\n{kind}, in {time.monotonic() - started:.0f} s:",
              ", ".join(f"{count} {name}" for name, count in sorted(counts.items())))
    assert counts["verified chunks"] > 0
