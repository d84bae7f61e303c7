"""Standing down for another snapshot controller, and finishing what it began."""

import datetime
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.api import ignoring
from harness.applying import allowed
from harness.other_driver import (BEING_DELETED, BOUND_FINALIZER, CLAIM_FINALIZER,
                                  CONTENT_FINALIZER, PREFIX, SOURCE_FINALIZER,
                                  permit_snapshot_controller)
from harness.peers import needs_peers
from harness.rivals import deployment, set_available, wait_reason
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, content_name, finalizers
from harness.wait import stays_true, wait_for


def lease(seconds, **metadata):
    return {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
            "metadata": {"name": "snapshot-controller-leader", **metadata},
            "spec": {"holderIdentity": "outside", "leaseDurationSeconds": seconds, "renewTime":
                     datetime.datetime.utcnow().strftime("%Y-%m-%dT%H:%M:%S.%fZ")}}


def require_left_alone(api, snapshot):
    stays_true("the snapshot is left alone",
               lambda: api.get(SNAPSHOT, snapshot["metadata"]["name"]) == snapshot, 1)


@pytest.mark.parametrize("shape", [
    {"container": "snapshot-controller", "image": "registry.example/release@sha256:" + "0" * 64},
    {"image": "registry.example:5000/sig-storage/snapshot-controller:v8.6.0"},
], ids=["by-name", "by-image"])
def test_auto_stands_down_while_another_runs(api, node, shape):
    permit_snapshot_controller(api)
    api.create(deployment("operator", "csi-snapshot-controller-operator"))
    api.create(deployment("other", **shape))
    message = wait_reason(node.orlop, "OtherNotRunning")["message"]
    assert f"{api.namespace}/other" in message and "kubectl" in message
    set_available(api, "other", 1)
    wait_reason(node.orlop, "StandingDown")
    assert node.orlop.healthy()

    node.bound_claim("data")
    require_left_alone(api, api.create(objects.snapshot("first", "data")))
    api.delete("Deployment", "other")
    api.wait_ready_to_use("first")


def test_auto_serves_only_its_own_driver_while_the_other_is_down(api, node, other):
    permit_snapshot_controller(api)
    api.create(deployment("other", "snapshot-controller"))
    wait_reason(node.orlop, "OtherNotRunning")
    node.bound_claim("data")
    node.ready_snapshot("kept", "data")
    node.ready_snapshot("deleted", "data")
    api.delete(SNAPSHOT, "deleted")
    assert_settles(api, node, ["kept"])
    assert node.orlop.healthy()

    other.bound_claim("theirs")
    theirs = api.create(objects.snapshot("theirs", "theirs", other.snapshot_class()))
    wait_for("a problem", lambda: not node.orlop.healthy())
    assert f"{api.namespace}/theirs" in node.wait_problem("SnapshotController", "OtherNotRunning")
    require_left_alone(api, theirs)
    api.delete("Deployment", "other")
    other.wait_content(theirs)


def test_a_deployment_counts_only_once_its_account_has_the_rights(api, node, other):
    permit_snapshot_controller(api, "another-account")
    api.create(deployment("tenant", "snapshot-controller", account="mine"))
    set_available(api, "tenant", 1)
    node.bound_claim("data")
    node.ready_snapshot("first", "data")
    other.bound_claim("theirs")
    other.wait_content(api.create(objects.snapshot("theirs", "theirs", other.snapshot_class())))
    assert node.condition("SnapshotController")["reason"] == "Running"
    assert "/tenant" not in node.orlop.cli("doctor", check=False).stdout

    permit_snapshot_controller(api, "mine")
    wait_reason(node.orlop, "StandingDown")
    api.patch("Deployment", "tenant", {"spec": {"template": {"spec": {
        "serviceAccountName": "powerless"}}}})
    wait_reason(node.orlop, "Running")


