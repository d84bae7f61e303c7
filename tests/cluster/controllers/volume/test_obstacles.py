"""Where work cannot be done, it says why, loses nothing and does not spin."""

import time

from harness import objects
from harness.csi import Driver
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name
from harness.wait import wait_for


def test_a_hand_written_volume_without_affinity_is_erased_and_let_go(api, node):
    with Driver(node.orlop) as driver:
        handle = driver.create()
    name = objects.unique_name("by-hand")
    api.create(objects.persistent_volume(
        name, handle, reclaim="Delete",
        annotations={"pv.kubernetes.io/provisioned-by": objects.DRIVER}))
    api.create(objects.claim("data", "", spec={"volumeName": name}))
    api.wait(PV, name, "be noted", lambda pv: (
        pv["metadata"]["annotations"][f"{objects.DRIVER}/store"] == node.store))
    api.delete(CLAIM, "data")
    api.wait_gone(PV, name)
    node.wait_store_empty()


def test_objects_of_damaged_items_wait_for_their_repair(api, node):
    pv = node.bound_claim("data")
    content = api.get(CONTENT, content_name(node.ready_snapshot("first", "data")))
    node.orlop.stop()
    records = {path: path.read_text() for path in node.orlop.state_dir.glob("*/*/record.json")}
    for path in records:
        path.write_text("{")
    node.orlop.start()
    api.delete(SNAPSHOT, "first")
    assert "repair" in api.wait_event(content, "SnapshotDeleteError")["message"]
    api.delete(CLAIM, "data")
    assert "repair" in api.wait_event(pv, "VolumeFailedDelete")["message"]

    for path, text in records.items():
        path.write_text(text)
    node.orlop.restart()
    api.wait_gone(SNAPSHOT, "first")
    api.wait_gone(PV, pv["metadata"]["name"])
    node.wait_store_empty()


def test_objects_of_a_retired_node_say_what_they_wait_for(api, node, make_node):
    retired = make_node()
    pv = retired.bound_claim("data")
    content = api.get(CONTENT, content_name(retired.ready_snapshot("first", "data")))
    retired.orlop.stop()
    api.delete("Node", retired.name)
    restore = api.create(objects.claim("restored", from_snapshot="first", node=node.name))
    assert retired.store in api.wait_event(restore, "ProvisioningFailed")["message"]
    api.delete(CLAIM, "restored")
    api.delete(SNAPSHOT, "first")
    api.delete(CLAIM, "data")
    assert retired.store in api.wait_event(content, "SnapshotDeleteError")["message"]
    assert retired.store in api.wait_event(pv, "VolumeFailedDelete")["message"]


def test_a_copy_respects_allowed_topologies(api, node):
    node.bound_claim("data")
    fenced = objects.storage_class(objects.unique_name("fenced"))
    fenced["allowedTopologies"] = [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]
    claim = api.create(objects.claim("clone", api.create(fenced)["metadata"]["name"],
                                     from_claim="data"))
    assert "allowedTopologies" in api.wait_event(claim, "ProvisioningFailed")["message"]


def test_no_capacity_is_offered_below_a_classs_least_size(api, make_node, make_class,
                                                          make_filesystem):
    node = make_node(state_dir=make_filesystem("ext4", 256) / "state")
    xfs = make_class(binding="WaitForFirstConsumer",
                     parameters={"type": "image", "csi.storage.k8s.io/fstype": "xfs"})
    offered = wait_for("capacity", lambda: [
        each["capacity"] for each in api.list("CSIStorageCapacity", "kube-system")
        if each["storageClassName"] == xfs and node.store in each["metadata"]["name"]])
    assert offered == ["0"]


def test_a_failed_snapshot_backs_off_even_if_its_error_cannot_be_written(api, make_node, cleanup):
    node = make_node(config={"logLevel": "debug"})
    node.bound_claim("data")
    failing = objects.unique_name("failing")
    api.create(objects.snapshot_class(failing, parameters={"unknown": "yes"}))
    for role in ("orlop-hostpath", "orlop-snapshot-controller"):
        rules = api.get("ClusterRole", role)["rules"]
        cleanup.callback(api.patch, "ClusterRole", role, {"rules": rules})
        api.patch("ClusterRole", role, {"rules": [
            rule for rule in rules if "volumesnapshotcontents/status" not in rule["resources"]]})

    started = time.monotonic()
    api.create(objects.snapshot("first", "data", failing))
    wait_for("three refusals", lambda: node.orlop.log().count("(status)\n") >= 3)
    attempts = sum(line.split()[1:4] == ["debug", "take", "snapshot"]
                   for line in node.orlop.log().splitlines())
    assert 1 <= attempts <= 2 + time.monotonic() - started
