"""What Orlop writes, stock restic checks and restores, and the other way round."""

import os
import stat
import subprocess

import pytest

from harness.backup_targets import KINDS, new_repository
from harness.restic import VERSIONS, Restic
from harness.storage_node import CLAIM
from harness.stores import IMAGE, MIB
from harness.trees import RandomTree, acl, assert_same, describe

pytestmark = pytest.mark.root

SEEDS = range(int(os.environ.get("TREE_SEEDS", 1)))


def grow(root, seed):
    """A tree of all that restic can carry."""
    RandomTree(root, seed).grow(100)
    with open(root / "holes", "wb") as file:
        for island in range(1, 31):
            file.seek(island * MIB // 8)
            file.write(b"island")
    os.truncate(root / "holes", 9 * MIB)
    (root / "large").write_bytes(os.urandom(4 * MIB) + b"text" * MIB)
    (root / "owned").write_text("by a large id, before 1970")
    os.chown(root / "owned", 2_000_000_000, 3_000_000)
    os.utime(root / "owned", ns=(0, -1_250_000_000))
    os.setxattr(root / "owned", "system.posix_acl_access", acl(54321, 6))
    subprocess.run(["find", root, "-type", "s", "-delete"], check=True)
    return describe(root)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_restic_checks_and_restores_a_backup(make_box, tmp_path, kind, seed):
    box = make_box(new_repository(kind))
    box.backup("init")
    box.new_claim("data", size="256Mi")
    with box.files("data") as directory:
        expected = grow(directory, seed + KINDS.index(kind))
    backup = box.run_all()["data"]
    for version in VERSIONS:
        restic = Restic(box.repository, version)
        restic.check()
        restic.restore(backup["id"], tmp_path / version)
        restored = describe(tmp_path / version / box.key("data"))
        assert_same(restic.keeps(expected), restic.keeps(restored))
    box.backup("restore", box.key("data"), "--claim", box.key("copy"), "--yes")
    assert_same(expected, box.describe("copy"))


@pytest.mark.parametrize("parameters", [None, IMAGE])
def test_all_that_a_copy_keeps_comes_back_on_another_box(box, make_box, api, parameters):
    box.new_claim("data", size="256Mi", storage_class=box.new_class(parameters=parameters))
    with box.files("data") as directory:
        grow(directory, 7)
        RandomTree(directory, 8).grow_past_path_max()
        os.mknod(directory / "socket", stat.S_IFSOCK | 0o640)
        os.setxattr(directory / "owned", b"user.a=b%25\xff", b"\0\n\xfe")
        (directory / "written zeros").write_bytes(bytes(MIB))
        os.chown(directory, 12, 34)
        os.utime(directory / "large", ns=(123_456_789, 5))
    box.run_all()
    expected = box.describe("data")
    api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")

    spare = make_box(box.repository)
    spare.backup("restore", "--all", "--yes")
    with spare.files("data") as directory:
        assert (directory / "large").stat().st_atime_ns == 123_456_789
        assert (directory / "holes").stat().st_blocks * 512 < MIB
        assert (directory / "written zeros").stat().st_blocks * 512 >= MIB
        assert_same(expected, describe(directory))


def test_a_raw_block_volume_comes_back_with_its_holes(box, tmp_path):
    box.new_claim("disk", storage_class=box.new_class(parameters=IMAGE), mode="Block")
    data = os.urandom(MIB)
    with box.files("disk", block=True) as device, open(device, "r+b") as disk:
        disk.seek(5 * MIB + 4096)
        disk.write(data)
    expected = bytes(5 * MIB + 4096) + data + bytes(10 * MIB - 4096)
    backup = box.run_all()["disk"]
    Restic(box.repository).restore(backup["id"], tmp_path, "--sparse")
    image = tmp_path / box.key("disk") / "disk.img"
    assert image.read_bytes() == expected and image.stat().st_blocks * 512 <= 2 * MIB

    item, = box.json("restore", box.key("disk"), "--claim", box.key("copy"), "--yes")["items"]
    with open(box.orlop.state_dir / "volumes" / item["volume"] / "data", "rb") as restored:
        assert os.lseek(restored.fileno(), 0, os.SEEK_DATA) == 5 * MIB + 4096
    with box.files("copy", block=True) as device:
        assert device.read_bytes() == expected


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind, version", [("directory", "0.14"), ("rest", "0.18"), ("s3", "0.18")])
def test_orlop_restores_what_restic_wrote_and_pruned(make_box, tmp_path, kind, version, seed):
    box = make_box(new_repository(kind))
    restic = Restic(box.repository, version).init()
    source = tmp_path / "source"
    source.mkdir()
    grow(source, seed + 100)
    (source / "dropped").write_bytes(os.urandom(2 * MIB))
    first = restic.backup(source)
    (source / "dropped").unlink()
    restic.backup(source)
    restic.forget(first)
    restic.prune("--max-unused", "0")
    box.backup("restore", box.key("data"), "--yes")
    assert_same(restic.keeps(describe(source)), restic.keeps(box.describe("data")))
    assert box.json("check", "--read", "100%")["damagedFiles"] == []
