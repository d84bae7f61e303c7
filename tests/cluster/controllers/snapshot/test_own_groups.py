"""Group snapshots of Orlop's own volumes."""

import pytest

from harness import objects
from harness.api import ALL_NAMESPACES
from harness.groups import (APP, GROUP, GROUP_CONTENT, content_name, members, ready_group,
                            wait_error, wait_ready)
from harness.objects import name_of
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT
from harness.undo import kept
from harness.wait import stays_true, wait_for


@pytest.fixture
def pvs(node):
    made = {name: node.bound_claim(name, labels=APP) for name in ("data", "wal")}
    for name, pv in made.items():
        node.write(pv, f"old {name}")
    return made


def contents_of(api):
    return [each for each in api.list(CONTENT, ALL_NAMESPACES)
            if each["spec"]["volumeSnapshotRef"]["namespace"] == api.namespace]


def delete_group(api, name):
    api.delete(GROUP, name)
    api.wait_gone(GROUP, name)
    wait_for("its members to go", lambda: not api.list(SNAPSHOT))


@pytest.mark.parametrize("version", ["v1", "v1beta2"])
def test_take_restore_and_delete(api, node, pvs, version):
    node.bound_claim("other")
    group = ready_group(api, "both", version=version)
    assert group["spec"]["volumeGroupSnapshotClassName"] == "orlop"
    assert group["status"]["boundVolumeGroupSnapshotContentName"] == content_name(group)
    names = members(api, group)
    assert sorted(names) == ["data", "wal"]
    for name, member in names.items():
        status = api.get(SNAPSHOT, member)["status"]
        assert status["readyToUse"] and status["volumeGroupSnapshotName"] == "both"
        node.write(pvs[name], "new")
        assert node.read(node.bound_claim(f"{name}-2", from_snapshot=member)) == f"old {name}"
    listed = node.orlop.cli_json("snapshot", "list")["snapshots"]
    assert {(each["group"]["name"], each["group"]["size"], each["orphan"]) for each in listed} == {
        ("both", 2, False)}
    assert len({each["sequence"] for each in listed}) == 1
    for reason in ("CreatingGroupSnapshot", "GroupSnapshotCreated", "GroupSnapshotReady"):
        api.wait_event(group, reason)

    delete_group(api, "both")
    assert not contents_of(api) and not api.find(GROUP_CONTENT, content_name(group))
    assert not node.on_disk("snapshots") and len(kept(node.orlop, "snapshot")) == 2
    assert node.orlop.healthy()


def test_a_large_group_needs_no_retry(api, node):
    for number in range(12):
        api.create(objects.claim(f"data-{number}", node=node.name, labels=APP))
    for number in range(12):
        api.wait_bound(f"data-{number}")
    assert len(members(api, ready_group(api, "all"))) == 12
    delete_group(api, "all")
    assert "keeps having no effect" not in node.orlop.log()


def test_expressions_select_too(api, node, pvs):
    node.bound_claim("cache", labels={"app": "cache"})
    node.bound_claim("bare")
    for name, expression, expected in [
            ("in", {"operator": "In", "values": ["cache", "web"]}, ["cache"]),
            ("not-in", {"operator": "NotIn", "values": ["db"]}, ["bare", "cache"]),
            ("lacks", {"operator": "DoesNotExist"}, ["bare"])]:
        group = ready_group(api, name, None,
                            selector={"matchExpressions": [{"key": "app", **expression}]})
        assert sorted(members(api, group)) == expected


def test_a_group_says_what_it_waits_for_and_is_never_taken_in_part(api, node):
    api.create(objects.group_snapshot("early", APP))
    wait_error(api, "early", "matches no claim")
    api.create(objects.claim("wal", labels=APP))
    node.bound_claim("data", labels=APP)
    wait_error(api, "early", "claim wal is not bound")
    assert not node.on_disk("snapshots")
    api.patch(CLAIM, "wal", {"metadata": {"annotations": {objects.SELECTED_NODE: node.name}}})
    group = wait_ready(api, "early")
    assert "error" not in group["status"] and sorted(members(api, group)) == ["data", "wal"]


def test_a_group_that_spans_nodes_fails_and_says_why(api, node, make_node):
    second = make_node()
    node.bound_claim("data", labels=APP)
    second.bound_claim("wal", labels=APP)
    api.create(objects.group_snapshot("apart", APP))
    message = wait_error(api, "apart", "spans nodes")["status"]["error"]["message"]
    assert f"claim wal is on node {second.name}" in message and node.name in message
    assert not node.on_disk("snapshots") and not second.on_disk("snapshots")
    delete_group(api, "apart")


