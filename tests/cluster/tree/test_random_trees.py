"""Copies of random trees equal their sources, as GNU tar and GNU find see them.

TREE_SEEDS=500 tries more trees.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.process import run
from harness.tree_driver import settle
from harness.trees import RandomTree, assert_same, describe

pytestmark = pytest.mark.root


def snapshot(driver, tree, target, previous):
    """Takes the passes of a volume in use, and returns what the copy has to hold."""
    driver.limit()
    driver.start(tree.root, target, previous, watch=tree.random.random() < 0.5)
    driver.trust_ledger(f"{previous}.ledger")
    if tree.random.random() < 0.7:
        settle()
    with ThreadPoolExecutor(1) as pool:
        changes = pool.submit(tree.change, tree.random.choice([0, 0, 60]))
        driver.run_pass()
        changes.result()
    tree.change(tree.random.choice([0, 1, 40, 40]))
    if not driver.survey().quiet:
        driver.limit(hurry=True)
        driver.catch_up()
    driver.save_ledger(f"{target}.ledger")
    return describe(tree.root)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREE_SEEDS", 4))))
@pytest.mark.parametrize("kind", ["ext4", "xfs", "xfs-noreflink", "btrfs"])
def test_a_series_of_snapshots_restores_exactly(driver, scratch, source, seed):
    tree = RandomTree(source, seed)
    tree.grow(150)
    tree.grow_past_path_max()
    expected, previous = {}, None
    for name in ("first", "second", "third"):
        expected[name] = snapshot(driver, tree, scratch / name, previous)
        previous = scratch / name
        tree.change(20)

    # Each is checked only now, so that damage by a later snapshot, or by a deletion, shows.
    for name, description in expected.items():
        assert_same(description, describe(scratch / name))
        if name == "first":
            driver.remove(scratch, name)
    restored = scratch / "restored"
    driver.copy(scratch / "third", restored)
    assert_same(expected["third"], describe(restored))
    links = sorted(run("find", restored, "!", "-type", "d", "-printf", r"%n\n").stdout.split())
    assert links == sorted(str(len(entry["names"])) for entry in expected["third"].values()
                           if not entry["status"].startswith(b"d")), "a restore shares no inode"

    run("sync", "-f", source)
    usage = driver.measure(source)
    assert usage.inodes == int(run("du", "-s", "--inodes", source).stdout.split()[0])
    assert usage.bytes == int(run("du", "-s", "-B1", source).stdout.split()[0])
    driver.remove(scratch.parent, scratch.name)
    assert not scratch.exists()
