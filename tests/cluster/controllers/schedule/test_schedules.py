"""Snapshots that annotations ask for."""

from datetime import datetime, timedelta, timezone

import pytest

from harness import objects
from harness.objects import name_of
from harness.schedules import LONG_TERM, OWN, annotate, plant, schedule, series
from harness.storage_node import CLAIM, SNAPSHOT
from harness.wait import stays_true, wait_for


def test_a_class_schedules_and_prunes_only_its_own(api, node, make_class):
    storage_class = make_class(annotations=schedule(interval="5s", keep="2"))
    node.bound_claim("exempt", storage_class=storage_class, annotations=schedule(interval="off"))
    node.bound_claim("data", storage_class=storage_class)
    node.ready_snapshot("manual", "data")
    uid = api.get(CLAIM, "data")["metadata"]["uid"]
    node.ready_snapshot("imitation-0", "data", labels={OWN: uid})
    wait_for("the first to be pruned", lambda: (
        len(numbers := series(api)) == 3 and numbers[0] == 0 and numbers[1] > 1))
    assert api.find(SNAPSHOT, "manual")
    assert {each["spec"]["source"]["persistentVolumeClaimName"]
            for each in api.list(SNAPSHOT)} == {"data"}

    api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")
    left = series(api, ready=False)
    stays_true("the snapshots outlive their claim", lambda: series(api, ready=False) == left, 1)


def test_downtime_and_a_clock_step_cost_one_snapshot_each(api, node):
    node.bound_claim("data")
    plant(api, "data", "2001-01-01T00:00:00Z", 1)
    annotate(api, "data", interval="366d", at="02:30", keep="2")
    wait_for("one to catch up", lambda: series(api) == [1, 2])
    newest = api.list(SNAPSHOT)[-1]
    assert newest["metadata"]["annotations"]["schedule.orlop/due"].endswith("T02:30:00Z")
    node.orlop.restart().wait_healthy()
    stays_true("no more", lambda: series(api, ready=False) == [1, 2], 1)

    # Made while the clock was years ahead: it neither stops the schedule nor stays forever.
    plant(api, "data", "2090-01-01T00:00:00Z", 3)
    wait_for("one after the step", lambda: series(api) == [3, 4])
    annotate(api, "data", keep="1")
    wait_for("the true newest alone", lambda: series(api, ready=False) == [4])


def plant_history(api):
    days = ["01-15", "01-31", "02-10", "02-25", "03-04", "03-05", "03-06"]
    for number, day in enumerate(days, 1):
        plant(api, "data", f"2001-{day}T00:00:00Z", number)


def test_days_weeks_and_months_are_kept(api, node):
    node.bound_claim("data")
    plant_history(api)
    annotate(api, "data", interval="366d", keep="1", keep_daily="2", keep_weekly="3",
             keep_monthly="4")
    # 7 ends its day, 5 its week (on a Sunday), and 4 and 2 their months. 8 is new.
    wait_for("the rest to be pruned", lambda: (
        series(api, label=LONG_TERM) == [2, 4, 5, 7] and series(api) == [8]))
    wait_for("their data to go", lambda: len(node.on_disk("snapshots")) == 5)
    record = node.orlop.cli_json("volume", "show", f"{api.namespace}/data")
    assert record["schedule"]["schedule.orlop/keep-monthly"] == "4"

    api.patch(SNAPSHOT, "data-20010131-000000-2", {"metadata": {"labels": {LONG_TERM: None}}})
    annotate(api, "data", keep_weekly="0", keep_monthly="0")
    wait_for("only the days to stay", lambda: series(api, label=LONG_TERM) == [7])
    assert api.find(SNAPSHOT, "data-20010131-000000-2")


