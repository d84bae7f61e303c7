"""The snapshot controller's contract with another driver's sidecar."""

import pytest

from harness import objects
from harness.other_driver import (BEING_DELETED, BOUND_FINALIZER, CLAIM_FINALIZER,
                                  CONTENT_FINALIZER, CUT_AT, PREFIX, SOURCE_FINALIZER)
from harness.process import run
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, content_name, finalizers
from harness.wait import stays_true

SECRET = "csi.storage.k8s.io/snapshotter-secret-"


def wait_error(api, name, text):
    return api.wait(SNAPSHOT, name, f"fail with {text!r}", lambda obj: (
        text in obj["status"]["error"]["message"] and obj["status"]["readyToUse"] is False))


def test_create_restore_and_delete(api, controller, other):
    other.bound_claim("data")
    default = other.snapshot_class(default=True, parameters={
        SECRET + "name": "${volumesnapshot.name}-key",
        SECRET + "namespace": "${volumesnapshot.namespace}"})
    snapshot = api.create(objects.snapshot("first", "data"))
    content = other.wait_content(snapshot)
    assert content["spec"] == {
        "driver": other.name, "deletionPolicy": "Delete", "volumeSnapshotClassName": default,
        "source": {"volumeHandle": "disk-data"}, "sourceVolumeMode": "Filesystem",
        "volumeSnapshotRef": {"apiVersion": "snapshot.storage.k8s.io/v1", "kind": SNAPSHOT,
                              "namespace": api.namespace, "name": "first",
                              "uid": snapshot["metadata"]["uid"]}}
    assert content["metadata"]["annotations"] == {
        PREFIX + "deletion-secret-name": "first-key",
        PREFIX + "deletion-secret-namespace": api.namespace}
    assert finalizers(content) == [CONTENT_FINALIZER]
    api.wait(SNAPSHOT, "first", "show its binding", lambda obj: obj["status"] == {
        "boundVolumeSnapshotContentName": content_name(snapshot), "readyToUse": False})

    other.report(content, ready=False, error="the array is busy")
    wait_error(api, "first", "the array is busy")
    other.report(content, ready=False)
    api.wait_event(snapshot, "SnapshotCreated")
    api.delete(CLAIM, "data")
    stays_true("a held claim", lambda: CLAIM_FINALIZER in finalizers(api.get(CLAIM, "data")), 1)
    other.report(content)
    assert api.wait_ready_to_use("first")["status"] == {
        "boundVolumeSnapshotContentName": content_name(snapshot), "readyToUse": True,
        "creationTime": CUT_AT, "restoreSize": "3Mi"}
    api.wait_gone(CLAIM, "data")

    api.create(objects.claim("restored", "by-hand", from_snapshot="first"))
    api.delete(SNAPSHOT, "first")
    api.wait_event(snapshot, "SnapshotDeletePending")
    assert "deletionTimestamp" not in api.get(CONTENT, content_name(snapshot))["metadata"]
    api.create(objects.persistent_volume(
        objects.unique_name("pv"), "restored", other.name, "by-hand",
        spec={"claimRef": {"namespace": api.namespace, "name": "restored"}}))
    api.patch(CLAIM, "restored", {"metadata": {"labels": {"look": "again"}}})
    api.wait(CONTENT, content_name(snapshot), "go",
             lambda obj: obj["metadata"]["deletionTimestamp"])
    assert BOUND_FINALIZER in finalizers(api.get(SNAPSHOT, "first"))
    other.release(content_name(snapshot))
    api.wait_gone(SNAPSHOT, "first")


def test_retain_keeps_the_content(api, controller, other):
    other.bound_claim("data")
    snapshot = other.ready_snapshot("first", "data", other.snapshot_class(policy="Retain"))
    assert finalizers(snapshot) == [SOURCE_FINALIZER]
    api.delete(SNAPSHOT, "first")
    api.wait_gone(SNAPSHOT, "first")
    metadata = api.get(CONTENT, content_name(snapshot))["metadata"]
    assert metadata["annotations"][BEING_DELETED] == "yes" and "deletionTimestamp" not in metadata
    assert metadata["finalizers"] == [CONTENT_FINALIZER]


def test_deleting_a_snapshot_that_never_got_ready_frees_the_claim(api, controller, other):
    other.bound_claim("data")
    snapshot = api.create(objects.snapshot("first", "data", other.snapshot_class()))
    other.wait_content(snapshot)
    api.create(objects.claim("hopeful", "by-hand", from_snapshot="first"))
    api.delete(CLAIM, "data")
    api.delete(SNAPSHOT, "first")
    other.release(content_name(snapshot))
    api.wait_gone(SNAPSHOT, "first")
    api.wait_gone(CLAIM, "data")


