"""Snapshots, restores and clones of Orlop's own volumes."""

from harness import objects
from harness.other_driver import BOUND_FINALIZER, CLAIM_FINALIZER, SOURCE_FINALIZER
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, content_name, finalizers
from harness.wait import stays_true, wait_for


def test_snapshot_restore_and_delete(control_plane, api, node, worker_writes):
    source = node.bound_claim("data")
    node.write(source, "before")
    since = control_plane.now()
    snapshot = node.ready_snapshot("first", "data")
    api.wait(CLAIM, "data", "be freed", lambda claim: CLAIM_FINALIZER not in finalizers(claim))
    # A slow machine adds the write that shows the binding before readiness.
    writes = worker_writes(since)
    assert len([line for line in writes if "volumesnapshots/first/status" not in line]) == 5, writes

    assert snapshot["spec"]["volumeSnapshotClassName"] == "orlop"
    assert finalizers(snapshot) == [SOURCE_FINALIZER, BOUND_FINALIZER]
    assert snapshot["status"]["restoreSize"] == "16Mi" and snapshot["status"]["creationTime"]
    assert snapshot["status"]["boundVolumeSnapshotContentName"] == content_name(snapshot)
    content = api.get(CONTENT, content_name(snapshot))
    assert node.on_disk("snapshots") == [content["status"]["snapshotHandle"]]
    for reason in ("CreatingSnapshot", "SnapshotCreated", "SnapshotReady"):
        api.wait_event(snapshot, reason)

    node.write(source, "after")
    assert node.read(node.bound_claim("clone", from_claim="data")) == "after"
    api.delete(CLAIM, "data")
    api.wait_gone("PersistentVolume", source["metadata"]["name"])
    restored = node.bound_claim("restored", from_snapshot="first", size="32Mi")
    assert node.read(restored) == "before" and restored["spec"]["capacity"]["storage"] == "32Mi"

    api.delete(SNAPSHOT, "first")
    api.wait_gone(SNAPSHOT, "first")
    assert api.find(CONTENT, content_name(snapshot)) is None and not node.on_disk("snapshots")
    assert node.read(restored) == "before"


def test_an_idle_daemon_writes_nothing(control_plane, api, node):
    node.bound_claim("data")
    api.wait_event(node.ready_snapshot("first", "data"), "SnapshotReady")
    api.wait(CLAIM, "data", "be freed", lambda claim: CLAIM_FINALIZER not in finalizers(claim))
    node.orlop.stop()
    since = control_plane.now()
    node.orlop.start().wait_healthy()
    stays_true("no write", lambda: not [
        line for line in control_plane.writes("system:serviceaccount:kube-system:orlop", since)
        if "/csistoragecapacities/" not in line], 2)


def test_a_restore_waits_for_its_snapshot_and_the_snapshot_for_the_restore(api, node):
    early = api.create(objects.claim("early", from_snapshot="first", node=node.name))
    api.wait_event(early, "ProvisioningFailed")
    node.write(node.bound_claim("data"), "wanted")
    snapshot = node.ready_snapshot("first", "data")
    assert node.read(node.pv_of("early")) == "wanted"

    api.create(objects.claim("late", from_snapshot="first"))
    api.delete(SNAPSHOT, "first")
    api.wait_event(snapshot, "SnapshotDeletePending")
    api.create(objects.pod("user", ["late"]))
    assert node.read(node.pv_of("late")) == "wanted"
    api.wait_gone(SNAPSHOT, "first")


