"""Which backups a run forgets, and the mark of a deleted claim."""

import math

from harness.backup_runs import (GROUP, SKIP, annotate, back_up, backups_of, by_hand, filled_claim,
                                 gated_repository, problems, snapshot_files)
from harness.backup_targets import new_repository
from harness.clock import DAY, HOUR, Clock
from harness.health import expect_condition
from harness.undo import delete_claim

ONLY_LAST = {"keep": 1, "keepDaily": 0, "keepWeekly": 0, "keepMonthly": 0}


def ids(*runs):
    return {item["backup"]["id"] for run in runs for item in run.items.values() if "backup" in item}


def kept(box):
    return {name.removeprefix("snapshots/") for name in snapshot_files(box)}


def test_each_volume_of_this_store_counts_by_itself(make_box, api):
    repository = new_repository("directory")
    neighbour = make_box(repository)
    neighbour.backup("init")
    filled_claim(neighbour, "data")
    foreign = ids(back_up(neighbour), back_up(neighbour))
    delete_claim(api, "data")

    box = make_box(repository, by_hand(**ONLY_LAST))
    for name in ("data", "table", "wal"):
        filled_claim(box, name, annotations={} if name == "data" else {GROUP: "db"})
    first = back_up(box)
    assert first.result["forgotten"] == []
    data = back_up(box, box.key("data"))
    assert data.result["forgotten"] == [first.items.pop("data")["backup"]["id"]]

    # The group's backup stays whole for the sake of the member that has no later one.
    annotate(box, "wal", {SKIP: "true"})
    table = back_up(box, box.key("table"))
    assert kept(box) == foreign | ids(first, data, table)
    annotate(box, "wal", {SKIP: None})

    delete_claim(api, "data")
    group = back_up(box)
    mark, = (each for each in backups_of(box) if "goneAt" in each)
    assert (mark["claim"], mark["store"]) == (box.key("data"), box.store)
    assert kept(box) == foreign | ids(data, group) | {mark["id"]}
    assert "the claim was gone by" in box.backup("list").stdout
    group = back_up(box)
    assert kept(box) == foreign | ids(data, group) | {mark["id"]}

    filled_claim(box, "data")
    successor = back_up(box, box.key("data"))
    assert kept(box) == foreign | ids(data, group, successor) | {mark["id"]}


def test_only_days_with_a_backup_count_and_a_clock_gone_back_forgets_nothing(make_box, tmp_path):
    box = make_box(new_repository("directory"), by_hand(**ONLY_LAST | {"keepDaily": 3}))
    box.backup("init")
    filled_claim(box, "data")
    clock = Clock(tmp_path / "clock")
    noon = 12 * HOUR - clock.now() % DAY

    def at(days, hours=0, status=0):
        clock.set_ahead(noon + days * DAY + hours * HOUR)
        return back_up(box, wrapper=clock.wrapper, status=status)

    runs = [at(1), at(2), at(2, 1), at(300), at(301)]
    assert kept(box) == ids(*runs[2:])
    behind = at(100, status=1)
    assert "the last backup is dated" in expect_condition(box.orlop, "Backups", "WrongClock")
    assert kept(box) == ids(*runs[2:], behind)
    right = at(302)
    assert kept(box) == ids(runs[4], behind, right) and "WrongClock" not in problems(box)


def test_a_server_dates_the_backups_of_a_box_with_a_wrong_clock(make_box, cleanup):
    repository, front = gated_repository(cleanup)
    box = make_box(repository, by_hand(**ONLY_LAST))
    box.backup("init")
    filled_claim(box, "data")
    first = back_up(box)
    front.inject(date_shift=-400 * DAY, times=math.inf)
    wrong = [back_up(box, status=1) for _ in range(2)]
    assert "the backup server's says" in expect_condition(box.orlop, "Backups", "WrongClock")
    assert wrong[0].items["data"]["backup"]["time"][:4] < first.items["data"]["backup"]["time"][:4]
    assert kept(box) == ids(first, *wrong)
    front.faults.clear()
    last = back_up(box)
    assert kept(box) == ids(last) and problems(box) == set()
