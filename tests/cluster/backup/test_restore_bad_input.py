"""A repository is not trusted: what is forged or damaged is refused, and leaves nothing behind."""

import base64
import json
import os

import pytest

from harness import objects
from harness.forged_backups import node, symlink
from harness.orlop import run_orlop
from harness.restic import Restic
from harness.restores import assert_has_only, class_to_be_made, data_of, restore, results, text_of
from harness.storage_node import CLAIM
from harness.stores import MIB, fill, free_bytes
from harness.trees import describe

pytestmark = pytest.mark.root

BAD_NAME = "name or type no file may have"
NO_ROOM = "there is room for"


@pytest.fixture
def outside(tmp_path):
    """A directory that forged backups aim at, and that must stay as it is."""
    directory = tmp_path / "outside"
    directory.mkdir()
    (directory / "file").write_text("not the volume's")
    before = describe(directory)
    yield directory
    assert describe(directory) == before


def bomb(forged, leaves):
    """Sixty small trees that hold `leaves` 2^60 times."""
    for _ in range(60):
        leaves = [forged.directory("a", leaves), forged.directory("b", leaves)]
    return leaves


def bad_trees(forged, outside):
    """Each case's nodes, and a part of the error."""
    file, directory = forged.file, forged.directory
    linked = {"links": 2, "inode": 7}
    names = {"dot": ".", "dots": "..", "escaped-dots": r"\x2e\056", "slash": "a/b", "empty": "",
             "escaped-slash": r"..\u002ffile", "absolute": f"{outside}/file", "nul": "..\0x",
             "escaped-nul": r"..\x00x", "long": "n" * 256, "number": 5}
    return {
        **{case: ([directory("a", []), file(name)], BAD_NAME) for case, name in names.items()},
        "dots-directory": ([directory("..", [file("record.json")])], BAD_NAME),
        "type": ([node("a", "door", 0o644)], BAD_NAME),
        "twice": ([file("a"), file("a", b"other")], "exists"),
        "directory-twice": ([directory("a", []), directory("a", [])], "exists"),
        "link-then-directory": ([symlink("a", outside), directory("a", [file("new")])], "exists"),
        "link-then-file": ([symlink("a", outside / "file"), file("a")], "exists"),
        "link-then-hard-link": ([symlink("a", outside / "file"), file("b", **linked),
                                 file("a", **linked)], "exists"),
        "link-then-fifo": ([symlink("a", outside / "file"), node("a", "fifo", 0o777)], "exists"),
        "huge-file": ([file("a", size=1 << 62)], ""),
        "no-blob": ([file("a", content=["ab" * 32])], "no index"),
        "no-tree": ([directory("a", [], subtree="ab" * 32)], "no index"),
        "directory-bomb": (bomb(forged, []), NO_ROOM),
        "file-bomb": (bomb(forged, [file(f"f{n}", b"") for n in range(500)]), NO_ROOM),
        "link-bomb": (bomb(forged, [file(f"f{n}", **linked) for n in range(2)]), NO_ROOM),
    }


def test_restic_accepts_what_the_forger_writes_honestly(forged, tmp_path):
    backup = forged.claim("shop/db", [forged.file("file")])
    Restic(forged).check()
    Restic(forged).restore(backup, tmp_path)
    assert (tmp_path / "shop/db/file").read_text() == "text"


def test_forged_trees_make_no_claim(make_box, forged, outside):
    box = make_box(forged)
    cases = bad_trees(forged, outside)
    for name, (nodes, _) in cases.items():
        forged.claim(box.key(name), nodes, {"bytes": 1024 * MIB})
    cases["root-link"] = None, "no directory for its claim"
    forged.claim(box.key("root-link"), symlink("root-link", outside))
    # What is said of a link must not reach its destination.
    attribute = {"name": "trusted.mark", "value": base64.b64encode(b"x").decode()}
    forged.claim(box.key("sound"), [
        symlink("link", outside / "file", uid=123, extended_attributes=[attribute], links=2,
                inode=7), forged.file("other", links=2, inode=7)])

    items = restore(box, "--all", status=1)
    assert results(items) == {name: "Failed" for name in cases} | {"sound": "Restored"}
    for name, (_, error) in cases.items():
        assert error in items[name]["message"], name
    assert (data_of(box, "sound") / "link").lstat().st_uid == 123
    assert (outside / "file").stat().st_nlink == 1
    assert_has_only(box, "sound")


def test_forged_trees_of_another_program_make_no_claim_and_no_file(make_box, forged, outside,
                                                                   tmp_path):
    box = make_box(forged)
    cases = bad_trees(forged, outside)
    backups = {name: forged.snapshot(nodes, "/data") for name, (nodes, _) in cases.items()}
    through_link = forged.snapshot([symlink("a", outside)], "/data")
    forged.make_read_only()
    for name in ("dots-directory", "link-then-directory", "link-then-hard-link", "directory-bomb",
                 "file-bomb", "link-bomb", "huge-file"):
        arguments = ("restore", box.key("data"), "--id", backups[name])
        assert cases[name][1] in box.refused(*arguments, "--yes"), name
        assert cases[name][1] in box.refused(*arguments, "--to", tmp_path / "out"), name
    assert "no directory before" in box.refused("restore", "--id", through_link, "--path", "a/file",
                                                "--to", tmp_path / "out")
    assert os.listdir(tmp_path / "out") == []
    assert_has_only(box)


