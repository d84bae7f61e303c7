"""Removing trees that resist."""

import errno
import os

import pytest

from harness.process import run
from harness.tree_driver import TreeDriver
from harness.trees import make_chain

pytestmark = pytest.mark.root


def test_immutable_and_append_only_files_go(driver, scratch, source):
    (source / "a/b").mkdir(parents=True)
    for name in ("a/one", "a/b/two", "../lone"):
        (source / name).write_text("data")
    run("chattr", "+i", source, source / "a", source / "a/one", scratch / "lone")
    run("chattr", "+a", source / "a/b", source / "a/b/two")
    driver.remove(scratch, "source")
    driver.remove(scratch, "lone")
    assert os.listdir(scratch) == []


@pytest.mark.parametrize("kind", ["btrfs"])
def test_nested_subvolumes_go_even_if_read_only(driver, scratch, source):
    run("btrfs", "subvolume", "create", source / "inner")
    (source / "inner/file").write_text("data")
    run("btrfs", "subvolume", "snapshot", "-r", source / "inner", source / "inner/frozen")
    driver.remove(scratch, "source")
    assert os.listdir(scratch) == []


@pytest.mark.parametrize("kind", ["ext4"])
def test_a_link_goes_without_its_destination_and_a_missing_name_succeeds(driver, scratch, source):
    (source / "file").touch()
    (scratch / "link").symlink_to(source)
    for _ in range(2):
        driver.remove(scratch, "link")
    for name in ("", ".", "..", "../source"):
        with pytest.raises(OSError) as failure:
            driver.remove(source, name)
        assert failure.value.errno == errno.EINVAL
    assert os.listdir(scratch) == ["source"] and os.listdir(source) == ["file"]


def test_a_tree_goes_from_a_disk_with_no_free_byte(make_filesystem, kind):
    root = make_filesystem(kind, {"ext4": 32, "xfs": 300, "btrfs": 128}[kind])
    (root / "tree").mkdir()
    os.close(make_chain(root / "tree", 100))
    with open(root / "filler", "wb", buffering=0) as filler:
        for size in (16 << 20, 1 << 20, 4096):
            with pytest.raises(OSError, match="No space"):
                while True:
                    os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
        with pytest.raises(OSError, match="No space"):
            filler.seek(0, os.SEEK_END)
            for _ in range(10000):
                filler.write(bytes(4096))
    with TreeDriver() as driver:
        driver.remove(root, "tree")
    assert not (root / "tree").exists()
