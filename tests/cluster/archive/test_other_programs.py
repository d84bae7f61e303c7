"""Archives of the common tar programs and compressors import, and other formats are named."""

import bz2
import gzip
import io
import lzma
import os
import struct
import tarfile
import zipfile

import pytest

from harness.archives import archive_of, assert_nothing_left, assert_refused, file, gnu_tar
from harness.limits import CAPPED
from harness.paths import orlop_binary
from harness.process import run
from harness.storage_node import CLAIM
from harness.stores import MIB
from harness.trees import acl, assert_same, describe

pytestmark = pytest.mark.root
DAEMON_USER = 1


def output_of(*command, **options):
    return run(*command, text=False, **options).stdout


@pytest.fixture
def source(tmp_path):
    """What even the oldest format holds."""
    root = tmp_path / "source"
    (root / "folder" / "empty").mkdir(parents=True)
    (root / "folder" / "file").write_bytes(os.urandom(70000))
    os.chown(root / "folder" / "file", 1234, 5678)
    os.link(root / "folder" / "file", root / "hard")
    (root / "soft").symlink_to("folder/file")
    with open(root / "holes", "wb") as holes:
        for island in range(1, 31):
            os.pwrite(holes.fileno(), b"island", island * 32768)
    os.truncate(root / "holes", MIB)
    (root / "all hole").touch()
    os.truncate(root / "all hole", MIB)
    settle(root)
    return root


def settle(root):
    for path in (root, *root.rglob("*")):
        os.utime(path, (1_600_000_000, 1_600_000_000), follow_symlinks=False)


def assert_imports(site, name, archive, expected, sparse=False):
    with site.files(site.take_in(archive, name, "--size=4Mi")["id"]) as folder:
        assert_same(describe(expected), describe(folder))
        assert not sparse or (folder / "holes").stat().st_blocks * 512 < MIB // 2, name


def test_gnu_tar_in_every_format(site, source, tmp_path):
    for name, *flags in (
            ("v7", "--format=v7"),
            ("oldgnu", "--format=oldgnu", "-S"),
            ("ustar", "--format=ustar"),
            ("sparse-00", "--format=pax", "-S", "--sparse-version=0.0"),
            ("sparse-01", "--format=pax", "-S", "--sparse-version=0.1"),
            ("incremental", "--format=gnu", "-S", "-g", tmp_path / "gnu.snar", "--label=Monday"),
            ("incremental-pax", "--format=pax", "-g", tmp_path / "pax.snar", "--label=Monday")):
        assert_imports(site, name, gnu_tar("-c", *flags, "-C", source, "."), source, "-S" in flags)


def test_bsdtar_busybox_and_python(site, source):
    (source / ("long" * 50)).mkdir()
    (source / ("long" * 50) / "\u00e9").symlink_to("far" * 50)
    settle(source)
    for name in ("paxr", "pax", "gnutar"):
        assert_imports(site, name, output_of("bsdtar", "-c", "--format", name, "-C", source, "."),
                       source)
    assert_imports(site, "busybox", output_of("busybox", "tar", "-cz", "-C", source, "."), source)
    for form in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        out = io.BytesIO()
        with tarfile.open(fileobj=out, mode="w", format=form) as tar:
            tar.add(source, ".")
        assert_imports(site, f"python-{form}", out.getvalue(), source)


def test_git_archive_and_the_habits_of_old_programs(site, source, tmp_path):
    git = ("git", "-C", source, "--git-dir", tmp_path / "git", "-c", "user.name=test",
           "-c", "user.email=test@example.com", "--work-tree", source)
    for step in (["init"], ["add", "."], ["commit", "-m", "files"]):
        run(*git, *step)
    made = site.take_in(output_of(*git, "archive", "--format=tgz", "HEAD"), "git", "--size=4Mi")
    with site.files(made["id"]) as folder:
        assert sorted(os.listdir(folder)) == sorted(os.listdir(source))
        assert (folder / "soft").read_bytes() == (source / "hard").read_bytes()

    by_name_alone, with_size = tarfile.TarInfo("old/"), tarfile.TarInfo("sized")
    by_name_alone.type = tarfile.AREGTYPE
    with_size.type, with_size.size = tarfile.DIRTYPE, 4096
    # The first name looks like the start of a bzip2 file.
    archive = tarfile.TarInfo("BZh9").tobuf() + by_name_alone.tobuf() + with_size.tobuf()
    with site.files(site.take_in(archive + bytes(1024), "old", "--size=1Mi")["id"]) as folder:
        assert {path.name: path.is_dir() for path in folder.iterdir()} == {
            "BZh9": False, "old": True, "sized": True}