def test_a_class_that_is_made_again_costs_no_snapshot(api, node, make_class):
    name = make_class(annotations=schedule(keep="2", keep_monthly="4"))
    node.bound_claim("data", storage_class=name)
    plant_history(api)
    annotate(api, "data", interval="366d")
    wait_for("the months", lambda: series(api, label=LONG_TERM) == [2, 4, 7])
    wait_for("the rest to go", lambda: series(api, ready=False) == [8])
    api.delete("StorageClass", name)
    assert "create the class" in node.wait_condition("Schedules", "ClassMissing")["message"]
    annotate(api, "data", keep="1")
    stays_true("the months stay", lambda: series(api, label=LONG_TERM) == [2, 4, 7], 1)


@pytest.mark.parametrize("keys", [{"keep_dayly": "1", "keep_montly": "4"}, {"monthly": "2"}])
def test_misspelt_periods_cost_no_snapshot(api, node, keys):
    node.bound_claim("data")
    plant_history(api)
    claim = annotate(api, "data", interval="366d", keep="1", **keys)
    api.wait_event(claim, "SnapshotScheduleUnknownKey")
    wait_for("all to stay", lambda: series(api, label=LONG_TERM) == list(range(1, 8)))


def test_a_failing_schedule_is_overdue_and_keeps_what_it_has(api, node):
    node.bound_claim("data")
    plant(api, "data", "2001-01-01T00:00:00Z", 1)
    claim = annotate(api, "data", interval="5s", keep="1", snapshot_class="absent")
    assert "absent" in api.wait_event(claim, "SnapshotScheduleOverdue")["message"]
    wait_for("the status", lambda: "data" in (node.condition("Schedules") or {})["message"])
    wait_for("a failed one to be replaced", lambda: (
        len(numbers := series(api, ready=False)) == 2 and numbers[1] > 2))
    assert series(api) == [1]
    annotate(api, "data", snapshot_class=None)
    wait_for("a good one", lambda: 1 not in (numbers := series(api)) and numbers)
    node.orlop.wait_healthy()


def test_a_bad_annotation_is_named(api, node):
    node.bound_claim("data", annotations=schedule(at="25:00"))
    event = api.wait_event(api.get(CLAIM, "data"), "SnapshotScheduleInvalid")
    assert "schedule.orlop/at" in event["message"] and "25:00" in event["message"]
    assert not node.orlop.healthy() and not api.list(SNAPSHOT)


def test_a_snapshot_is_named_for_when_it_was_taken(api, node):
    slot = datetime.now(timezone.utc) - timedelta(hours=2)
    node.bound_claim("data", annotations=schedule(at=f"{slot:%H:%M}"))
    wait_for("a snapshot", lambda: series(api))
    snapshot, = api.list(SNAPSHOT)
    named = datetime.strptime(name_of(snapshot), "data-%Y%m%d-%H%M%S-1")
    made = datetime.strptime(snapshot["metadata"]["creationTimestamp"], "%Y-%m-%dT%H:%M:%SZ")
    assert abs(made - named) < timedelta(minutes=1)


def test_every_claim_gets_its_own_whatever_its_name_or_past(api, node):
    names = ["x" * 220 + ending for ending in "ab"] + ["again"]

    def is_served(name):
        uid = api.get(CLAIM, name)["metadata"]["uid"]
        return [each for each in api.list(SNAPSHOT, labelSelector=f"{OWN}={uid}")
                if each.get("status", {}).get("readyToUse")]

    for name in names:
        node.bound_claim(name, annotations=schedule(interval="366d"))
    for name in names:
        wait_for("its snapshot", lambda: is_served(name))
    api.delete(CLAIM, "again")
    api.wait_gone(CLAIM, "again")
    node.bound_claim("again", annotations=schedule(interval="366d"))
    wait_for("the new claim's snapshot", lambda: is_served("again"))


def test_a_schedule_that_cannot_make_its_first_snapshot_is_overdue(api, node):
    none = {"count/volumesnapshots.snapshot.storage.k8s.io": "0"}
    api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"},
                "spec": {"hard": none}})
    api.patch_status("ResourceQuota", "none", {"hard": none, "used": none})
    node.bound_claim("data", annotations=schedule(interval="366d"))
    assert "quota" in node.wait_problem("Schedules", "Overdue")


