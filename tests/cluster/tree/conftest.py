"""Fixtures of the tests of src/tree, which need real filesystems and no control plane."""

import contextlib
import tempfile
from pathlib import Path

import pytest

from harness import mounts
from harness.tree_driver import TreeDriver

# name: (type, options of mkfs)
KINDS = {"ext4": ("ext4", []), "xfs": ("xfs", []), "btrfs": ("btrfs", []),
         "xfs-noreflink": ("xfs", ["-m", "reflink=0"])}


@pytest.fixture(params=["ext4", "xfs", "btrfs"])
def kind(request):
    """To choose others of KINDS: @pytest.mark.parametrize("kind", [...])."""
    return request.param


@pytest.fixture(scope="module")
def mounted():
    """A function from a kind to the mount point of a filesystem that lasts for the module."""
    points = {}
    with contextlib.ExitStack() as stack:
        def get(name):
            if name not in points:
                points[name] = stack.enter_context(
                    mounts.loop_filesystem(KINDS[name][0], 2048, KINDS[name][1]))
            return points[name]

        yield get


@pytest.fixture
def scratch(mounted, kind):
    """An empty folder on each kind of filesystem."""
    return Path(tempfile.mkdtemp(dir=mounted(kind)))


@pytest.fixture
def source(scratch):
    (scratch / "source").mkdir()
    return scratch / "source"


@pytest.fixture
def target(scratch):
    return scratch / "target"


@pytest.fixture
def driver(scratch):
    with TreeDriver() as started:
        yield started
