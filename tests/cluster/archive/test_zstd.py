"""Exports with zstd, which the command compresses."""

import os
import subprocess

import pytest

from harness.archives import FAITHFUL, assert_refused, gnu_tar
from harness.paths import orlop_binary
from harness.process import run
from harness.stores import MIB
from harness.trees import RandomTree, assert_same, describe

pytestmark = pytest.mark.root
MAGIC = b"\x28\xb5\x2f\xfd"


def filled(site):
    """Returns a volume of several frames, and its description."""
    volume = site.driver.create(size=64 * MIB)
    with site.files(volume) as directory:
        RandomTree(directory, 1).grow(60)
        (directory / "large").write_bytes((os.urandom(1000) + bytes(range(24))) * 3000)
        return volume, describe(directory)


def test_an_import_gives_the_same_files(site):
    volume, expected = filled(site)
    archive = site.export("snapshot", site.driver.snapshot(volume), "--zstd")
    assert archive.startswith(MAGIC)
    assert_same(expected, site.describe(site.take_in(archive, "copy")["id"]))


@pytest.mark.parametrize("name, flags", [("a.tar.zst", []), ("a.tzst", []), ("a", ["--zstd"])])
def test_the_name_or_the_flag_chooses_it_and_gnu_tar_reads_it(offline, tmp_path, name, flags):
    volume = offline.driver.create()
    with offline.files(volume) as directory:
        (directory / "file").write_bytes(os.urandom(3 * MIB))
        expected = describe(directory)
    offline.export("volume", volume, "-o", tmp_path / name, *flags)
    assert "XXH64" in run("zstd", "--list", tmp_path / name).stdout
    (tmp_path / "out").mkdir()
    gnu_tar("-xp", "--zstd", *FAITHFUL, "-f", tmp_path / name, "-C", tmp_path / "out")
    assert_same(expected, describe(tmp_path / "out"))


def test_an_archive_that_ends_between_two_frames_is_refused(site):
    archive = site.export("volume", filled(site)[0], "--zstd")
    assert_refused(site, archive[:archive.rindex(MAGIC)], "cut short", "--size=64Mi")


def test_a_full_destination_is_named_and_keeps_the_older_file(offline, make_filesystem):
    volume = offline.driver.create(size=64 * MIB)
    with offline.files(volume) as directory:
        (directory / "file").write_bytes(os.urandom(40 * MIB))
    (archive := make_filesystem("ext4", 16) / "a.zst").write_text("older")
    result = offline.orlop.cli("volume", "export", volume, "-o", archive, check=False)
    assert result.returncode == 1 and "No space left" in result.stderr
    assert archive.read_text() == "older"
    assert sorted(os.listdir(archive.parent)) == ["a.zst", "lost+found"]


def test_an_export_that_breaks_off_fails_zstds_own_check(offline):
    volume = offline.driver.create(size=64 * MIB)
    with offline.files(volume) as directory:
        (directory / "file").write_bytes(os.urandom(16 * MIB))
    command = [orlop_binary(), "volume", "export", volume, "--zstd", "--socket",
               offline.orlop.socket]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as export:
        archive = export.stdout.read(MIB + 1000)
        offline.orlop.kill()
        archive += export.stdout.read()
    assert export.returncode == 1
    assert run("zstd", "--test", input=archive, text=False, check=False).returncode != 0
