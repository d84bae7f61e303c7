"""The pass under a pause looks only at what fanotify has named, and misses nothing by that."""

import fcntl
import mmap
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.process import run
from harness.tree_driver import settle
from harness.trees import RandomTree, acl, assert_same, describe
from harness.wait import wait_for

pytestmark = [pytest.mark.root, pytest.mark.parametrize("kind", ["ext4", "xfs"])]


@pytest.fixture
def source(source):
    for name in ("a/file", "a/deep/file", "b/file", "b/twin"):
        (source / name).parent.mkdir(exist_ok=True)
        (source / name).write_bytes(name.encode() * 1000)
    os.link(source / "b/twin", source / "a/deep/twin")
    settle()
    return source


def begin(driver, source, target):
    driver.start(source, target, watch=True)
    driver.run_pass()


def cut(driver, source, target, writers=()):
    driver.limit(hurry=True)
    done = driver.catch_up(writers)
    assert not done.disturbed
    assert_same(describe(source), describe(target))
    return done


def overwrite(path):
    with open(path, "r+b") as file:
        file.write(b"new")


def store_through_a_mapping(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0] = 1


def write_through_a_passing_link(root, link):
    os.link(root / "a/file", link)
    overwrite(link)
    link.unlink()


def bring_in_a_directory(root):
    (root.parent / "outside/below").mkdir(parents=True)
    (root.parent / "outside/below/file").write_text("from outside")
    (root.parent / "outside").rename(root / "b/new")


def replace_a_directory(root):
    shutil.rmtree(root / "b")
    (root / "b").mkdir()
    (root / "b/other").write_text("other")