def test_a_member_goes_only_with_its_group(api, node, pvs):
    group = ready_group(api, "both")
    member = api.get(SNAPSHOT, members(api, group)["wal"])
    api.delete(SNAPSHOT, name_of(member))
    api.wait_event(member, "SnapshotDeletePending")
    assert len(node.on_disk("snapshots")) == 2

    api.create(objects.claim("late", from_snapshot=members(api, group)["data"]))
    api.delete(GROUP, "both")
    api.wait_event(group, "SnapshotDeletePending")
    api.create(objects.pod("user", ["late"]))
    assert node.read(node.pv_of("late")) == "old data"
    api.wait_gone(GROUP, "both")
    assert not node.on_disk("snapshots")


def test_policy_retain_keeps_the_group_and_it_can_be_bound_again(api, node, pvs):
    group = ready_group(api, "both")
    content = api.patch(GROUP_CONTENT, content_name(group), {"spec": {"deletionPolicy": "Retain"}})
    delete_group(api, "both")
    listed = node.orlop.cli_json("snapshot", "list")["snapshots"]
    assert [(each["orphan"], each["retained"]) for each in listed] == [(False, True)] * 2

    handles = {each["volumeHandle"]: each["snapshotHandle"]
               for each in content["status"]["volumeSnapshotInfoList"]}
    again = api.create({
        "apiVersion": content["apiVersion"], "kind": GROUP_CONTENT,
        "metadata": {"name": objects.unique_name("again")},
        "spec": {"driver": objects.DRIVER, "deletionPolicy": "Retain",
                 "volumeGroupSnapshotRef": {"namespace": api.namespace, "name": "again"},
                 "source": {"groupSnapshotHandles": {
                     "volumeGroupSnapshotHandle": content["status"]["volumeGroupSnapshotHandle"],
                     "volumeSnapshotHandles": list(handles.values())}}}})
    ready_group(api, "again", None, content=name_of(again))
    member_content = api.create(objects.snapshot_content(
        objects.unique_name("wal"), handles[name_of(pvs["wal"])], "wal", api.namespace))
    api.create(objects.snapshot("wal", content=name_of(member_content)))
    api.wait(SNAPSHOT, "wal", "join the group",
             lambda each: each["status"]["volumeGroupSnapshotName"] == "again")
    assert node.read(node.bound_claim("restored", from_snapshot="wal")) == "old wal"


def test_a_member_with_policy_retain_outlives_its_group(api, node, pvs):
    group = ready_group(api, "both")
    spared = api.get(SNAPSHOT, members(api, group)["wal"])["status"]
    content = api.patch(CONTENT, spared["boundVolumeSnapshotContentName"],
                        {"spec": {"deletionPolicy": "Retain"}})
    delete_group(api, "both")
    assert node.on_disk("snapshots") == [content["status"]["snapshotHandle"]]


def test_a_backup_tool_may_detach_the_members_and_delete_them_later(api, node, pvs):
    group = ready_group(api, "both", version="v1beta2")
    names = members(api, group)
    for member in names.values():
        api.patch(SNAPSHOT, member, {"metadata": {"ownerReferences": None, "finalizers": None}})
    api.patch(GROUP_CONTENT, content_name(group), {"spec": {"deletionPolicy": "Retain"}})
    api.delete(GROUP, "both")
    api.wait_gone(GROUP, "both")
    api.delete(GROUP_CONTENT, content_name(group))
    api.wait_gone(GROUP_CONTENT, content_name(group))
    stays_true("the members stay", lambda: len(node.on_disk("snapshots")) == 2, 1)
    assert node.read(node.bound_claim("restored", from_snapshot=names["wal"])) == "old wal"
    for member in names.values():
        api.delete(SNAPSHOT, member)
    wait_for("their data to go", lambda: not node.on_disk("snapshots") and not contents_of(api))


def test_a_group_is_rolled_back_together_and_that_can_be_undone(api, node, pvs):
    ready_group(api, "both")
    arguments = ("volume", "rollback", f"{api.namespace}/data", f"{api.namespace}/both")

    def texts():
        return [node.read(pv) for pv in pvs.values()]

    for pv in pvs.values():
        node.write(pv, "new")
    assert f"{api.namespace}/wal" in node.orlop.cli(*arguments, check=False).stderr
    with node.mounted(pvs["wal"]):
        refused = node.orlop.cli(*arguments, "--yes", check=False)
        assert refused.returncode == 1 and "stop the pod" in refused.stderr
    assert texts() == ["new", "new"]

    node.orlop.cli(*arguments, "--yes")
    assert texts() == ["old data", "old wal"]
    node.orlop.restart()
    for expected in (["new", "new"], ["old data", "old wal"], ["new", "new"]):
        node.orlop.cli("volume", "rollback", "--undo", f"{api.namespace}/wal", "--yes")
        assert texts() == expected
    node.orlop.cli(*arguments, "--alone", "--yes")
    assert texts() == ["old data", "new"]
