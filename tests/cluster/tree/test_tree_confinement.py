"""Whatever happens inside a volume, copying and removing it reach nothing outside."""

import contextlib
import ctypes
import errno
import os
import signal
import sys
import time

import pytest

from harness import folder_swapper, mounts
from harness.process import Process, read_log, run
from harness.trees import assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root
IN_ALL_EVENTS = 0xfff


@contextlib.contextmanager
def untouched(*paths):
    """Fails if anything opens, reads or changes the paths, or a file right under one."""
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as events:
        for path in paths:
            assert libc.inotify_add_watch(events.fileno(), bytes(path), IN_ALL_EVENTS) > 0
        yield
        assert events.read(4096) is None, "something outside the volume was touched"


@contextlib.contextmanager
def swapping(volume, outside, log):
    swapper = Process([sys.executable, folder_swapper.__file__, volume, outside], log)
    try:
        wait_for("the swapper", lambda: swapper.require_running() or read_log(log), interval=0.01)
        yield swapper
        swapper.require_running()
    finally:
        swapper.kill()
        log.unlink()


@pytest.fixture
def outside(scratch):
    folder_swapper.make_canaries(scratch / "outside")
    return scratch / "outside"


@pytest.mark.parametrize("kind", ["ext4"])
def test_the_watch_notices_a_mere_read(outside):
    with pytest.raises(AssertionError, match="was touched"), untouched(outside):
        (outside / "file").read_text()


def test_a_copy_under_swaps_stays_inside_and_ends_exact(driver, scratch, source, target, outside,
                                                        tmp_path):
    with untouched(outside, outside / "d"), swapping(source, outside, tmp_path / "log") as swapper:
        driver.start(source, target)
        disturbed, deadline = 0, time.monotonic() + 300
        while disturbed < 8:
            assert time.monotonic() < deadline, "too few passes met a swap"
            disturbed += driver.run_pass().disturbed
            driver.survey()
            driver.measure(source)
        assert run("find", target, "-name", folder_swapper.SECRET, "-o", "-name", "outside"
                   ).stdout == ""
        assert run("grep", "-r", "-Dskip", folder_swapper.SECRET, target,
                   check=False).returncode == 1
        swapper.signal(signal.SIGSTOP)
        os.waitpid(swapper.pid, os.WUNTRACED)
        driver.run_pass()
        assert_same(describe(source), describe(target))


def test_a_removal_under_swaps_stays_inside(driver, scratch, outside, tmp_path):
    # Names that a walk would go for, had it climbed out of the volume.
    bait = [scratch / name for name in ("a", "b", "c", "shallow", *map(str, range(8)))]
    for folder in bait:
        folder.mkdir()
    with untouched(outside, outside / "d", *bait):
        for _ in range(6):
            (scratch / "volume").mkdir()
            with swapping(scratch / "volume", outside, tmp_path / "log"):
                driver.remove(scratch, "volume")
            assert not (scratch / "volume").exists()
    assert (outside / "file").read_text() == folder_swapper.SECRET


@pytest.mark.parametrize("kind", ["ext4"])
@pytest.mark.parametrize("mounted_name", [".", "file"])
def test_no_mount_is_crossed_even_of_the_same_filesystem(driver, scratch, source, target, outside,
                                                         cleanup, mounted_name):
    point = source / "point"
    point.mkdir() if mounted_name == "." else point.touch()
    run("mount", "--bind", outside / mounted_name, point)
    cleanup.callback(mounts.unmount_below, source)
    with untouched(outside):
        assert driver.measure(source).inodes == 1
        for code, attempt in ((errno.EXDEV, lambda: driver.copy(source, target)),
                              (errno.EBUSY, lambda: driver.remove(scratch, "source")),
                              (errno.EBUSY, lambda: driver.remove(source, "point"))):
            with pytest.raises(OSError, match="mounted .*point|point.* mounted") as failure:
                attempt()
            assert failure.value.errno == code
