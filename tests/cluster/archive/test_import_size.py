"""Files count against the size by what they take, whichever filesystem they came from."""

import json
import os

import pytest

from harness.archives import archive_of, assert_nothing_left, assert_refused, file, gnu_tar
from harness.process import run
from harness.stores import MIB, make_disk

pytestmark = pytest.mark.root


def used_bytes(folder):
    return int(run("du", "-sB1", folder).stdout.split()[0])


def test_blocks_folders_and_inodes_count_against_the_size(site):
    for entries in ([file(f"{number}", b"x" * 100) for number in range(300)],
                    [file(f"{number}/file", b"") for number in range(300)],
                    [file(f"{number}", b"") for number in range(5000)]):
        assert_refused(site, archive_of(*entries), "pass a larger --size")
    assert_nothing_left(site)
    exact = site.take_in(archive_of(file("whole", bytes(MIB))), "exact", "--size=1Mi")
    assert exact["bytes"] == MIB


@pytest.mark.parametrize("class_name", ["orlop", "orlop-image"])
def test_many_small_files_fit_a_size_that_was_chosen_for_them(site, make_filesystem, tmp_path,
                                                              class_name):
    # btrfs counts no blocks for folders or for empty files.
    source = make_disk(make_filesystem, "btrfs", 256) / "source"
    for number in range(1000):
        (source / f"{number}").mkdir(parents=True)
        (source / f"{number}" / "small").write_bytes(b"x" * 100)
        for empty in range(16):
            os.mknod(source / f"{number}" / f"{empty}")
    refused = site.volume("import", source, f"{site.api.namespace}/new", "--size=5Mi",
                          "--class", class_name, check=False)
    assert refused.returncode == 1 and "pass a larger --size" in refused.stderr
    # The manifest is as an older Orlop wrote it on that filesystem.
    manifest = json.dumps({"orlop": 1, "bytes": 5 * MIB, "usedBytes": used_bytes(source)})
    archive = tmp_path / "old.tar"
    archive.write_bytes(archive_of(comment=manifest)[:1024] + gnu_tar("-c", "-C", source, "."))
    for name, path in (("folder", source), ("archive", archive)):
        made = site.take_in(path, name, "--class", class_name)
        with site.files(made["id"]) as folder:
            assert sum(len(files) for _, _, files in os.walk(folder)) == 17000
            assert used_bytes(folder) <= made["bytes"] <= 256 * MIB


def test_an_export_from_btrfs_fits_when_it_comes_through_a_pipe(make_site, site, make_filesystem):
    on_btrfs = make_site(state_dir=make_disk(make_filesystem, "btrfs", 256) / "state")
    volume = on_btrfs.driver.create(size=MIB)
    with on_btrfs.files(volume) as source:
        for number in range(1000):
            (source / f"{number}").mkdir()
    made = site.take_in(on_btrfs.export("volume", volume), "copy")
    with site.files(made["id"]) as folder:
        assert len(os.listdir(folder)) == 1000 and used_bytes(folder) <= made["bytes"]


def test_holes_do_not_count(site, tmp_path):
    (tmp_path / "source").mkdir()
    (tmp_path / "source" / "text").write_bytes(b"x" * MIB)
    with open(tmp_path / "source" / "holes", "wb") as holes:
        os.pwrite(holes.fileno(), b"end", 1024 * MIB)
    assert site.take_in(tmp_path / "source", "sparse")["bytes"] == 64 * MIB


def test_attributes_of_one_filesystem_are_kept_only_where_they_are_known(make_site, site,
                                                                         make_filesystem):
    disk = make_disk(make_filesystem, "btrfs", 256)
    on_btrfs = make_site(state_dir=disk / "state")
    volume = on_btrfs.driver.create(size=16 * MIB)
    kept = {"user.note": b"kept"}
    with on_btrfs.files(volume) as source:
        (source / "file").write_text("rows")
        os.setxattr(source / "file", "user.note", b"kept")
        run("chattr", "+c", source, source / "file")
        of_btrfs = {"btrfs.compression": os.getxattr(source / "file", "btrfs.compression")}
        archive = on_btrfs.export("volume", volume)
        for name, target, what, class_name, expected in (
                ("archive", site, archive, "orlop-image", kept),
                ("folder", site, source, "orlop-image", kept),
                ("back", on_btrfs, archive, "orlop", kept | of_btrfs)):
            with target.files(target.take_in(what, name, "--class", class_name)["id"]) as folder:
                assert (folder / "file").read_text() == "rows"
                assert {key: os.getxattr(folder / "file", key)
                        for key in os.listxattr(folder / "file")} == expected


def test_attributes_that_ext4_cannot_hold_are_not_blamed_on_the_size(site):
    archive = archive_of(file("a", b"", {"SCHILY.xattr.user.large": "x" * 9000}))
    assert_refused(site, archive, "extended attributes", "--class=orlop-image")
    assert_nothing_left(site)