def test_under_the_role_of_an_older_release_every_deployment_counts(api, node, cleanup):
    role = ("ClusterRole", "orlop-snapshot-controller")
    rules = api.get(*role)["rules"]

    def set_rules(rules, may_review):
        api.patch(*role, {"rules": rules})
        wait_for("the role", lambda: may_review == allowed(
            api, "system:serviceaccount:kube-system:orlop", "create", "subjectaccessreviews",
            "authorization.k8s.io"))

    cleanup.callback(set_rules, rules, True)
    set_rules([rule for rule in rules if rule["resources"] != ["subjectaccessreviews"]], False)
    api.create(deployment("other", "snapshot-controller"))
    wait_reason(node.orlop, "OtherNotRunning")


def test_auto_stands_down_while_a_lease_is_renewed(api, controller):
    api.create(lease(4))
    assert "Lease" in wait_reason(controller, "StandingDown")["message"]
    wait_reason(controller, "Running")


@pytest.mark.parametrize("place", [
    "kube-system", "openshift-cluster-storage-operator", "beside its Deployment"])
def test_only_a_lease_that_is_no_tenants_stops_orlops_own_snapshots(api, control_plane, node,
                                                                    place):
    node.bound_claim("data")
    api.create(lease(600))
    wait_reason(node.orlop, "StandingDown")
    node.ready_snapshot("first", "data")

    if place != "beside its Deployment":
        if not api.find("Namespace", place):
            control_plane.admin.create(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": place}})
        api.create(lease(600, namespace=place))
    else:
        permit_snapshot_controller(api)
        api.create(deployment("other", "snapshot-controller"))
    wait_for("Orlop to stand down", lambda: node.condition("SnapshotController")[
        "message"].endswith("is the snapshot controller"))
    require_left_alone(api, api.create(objects.snapshot("second", "data")))


def test_on_ignores_a_rival_and_off_leaves_the_work_to_another_orlop(api, make_node, make_worker):
    api.create(deployment("other", "snapshot-controller"))
    node = make_node(config={"snapshotController": "off"})
    node.bound_claim("data")
    snapshot = api.create(objects.snapshot("first", "data"))
    stays_true("the snapshot is left alone", lambda: api.get(SNAPSHOT, "first") == snapshot, 1)
    make_worker({"snapshotController": "on", "hostpath": False})
    api.wait_ready_to_use("first")


def upstream_content(snapshot, pv):
    reference = {key: snapshot["metadata"][key] for key in ("namespace", "name", "uid")}
    return objects.snapshot_content(
        content_name(snapshot), None, None, None, policy="Delete",
        spec={"source": {"volumeHandle": pv["metadata"]["name"]},
              "volumeSnapshotClassName": "orlop", "volumeSnapshotRef": reference})


def test_every_state_that_upstream_passes_through_is_finished(api, node):
    """Upstream's steps are made by hand, up to each point in turn, with and without a deletion."""
    pv = node.bound_claim("data")
    node.orlop.stop()

    def patch(kind, name, **metadata):
        api.patch(kind, name, {"metadata": metadata})

    steps = [
        lambda name, obj: patch(SNAPSHOT, name, finalizers=[SOURCE_FINALIZER]),
        lambda name, obj: patch(CLAIM, "data", finalizers=[CLAIM_FINALIZER]),
        lambda name, obj: api.create(upstream_content(obj, pv)),
        lambda name, obj: api.patch_status(SNAPSHOT, name, {
            "boundVolumeSnapshotContentName": content_name(obj), "readyToUse": False}),
        lambda name, obj: patch(CONTENT, content_name(obj), finalizers=[CONTENT_FINALIZER]),
        lambda name, obj: patch(SNAPSHOT, name, finalizers=[SOURCE_FINALIZER, BOUND_FINALIZER]),
        lambda name, obj: patch(CONTENT, content_name(obj),
                                annotations={PREFIX + "volumesnapshot-being-created": "yes"}),
    ]
    deletion_steps = [
        lambda name, obj: patch(CONTENT, content_name(obj), annotations={BEING_DELETED: "yes"}),
        lambda name, obj: api.delete(CONTENT, content_name(obj)),
        lambda name, obj: patch(SNAPSHOT, name, finalizers=[BOUND_FINALIZER]),
    ]
    delete = [lambda name, obj: api.delete(SNAPSHOT, name)]
    histories = {f"kept-{count}": steps[:count] for count in range(len(steps) + 1)}
    kept = list(histories)
    histories |= {f"deleted-{count}": steps[:count] + delete for count in range(len(steps) + 1)}
    histories |= {f"deleting-{count}": steps + delete + deletion_steps[:count]
                  for count in range(1, len(deletion_steps) + 1)}
    for name, history in histories.items():
        snapshot = api.create(objects.snapshot(name, "data", "orlop"))
        for step in history:
            step(name, snapshot)

    node.orlop.start()
    assert_settles(api, node, kept)


def assert_settles(api, node, names):
    """Exactly these snapshots exist, ready, each with one content and one copy on disk."""
    def settled():
        snapshots = api.list(SNAPSHOT)
        contents = [content for content in api.list(CONTENT)
                    if content["spec"]["volumeSnapshotRef"]["namespace"] == api.namespace]
        assert sorted(each["metadata"]["name"] for each in snapshots) == sorted(names)
        assert all(each["status"]["readyToUse"] for each in snapshots)
        assert (sorted(each["metadata"]["name"] for each in contents)
                == sorted(map(content_name, snapshots)))
        assert sorted(each["status"]["snapshotHandle"] for each in contents) == node.on_disk(
            "snapshots")
        assert CLAIM_FINALIZER not in finalizers(api.get(CLAIM, "data"))
        return True

    wait_for("the snapshots to settle", settled, 180)


def act_as_upstream(api, pv, snapshot):
    """Upstream's next write for a snapshot as it was listed, however stale that is by now."""
    metadata, held = snapshot["metadata"], finalizers(snapshot)
    content = api.find(CONTENT, content_name(snapshot))

    def hold(obj, names):
        api.replace(obj | {"metadata": obj["metadata"] | {"finalizers": names}})

    if "deletionTimestamp" in metadata:
        if content:
            api.patch(CONTENT, content_name(snapshot),
                      {"metadata": {"annotations": {BEING_DELETED: "yes"}}})
            api.delete(CONTENT, content_name(snapshot))
        elif "status" in snapshot:
            hold(snapshot, [])
    elif BOUND_FINALIZER not in held:
        hold(snapshot, [SOURCE_FINALIZER, BOUND_FINALIZER])
    elif not content:
        claim = api.get(CLAIM, "data")
        hold(claim, sorted({*finalizers(claim), CLAIM_FINALIZER}))
        api.create(upstream_content(snapshot, pv))
    elif CONTENT_FINALIZER not in finalizers(content):
        hold(content, [CONTENT_FINALIZER])
    elif not snapshot.get("status", {}).get("readyToUse"):
        api.replace(snapshot | {"status": {
            "boundVolumeSnapshotContentName": content_name(snapshot),
            "readyToUse": content.get("status", {}).get("readyToUse", False)}}, "status")


def test_both_controllers_acting_at_once(api, node):
    """As when the other's pod has started, and its Deployment does not say so yet. It races with
    Orlop for every write, except for the race that the next test has."""
    permit_snapshot_controller(api)
    api.create(deployment("other", "snapshot-controller"))
    wait_reason(node.orlop, "OtherNotRunning")
    pv, done, between_passes = node.bound_claim("data"), threading.Event(), threading.Lock()
    chance, live = random.Random(4), []

    def upstream():
        while not done.wait(0.005):
            with between_passes:
                for snapshot in reversed(api.list(SNAPSHOT)):
                    with ignoring(404, 409):
                        act_as_upstream(api, pv, snapshot)

    with ThreadPoolExecutor() as pool:
        rival = pool.submit(upstream)
        try:
            for index in range(18):
                live.append(f"both-{index}")
                api.create(objects.snapshot(live[-1], "data", "orlop"))
                if index % 3 == 2:
                    with between_passes:
                        api.delete(SNAPSHOT, live.pop(chance.randrange(len(live))))
            assert_settles(api, node, live)
        finally:
            done.set()
        rival.result()


def test_a_content_that_the_other_makes_too_late_can_be_deleted(api, node):
    permit_snapshot_controller(api)
    api.create(deployment("other", "snapshot-controller"))
    wait_reason(node.orlop, "OtherNotRunning")
    pv = node.bound_claim("data")
    snapshot = node.ready_snapshot("brief", "data")
    api.delete(SNAPSHOT, "brief")
    api.wait_gone(SNAPSHOT, "brief")
    api.create(upstream_content(snapshot, pv))
    api.wait(CONTENT, content_name(snapshot), "be ready", lambda late: late["status"]["readyToUse"])
    api.delete(CONTENT, content_name(snapshot))
    assert_settles(api, node, [])


@needs_peers("snapshot-controller")
def test_swapping_with_upstream_in_mid_flight(control_plane, api, node, start_peer):
    # When the last unready snapshots of a claim go together, upstream removes its finalizer from
    # the claim only at its next resync, which by default is 15 minutes away.
    flags = [f"--kubeconfig={control_plane.kubeconfig(user='upstream')}", "--kube-api-qps=20",
             "--resync-period=10s", "--feature-gates=CSIVolumeGroupSnapshot=false"]
    node.bound_claim("data")
    permit_snapshot_controller(api)
    chance, live = random.Random(4), []

    def churn(label):
        for index in range(8):
            live.append(f"{label}-{index}")
            api.create(objects.snapshot(live[-1], "data"))
            if index % 2:
                api.delete(SNAPSHOT, live.pop(chance.randrange(len(live))))

    for round_number in range(3):
        churn(f"orlop-{round_number}")
        node.orlop.kill()
        api.create(deployment("upstream", "snapshot-controller"))
        set_available(api, "upstream", 1)
        node.orlop.start()
        wait_reason(node.orlop, "StandingDown")
        upstream = start_peer("snapshot-controller", flags)
        assert_settles(api, node, live)

        churn(f"upstream-{round_number}")
        upstream.kill()
        assert any(not each.get("status", {}).get("readyToUse") for each in api.list(SNAPSHOT))
        api.delete("Deployment", "upstream")
        assert_settles(api, node, live)


@needs_peers("hostpathplugin", "csi-provisioner", "csi-snapshotter")
def test_upstreams_driver_and_sidecars_are_served(control_plane, api, controller, start_peer,
                                                  make_class):
    driver, folder = "hostpath.csi.k8s.io", controller.directory
    socket, data = folder / "upstream.sock", folder / "upstream"
    data.mkdir()
    start_peer("hostpathplugin", [f"--endpoint=unix://{socket}", f"--statedir={data}",
                                  "--nodeid=one", "--enable-topology=false"])
    for sidecar in ("csi-provisioner", "csi-snapshotter"):
        start_peer(sidecar, [f"--kubeconfig={control_plane.kubeconfig(user='upstream')}",
                             f"--csi-address={socket}"])
    storage_class = make_class(provisioner=driver)
    api.create(objects.snapshot_class(storage_class, driver, default=True))

    def file_of(claim):
        pv = api.get("PersistentVolume", api.wait_bound(claim)["spec"]["volumeName"])
        return data / pv["spec"]["csi"]["volumeHandle"] / "file"

    api.create(objects.claim("data", storage_class))
    file_of("data").write_text("third party")
    snapshot = api.create(objects.snapshot("first", "data"))
    api.wait_ready_to_use("first")
    assert len(list(data.glob("*.snap"))) == 1
    api.create(objects.claim("restored", storage_class, from_snapshot="first"))
    assert file_of("restored").read_text() == "third party"
    api.delete(SNAPSHOT, "first")
    api.wait_gone(SNAPSHOT, "first")
    assert api.find(CONTENT, content_name(snapshot)) is None and not list(data.glob("*.snap"))
