"""Other drivers' claims and volumes are left out of the caches, until something needs them."""

import pytest

from harness import groups, objects
from harness.storage_node import CLAIM, PV, SNAPSHOT
from harness.wait import wait_for

INTERVAL = "schedule.orlop/interval"


@pytest.fixture
def reads(control_plane, api):
    """The claims and volumes that the daemon has read one by one, or "list" for each list."""
    since = control_plane.now()
    return lambda: [
        event["objectRef"].get("name", "list") for event in control_plane.requests(
            "system:serviceaccount:kube-system:orlop", since)
        if event["verb"] in ("get", "list")
        and event.get("objectRef", {}).get("resource", "").startswith("persistentvolume")]


def test_a_snapshot_reads_its_own_claim_and_volume_and_no_others(api, other, make_worker, reads):
    wanted = other.bound_claim("wanted")
    other.bound_claim("bystander")
    make_worker({"hostpath": False}).wait_healthy()
    assert set(reads()) == {"list"}
    other.ready_snapshot("backup", "wanted", other.snapshot_class())
    assert set(reads()) == {"list", "wanted", wanted["spec"]["volumeName"]}


def test_a_snapshot_that_came_first_hears_of_its_claim(api, other, controller):
    snapshot = api.create(objects.snapshot("early", "late", other.snapshot_class()))
    api.wait(SNAPSHOT, "early", "fail", lambda obj: obj["status"]["error"])
    other.bound_claim("late")
    assert other.wait_content(snapshot)["spec"]["source"] == {"volumeHandle": "disk-late"}


def test_a_group_has_every_member_also_after_a_restart(api, other, make_worker):
    names = [f"member-{index}" for index in range(30)]
    for name in names:
        volume = api.create(objects.persistent_volume(objects.unique_name("pv"), name, other.name))
        api.create(objects.claim(name, "", spec={"volumeName": volume["metadata"]["name"]},
                                 labels={"app": "a"}))
    for name in names:
        api.wait_bound(name)
    orlop = make_worker({"hostpath": False}).wait_healthy()
    group = api.create(objects.group_snapshot("all", {"app": "a"}, other.group_class()))
    content = other.wait_group_content(group)
    assert sorted(content["spec"]["source"]["volumeHandles"]) == sorted(names)
    assert "keeps having no effect" not in orlop.log()
    orlop.restart().wait_healthy()
    other.report_group(content)
    api.wait(groups.GROUP, "all", "be ready", lambda obj: obj["status"]["readyToUse"])
    assert sorted(each["spec"]["source"]["persistentVolumeClaimName"]
                  for each in api.list(SNAPSHOT)) == sorted(names)


def test_a_class_that_gains_a_schedule_brings_its_claims_in(api, other, make_class, make_node):
    storage_class = make_class(provisioner=other.name)
    volume = api.create(objects.persistent_volume(objects.unique_name("pv"), "disk", other.name,
                                                  storage_class))
    api.create(objects.claim("data", storage_class,
                             spec={"volumeName": volume["metadata"]["name"]}))
    api.wait_bound("data")
    other.snapshot_class(default=True)
    make_node()
    api.patch("StorageClass", storage_class, {"metadata": {"annotations": {INTERVAL: "5s"}}})
    wait_for("a scheduled snapshot", lambda: api.list(SNAPSHOT))


def test_a_claim_whose_class_becomes_orlops_is_served(api, node):
    name = objects.unique_name("class")
    api.create(objects.claim("early", name, node=node.name))
    node.bound_claim("later")
    api.create(objects.storage_class(name, "WaitForFirstConsumer"))
    api.wait_bound("early")


def test_status_sees_a_claim_that_left_a_lost_volume_for_another_drivers(api, other, node):
    pv = node.bound_claim("data")
    node.write(pv, "precious")
    node.orlop.stop()
    api.purge(CLAIM, "data")
    api.purge(PV, pv["metadata"]["name"])
    other.bound_claim("data")
    node.orlop.start()
    assert "runs on another volume" in node.wait_problem("Recovery", "VolumeReplaced")