def test_the_store_orders_snapshots_that_were_numbered_afresh(api, node):
    """As an older release numbers them after an OS rollback."""
    node.bound_claim("data")
    plant(api, "data", "2001-01-01T00:00:00Z", 8)
    plant(api, "data", "2001-01-02T00:00:00Z", 1)
    annotate(api, "data", interval="366d", keep="2")
    wait_for("the true oldest to go", lambda: series(api, ready=False) == [1, 9])


def test_what_policy_retain_leaves_on_disk_is_told(api, node):
    retaining = objects.unique_name("retaining")
    api.create(objects.snapshot_class(retaining, policy="Retain"))
    node.bound_claim("data",
                     annotations=schedule(interval="5s", keep="1", snapshot_class=retaining))
    assert "Retain" in api.wait_event(api.get(CLAIM, "data"), "SnapshotRetained")["message"]
    assert f"{api.namespace}/data-" in node.wait_condition("Schedules", "Retained")["message"]
    assert len(node.on_disk("snapshots")) >= 2


def test_a_misspelt_key_is_a_warning_and_the_schedule_runs(api, node):
    node.bound_claim("data", annotations=schedule(interval="366d", kep="30"))
    event = api.wait_event(api.get(CLAIM, "data"), "SnapshotScheduleUnknownKey")
    assert "did you mean schedule.orlop/keep?" in event["message"]
    wait_for("a snapshot", lambda: series(api) == [1])
    assert node.wait_condition("Schedules", "UnknownAnnotation")["level"] == "notice"
    assert node.orlop.healthy()


def test_another_drivers_claim_can_have_a_schedule(api, controller, other):
    other.snapshot_class(default=True)
    other.bound_claim("data", annotations=schedule(interval="366d"))
    snapshot, = wait_for("a snapshot", lambda: api.list(SNAPSHOT))
    other.report(other.wait_content(snapshot))
    wait_for("it to be ready", lambda: series(api) == [1])


def test_another_drivers_exhaustion_prunes_nothing(api, controller, other):
    other.snapshot_class(default=True)
    uid = other.bound_claim("data")["metadata"]["uid"]
    for sequence in (1, 2):
        other.report(other.wait_content(api.create(objects.snapshot(
            f"data-20010101-000000-{sequence}", "data", labels={OWN: uid},
            annotations=schedule(due="2001-01-01T00:00:00Z")))))
    wait_for("both to be ready", lambda: series(api) == [1, 2])
    claim = annotate(api, "data", interval="366d")
    newest = wait_for("a third", lambda: api.list(SNAPSHOT)[2])
    other.report(other.wait_content(newest), False, "ResourceExhausted: too many requests")
    api.wait_event(claim, "SnapshotScheduleOverdue")
    stays_true("nothing is pruned", lambda: not any(
        "deletionTimestamp" in each["metadata"] for each in api.list(SNAPSHOT)), 1)


def test_only_the_node_with_the_volume_keeps_its_schedule(api, node, controller):
    """Another node's clock may differ, and the two would prune each other's snapshots."""
    node.bound_claim("data")
    node.orlop.stop()
    annotate(api, "data", interval="366d")
    stays_true("no snapshot", lambda: not api.list(SNAPSHOT), 7)
    node.orlop.start()
    wait_for("one", lambda: series(api) == [1])


def test_a_failing_schedule_does_not_hold_a_deleted_claim(api, node):
    failing = objects.unique_name("failing")
    api.create(objects.snapshot_class(failing, parameters={"unknown": "yes"}))
    node.bound_claim("data", annotations=schedule(interval="366d", snapshot_class=failing))
    api.wait_event(api.get(CLAIM, "data"), "SnapshotScheduleOverdue")
    api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")
    node.wait_store_empty()
