"""orlop snapshot ls and orlop snapshot cp"""

import json
import os
import subprocess

import pytest

from harness.paths import orlop_binary
from harness.stores import IMAGE, MIB, loop_devices, wait_swept
from harness.trees import RandomTree, assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root
both_types = pytest.mark.parametrize("parameters", [None, IMAGE], ids=["directory", "image"])


def snapshot_with(site, fill, parameters=None):
    """The volume is emptied afterwards, so only the snapshot can answer."""
    volume = site.driver.create(size=128 * MIB, parameters=parameters)
    with site.files(volume) as top:
        fill(top)
    snapshot = site.driver.snapshot(volume)
    site.driver.DeleteVolume(volume_id=volume)
    return snapshot


def reports(top):
    (top / "reports").mkdir()
    (top / "reports/june.csv").write_text("a,b\n")
    os.chown(top / "reports/june.csv", 1000, 2000)
    os.chmod(top / "reports/june.csv", 0o640)
    os.utime(top / "reports/june.csv", (0, 86400))
    (top / "reports/latest").symlink_to("june.csv")
    (top / "etc").symlink_to("/etc")


def refusal(site, *args):
    result = site.orlop.cli("snapshot", *args, check=False)
    assert result.returncode == 1 and result.stdout == "", result
    return result.stderr


@both_types
def test_a_file_is_found_and_copied_out(offline, tmp_path, parameters):
    snapshot = snapshot_with(offline, reports, parameters)
    top = offline.orlop.cli_json("snapshot", "ls", snapshot)["entries"]
    assert [(each["name"], each["type"]) for each in top] == [
        ("etc", "link"), ("reports", "directory")]
    june = {"name": "june.csv", "type": "file", "mode": "0640", "uid": 1000, "gid": 2000,
            "bytes": 4, "modifiedAt": "1970-01-02T00:00:00Z"}
    assert offline.orlop.cli_json("snapshot", "ls", snapshot, "/reports/")["entries"][0] == june
    assert offline.orlop.cli_json("snapshot", "ls", snapshot, "reports/june.csv")["entries"] == [
        june]
    assert "latest -> june.csv" in offline.orlop.cli("snapshot", "ls", snapshot, "reports").stdout

    assert offline.orlop.cli("snapshot", "cp", snapshot, "reports/june.csv", "-").stdout == "a,b\n"
    offline.orlop.cli("snapshot", "cp", snapshot, "reports/june.csv", ".", cwd=tmp_path)
    offline.orlop.cli("snapshot", "cp", snapshot, "reports/latest", tmp_path / "renamed")
    assert sorted(os.listdir(tmp_path)) == ["june.csv", "renamed"]
    assert os.readlink(tmp_path / "renamed") == "june.csv"
    copy = (tmp_path / "june.csv").stat()
    assert (copy.st_uid, copy.st_gid, copy.st_mode & 0o7777, copy.st_mtime) == (
        1000, 2000, 0o640, 86400)
    assert (tmp_path / "june.csv").read_text() == "a,b\n"
    wait_for("the loop device to go", lambda: not loop_devices(offline.orlop))


@both_types
@pytest.mark.parametrize("path", ["tree", "/"])
def test_a_directory_comes_out_exactly(offline, tmp_path, parameters, path):
    expected = {}

    def fill(top):
        (top / "tree").mkdir()
        RandomTree(top / "tree", 5).grow(80)
        expected.update(describe(top / path.lstrip("/")))

    snapshot = snapshot_with(offline, fill, parameters)
    offline.orlop.cli("snapshot", "cp", snapshot, path, tmp_path / "copy")
    assert_same(expected, describe(tmp_path / "copy"))
    assert os.listdir(tmp_path) == ["copy"]


