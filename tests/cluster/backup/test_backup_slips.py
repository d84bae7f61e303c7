"""Ways in which a backup or a restore could erase something, or bring back the wrong data."""

import os
import time

import pytest

from harness.backup_runs import (GROUP, LARGE, Run, annotate, back_up, backups_of, box_on_disk,
                                 by_hand, contents, filled_claim, gated_repository, leave_free,
                                 restored)
from harness.backup_targets import new_repository
from harness.clock import DAY, Clock
from harness.stores import MIB
from harness.undo import delete_claim, kept_ids


def plan_for(box, claim, *arguments):
    item, = box.json("restore", box.key(claim), "--claim", box.key("copy"), "--dry-run",
                     *arguments)["items"]
    return item


def test_an_id_of_another_claim_is_refused(box):
    filled_claim(box, "web")
    backup = back_up(box).items["web"]["backup"]["id"]
    assert f"is a backup of {box.key('web')}" in box.refused(
        "restore", box.key("db"), "--id", backup, "--yes")
    assert plan_for(box, "web", "--id", backup)["result"] == "WouldCreate"


@pytest.mark.parametrize("wrong_days", [-5 * 365, 5 * 365])
def test_a_wrongly_dated_backup_misleads_no_restore_of_an_earlier_time(box, tmp_path, wrong_days):
    clock = Clock(tmp_path / "clock")
    filled_claim(box, "data")

    def back_up_at(days, status=0):
        clock.set_ahead(days * DAY)
        return back_up(box, wrapper=clock.wrapper, status=status).items["data"]["backup"]["id"]

    def chosen_at(days):
        date = time.strftime("%F", time.gmtime(time.time() + days * DAY))
        return plan_for(box, "data", "--at", date)["backup"]["id"]

    early = back_up_at(-60)
    back_up_at(-40)
    back_up_at(wrong_days, status=int(wrong_days < 0))
    late = back_up_at(-20, status=int(wrong_days > 0))
    assert (chosen_at(-50), chosen_at(-10)) == (early, late)


def test_the_plan_names_a_newer_backup_that_it_passes_over(box):
    filled_claim(box, "table")
    alone = back_up(box).items["table"]["backup"]["id"]
    annotate(box, "table", {GROUP: "db"})
    filled_claim(box, "wal", annotations={GROUP: "db"})
    grouped = back_up(box).items["table"]["backup"]["id"]
    box.backup("prune", "--forget", box.key("wal"), "--yes")
    item = plan_for(box, "table")
    assert item["backup"]["id"] == alone and grouped[:8] in item["message"]


def test_a_clone_under_another_name_pushes_out_no_backup(make_box):
    box = make_box(new_repository("directory"),
                   by_hand(keep=1, keepDaily=0, keepWeekly=0, keepMonthly=0))
    box.backup("init")
    filled_claim(box, "data")
    first = back_up(box).items["data"]["backup"]["id"]
    box.orlop.node_name += "-clone"
    box.orlop.restart()
    back_up(box)
    last = back_up(box).items["data"]["backup"]["id"]
    assert [each["id"] for each in backups_of(box)] == [last, first]


def test_deleted_data_gives_way_to_a_restore_only_when_asked(make_box, make_filesystem, api):
    box = box_on_disk(make_box, make_filesystem, "ext4", 256)
    volume = filled_claim(box, "data", os.urandom(30 * MIB), size="40Mi").parent.name
    back_up(box)
    delete_claim(api, "data")
    leave_free(box, 20)
    restore = ("restore", box.key("data"), "--yes")
    assert f"orlop volume undelete {volume}" in box.backup(*restore, "--dry-run").stdout
    assert "--erase-others" in box.refused(*restore)
    assert kept_ids(box.orlop) == [volume]
    box.backup(*restore, "--erase-others")
    assert kept_ids(box.orlop) == []


def test_deleted_data_gives_way_to_a_backup_only_as_the_last_resort(
        make_box, make_filesystem, api, cleanup):
    repository, gate = gated_repository(cleanup)
    box = box_on_disk(make_box, make_filesystem, "ext4", 256, repository)
    root = filled_claim(box, "data", os.urandom(30 * MIB), size="31Mi")
    deleted = filled_claim(box, "deleted", os.urandom(30 * MIB), size="31Mi").parent.name
    delete_claim(api, "deleted")
    leave_free(box, 20)
    assert back_up(box).items["data"]["backup"]["consistency"] == "in-place"
    assert kept_ids(box.orlop) == [deleted]

    with open(root / "file", "r+b") as file:
        file.write(os.urandom(LARGE))
    gate.hold_next_pack()
    with Run(box, "--all") as run:
        gate.wait_holding()
        (root / "meanwhile").touch()
        gate.release()
        backup = run.finish().items["data"]["backup"]
    assert backup["consistency"] == "snapshot" and restored(box, backup) == contents(root)
    assert kept_ids(box.orlop) == []