def test_many_equal_files_are_no_bomb(make_box, forged):
    box = make_box(forged)
    holes = forged.file("holes", b"x" + bytes(MIB // 2 - 1))
    files = [holes, *(forged.file(f"{n}", b"") for n in range(20))]
    forged.claim(box.key("data"), [forged.directory(f"{n}", files) for n in range(60)])
    restore(box, "--all")
    assert len(list(data_of(box, "data").rglob("*"))) == 60 * 22


def test_forged_descriptions(make_box, forged, api):
    box = make_box(forged)
    made = class_to_be_made(api, objects.unique_name("made"))
    theirs = box.new_class(provisioner="other.example.com")
    before = api.get("StorageClass", theirs)
    files, disk = [forged.file("file")], [forged.file("disk.img", b"x" * 2 * MIB)]
    image = {"class": "orlop-image", "type": "image"}
    block = image | {"block": True, "diskBytes": MIB}
    cases = {
        "garbage": (files, b"{]", "malformed"),
        "deep": (files, b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "malformed"),
        "newer": (files, {"orlop": 2}, "upgrade Orlop"),
        "foreign-class": (files, {"class": theirs}, "no StorageClass"),
        "class-path": (files, {"class": "../../../../api/v1/nodes"}, "no StorageClass"),
        "labels": (files, {"claim": {"labels": {"a b": "c"}}}, "make claim"),
        "exabytes": (files, {"bytes": (1 << 63) - 1}, ""),
        "exabyte-image": (files, image | {"bytes": 1 << 62}, ""),
        "exabyte-disk": (disk, block | {"diskBytes": (1 << 63) - 1}, ""),
        "negative-disk": (disk, block | {"diskBytes": -1}, "--size"),
        "overlong-disk": (disk, block, "malformed"),
        "disk-link": ([symlink("disk.img", "/dev/zero")], block, "malformed"),
        "directory-disk": (disk, block | {"class": "orlop"}, "block"),
        "understated": ([forged.file("a", b"x" * MIB, size=99 * MIB,
                                     content=[forged.blob(b"x" * MIB)] * 99)], {}, NO_ROOM),
    }
    for name, (nodes, description, _) in cases.items():
        forged.claim(box.key(name), nodes, description)
    cases["overstated"] = None, None, "larger than any disk"
    forged.claim(box.key("overstated"), files, used_bytes=(1 << 63) - 1, inodes=(1 << 63) - 1)
    default = {"storageclass.kubernetes.io/is-default-class": "true",
               "storageclass.beta.kubernetes.io/is-default-class": "true"}
    forged.claim(box.key("cunning"), files, {
        "class": made, "provisioner": "other.example.com", "bytes": -5,
        "classSpec": {"provisioner": "other.example.com", "metadata": {"annotations": default},
                      "annotations": default | {"schedule.orlop/keep": "3"}},
        "claim": {"namespace": "kube-system", "name": "other", "finalizers": ["example.com/stay"],
                  "annotations": {objects.SELECTED_NODE: "elsewhere",
                                  "volume.beta.kubernetes.io/storage-class": theirs}}})

    items = restore(box, "--all", status=1)
    assert results(items) == {name: "Failed" for name in cases} | {"cunning": "Restored"}
    for name, (_, _, error) in cases.items():
        assert error in items[name]["message"], name
    assert_has_only(box, "cunning")
    assert api.get("StorageClass", theirs) == before
    storage_class = api.get("StorageClass", made)
    assert storage_class["provisioner"] == objects.DRIVER
    assert storage_class["metadata"]["annotations"] == {"schedule.orlop/keep": "3"}
    claim = json.dumps(api.get(CLAIM, "cunning"))
    assert not any(word in claim for word in ("example.com/stay", "elsewhere", theirs))


def test_a_wrong_password_and_a_damaged_pack(make_box, forged, tmp_path):
    box = make_box(forged)
    forged.claim(box.key("hurt"), [forged.file("file", b"older")], time="2025-12-01T00:00:00Z")
    forged.claim(box.key("hurt"), [forged.file("a", b"whole"), forged.file("file", b"newer")])
    forged.claim(box.key("sound"), [forged.file("file")])
    forged.damage(b"newer")
    password = forged.password_file.read_text()
    forged.password_file.write_text("wrong\n")
    assert "password" in box.refused("restore", "--all", "--yes")
    assert_has_only(box)

    forged.password_file.write_text(password)
    items = restore(box, "--all", status=1)
    assert "is damaged" in items["hurt"]["message"] and "--at" in items["hurt"]["message"]
    assert_has_only(box, "sound")
    run_orlop("backup", "restore", *forged.flags(), box.key("hurt"), "--path", "a", "--to",
              tmp_path / "out", "--socket", tmp_path / "no-daemon")
    assert (tmp_path / "out/a").read_text() == "whole"
    restore(box, box.key("hurt"), "--at", "2025-12-31")
    assert text_of(box, "hurt") == "older"


def test_a_full_store_leaves_no_half_claim(make_box, make_filesystem, forged):
    disk = make_filesystem("ext4", 128, ["-m0", "-b4096"])
    box = make_box(forged, state_dir=disk / "store")
    # A blob of this size passes through a scratch file, which is in the store too.
    piece = b"text" * MIB
    forged.snapshot([forged.file("file", piece, size=12 * MIB, content=[forged.blob(piece)] * 3)],
                    "/data")
    fill(disk / "ballast", free_bytes(disk) - 7 * MIB)
    for flags in (["--size", "32Mi"], ["--class", "orlop-image"], ["--to", disk / "out"]):
        assert "free" in box.refused("restore", box.key("data"), "--yes", *flags)
        assert_has_only(box)
    assert os.listdir(disk / "out") == [] and forged.files("locks/") == {}

    (disk / "ballast").unlink()
    restore(box, box.key("data"), "--size", "32Mi")
    assert text_of(box, "data") == "text" * 3 * MIB
