"""Claims that are scheduled, pruned and exported together."""

import time

import pytest

from harness import objects
from harness.groups import GROUP, members
from harness.health import findings
from harness.objects import name_of
from harness.schedules import annotate, schedule
from harness.storage_node import CLAIM, SNAPSHOT
from harness.undo import delete_claim, kept, undelete
from harness.wait import stays_true, wait_for

MEMBER_LABEL = "schedule.orlop/member-of"


def ready_groups(api):
    """Oldest first."""
    found = [each for each in api.list(GROUP) if each.get("status", {}).get("readyToUse")
             and "deletionTimestamp" not in each["metadata"]]
    return sorted(found, key=lambda each: int(name_of(each).rsplit("-", 1)[1]))


def wait_group_of(api, *claims):
    return wait_for(f"a group of {claims}", lambda: next(
        (each for each in ready_groups(api) if tuple(sorted(members(api, each))) == claims), None))


@pytest.fixture
def daily(api, node):
    """The first group snapshot of a daily schedule, which only one of the claims states."""
    node.write(node.bound_claim("data", annotations=schedule(group="db")), "data")
    node.write(node.bound_claim("wal", annotations=schedule(group="db")), "wal")
    annotate(api, "wal", interval="1d", keep=2)
    return wait_group_of(api, "data", "wal")


def test_a_group_is_taken_and_pruned_whole_by_its_largest_count(api, node):
    node.bound_claim("data", annotations=schedule(group="db", interval="5s", keep=1))
    node.bound_claim("wal", labels=schedule(group="db"), annotations=schedule(at="03:00", keep=2))
    first = wait_group_of(api, "data", "wal")
    api.wait_gone(GROUP, name_of(first), timeout=40)
    for claim in ("data", "wal"):
        annotate(api, claim, interval="366d", at="00:00")
    wait_for("two groups to stay", lambda: len(api.list(GROUP)) == len(ready_groups(api)) == 2
             and len(api.list(SNAPSHOT)) == len(node.on_disk("snapshots")) == 4)
    assert not kept(node.orlop, "snapshot")
    assert not any(each["metadata"].get("labels") for each in api.list(SNAPSHOT))


def test_a_claim_that_joins_is_taken_at_once_and_one_that_leaves_keeps_its_history(
        api, node, daily):
    node.bound_claim("logs", annotations=schedule(group="db"))
    with_logs = wait_group_of(api, "data", "logs", "wal")
    delete_claim(api, "logs")
    annotate(api, "wal", interval="5s", keep=1)
    api.wait_gone(GROUP, name_of(daily), timeout=40)
    stays_true("the group with its only snapshot stays",
               lambda: api.find(GROUP, name_of(with_logs)))

    api.patch(CLAIM, "data", {"metadata": {"annotations": {"schedule.orlop/group": None}}})
    api.wait(CLAIM, "data", "lose its label",
             lambda claim: MEMBER_LABEL not in claim["metadata"].get("labels", {}))


@pytest.mark.parametrize("settings, fragment", [
    ({"group": "db"}, "no claim of group db has a schedule"),
    ({"group": "My DB", "interval": "1d"}, "lower-case letters"),
    ({"group": "db", "interval": "1d", "snapshot_class": "none"}, "Class none does not exist")])
def test_a_group_that_cannot_be_taken_is_a_problem(api, node, settings, fragment):
    node.bound_claim("data", annotations=schedule(**settings))
    assert fragment in node.wait_problem("Schedules", "Overdue")


def test_a_group_is_exported_as_of_one_instant(api, node, daily, tmp_path):
    node.ready_snapshot("later", "data")
    exports = node.orlop.cli_json("snapshot", "export-all", tmp_path)["exports"]
    assert len(exports) == 2 and all(daily["metadata"]["uid"] in each["snapshot"]
                                     for each in exports)


def test_old_archives_stay_while_another_member_cannot_be_exported(api, node, daily, tmp_path):
    def archives(claim):
        return sorted((tmp_path / api.namespace / claim).glob("*.tar.gz"))

    node.orlop.cli("snapshot", "export-all", tmp_path, "--keep", "1")
    node.bound_claim("logs", annotations=schedule(group="db"))
    wait_group_of(api, "data", "logs", "wal")
    obstacle = tmp_path / api.namespace / "logs"
    obstacle.touch()
    assert node.orlop.cli("snapshot", "export-all", tmp_path, "--keep", "1",
                          check=False).returncode == 1
    assert [len(archives(claim)) for claim in ("data", "wal")] == [2, 2]
    obstacle.unlink()
    node.orlop.cli("snapshot", "export-all", tmp_path, "--keep", "1")
    assert [len(archives(claim)) for claim in ("data", "logs", "wal")] == [1, 1, 1]


def test_doctor_points_out_a_pod_whose_claims_are_scheduled_apart(api, node):
    def finding():
        return next(each for each in findings(node.orlop, "--kubeconfig", api.kubeconfig)
                    if each["check"] == "Groups")

    for name in ("data", "wal"):
        node.bound_claim(name, annotations=schedule(interval="1d"))
    api.create(objects.pod("db", ["data", "wal"]))
    assert finding()["level"] == "notice" and "claims data and wal" in finding()["message"]
    assert "schedule.orlop/group=NAME" in finding()["remedy"]
    for name in ("data", "wal"):
        annotate(api, name, group="db")
    assert finding()["level"] == "ok"


def test_old_data_under_another_name_stays_out_of_the_group(api, node, daily):
    delete_claim(api, "data")
    undelete(node, f"{api.namespace}/data", "--claim", f"{api.namespace}/old-data")
    assert api.get(CLAIM, "old-data")["metadata"]["annotations"]["schedule.orlop/group"] == ""


def test_a_claim_that_comes_back_without_its_group_is_noticed(api, node, daily):
    delete_claim(api, "data")
    # Creation times have whole seconds.
    time.sleep(1)
    api.create(objects.claim("data"))
    undelete(node, f"{api.namespace}/data")
    wait_for("the notice", lambda: "had a schedule" in node.orlop.cli("status").stdout)
