"""Archives that are refused, and transfers that are interrupted, leave nothing behind."""

import contextlib
import gzip
import os
import pty
import signal
import subprocess
import tarfile

import pytest

from harness.archives import archive_of, assert_nothing_left, assert_refused, file, gnu_tar
from harness.limits import CAPPED
from harness.paths import orlop_binary
from harness.stores import MIB, fill, make_disk
from harness.wait import wait_for

pytestmark = pytest.mark.root


def test_entries_that_point_outside_are_refused(site, tmp_path):
    (tmp_path / "victim").write_text("original")
    climb = "../" * 20 + str(tmp_path)
    for entries in (
            [file(f"{tmp_path}/victim")],
            [file(f"{climb}/victim")],
            [file(f"a/{climb}/victim")],
            [("link", tarfile.SYMTYPE, str(tmp_path)), file("link/victim")],
            [("link", tarfile.SYMTYPE, climb), ("link", tarfile.DIRTYPE, "")],
            [("hard", tarfile.LNKTYPE, f"{tmp_path}/victim")],
            [("hard", tarfile.LNKTYPE, f"{climb}/victim")],
            [("link", tarfile.SYMTYPE, str(tmp_path)), ("hard", tarfile.LNKTYPE, "link/victim")],
            [(".", tarfile.SYMTYPE, str(tmp_path))]):
        assert_refused(site, archive_of(file("first"), *entries), "points outside")
    assert_nothing_left(site)

    # A later entry replaces a link, and does not write through it.
    made = site.take_in(archive_of(("link", tarfile.SYMTYPE, f"{tmp_path}/victim"), file("link")),
                        "new", "--size=1Mi")
    with site.files(made["id"]) as folder:
        assert (folder / "link").read_text() == "changed"
    assert os.listdir(tmp_path) == ["victim"] and (tmp_path / "victim").read_text() == "original"
    assert (tmp_path / "victim").stat().st_nlink == 1


