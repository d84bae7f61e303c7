"""A claim gets one volume, and no volume is erased because its claim went elsewhere."""

import contextlib
import json

import pytest

from harness import objects
from harness.kubernetes_faults import VOLUME_NAME, failing_writes
from harness.objects import name_of
from harness.process import run
from harness.recovery import RECOVERY, adopt, filled, lose, results, wait_held
from harness.storage_node import CLAIM, PV
from harness.wait import stays_true, wait_for


def wait_phase(api, pv, phase):
    return api.wait(PV, pv, f"be {phase}", lambda obj: obj["status"]["phase"] == phase)


def record_of(node, volume):
    return json.loads((node.orlop.state_dir / "volumes" / volume / "record.json").read_text())


@pytest.mark.parametrize("how", ["command", "annotation"])
def test_adopting_while_kubernetes_cannot_write_the_claims(api, node, how):
    names = [f"data-{number}" for number in range(8)]
    volumes = sorted(name_of(filled(node, name)) for name in names)
    lose(node, *names)
    with failing_writes(api, VOLUME_NAME):
        for name in names:
            annotations = {RECOVERY: "adopt"} if how == "annotation" else {}
            api.create(objects.claim(name, node=node.name, annotations=annotations))
        for _ in range(2 if how == "command" else 0):
            unfinished = adopt(node, "--all", "--timeout", "1ms", check=False)
            assert results(unfinished) == [("volume", "Failed")] * 8
        for volume in volumes:
            wait_phase(api, volume, "Bound")
        stays_true("no second volume", lambda: node.on_disk("volumes") == volumes)
    for name in names:
        assert node.read(node.pv_of(name)) == f"in {name}"
    assert node.on_disk("volumes") == volumes


def test_adopting_under_another_name_while_kubernetes_cannot_write_the_claim(api, node):
    volume = name_of(filled(node))
    lose(node, "data")
    with failing_writes(api, VOLUME_NAME):
        api.create(objects.claim("other"))
        adopt(node, volume, "--claim", f"{api.namespace}/other", "--timeout", "1ms", check=False)
        wait_phase(api, volume, "Bound")
        api.patch(CLAIM, "other", {"metadata": {"annotations": {
            objects.SELECTED_NODE: node.name,
            "volume.kubernetes.io/storage-provisioner": objects.DRIVER}}})
        second = api.create(objects.claim("data", annotations={RECOVERY: "adopt"}))
        assert "/other" in wait_held(api, second)
        stays_true("no second volume", lambda: node.on_disk("volumes") == [volume])
    assert node.read(node.pv_of("other")) == "in data"


@pytest.mark.parametrize("then", ["binds elsewhere", "is deleted"])
def test_an_adopted_volume_outlives_a_claim_that_never_named_it(api, node, then):
    volume = name_of(filled(node))
    lose(node, "data")
    elsewhere = api.create(objects.persistent_volume(
        objects.unique_name("elsewhere"), "none", driver="other.example", storage_class="orlop"))
    with failing_writes(api, VOLUME_NAME):
        api.patch(PV, name_of(elsewhere), {"spec": {"claimRef": {
            "namespace": api.namespace, "name": "nobody"}}})
        api.create(objects.claim("data", annotations={RECOVERY: "adopt"}))
        wait_phase(api, volume, "Bound")
        stays_true("the daemon has had time to see it", lambda: api.find(PV, volume), 1)
        if then == "is deleted":
            api.delete(CLAIM, "data")
            # Once it can write, Kubernetes binds even a claim that is being deleted.
            api.wait_gone(CLAIM, "data")
        else:
            api.patch(PV, name_of(elsewhere), {"spec": {"claimRef": {"name": "data"}}})
            api.patch(CLAIM, "data", {"spec": {"volumeName": name_of(elsewhere)}})
    kept = api.wait_event(wait_phase(api, volume, "Released"), "VolumeFailedDelete")
    assert "the data is kept" in kept["message"]
    if then == "binds elsewhere":
        assert volume in node.wait_problem("Recovery", "VolumeReplaced")
        api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")
    adopt(node, volume, "--claim", f"{api.namespace}/again")
    assert node.read(node.pv_of("again")) == "in data"


def test_a_claim_that_asks_to_adopt_never_starts_empty(api, node):
    claim = api.create(objects.claim("data", node=node.name, annotations={RECOVERY: "adopt"}))
    assert RECOVERY in api.wait_event(claim, "ProvisioningFailed")["message"]
    assert node.on_disk("volumes") == []
    api.patch(CLAIM, "data", {"metadata": {"annotations": {RECOVERY: None}}})
    api.wait_bound("data")