def test_acls_as_text_and_attributes_in_every_spelling(site, source):
    os.setxattr(source / "hard", "system.posix_acl_access", acl(DAEMON_USER, 6))
    os.setxattr(source / "folder", "system.posix_acl_default", acl(54321, 5))
    assert_imports(site, "gnu", gnu_tar("-c", "--acls", "-C", source, "."), source)
    os.setxattr(source / "hard", "user.a b=%\u00e9", b"\0\n\xfe!")
    for name in ("all", "libarchive"):
        archive = output_of("bsdtar", "-c", "--acls", "--xattrs", "--options",
                            f"xattrheader={name.upper()}", "-C", source, ".")
        assert_imports(site, name, archive, source)


def test_zstd_xz_and_bzip2(site, source):
    plain = gnu_tar("-c", "-C", source, ".")
    for name, archive in {
            "zstd": output_of("zstd", "-19", input=plain),
            "pzstd": output_of("pzstd", "-c", input=plain),
            "xz": output_of("xz", "--x86", "--lzma2", "--check=sha256", input=plain),
            "xz-streams": lzma.compress(plain[:5000]) + bytes(4) + lzma.compress(plain[5000:]),
            "bzip2-streams": bz2.compress(plain[:5000]) + bz2.compress(plain[5000:]),
            "padded": output_of("bsdtar", "-c", "--zstd", "-C", source, ".")}.items():
        assert_imports(site, name, archive, source)

    volume = site.driver.create(size=48 * MIB)
    packed_anew = lzma.compress(gzip.decompress(site.export("volume", volume)))
    site.take_in(packed_anew, "ours")
    assert site.api.get(CLAIM, "ours")["status"]["capacity"] == {"storage": "48Mi"}


def test_what_is_cut_short_or_fails_its_last_checksum_is_refused(site):
    plain = archive_of(file("a", os.urandom(300 * 1024)))
    for packed, checksum_at in ((output_of("zstd", input=plain), -1), (lzma.compress(plain), -12),
                                (bz2.compress(plain, 1), -2)):
        for length in (20, len(packed) // 2, len(packed) - 1):
            assert_refused(site, packed[:length], "cut short")
        flipped = bytearray(packed)
        flipped[checksum_at] ^= 1
        assert_refused(site, bytes(flipped), "damaged")
    assert_nothing_left(site)


def test_other_formats_are_refused_by_name(site, source, tmp_path):
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("file", "data")
    assert_refused(site, zipped.getvalue(), "zip format")
    assert_refused(site, lzma.compress(archive_of(file("a")), lzma.FORMAT_ALONE), "lzma format")
    for reason, flag in (("7z", "--format=7zip"), ("cpio", "--format=newc"), ("lz4", "--lz4"),
                         ("compress", "-Z")):
        assert_refused(site, output_of("bsdtar", "-c", flag, "-C", source, "."), f"in the {reason}")
    gnu_tar("-cM", "-L1500", "-f", tmp_path / "1", "-f", tmp_path / "2", "-C", source, ".")
    assert_refused(site, (tmp_path / "2").read_bytes(), "multi-volume")
    assert_nothing_left(site)


@pytest.mark.static
def test_a_window_past_the_limit_is_refused_and_much_data_takes_little_memory(site):
    def import_capped(archive):
        arguments = site.arguments("volume", "import", "-", f"{site.api.namespace}/new",
                                   "--size=1Mi")
        return run(*CAPPED, orlop_binary(), *arguments, input=archive, text=False, check=False)

    one_gibibyte_window = struct.pack("<IBB", 0xfd2fb528, 0, (30 - 10) << 3)
    assert b"more than 128 MiB" in import_capped(one_gibibyte_window).stderr
    padding = output_of("zstd", input=bytes(16 * MIB)) * 8
    result = import_capped(output_of("zstd", input=archive_of(file("a"))) + padding)
    assert result.returncode == 0, result.stderr
