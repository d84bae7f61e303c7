"""A backup reads and sends only what has changed, and misses no change."""

import hashlib
import mmap
import os

import pytest

from harness.backup_runs import (CONSISTENCY, annotate, back_up, box_on_disk, contents, restored,
                                 volume_path)
from harness.stores import IMAGE, MIB

KIB = 1024
STORES = ("ext4", "xfs", "btrfs")
SNAPSHOTS = {"snapshotController": True}


def overwrite(path, offset=0, size=8 * KIB):
    """Leaves the size and the modification time as they were."""
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(os.urandom(size))
        os.fsync(file.fileno())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def plant(root):
    (root / "large").write_bytes(os.urandom(8 * MIB))
    for name in ("small", "a/twin", "b/twin", "left", "right"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(os.urandom(8 * KIB))
        os.utime(root / name, ns=(10**18, 10**18))
    os.link(root / "small", root / "a/link")


def change_in_secret(root):
    overwrite(root / "small")
    for first, second in (("a", "b"), ("left", "right")):
        for old, new in ((first, "aside"), (second, first), ("aside", second)):
            (root / old).rename(root / new)


def require_no_work(box):
    run = back_up(box)
    assert run.read_bytes < 512 * KIB
    assert run.result["traffic"]["sentBytes"] < 16 * KIB


def roll_back(box, claim):
    box.orlop.cli("volume", "rollback", box.key(claim), box.key(claim), "--yes")


@pytest.mark.parametrize("store", STORES)
def test_changes_in_a_directory(make_box, make_filesystem, store):
    box = box_on_disk(make_box, make_filesystem, store, config=SNAPSHOTS)
    root = volume_path(box, box.new_claim("data", size="32Mi"))
    plant(root)
    first = contents(root)
    # On ext4, the copies that the backups read have hard links to this snapshot's files.
    box.ready_snapshot("data", "data")
    assert back_up(box).read_bytes > 8 * MIB
    require_no_work(box)

    overwrite(root / "large", 3 * MIB)
    change_in_secret(root)
    run = back_up(box)
    assert run.result["traffic"]["sentBytes"] < MIB
    assert restored(box, run.items["data"]["backup"]) == contents(root) != first

    roll_back(box, "data")
    assert restored(box, back_up(box).items["data"]["backup"]) == first

    annotate(box, "data", {CONSISTENCY: "best-effort"})
    # The second write finds the page dirty, unless the backup has had it written out. Only btrfs
    # takes a snapshot beside a writer that cannot be paused, and a refusal takes seconds.
    with open(root / "small", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapping:
        mapping[:5] = b"first"
        back_up(box)
        mapping[:5] = b"again"
        if store != "btrfs":
            mapping.close()
            file.close()
        backup = back_up(box).items["data"]["backup"]
    assert restored(box, backup) == contents(root)


@pytest.mark.parametrize("store", STORES[:2])
def test_changes_in_images(make_box, make_filesystem, store):
    box = box_on_disk(make_box, make_filesystem, store, config=SNAPSHOTS)
    images = box.new_class(parameters=IMAGE)
    box.new_claim("image", storage_class=images, size="32Mi")
    box.new_claim("raw", storage_class=images, mode="Block")

    def change(in_files, offset, size):
        """Returns the contents of both."""
        with box.files("image") as root, box.files("raw", block=True) as device:
            in_files(root)
            with open(device, "r+b") as disk:
                disk.seek(offset)
                disk.write(os.urandom(size))
                os.fsync(disk.fileno())
            return {"image": contents(root),
                    "raw": {"disk.img": hashlib.sha1(device.read_bytes()).hexdigest()}}

    def stored(run):
        return {name: restored(box, item["backup"]) for name, item in run.items.items()}

    first = change(plant, 0, 8 * MIB)
    for claim in first:
        box.ready_snapshot(claim, claim)
    assert back_up(box).read_bytes > 16 * MIB
    require_no_work(box)

    second = change(lambda root: (overwrite(root / "large", 3 * MIB), change_in_secret(root)),
                    5 * MIB, 8 * KIB)
    for claim in second:
        run = back_up(box, box.key(claim))
        assert run.result["traffic"]["sentBytes"] < MIB
        assert stored(run) == {claim: second[claim]}

    for claim in first:
        roll_back(box, claim)
    assert stored(back_up(box)) == first
