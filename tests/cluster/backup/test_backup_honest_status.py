"""Ways in which a node could have no usable backup while its status is healthy."""

import os
import shutil
import time

import pytest

from harness.backup_runs import (back_up, backups_of, by_hand, configure, contents,
                                 filled_claim, problems, restored, snapshot_files, wait_protected)
from harness.backup_stories import alone
from harness.backup_targets import new_repository
from harness.health import conditions
from harness.stores import MIB
from harness.undo import delete_claim, undelete
from harness.wait import wait_for


@pytest.fixture
def box(make_box):
    box = make_box(new_repository("directory"), by_hand())
    box.backup("init")
    return box


@pytest.mark.parametrize("harm", ["zeroed", "deleted"])
def test_a_bad_key_on_the_target_is_a_problem_and_the_node_has_a_spare(box, harm):
    filled_claim(box, "data")
    back_up(box)
    repository = box.repository
    key, = repository.files("keys/")
    if harm == "zeroed":
        repository.write(key, bytes(len(repository.read(key))))
    else:
        repository.delete(key)
    spares, = box.orlop.state_dir.glob("backup/*/keys")
    assert str(spares) in box.refused("check")
    assert problems(box) == {"CheckFailed"}
    box.refused("run", "--all")
    assert "Failed" in problems(box)

    repository.write(key, (spares / os.path.basename(key)).read_bytes())
    assert len(alone(repository, "list")["backups"]) == 1
    back_up(box)
    box.backup("check")
    assert problems(box) == set()


def test_a_claim_whose_last_backup_has_gone_is_not_protected(box):
    for name in ("forgotten", "vanished", "spared"):
        filled_claim(box, name)
    back_up(box)
    before = snapshot_files(box)
    back_up(box, box.key("vanished"))

    def unprotected():
        return {key.split("/")[1] for key in box.orlop.status()["backup"]["unprotected"]}

    question = box.backup("prune", "--forget", box.key("forgotten"), check=False).stderr
    assert f"{box.key('forgotten')} in this box's own store (NO BACKUP WILL BE LEFT)" in question
    assert "spared" not in question and unprotected() == set()
    box.backup("prune", "--forget", box.key("forgotten"), "--yes")
    assert unprotected() == {"forgotten"}
    box.backup("check")

    box.repository.delete(*(snapshot_files(box) - before))
    assert "no longer has the last backup of 1 of" in box.refused("check")
    assert unprotected() == {"forgotten", "vanished"} and "CheckFailed" in problems(box)
    back_up(box)
    box.backup("check")
    assert unprotected() == problems(box) == set()


def test_an_undeleted_volume_is_backed_up_after_its_stand_in(box, api):
    root = filled_claim(box, "data")
    # Only an unchanged volume shows the fault. Reading leaves later access times alone.
    for path in (root, root / "file"):
        os.utime(path, (time.time() + 3600, 0))
    expected = contents(root)
    back_up(box)
    delete_claim(api, "data")
    box.new_claim("data")
    back_up(box)
    delete_claim(api, "data")
    undelete(box, root.parent.name)
    configure(box, interval="1s")
    wait_protected(box, "data")
    assert restored(box, backups_of(box, "data")[0]) == expected


def test_a_box_that_never_sees_its_window_becomes_overdue_across_restarts(make_box):
    box = make_box(new_repository("rest"), by_hand(interval="1s", overdueAfter="3s"))
    filled_claim(box, "data")
    state, = wait_for("a note", lambda: list(box.orlop.state_dir.glob("backup/*/state.json")))
    noted = state.stat().st_mtime
    wait_for("overdueAfter to pass", lambda: time.time() > noted + 3)
    box.orlop.restart()
    assert problems(box) == {"Overdue"}
    assert not box.repository.files("")


def test_a_disk_that_comes_back_is_still_known_to_be_damaged(box):
    filled_claim(box, "data", os.urandom(MIB))
    back_up(box)
    repository = box.repository
    pack = max(repository.files("data/"), key=repository.files().get)
    spoiled = bytearray(repository.read(pack))
    spoiled[1000] ^= 1
    repository.write(pack, bytes(spoiled))
    assert "orlop backup check --read 100%" in box.refused(
        "restore", box.key("data"), "--to", box.orlop.directory / "out")
    box.refused("check")

    os.rename(repository.path, f"{repository.path}-first")
    box.backup("init")
    back_up(box)
    assert problems(box) == set()
    os.rename(repository.path, f"{repository.path}-second")
    os.rename(f"{repository.path}-first", repository.path)
    back_up(box)
    assert problems(box) == {"Damaged"}
    assert set(restored(box, backups_of(box)[0])) == {"file"}


def test_a_volume_that_has_vanished_is_not_taken_for_deleted(box):
    root = filled_claim(box, "data")
    back_up(box)
    box.orlop.stop()
    shutil.rmtree(root.parent)
    box.orlop.start()
    wait_for("it to be missed", lambda: "VolumeMissing" in conditions(box.orlop, "Claims"))
    back_up(box)
    assert [each.get("goneAt") for each in backups_of(box)] == [None]