def test_adopting_all_gives_a_deliberate_restore_no_other_data(api, node):
    pv = filled(node)
    node.ready_snapshot("first", "data")
    node.write(pv, "later")
    node.write(node.bound_claim("restored", from_snapshot="first"), "changed since")
    lose(node, "data", "restored")
    for name in ("data", "restored"):
        api.create(objects.claim(name, node=node.name, from_snapshot="first"))

    refused = adopt(node, "--all", check=False)
    assert refused.returncode == 1 and "VolumeSnapshot first" in refused.stderr
    assert node.read(node.pv_of("restored")) == "changed since"
    assert "volumeName" not in api.get(CLAIM, "data")["spec"]
    adopt(node, name_of(pv))
    assert node.read(node.pv_of("data")) == "later"


@contextlib.contextmanager
def unwritable(folder):
    run("chattr", "+i", folder)
    try:
        yield
    finally:
        run("chattr", "-i", folder)


def test_a_failed_note_of_retain_is_reported_and_retried(api, make_node, make_filesystem):
    node = make_node(state_dir=make_filesystem("ext4", 128) / "state")
    volume = name_of(filled(node))
    wait_for("the binding to be noted", lambda: "pvUid" in record_of(node, volume))
    with unwritable(node.orlop.state_dir / "volumes" / volume):
        api.patch(PV, volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        assert volume in node.wait_problem("Records", "NotSaved")
        assert node.orlop.cli_json("volume", "show", volume)["retained"]
        # The object goes before the note could be written.
        api.delete(CLAIM, "data")
        wait_phase(api, volume, "Released")
        api.delete(PV, volume)
        api.wait_gone(PV, volume)
    wait_for("the record", lambda: {"retained", "released"} <= set(record_of(node, volume)))
    node.orlop.wait_healthy()
    adopt(node, volume)
    assert node.pv_of("data")["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_a_claim_whose_migration_is_unfinished_never_starts_empty(api, node):
    old = api.create(objects.persistent_volume(
        "pvc-" + objects.unique_name("old"), "none", driver="other.example",
        labels={"migration.orlop/state": "started"}))
    api.patch(PV, name_of(old), {"spec": {"claimRef": {
        "namespace": api.namespace, "name": "data", "uid": name_of(old).removeprefix("pvc-")}}})
    wait_phase(api, name_of(old), "Released")
    api.create(objects.claim("data", node=node.name))
    assert "orlop volume migrate" in node.wait_problem("Claims", "NotProvisioned")
    assert node.on_disk("volumes") == []

    api.patch(CLAIM, "data", {"spec": {"volumeName": "made-by-the-old-provisioner"}})
    assert name_of(old) in node.wait_problem("Claims", "MigrationUnfinished")


def test_adopting_for_a_claim_that_asks_for_more_than_fits_names_the_way_out(api, node):
    filled(node)
    lose(node, "data")
    claim = api.create(objects.claim("data", size="100Ti", annotations={RECOVERY: "adopt"}))
    assert "delete this claim" in wait_held(api, claim)
    api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")
    adopt(node, f"{api.namespace}/data")
    assert node.read(node.pv_of("data")) == "in data"


def test_an_adoption_that_fails_halfway_keeps_the_policy_retain(api, node, control_plane):
    pv = filled(node)
    name = name_of(pv)
    record = node.orlop.state_dir / "volumes" / name / "record.json"
    api.patch(PV, name, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    wait_for("the policy on disk", lambda: json.loads(record.read_text()).get("retained"))
    lose(node, "data")
    saved = {key: value for key, value in pv["spec"].items() if key != "claimRef"}
    assert saved["persistentVolumeReclaimPolicy"] == "Delete"
    api.create({"apiVersion": "v1", "kind": PV, "metadata": {"name": name}, "spec": saved})

    user, rbac = objects.unique_name("cannot-patch"), "rbac.authorization.k8s.io"
    named = {"apiVersion": f"{rbac}/v1", "metadata": {"name": user}}
    api.apply(named | {"kind": "ClusterRole", "rules": [
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create"]}]})
    api.apply(named | {"kind": "ClusterRoleBinding",
                       "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": user},
                       "subjects": [{"apiGroup": rbac, "kind": "User", "name": user}]})
    kubeconfig = control_plane.kubeconfig(None, user, ())
    wait_for("the refusal of the patch", lambda: "cannot patch resource" in node.orlop.cli(
        "volume", "adopt", name, "--kubeconfig", kubeconfig, "--json", check=False).stdout)
    assert not api.find(CLAIM, "data")

    assert results(adopt(node, name)) == [("volume", "Adopted")]
    assert api.get(PV, name)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert node.read(node.pv_of("data")) == "in data"