def test_nothing_is_replaced_unasked(offline, tmp_path):
    snapshot = snapshot_with(offline, reports)
    (tmp_path / "june.csv").write_text("newer")
    (tmp_path / "reports").mkdir()
    os.mkfifo(tmp_path / "fifo")
    assert "No such file" in refusal(offline, "cp", snapshot, "etc", f"{tmp_path}/missing/")
    assert "--overwrite" in refusal(offline, "cp", snapshot, "reports/june.csv", tmp_path)
    for source, target in (("reports", tmp_path), ("/", tmp_path),
                           ("reports", tmp_path / "june.csv"), ("etc", tmp_path / "june.csv"),
                           ("reports/june.csv", tmp_path / "fifo")):
        assert "only a file" in refusal(offline, "cp", snapshot, source, target, "--overwrite")
    assert (tmp_path / "june.csv").read_text() == "newer"
    offline.orlop.cli("snapshot", "cp", snapshot, "reports/june.csv", tmp_path, "--overwrite")
    assert (tmp_path / "june.csv").read_text() == "a,b\n"
    assert sorted(os.listdir(tmp_path)) == ["fifo", "june.csv", "reports"]


def test_no_link_is_followed_on_either_side(offline, tmp_path):
    snapshot = snapshot_with(offline, reports)
    for arguments, reason in ((("ls", snapshot, "etc/passwd"), "symbolic link to /etc"),
                              (("cp", snapshot, "etc/passwd", "-"), "symbolic link to /etc"),
                              (("cp", snapshot, "reports/latest", "-"), "a link has no content"),
                              (("ls", snapshot, "../record.json"), 'without ".."'),
                              (("cp", snapshot, "data/x", tmp_path), "volume's top")):
        assert reason in refusal(offline, *arguments)
    assert os.listdir(tmp_path) == []

    (tmp_path / "host").mkdir()
    (tmp_path / "host/june.csv").write_text("the host's")
    (tmp_path / "planted").symlink_to("host")
    (tmp_path / "june.csv").symlink_to("host/june.csv")
    for target in ("planted", "planted/new"):
        assert f"if you mean {tmp_path}/host" in refusal(
            offline, "cp", snapshot, "reports/june.csv", tmp_path / target, "--overwrite")
    refusal(offline, "cp", snapshot, "reports/june.csv", tmp_path, "--overwrite")
    assert [each.read_text() for each in (tmp_path / "host").iterdir()] == ["the host's"]


def test_odd_names_stay_text(offline):
    def fill(top):
        for name in (b"new\nline", b"\x1b[2J", b"caf\xe9"):
            open(os.path.join(bytes(top), name), "w").close()

    snapshot = snapshot_with(offline, fill)
    table = offline.orlop.cli("snapshot", "ls", snapshot).stdout
    assert len(table.splitlines()) == 4 and "\x1b" not in table
    assert offline.orlop.cli("snapshot", "cp", snapshot, "new\nline", "-").stdout == ""
    result = offline.orlop.cli("snapshot", "ls", snapshot, os.fsdecode(b"caf\xe9"), check=False)
    assert result.returncode == 2 and "not UTF-8" in result.stderr


def test_snapshots_without_files(offline):
    unused = offline.driver.snapshot(offline.driver.create(parameters=IMAGE))
    assert offline.orlop.cli_json("snapshot", "ls", unused)["entries"] == []
    assert "empty" in refusal(offline, "ls", unused, "file")
    raw = offline.driver.snapshot(offline.driver.create(parameters=IMAGE, block=True))
    assert "raw block" in refusal(offline, "ls", raw)


def test_a_full_destination_is_named_and_keeps_nothing(offline, make_filesystem):
    snapshot = snapshot_with(offline, lambda top: (top / "big").write_bytes(b"x" * 60 * MIB))
    disk = make_filesystem("ext4", 32)
    message = refusal(offline, "cp", snapshot, "big", disk)
    assert f"write {disk}/big" in message and "No space" in message
    assert os.listdir(disk) == ["lost+found"]


@both_types
def test_a_reader_gets_all_of_a_snapshot_that_is_deleted_meanwhile(offline, parameters):
    content = os.urandom(8 * MIB)
    snapshot = snapshot_with(offline, lambda top: (top / "big").write_bytes(content), parameters)
    with subprocess.Popen([orlop_binary(), "snapshot", "cp", snapshot, "big", "-", "--socket",
                           offline.orlop.socket], stdout=subprocess.PIPE) as copy:
        first = copy.stdout.read(1)
        offline.driver.DeleteSnapshot(snapshot_id=snapshot)
        assert first + copy.stdout.read() == content
    assert copy.returncode == 0
    wait_swept(offline.orlop)
    assert json.loads(offline.orlop.cli("snapshot", "list", "--json").stdout)["snapshots"] == []
