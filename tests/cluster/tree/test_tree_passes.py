"""Bringing a copy up to date, and sharing files with the one before."""

import mmap
import os
import shutil

import pytest

from harness.tree_driver import TreeDriver, settle
from harness.trees import acl, assert_same, describe

pytestmark = pytest.mark.root
without_reflinks = pytest.mark.parametrize("kind", ["ext4", "xfs-noreflink"])


def write(path, data):
    """All files get the same time of modification, so that it tells nothing."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(data)
    os.utime(path, ns=(10**18, 10**18))


def swap(a, b):
    a.rename(spare := a.with_name("spare"))
    b.rename(a)
    spare.rename(b)


def inode(path):
    return path.stat().st_ino


@pytest.fixture
def source(source):
    write(source / "a/file", b"a" * 8192)
    write(source / "b/file", b"b" * 8192)
    settle()
    return source


def test_a_tree_at_rest_is_quiet_and_needs_no_more_work(driver, source, target):
    driver.start(source, target)
    assert not driver.survey().quiet
    first = driver.run_pass()
    assert (first.entries, first.bytes, first.disturbed) == (4, 16384, False)
    (source / "a/file").read_bytes()
    survey = driver.survey()
    assert (survey.quiet, survey.entries, survey.bytes) == (True, 0, 0)
    second = driver.run_pass()
    assert (second.entries, second.bytes) == (0, 0)


CHANGES = {
    "overwrite": lambda root: write(root / "a/file", b"c" * 8192),
    "delete": lambda root: (root / "a/file").unlink(),
    "delete a folder": lambda root: shutil.rmtree(root / "a"),
    "swap folders": lambda root: swap(root / "a", root / "b"),
    "link": lambda root: os.link(root / "a/file", root / "b/link"),
    "attribute": lambda root: os.setxattr(root / "a/file", "user.a", b""),
    "root's mode": lambda root: root.chmod(0o2770),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_ends_the_quiet_and_is_caught_up(driver, source, target, change):
    driver.start(source, target)
    driver.run_pass()
    CHANGES[change](source)
    settle()
    assert not driver.survey().quiet
    driver.run_pass()
    assert driver.survey().quiet
    assert_same(describe(source), describe(target))


def test_only_what_changed_is_estimated_and_copied(driver, source, target):
    driver.start(source, target)
    driver.run_pass()
    # Zeros would count as a hole while the kernel writes them back.
    write(source / "a/file", b"c" * (16 << 20))
    os.link(source / "a/file", source / "a/link")
    survey = driver.survey()
    assert (survey.entries, survey.bytes) == (3, 16 << 20)
    assert survey.estimated_ms > 0
    second = driver.run_pass()
    assert second.entries == 2 and second.bytes >= 16 << 20


def test_a_new_file_does_not_keep_the_acl_that_it_inherits_in_the_copy(driver, source, target):
    os.setxattr(source / "a", "system.posix_acl_default", acl(5, 7))
    driver.start(source, target)
    driver.run_pass()
    (source / "b").rename(source / "a/b")
    driver.run_pass()
    assert_same(describe(source), describe(target))


def test_a_store_to_a_dirty_mapped_page_is_caught_through_the_writers(driver, source, target):
    path = source / "a/file"
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0] = 1
        settle()
        driver.start(source, target)
        driver.run_pass(writers=[path])
        mapping[0] = 2
        assert not driver.survey(writers=[path]).quiet
    # The writer has gone by now, and may have left no trace in the timestamps.
    assert not driver.survey().quiet
    driver.run_pass()
    assert (target / "a/file").read_bytes()[0] == 2


def test_a_mapping_that_the_writers_missed_is_caught_too(driver, source, target):
    with open(source / "a/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0] = 1
        settle()
        driver.start(source, target)
        driver.run_pass()
        mapping[0] = 2
        assert not driver.survey().quiet
        driver.run_pass()
    assert (target / "a/file").read_bytes()[0] == 2


def test_a_writer_that_comes_later_ends_the_quiet(driver, source, target):
    driver.start(source, target)
    driver.run_pass()
    assert driver.survey(writers=[source / "a/file"]).bytes == 8192


def test_the_caller_hears_of_a_writer_even_if_its_file_has_changed_anyway(driver, source, target):
    driver.start(source, target)
    for step in (driver.survey, driver.run_pass) * 2:
        write(source / "a/file", b"fresh")
        assert step(writers=[source / "a/file"]).writers_met


def test_two_changes_within_one_timestamp_are_caught(make_filesystem):
    root = make_filesystem("ext4", 32, ["-I", "128"])  # these inodes keep whole seconds
    source, target = root / "source", root / "target"
    with TreeDriver() as driver:
        for _ in range(5):
            write(source / "file", b"old")
            driver.copy(source, target)
            write(source / "file", b"new")
            assert not driver.survey().quiet
            driver.run_pass()
            assert (target / "file").read_bytes() == b"new"
            driver.remove(root, "target")


@without_reflinks
def test_unchanged_files_are_shared_even_while_open(driver, scratch, source, target):
    driver.copy(source, previous := scratch / "previous")
    write(source / "b/file", b"b" * 8191 + b"c")
    before = describe(previous)
    driver.start(source, target, previous)
    for _ in range(2):
        spent = driver.run_pass(writers=[source / "a/file"]).spent
    assert inode(target / "a/file") == inode(previous / "a/file")
    assert spent < 8192 * 3
    assert_same(describe(source), describe(target))
    assert_same(before, describe(previous))


@without_reflinks
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("passes_before", [0, 1])
def test_sharing_hides_no_change_and_alters_no_older_copy(driver, scratch, source, target, change,
                                                          passes_before):
    driver.copy(source, previous := scratch / "previous")
    before = describe(previous)
    driver.start(source, target, previous)
    for _ in range(passes_before):
        driver.run_pass()
    CHANGES[change](source)
    driver.run_pass()
    assert_same(describe(source), describe(target))
    assert_same(before, describe(previous))


@without_reflinks
def test_sharing_neither_merges_nor_splits_hard_links(driver, scratch, source, target):
    for name in ("joined1", "joined2", "parted1"):
        write(source / name, b"same")
    os.link(source / "parted1", source / "parted2")
    driver.copy(source, previous := scratch / "previous")
    for name in ("joined2", "parted2"):
        (source / name).unlink()
    os.link(source / "joined1", source / "joined2")
    write(source / "parted2", b"same")

    driver.copy(source, target, previous=previous)
    assert inode(target / "joined1") in (inode(previous / "joined1"), inode(previous / "joined2"))
    driver.copy(target, restored := scratch / "restored")
    assert_same(describe(source), describe(restored))
    assert [(restored / name).stat().st_nlink for name in ("joined1", "parted1")] == [2, 1]


@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_with_reflinks_no_inode_is_shared(driver, scratch, source, target):
    driver.copy(source, scratch / "previous")
    driver.copy(source, target, previous=scratch / "previous")
    assert (target / "a/file").stat().st_nlink == 1