def test_pre_provisioned_snapshots_bind_only_to_their_own_content(api, controller, other):
    name, snapshot_class = objects.unique_name("imported"), other.snapshot_class()
    snapshot = api.create(objects.snapshot("mine", content=name, snapshot_class=snapshot_class))
    wait_error(api, "mine", "does not exist")
    api.wait_event(snapshot, "SnapshotContentMissing")
    other.report(api.create(objects.snapshot_content(name, "snap-1", "mine", api.namespace,
                                                     other.name, "Delete")))
    assert "error" not in api.wait_ready_to_use("mine")["status"]
    spec = api.get(CONTENT, name)["spec"]
    assert spec["volumeSnapshotRef"]["uid"] == snapshot["metadata"]["uid"]
    assert spec["volumeSnapshotClassName"] == snapshot_class

    api.wait_event(api.create(objects.snapshot("thief", content=name)), "SnapshotContentMisbound")
    api.delete(SNAPSHOT, "thief")
    api.wait_gone(SNAPSHOT, "thief")
    assert BEING_DELETED not in api.get(CONTENT, name)["metadata"].get("annotations", {})

    other.bound_claim("data")
    dynamic = content_name(other.ready_snapshot("dynamic", "data", snapshot_class))
    api.wait_event(api.create(objects.snapshot("confused", content=dynamic)),
                   "SnapshotContentMismatch")
    api.delete(SNAPSHOT, "mine")
    other.release(name)
    api.wait_gone(SNAPSHOT, "mine")


def test_each_obstacle_is_reported_and_none_leaves_a_finalizer(api, controller, other):
    other.bound_claim("data")
    api.create(objects.claim("unbound", "by-hand"))
    other.bound_claim("leaving", finalizers=["example.com/hold"])
    api.delete(CLAIM, "leaving")
    other.bound_claim("in-tree", {"csi": None, "hostPath": {"path": "/srv"}})
    good = other.snapshot_class()
    half_secret = other.snapshot_class(parameters={SECRET + "name": "key"})
    failed = "SnapshotContentCreationFailed"
    cases = [
        ("absent", good, "SnapshotPVCSourceMissing", "does not exist"),
        ("../nodes", good, "SnapshotPVCSourceMissing", "does not exist"),
        ("unbound", good, failed, "not bound"),
        ("in-tree", good, failed, "no CSI driver"),
        ("leaving", good, "ErrorPVCFinalizer", "being deleted"),
        ("data", None, "SetDefaultSnapshotClassFailed", "has 0 default"),
        ("data", "absent", "GetSnapshotClassFailed", "does not exist"),
        ("data", "orlop", failed, "is for driver"),
        ("data", half_secret, failed, "set both"),
    ]
    made = [api.create(objects.snapshot(f"case-{index}", claim, snapshot_class))
            for index, (claim, snapshot_class, _, _) in enumerate(cases)]
    for snapshot, (_, _, reason, text) in zip(made, cases):
        assert not finalizers(wait_error(api, snapshot["metadata"]["name"], text))
        api.wait_event(snapshot, reason)

    api.delete(SNAPSHOT, "case-5")
    first, _ = other.snapshot_class(default=True), other.snapshot_class(default=True)
    undecided = api.create(objects.snapshot("undecided", "data"))
    wait_error(api, "undecided", "has 2 default")
    api.delete("VolumeSnapshotClass", first)
    other.wait_content(undecided)


def test_a_content_names_the_node_of_its_volume(api, controller, other):
    zone = objects.unique_name("zone")
    api.create(objects.node(objects.unique_name("far")))
    near = api.create(objects.node(objects.unique_name("near"), labels={"zone": zone}))
    other.bound_claim("data", {"nodeAffinity": {"required": {"nodeSelectorTerms": [
        {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]}}})
    content = other.wait_content(api.create(
        objects.snapshot("first", "data", other.snapshot_class())))
    assert content["metadata"]["labels"] == {PREFIX + "managed-by": near["metadata"]["name"]}


def test_leftover_finalizers_go(api, controller, other):
    other.bound_claim("data", finalizers=[CLAIM_FINALIZER])
    api.create(objects.snapshot("first", "absent", finalizers=[SOURCE_FINALIZER, BOUND_FINALIZER]))
    api.delete(SNAPSHOT, "first")
    api.delete(CLAIM, "data")
    api.wait_gone(SNAPSHOT, "first")
    api.wait_gone(CLAIM, "data")


def test_the_lease_is_held_only_while_there_is_work(api, controller, other):
    def holder(lease):
        return lease["spec"].get("holderIdentity")

    lease = ("Lease", "orlop-snapshot-controller")
    other.bound_claim("data")
    other.ready_snapshot("first", "data", other.snapshot_class())
    assert holder(api.get(*lease, "kube-system")) == controller.node_name
    idle = api.wait(*lease, "be given back", lambda obj: not holder(obj), "kube-system")
    stays_true("no renewal", lambda: api.get(*lease, "kube-system") == idle, 6)


@pytest.mark.root
def test_the_controller_alone_needs_no_privilege(api, make_worker, worker_kubeconfig, other):
    orlop = make_worker({"hostpath": False}, start=False, wrapper=[
        "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--pdeathsig=KILL"])
    orlop.kubeconfig = orlop.directory / "kubeconfig"
    orlop.kubeconfig.write_text(worker_kubeconfig.read_text())
    run("chown", "-R", "65534", orlop.directory)
    orlop.start().wait_healthy()
    other.bound_claim("data")
    other.ready_snapshot("first", "data", other.snapshot_class())
    assert not orlop.state_dir.exists() and not orlop.csi_socket().exists()
