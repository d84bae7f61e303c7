"""orlop snapshot export-all: what it keeps, and what it tells of its runs."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness.archives import gnu_tar
from harness.health import conditions, expect_condition, samples
from harness.paths import orlop_binary
from harness.process import Process, run
from harness.stores import MIB, fill, make_disk
from harness.wait import wait_for

pytestmark = pytest.mark.root

YEAR_NS = 31557600 * 10**9


class Timer:
    """One claim, shop/db, and the folder that it is exported to."""

    def __init__(self, site, backups):
        self.driver, self.orlop, self.backups = site.driver, site.orlop, backups
        self.folder = backups / "shop/db"
        self.volume = self.claim("shop", "db")
        backups.mkdir()

    def claim(self, namespace, name):
        return self.driver.create(parameters={"csi.storage.k8s.io/pvc/namespace": namespace,
                                              "csi.storage.k8s.io/pvc/name": name})

    def snapshot(self, text, year=None):
        """With a year, its record is as if the clock had shown that."""
        (self.orlop.state_dir / "volumes" / self.volume / "data/file").write_text(text)
        snapshot = self.driver.snapshot(self.volume)
        if year:
            record = self.orlop.state_dir / "snapshots" / snapshot / "record.json"
            record.write_text(json.dumps(json.loads(record.read_text())
                                         | {"createdNs": (year - 1970) * YEAR_NS + 10**15}))
            self.orlop.restart()
        return snapshot

    def run(self, *args, status=0):
        result = self.orlop.cli("snapshot", "export-all", self.backups, *args, check=False)
        assert result.returncode == status, result.stderr
        return result

    def export(self, text, *args, year=None):
        """Takes a snapshot, and returns its id and its archive."""
        snapshot = self.snapshot(text, year)
        export, = json.loads(self.run("--json", *args).stdout)["exports"]
        assert export["snapshot"] == snapshot and export["new"]
        return snapshot, Path(export["path"])

    def export_as_the_first_release(self, text, year):
        snapshot = self.snapshot(text, year)
        time = self.orlop.cli_json("snapshot", "show", snapshot)["createdAt"].replace(":", "")
        name = f"{time}_{self.volume}.tar.gz"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.orlop.cli("snapshot", "export", snapshot, "-o", self.folder / name)
        (self.folder / f"{name}.sha256").write_text(run("sha256sum", name, cwd=self.folder).stdout)

    def contents(self):
        archives = list(self.folder.glob(f"*_{self.volume}.tar.gz"))
        assert len(list(self.folder.glob("*.sha256"))) == len(archives)
        run("sha256sum", "--check", *(f"{each}.sha256" for each in archives), cwd=self.folder)
        return sorted(gnu_tar("-xzOf", each, "./file").decode() for each in archives)


@pytest.fixture
def timer(offline, tmp_path):
    return Timer(offline, tmp_path / "backups")


def test_it_writes_each_archive_once_and_touches_no_other_file(timer):
    timer.folder.mkdir(parents=True)
    foreign = [timer.folder / "2000-01-01T000000Z_an-older-volume.tar.gz", timer.folder / "notes"]
    for path in foreign:
        path.touch()
    _, archive = timer.export("rows", "--keep=1")
    written = {path: path.stat().st_mtime_ns for path in timer.folder.iterdir()}
    assert timer.run().stdout == f"present {archive}\n"
    assert {path: path.stat().st_mtime_ns for path in timer.folder.iterdir()} == written
    assert timer.contents() == ["rows"] and all(path.exists() for path in foreign)
    assert conditions(timer.orlop, "Exports") == {}
    assert f"1 claim to {timer.backups}" in timer.orlop.cli("status", check=False).stdout


def test_archives_go_in_their_turn_whatever_the_clock_said(timer):
    texts = []
    for text, year in zip("abcdef", (2020, 2090, 1970, 2021, 2021, 2021)):
        timer.export(text, "--keep=2", year=year)
        texts.append(text)
        assert timer.contents() == texts[-2:]


def test_the_first_releases_archives_go_in_their_turn(timer):
    timer.export_as_the_first_release("a", 2090)
    assert timer.run().stdout.startswith("present")
    timer.export("b", "--keep=3", year=2020)
    # After an OS rollback.
    timer.export_as_the_first_release("c", 1970)
    timer.export("d", "--keep=3", year=2021)
    assert timer.contents() == ["b", "c", "d"]
    timer.export("e", "--keep=3", year=2022)
    assert timer.contents() == ["c", "d", "e"]


def cut_short(archive):
    os.truncate(archive, archive.stat().st_size - 9)


def flip_a_bit(archive):
    content = bytearray(archive.read_bytes())
    content[-20] ^= 1
    archive.write_bytes(content)


def cut_short_without_checksum(archive):
    cut_short(archive)
    Path(f"{archive}.sha256").unlink()


@pytest.mark.parametrize("harm", [cut_short, flip_a_bit, cut_short_without_checksum,
                                  lambda archive: os.truncate(archive, 0)])
def test_damaged_archives_are_told_of_and_written_again(timer, harm):
    archives = [timer.export(text)[1] for text in "ab"]
    for archive in archives:
        harm(archive)
    result = timer.run(status=1)
    assert "present" not in result.stdout and result.stderr.count("written again") == 2
    assert "and 1 more" in expect_condition(timer.orlop, "Exports", "DamagedArchive")
    timer.run()
    assert timer.contents() == ["a", "b"] and conditions(timer.orlop, "Exports") == {}


def test_a_damaged_archive_is_not_kept_in_place_of_a_whole_one(timer):
    _, whole = timer.export("a", year=2020)
    Path(f"{whole}.sha256").unlink()
    snapshot, damaged = timer.export("b", year=2021)
    timer.driver.DeleteSnapshot(snapshot_id=snapshot)
    cut_short(damaged)
    timer.snapshot("c")
    assert "its snapshot is gone" in timer.run("--keep=2", status=1).stderr
    assert whole.exists() and damaged.exists()
    timer.export("d", "--keep=2")
    assert timer.contents() == ["c", "d"]


def test_a_snapshot_that_is_cut_short_is_not_exported(timer):
    raw = timer.driver.create(block=True, parameters={"csi.storage.k8s.io/pvc/namespace": "vm",
                                                      "csi.storage.k8s.io/pvc/name": "disk"})
    os.truncate(timer.orlop.state_dir / "snapshots" / timer.driver.snapshot(raw) / "data", MIB)
    wait_for("the fault", lambda: conditions(timer.orlop, "Snapshots"))
    assert "cut short" in timer.run("--skip=shop", status=1).stderr
    assert not list(timer.backups.rglob("*.tar.gz"))


def test_a_claim_without_a_snapshot_is_a_problem_unless_it_is_skipped(timer):
    assert "PVC shop/db has no snapshot" in timer.run(status=1).stderr
    timer.snapshot("rows")
    timer.claim("build", "cache")
    result = json.loads(timer.run("--json", status=1).stdout)
    assert [claim["name"] for claim in result["unprotected"]] == ["cache"]
    assert timer.contents() == ["rows"]
    assert "build/cache" in expect_condition(timer.orlop, "Exports", "NoSnapshot")
    assert samples(timer.orlop, "orlop_export_unprotected_claims") == [1]
    for name in ("build/cache", "build"):
        timer.run("--skip", name)
        assert conditions(timer.orlop, "Exports") == {}


def test_failures_are_remembered_until_a_run_succeeds_or_the_folder_is_forgotten(timer):
    orlop = timer.orlop
    timer.snapshot("rows")
    timer.backups.rmdir()
    for _ in range(2):
        timer.run(status=1)
        orlop.restart()
    assert not timer.backups.exists()
    message = expect_condition(orlop, "Exports", "Failed")
    assert "2 times in a row" in message and "mount its disk" in message
    assert samples(orlop, "orlop_export_failed_runs", folder=str(timer.backups)) == [2]
    timer.backups.mkdir()
    orlop.cli("snapshot", "export-all", "./backups/", cwd=timer.backups.parent)
    assert conditions(orlop, "Exports") == {}

    shutil.rmtree(timer.backups)
    timer.run(status=1)
    timer.run("--forget")
    assert "exports" not in orlop.restart().status()
    assert "is on record" in timer.run("--forget", status=1).stderr


def test_a_run_that_dies_is_a_problem(timer, tmp_path):
    orlop = timer.orlop
    timer.snapshot("rows")
    # Reading this holds the run up.
    timer.folder.mkdir(parents=True)
    os.mkfifo(timer.folder / ".orlop-order")
    export = Process([orlop_binary(), "snapshot", "export-all", timer.backups, "--socket",
                      orlop.socket], tmp_path / "log")
    try:
        wait_for("the run to start", lambda: orlop.status()["exports"][0]["running"])
        assert "another export" in timer.run(status=1).stderr
        assert conditions(orlop, "Exports") == {}
    finally:
        assert export.kill() == -signal.SIGKILL
    expect_condition(orlop, "Exports", "Interrupted")
    assert "Interrupted" in conditions(orlop.restart(), "Exports")
    (timer.folder / ".orlop-order").unlink()
    timer.run()
    assert conditions(orlop, "Exports") == {}


def test_a_timer_that_stops_firing_is_a_problem(timer):
    orlop = timer.orlop
    log = orlop.state_dir / "exports.json"

    def last_run_in(year):
        document = json.loads(log.read_text())
        document["exports"][0] |= {"reportedAt": f"{year}-01-01T00:00:00Z", "fromANewerOrlop": 1}
        log.write_text(json.dumps(document))
        orlop.restart()

    timer.export("rows", "--overdue-after=1s")
    expect_condition(orlop, "Exports", "Overdue")
    last_run_in(2090)
    expect_condition(orlop, "Exports", "Overdue")
    timer.run("--overdue-after=2d")
    timer.run()
    assert conditions(orlop, "Exports") == {} and "fromANewerOrlop" in log.read_text()
    last_run_in(2090)
    assert "future" in expect_condition(orlop, "Exports", "Overdue")
    last_run_in(2001)
    assert "Overdue" in conditions(orlop, "Exports")
    timer.run("--overdue-after=0")
    last_run_in(2001)
    assert conditions(orlop, "Exports") == {}


def test_a_damaged_record_of_the_exports_is_a_problem_until_the_next_run(timer):
    timer.export("rows")
    os.truncate(timer.orlop.state_dir / "exports.json", 20)
    expect_condition(timer.orlop.restart(), "Exports", "NotRecorded")
    timer.run()
    assert conditions(timer.orlop, "Exports") == {}


def test_exports_into_ever_new_folders_push_out_no_problem(timer):
    timer.run(status=1)
    for number in range(40):
        (folder := timer.backups / str(number)).mkdir()
        timer.orlop.cli("snapshot", "export-all", folder, "--skip=shop")
    assert len(timer.orlop.status()["exports"]) == 32
    assert "NoSnapshot" in conditions(timer.orlop, "Exports")


def test_a_lower_keep_makes_room_on_a_full_disk(offline, make_filesystem):
    timer = Timer(offline, make_disk(make_filesystem, "ext4", 32) / "backups")
    old = [timer.export(os.urandom(MIB).hex())[1] for _ in range(3)]
    fill(timer.backups / "filler")
    timer.snapshot(os.urandom(MIB).hex())
    timer.run("--keep=3", status=1)
    assert all(path.exists() for path in old)
    assert sorted(json.loads(timer.run("--keep=1", "--json").stdout)["erased"]) == sorted(
        map(str, old))


def test_it_gets_past_a_draft_that_fills_the_disk(offline, make_filesystem):
    timer = Timer(offline, make_disk(make_filesystem, "ext4", 32) / "backups")
    timer.folder.mkdir(parents=True)
    fill(timer.folder / ".orlop-1.partial")
    timer.export(os.urandom(MIB).hex())
    assert len(timer.contents()) == 1