def test_a_restore_must_be_large_enough_and_of_the_same_mode(api, node):
    node.bound_claim("data", storage_class="orlop-image")
    snapshot = node.ready_snapshot("first", "data")
    small = api.create(objects.claim("small", "orlop-image", "8Mi", from_snapshot="first",
                                     node=node.name))
    assert "at least 16Mi" in api.wait_event(small, "ProvisioningFailed")["message"]
    changed = api.create(objects.claim("changed", "orlop-image", from_snapshot="first",
                                       mode="Block", node=node.name))
    assert "allow-volume-mode-change" in api.wait_event(changed, "ProvisioningFailed")["message"]
    api.patch(CONTENT, content_name(snapshot), {"metadata": {"annotations": {
        "snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}})
    api.wait_bound("changed")


def test_a_bad_class_is_reported_and_its_correction_picked_up(api, node):
    node.bound_claim("data")
    name = objects.unique_name("class")
    api.create(objects.snapshot_class(name, parameters={"maxPaws": "1s"}))
    api.create(objects.snapshot("first", "data", name))
    api.wait(SNAPSHOT, "first", "fail", lambda obj: "maxPaws" in obj["status"]["error"]["message"])
    api.patch("VolumeSnapshotClass", name, {"parameters": None})
    assert "error" not in api.wait_ready_to_use("first")["status"]


def test_a_backup_tool_restores_in_another_namespace(control_plane, api, node, cleanup):
    node.write(node.bound_claim("data"), "backed up")
    original = content_name(node.ready_snapshot("first", "data"))
    handle = api.patch(CONTENT, original, {"spec": {"deletionPolicy": "Retain"}})[
        "status"]["snapshotHandle"]
    api.delete(SNAPSHOT, "first")
    api.wait_gone(SNAPSHOT, "first")
    api.delete(CONTENT, original)
    api.wait_gone(CONTENT, original)
    assert node.on_disk("snapshots") == [handle]

    backup = control_plane.new_namespace("backup")
    moved, second = objects.unique_name("moved"), objects.unique_name("second")
    backup.create(objects.snapshot("moved", content=moved))
    api.create(objects.snapshot_content(moved, handle, "moved", backup.namespace, policy="Delete"))
    api.create(objects.snapshot_content(second, handle, "unused", api.namespace))
    assert backup.wait_ready_to_use("moved")["status"]["restoreSize"] == "16Mi"
    backup.create(objects.claim("restored", from_snapshot="moved", node=node.name))
    restored = node.pv_of("restored", backup.namespace)
    assert node.read(restored) == "backed up"

    backup.delete(CLAIM, "restored")
    backup.delete(SNAPSHOT, "moved")
    api.wait_gone(CONTENT, moved)
    api.wait_gone("PersistentVolume", restored["metadata"]["name"])
    assert node.on_disk("snapshots") == []
    api.wait(CONTENT, second, "admit the loss", lambda obj: obj["status"]["error"])


def test_a_handle_that_names_nothing_is_an_error_and_deletes_cleanly(api, node):
    for index, handle in enumerate(("../../etc", f"gone.{node.store}")):
        name, content = f"import-{index}", objects.unique_name("import")
        api.create(objects.snapshot_content(content, handle, name, api.namespace, policy="Delete"))
        api.create(objects.snapshot(name, content=content))
        api.wait(SNAPSHOT, name, "fail", lambda obj: handle in obj["status"]["error"]["message"])
        api.delete(SNAPSHOT, name)
        api.wait_gone(CONTENT, content)
        api.wait_gone(SNAPSHOT, name)


def test_objects_removed_by_force_erase_nothing_until_the_content_is_deleted(api, node):
    node.bound_claim("data")
    content = content_name(node.ready_snapshot("first", "data"))
    lost = content_name(node.ready_snapshot("second", "data"))
    node.orlop.stop()
    api.purge(SNAPSHOT, "first")
    api.purge(CONTENT, lost)
    node.orlop.start()
    api.wait(SNAPSHOT, "second", "miss its content", lambda obj: (
        not obj["status"]["readyToUse"] and lost in obj["status"]["error"]["message"]))
    stays_true("nothing is erased or taken again", lambda: (
        len(node.on_disk("snapshots")) == 2 and not api.find(CONTENT, lost)), 1)
    api.delete(CONTENT, content)
    api.wait_gone(CONTENT, content)
    wait_for("one snapshot to be left", lambda: len(node.on_disk("snapshots")) == 1)