def test_truncated_and_damaged_archives_are_refused(site):
    plain = archive_of(file("a", os.urandom(200 * 1024)), file("b", os.urandom(1024)))
    packed = gzip.compress(plain)
    for length in (0, 1, 10, 300, len(packed) // 2, len(packed) - 9, len(packed) - 1):
        assert_refused(site, packed[:length], "cut short")
    between_entries = 512 + 200 * 1024
    for length in (100, 1000, between_entries, between_entries + 1536, between_entries + 2048):
        assert_refused(site, plain[:length], "cut short")
        assert_refused(site, gzip.compress(plain[:length]), "cut short")
    flipped = bytearray(packed)
    flipped[len(packed) // 2] ^= 1
    assert_refused(site, bytes(flipped), "damaged")
    assert_refused(site, b"not an archive" * 100, "neither tar nor")
    assert_refused(site, plain + plain, "goes on after its end")
    assert_nothing_left(site)


def test_archives_past_a_limit_are_refused(site):
    sparse = {"GNU.sparse.major": "1", "GNU.sparse.minor": "0", "GNU.sparse.realsize": "10"}
    for entry, reason in (
            (file("large", bytes(2 * MIB)), "pass a larger --size"),
            (file("x", b"", {"comment": "x" * 9 * MIB}), "take more than"),
            (file("x", b"", {"uid": "4294967296"}), "time or owner"),
            (file("x", b"", {"path": "a\0b"}), "pax record"),
            (file("x", b"1\n5\n6\n".ljust(518, b"\0"), sparse), "map of holes"),
            (file("x", b"", {"SCHILY.acl.access": "user:no-such-user:rwx"}), "no-such-user"),
            (file("x", b"", {"GNU.sparse.numblocks": "1", "GNU.sparse.size": "9",
                             "GNU.sparse.map": "5"}), "map of holes"),
            (file("a/" * 70000 + "x"), "cannot nest"),
            (("x", b"Z", ""), "unknown type")):
        assert_refused(site, gzip.compress(archive_of(file("first"), entry), 1), reason)
    assert_refused(site, archive_of(file("a"), file("b")), "one file", "--block")
    assert_refused(site, archive_of(file("a")), "--class", "--class=missing")
    for arguments, status, reason in (
            ([site.orlop.directory, f"{site.api.namespace}/new"], 1, "own store"),
            ([site.orlop.kubelet_dir], 1, "names no claim"),
            (["-", "no-namespace"], 2, "NAMESPACE/CLAIM")):
        result = site.volume("import", *arguments, check=False)
        assert result.returncode == status and reason in result.stderr
    assert_nothing_left(site)


@pytest.mark.static
def test_archives_that_unpack_to_much_are_refused_under_a_cap(make_site):
    site = make_site(wrapper=CAPPED)
    gibibyte = gzip.compress(bytes(16 * MIB)) * 64
    for kind, reason in ((tarfile.REGTYPE, "pass a larger --size"),
                         (tarfile.XHDTYPE, "take more than")):
        info = tarfile.TarInfo("large")
        info.type, info.size = kind, 1024 * MIB
        first = tarfile.TarInfo("first").tobuf()
        assert_refused(site, gzip.compress(first + info.tobuf()) + gibibyte, reason)
    assert_nothing_left(site)


@contextlib.contextmanager
def started(*args, **options):
    with subprocess.Popen([orlop_binary(), *args], **options) as child:
        try:
            yield child
        finally:
            child.kill()


def wait_building(site):
    wait_for("a draft", lambda: any((site.orlop.state_dir / "incoming").iterdir()))


@pytest.mark.parametrize("victim", ["ctrl-c", "client", "daemon"])
def test_an_interrupted_import_leaves_nothing(site, api, victim):
    arguments = site.arguments("volume", "import", "-", f"{api.namespace}/new", "--size=8Mi")
    with started(*arguments, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as command:
        command.stdin.write(archive_of(file("a", bytes(MIB)))[:MIB // 2])
        command.stdin.flush()
        wait_building(site)
        if victim == "daemon":
            site.orlop.kill()
            site.orlop.start()
        else:
            command.send_signal(signal.SIGINT if victim == "ctrl-c" else signal.SIGKILL)
        assert command.wait(60) == (-signal.SIGKILL if victim == "client" else 1)
        assert (b"cancelled" in command.stderr.read()) == (victim == "ctrl-c")
    assert_nothing_left(site)


def test_a_stalled_export_shows_progress_holds_up_nobody_and_can_be_cancelled(offline):
    volume = offline.driver.create()
    with offline.files(volume) as folder:
        fill(folder / "file", 4 * MIB)
    terminal, its_end = pty.openpty()
    arguments = ["volume", "export", volume, "--socket", offline.orlop.socket]
    options = {"stdout": subprocess.PIPE, "env": {"TERM": "xterm"}}
    with started(*arguments, stderr=its_end, **options) as command, started(*arguments, **options):
        shown = b""
        while b"% " not in shown:
            shown += os.read(terminal, 4096)
        assert b"writing" in shown
        offline.driver.snapshot(volume)
        with offline.files(volume) as folder:
            (folder / "file").unlink()
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == 1
    assert offline.volumes() == [volume]

    with started(*arguments, stdout=its_end) as command:
        assert command.wait(60) == 2
    os.close(terminal)
    os.close(its_end)


def test_an_export_is_of_one_instant_and_the_daemon_can_stop_under_it(offline):
    volume = offline.driver.create()
    arguments = ["volume", "export", volume, "--socket", offline.orlop.socket]
    with offline.files(volume) as folder:
        before = os.urandom(4 * MIB)
        (folder / "file").write_bytes(before)
        with started(*arguments, stdout=subprocess.PIPE) as command:
            archive = command.stdout.read(1)
            (folder / "file").write_bytes(before[::-1])
            archive += command.stdout.read()
        assert gnu_tar("-xzO", "./file", input=archive) == before
    with started(*arguments, stdout=subprocess.PIPE) as command:
        command.stdout.read(1)
        offline.orlop.stop()
        assert command.wait(60) == 1


def test_a_full_store_exports_in_place_and_a_full_target_keeps_its_file(make_offline_site,
                                                                        make_filesystem):
    disk = make_disk(make_filesystem, "ext4", 64)
    site = make_offline_site(state_dir=disk / "state")
    volume = site.driver.create()
    (disk / "old.tar.gz").write_text("old")
    with site.files(volume) as folder:
        fill(folder / "file", 8 * MIB)
        expected = (folder / "file").read_bytes()
        fill(disk / "filler")
        refused = site.orlop.cli("volume", "export", volume, check=False)
        assert refused.returncode == 1 and "stop its pods" in refused.stderr and not refused.stdout
    assert gnu_tar("-xzO", "./file", input=site.export("volume", volume)) == expected

    before = sorted(os.listdir(disk))
    refused = site.orlop.cli("volume", "export", volume, "-o", disk / "old.tar.gz", check=False)
    assert refused.returncode == 1 and "No space left" in refused.stderr
    assert sorted(os.listdir(disk)) == before and (disk / "old.tar.gz").read_text() == "old"


def test_a_failed_export_keeps_the_file_behind_a_link(offline, tmp_path):
    (tmp_path / "old").write_text("older archive")
    link = tmp_path / "latest"
    link.symlink_to("old")
    assert offline.orlop.cli("volume", "export", "typo", "-o", link, check=False).returncode == 1
    assert link.read_text() == "older archive"
    offline.export("volume", offline.driver.create(), "-o", link)
    assert link.is_symlink() and gnu_tar("-tzf", link) == b"./\n"
    assert sorted(os.listdir(tmp_path)) == ["latest", "old"]