CHANGES = {
    "overwrite": lambda root: overwrite(root / "a/deep/file"),
    "overwrite one of two names": lambda root: overwrite(root / "b/twin"),
    "mapping": lambda root: store_through_a_mapping(root / "a/file"),
    "truncate": lambda root: os.truncate(root / "a/file", 5),
    "punch a hole": lambda root: run("fallocate", "-p", "-l", "4096", root / "a/deep/file"),
    "create": lambda root: (root / "a/deep/new").write_text("new"),
    "symlink": lambda root: os.symlink("file", root / "b/symlink"),
    "delete": lambda root: (root / "a/file").unlink(),
    "delete one of two names": lambda root: (root / "b/twin").unlink(),
    "delete a directory": lambda root: shutil.rmtree(root / "a"),
    "replace a directory": replace_a_directory,
    "rename": lambda root: (root / "a/file").rename(root / "b/file"),
    "rename one of two names": lambda root: (root / "b/twin").rename(root / "twin"),
    "link": lambda root: os.link(root / "a/file", root / "b/link"),
    "passing link": lambda root: write_through_a_passing_link(root, root / "b/link"),
    "link outside": lambda root: write_through_a_passing_link(root, root.parent / "link"),
    "directory in": bring_in_a_directory,
    "directory out": lambda root: (root / "a/deep").rename(root.parent / "gone"),
    "attribute": lambda root: os.setxattr(root / "a/file", "user.a", b""),
    "acl": lambda root: os.setxattr(root / "a/deep", "system.posix_acl_default", acl(5, 7)),
    "times": lambda root: os.utime(root / "a/deep", (1, 1)),
    "root's mode": lambda root: root.chmod(0o2770),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("when", ["before the watch", "under the watch"])
def test_each_change_is_caught_without_a_full_pass(driver, source, target, change, when):
    begin(driver, source, target)
    steps = [lambda: CHANGES[change](source), driver.survey]
    for step in steps if when == "before the watch" else reversed(steps):
        step()
    assert cut(driver, source, target).partial


def test_nothing_else_is_looked_at(driver, source, target):
    begin(driver, source, target)
    driver.survey()
    overwrite(source / "a/file")
    (target / "b/file").unlink()  # a full pass would make it again
    assert driver.catch_up().entries == 1
    assert not (target / "b/file").exists()


def test_a_file_that_is_still_mapped_is_taken_though_it_raised_no_event(driver, source, target):
    begin(driver, source, target)
    driver.survey()
    with open(source / "a/file", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[0] = 1
        assert cut(driver, source, target, writers=[source / "a/file"]).partial


def test_a_moved_directory_keeps_its_hard_links_to_the_rest(driver, source, target):
    begin(driver, source, target)
    driver.survey()
    (source / "b").rename(source / "c")
    assert not cut(driver, source, target).partial


def test_names_that_a_disturbed_pass_has_parted_are_joined_again(driver, source, target):
    for name in "pqr":
        (source / "set" / name).mkdir(parents=True)
    first, second, third = (source / "set" / name for name in os.listdir(source / "set"))
    (first / "gate").write_text("0")
    (second / "file").write_text("data")
    (third / "old").mkdir()
    os.link(second / "file", third / "old/twin")
    settle()
    begin(driver, source, target)
    (third / "old").rename(third / "new")
    (first / "gate").write_text("1")
    settle()
    # The lease holds the pass in the first directory, while the second goes out of its sight.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    with ThreadPoolExecutor(1) as pool, open(first / "gate") as gate:
        fcntl.fcntl(gate, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        passing = pool.submit(driver.run_pass)
        wait_for("the pass", lambda: fcntl.fcntl(gate, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        second.rename(source.parent / "away")
        gate.close()
        passing.result()
    (source.parent / "away").rename(second)
    driver.survey()
    assert cut(driver, source, target).partial


def test_a_lost_event_forces_the_full_pass(driver, scratch, source, target):
    begin(driver, source, target)
    driver.survey()
    for index in range(int(Path("/proc/sys/fs/fanotify/max_queued_events").read_text()) + 1):
        os.mknod(scratch / f"noise-{index}")
    overwrite(source / "a/file")
    assert not cut(driver, source, target).partial


def test_more_changes_than_memory_is_kept_for_force_the_full_pass(driver, source, target):
    begin(driver, source, target)
    driver.survey()
    for index in range(2500):
        os.mknod(source / f"{index:0250}")
    assert not cut(driver, source, target).partial


def test_a_watch_serves_one_pass(driver, source, target):
    begin(driver, source, target)
    driver.survey()
    assert cut(driver, source, target).partial
    assert not cut(driver, source, target).partial


def test_the_upper_layer_of_an_overlay_is_never_watched(driver, scratch, source, target):
    for directory in (scratch / "merged", scratch / "lower", source / "workdir"):
        directory.mkdir()
    run("mount", "-t", "overlay", "overlay", "-o",
        f"lowerdir={scratch}/lower,upperdir={source}/a,workdir={source}/workdir",
        scratch / "merged")
    try:
        settle()
        begin(driver, source, target)
        driver.survey()
        overwrite(scratch / "merged/file")
        assert not cut(driver, source, target).partial
    finally:
        run("umount", scratch / "merged")


@pytest.mark.parametrize("seeds", range(2))
def test_random_changes_before_during_and_after_the_walk(driver, scratch, seeds):
    """TREE_SEEDS=500 tries more."""
    partial = 0
    for seed in range(seeds, 4 * int(os.environ.get("TREE_SEEDS", 4)), 2):
        (source := scratch / f"source{seed}").mkdir()
        tree, target = RandomTree(source, seed), scratch / f"target{seed}"
        tree.grow(150)
        settle()
        driver.limit()
        begin(driver, source, target)
        with ThreadPoolExecutor(1) as pool:
            changes = pool.submit(tree.change, tree.random.choice([0, 3, 20]))
            driver.run_pass()
            changes.result()
        with ThreadPoolExecutor(1) as pool:
            changes = pool.submit(tree.change, tree.random.choice([0, 20]))
            driver.survey()
            changes.result()
        tree.change(tree.random.choice([1, 5, 20]))
        partial += cut(driver, source, target).partial
        driver.remove(scratch, source.name)
        driver.remove(scratch, target.name)
    assert partial
