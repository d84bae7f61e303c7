"""A copy's notes: they outgrow memory, and spare the next copy from reading unchanged files."""

import errno
import mmap
import os

import pytest

from harness.tree_driver import TreeDriver, settle
from harness.trees import assert_same, describe

pytestmark = [pytest.mark.root, pytest.mark.parametrize("kind", ["ext4"])]
FILE_BYTES = 1 << 20


def plant(root, directories):
    """Each has 100 empty files, of which every other one has a second name in the next."""
    last = None
    for index in range(directories):
        (directory := root / f"{index}-{'long' * (index % 60)}").mkdir()
        for name in range(100):
            os.mknod(directory / str(name))
        if last:
            for name in range(0, 100, 2):
                os.link(last / str(name), directory / f"link-{name}")
        last = directory


def names_by_inode(root):
    found = {}
    for parent, _, names in os.walk(root):
        for name in names:
            path = os.path.join(parent, name)
            found.setdefault(os.lstat(path).st_ino, []).append(os.path.relpath(path, root))
    return sorted(map(sorted, found.values()))


def test_notes_beyond_memory_keep_the_copy_exact_and_the_memory_flat(scratch, source, target):
    plant(source, 400)
    settle()
    with TreeDriver("static") as driver:
        driver.start(source, target, watch=True)
        driver.run_pass()
        assert driver.survey().quiet
        (source / "0-/0").write_text("changed")
        done = driver.catch_up()
        assert (done.partial, done.entries) == (True, 2)
        assert driver.peak_memory() < 2 << 20
    assert (target / "1-long/link-0").read_text() == "changed"
    assert names_by_inode(source) == names_by_inode(target)


def test_a_copy_that_loses_its_notes_fails(driver, make_filesystem, source, target):
    plant(source, 150)
    full = make_filesystem("ext4", 16)
    with pytest.raises(OSError), open(full / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1024))
    driver.start(source, target, notes=full)
    with pytest.raises(OSError, match="keep notes on the copy") as failure:
        driver.run_pass()
    assert failure.value.errno == errno.ENOSPC


@pytest.fixture
def first(driver, scratch, source):
    """Returns a function that makes the first copy, with its ledger."""
    for name in ("a", "b", "c"):
        (source / name).write_bytes(name.encode() * FILE_BYTES)
    os.link(source / "c", source / "twin")

    def copy(**how):
        settle()
        driver.start(source, scratch / "first")
        driver.run_pass(**how)
        driver.save_ledger(scratch / "ledger")

    return copy


def next_copy(driver, source, name="second", after="first", key=1, **how):
    """Returns how many files it read."""
    scratch = source.parent
    settle()
    driver.start(source, scratch / name, scratch / after)
    driver.trust_ledger(scratch / "ledger", key)
    read = driver.run_pass(**how).bytes
    assert_same(describe(source), describe(scratch / name))
    return read / FILE_BYTES


def test_unchanged_files_are_linked_unread_from_copy_to_copy(driver, scratch, source, first):
    first()
    assert next_copy(driver, source) == 0
    assert driver.survey().quiet
    (scratch / "ledger").unlink()
    driver.save_ledger(scratch / "ledger")
    assert next_copy(driver, source, "third", after="second") == 0
    assert (scratch / "third/a").stat().st_nlink == 3


def overwrite_in_secret(path):
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(b"!")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("name", ["a", "twin"])
def test_a_change_that_keeps_size_and_time_is_seen(driver, source, first, name):
    first()
    overwrite_in_secret(source / name)
    assert next_copy(driver, source) == 1


def test_files_that_change_places_are_seen(driver, source, first):
    for name in ("a", "b"):
        os.utime(source / name, (1, 1))
    first()
    for old, new in (("a", "spare"), ("b", "a"), ("spare", "b")):
        (source / old).rename(source / new)
    assert next_copy(driver, source) == 2


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_store_through_a_mapping_is_seen(driver, source, first, is_listed):
    with open(source / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0] = 1
        first(writers=[source / "a"] if is_listed else [])
        mapping[0] = 2
    assert next_copy(driver, source) == 1


def test_a_file_that_is_open_for_writing_is_read(driver, source, first):
    first()
    assert next_copy(driver, source, writers=[source / "a"]) == 1


def test_an_edit_of_the_previous_copy_is_not_passed_on(driver, scratch, source, first):
    first()
    (scratch / "first/a").write_bytes(b"x" * FILE_BYTES)
    assert next_copy(driver, source) == 1


def test_a_ledger_with_another_key_vouches_for_nothing(driver, source, first):
    first()
    assert next_copy(driver, source, key=2) == 3


def test_a_copy_that_did_not_look_for_writers_leaves_no_ledger(scratch, first):
    first(in_use=False)
    assert not (scratch / "ledger").exists()


@pytest.mark.parametrize("length", [0, 5, 8, 40])
def test_a_ledger_that_is_cut_short_misleads_nobody(driver, scratch, source, first, length):
    first()
    os.truncate(scratch / "ledger", length)
    overwrite_in_secret(source / "b")
    assert next_copy(driver, source) >= 2
