"""The snapshot controller's contract with another driver's sidecar, for groups."""

import pytest

from harness import objects
from harness.groups import APP, GROUP, GROUP_CONTENT, content_name, members, wait_error, wait_ready
from harness.objects import name_of
from harness.other_driver import (CUT_AT, GROUP_CONTENT_FINALIZER, GROUP_PREFIX, IN_GROUP_FINALIZER,
                                  PREFIX)
from harness.storage_node import CONTENT, SNAPSHOT, finalizers
from harness.wait import stays_true, wait_for

SECRET = "csi.storage.k8s.io/group-snapshotter-secret-"
# Without it, the sidecar would take a snapshot of its own for a member's content.
GROUP_HANDLE = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"


@pytest.fixture(autouse=True)
def claims(api, other, controller):
    for name in ("data", "wal"):
        other.bound_claim(name, {"claimRef": {"namespace": api.namespace, "name": name}},
                          labels=APP)


def wait_members(api, group):
    return wait_for("both members", lambda: len(found := members(api, group)) == 2 and found)


def member_contents(api):
    return [each for each in api.list(CONTENT)
            if each["spec"]["volumeSnapshotRef"]["namespace"] == api.namespace]


def test_create_and_delete(api, other):
    default = other.group_class(default=True, parameters={
        SECRET + "name": "${volumegroupsnapshot.name}-key",
        SECRET + "namespace": "${volumegroupsnapshot.namespace}"})
    group = api.create(objects.group_snapshot("both", APP))
    content = other.wait_group_content(group)
    assert content["spec"] == {
        "driver": other.name, "deletionPolicy": "Delete", "volumeGroupSnapshotClassName": default,
        "source": {"volumeHandles": ["disk-data", "disk-wal"]},
        "volumeGroupSnapshotRef": {"apiVersion": group["apiVersion"], "kind": GROUP, "name": "both",
                                   "namespace": api.namespace, "uid": group["metadata"]["uid"]}}
    secret = {"deletion-secret-name": "both-key", "deletion-secret-namespace": api.namespace}
    assert content["metadata"]["annotations"] == {
        GROUP_PREFIX + key: value for key, value in secret.items()}
    assert finalizers(content) == [GROUP_CONTENT_FINALIZER]

    other.report_group(content)
    assert wait_ready(api, "both")["status"] == {
        "boundVolumeGroupSnapshotContentName": name_of(content), "creationTime": CUT_AT,
        "readyToUse": True}
    uid = content["metadata"]["uid"]
    for claim, name in wait_members(api, group).items():
        member = api.get(SNAPSHOT, name)
        assert IN_GROUP_FINALIZER in finalizers(member)
        assert member["status"].items() >= {
            "readyToUse": True, "creationTime": CUT_AT, "restoreSize": "3Mi",
            "volumeGroupSnapshotName": "both"}.items()
        bound = api.get(CONTENT, member["status"]["boundVolumeSnapshotContentName"])
        assert bound["spec"]["source"] == {"volumeHandle": f"disk-{claim}"}
        assert bound["status"]["snapshotHandle"] == f"snap-{uid}-disk-{claim}"
        assert bound["status"]["volumeGroupSnapshotHandle"] == f"group-{uid}"
        assert bound["metadata"]["annotations"] == {
            GROUP_HANDLE: f"group-{uid}", **{PREFIX + key: value for key, value in secret.items()}}

    api.delete(GROUP, "both")
    for each in member_contents(api):
        other.release(name_of(each))
    api.wait(GROUP_CONTENT, name_of(content), "be deleted",
             lambda obj: obj["metadata"]["deletionTimestamp"])
    stays_true("the group waits for the driver", lambda: api.find(GROUP, "both"), 0.5)
    other.release_group(name_of(content))
    api.wait_gone(GROUP, "both")
    assert not api.list(SNAPSHOT) and not member_contents(api)


def test_a_driver_that_fails_at_first_and_is_then_slow(api, other):
    group = api.create(objects.group_snapshot("both", APP, other.group_class()))
    content = other.wait_group_content(group)
    other.report_group(content, error="the array is busy")
    assert wait_error(api, "both", "the array is busy")["status"]["readyToUse"] is False
    assert "the array is busy" in api.wait_event(group, "GroupSnapshotCreationFailed")["message"]
    assert not api.list(SNAPSHOT)

    other.report_group(content, unready=["disk-wal"])
    names = wait_members(api, group)
    api.wait_ready_to_use(names["data"])
    api.wait(SNAPSHOT, names["wal"], "be cut", lambda obj: obj["status"]["creationTime"])
    cut = api.wait(GROUP, "both", "be cut", lambda obj: obj["status"]["creationTime"])
    assert cut["status"]["readyToUse"] is False and "error" not in cut["status"]
    assert api.get(SNAPSHOT, names["wal"])["status"]["readyToUse"] is False

    other.report_group(content)
    wait_ready(api, "both")
    assert api.get(SNAPSHOT, names["wal"])["status"]["readyToUse"]


def test_a_group_that_the_driver_never_took_can_be_deleted(api, other):
    group = api.create(objects.group_snapshot("both", APP, other.group_class()))
    other.report_group(other.wait_group_content(group), error="not supported")
    wait_error(api, "both", "not supported")
    api.delete(GROUP, "both")
    other.release_group(content_name(group))
    api.wait_gone(GROUP, "both")


def test_a_group_is_ready_only_once_its_members_are(api, other):
    """Upstream's sidecar writes the list once, and then asks the driver about each member."""
    group = api.create(objects.group_snapshot("both", APP, other.group_class()))
    content = other.wait_group_content(group)
    other.report_group(content, unready=["disk-data", "disk-wal"])
    wait_members(api, group)
    api.patch_status(GROUP_CONTENT, name_of(content), {"readyToUse": True})
    for each in member_contents(api):
        stays_true("the group waits", lambda: not api.get(GROUP, "both").get("status", {}).get(
            "readyToUse"), 0.5)
        api.patch_status(CONTENT, name_of(each), {"readyToUse": True})
    wait_ready(api, "both")
