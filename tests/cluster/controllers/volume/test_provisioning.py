"""Claims of Orlop's driver: provisioning, expansion, capacity and deletion."""

import shutil

import pytest

from harness import objects
from harness.api import ignoring
from harness.csi import Driver
from harness.objects import name_of
from harness.storage_node import CLAIM, PV, TOPOLOGY_KEY, finalizers, store_of
from harness.wait import stays_true, wait_for

PV_FINALIZER = "external-provisioner.volume.kubernetes.io/finalizer"


def test_a_pods_claim_is_bound_with_one_write_and_erased_when_deleted(
        control_plane, api, node, worker_writes):
    claim = api.create(objects.claim("data"))
    stays_true("no volume before a pod needs it", lambda: not node.on_disk("volumes"), 0.5)
    since = control_plane.now()
    api.create(objects.pod("user", ["data"]))
    pv = node.pv_of("data")
    api.wait("Pod", "user", "be placed", lambda pod: pod["spec"]["nodeName"] == node.name)

    assert name_of(pv) == pv["spec"]["csi"]["volumeHandle"] == "pvc-" + claim["metadata"]["uid"]
    assert pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"] == objects.DRIVER
    assert PV_FINALIZER in finalizers(pv)
    assert pv["spec"]["capacity"] == {"storage": "16Mi"}
    assert store_of(pv) == node.store
    assert worker_writes(since) == ["create /api/v1/persistentvolumes 201"]
    api.wait_event(claim, "Provisioning")
    api.wait_event(claim, "ProvisioningSucceeded")

    api.delete("Pod", "user")
    api.delete(CLAIM, "data")
    api.wait_gone(PV, name_of(pv))
    node.wait_store_empty()


def test_an_unenforced_limit_is_told_on_the_claim(api, make_node, make_filesystem):
    node = make_node(state_dir=make_filesystem("ext4") / "state")
    node.bound_claim("data")
    assert "quota" in api.wait_event(api.get(CLAIM, "data"), "SizeLimitNotEnforced")["message"]


def test_an_immediate_claim_needs_no_pod_and_retain_keeps_its_data(api, node, make_class):
    api.create(objects.claim("data", make_class(reclaim="Retain", mount_options=["noexec"])))
    pv = node.pv_of("data")
    assert PV_FINALIZER not in finalizers(pv) and pv["spec"]["mountOptions"] == ["noexec"]
    node.write(pv, "kept")

    api.delete(CLAIM, "data")
    api.wait(PV, name_of(pv), "be released", lambda obj: obj["status"]["phase"] == "Released")
    api.delete(PV, name_of(pv))
    api.wait_gone(PV, name_of(pv))
    node.orlop.restart().wait_healthy()
    assert node.read(pv) == "kept"


def test_the_finalizer_follows_the_policy(api, node):
    name = name_of(node.bound_claim("data"))
    for policy in ("Retain", "Delete"):
        api.patch(PV, name, {"spec": {"persistentVolumeReclaimPolicy": policy}})
        api.wait(PV, name, "follow", lambda pv: (PV_FINALIZER in finalizers(pv)) == (
            policy == "Delete"))


def test_deleting_the_volume_before_its_claim_leaks_nothing(api, node):
    pv = node.bound_claim("data")
    node.write(pv, "still needed")
    api.delete(PV, name_of(pv))
    stays_true("the data stays while bound", lambda: node.on_disk("volumes"), 0.5)
    api.delete(CLAIM, "data")
    api.wait_gone(PV, name_of(pv))
    node.wait_store_empty()


def test_forgotten_objects_erase_nothing_even_when_applied_again(api, node):
    saved = node.bound_claim("data")
    node.write(saved, "precious")
    node.orlop.stop()
    api.purge(PV, name_of(saved))
    api.purge(CLAIM, "data")
    node.orlop.start().wait_healthy()
    assert "orphan" in node.orlop.cli("volume", "list").stdout.lower()

    for field in ("uid", "resourceVersion", "managedFields"):
        del saved["metadata"][field]
    again = api.create(saved)
    assert "kept" in api.wait_event(again, "VolumeFailedDelete")["message"]
    api.delete(PV, name_of(saved))
    api.wait_gone(PV, name_of(saved))
    assert node.read(saved) == "precious"


def test_a_second_object_for_one_volume_does_not_erase_it_under_the_first(api, node):
    first = node.bound_claim("first")
    node.write(first, "shared")
    name = objects.unique_name("second")
    api.create(objects.persistent_volume(
        name, name_of(first), reclaim="Delete",
        annotations={"pv.kubernetes.io/provisioned-by": objects.DRIVER}))
    api.create(objects.claim("second", "", spec={"volumeName": name}))
    api.wait(PV, name, "be held", lambda pv: PV_FINALIZER in finalizers(pv))
    api.delete(CLAIM, "second")
    api.wait_gone(PV, name)
    assert node.read(first) == "shared"
    api.delete(CLAIM, "first")
    node.wait_store_empty()


def test_a_mounted_volume_is_erased_only_after_its_unmount(api, node):
    pv = node.bound_claim("data")
    with Driver(node.orlop) as driver, driver.mounted(name_of(pv)) as folder:
        (folder / "file").write_text("in use")
        api.delete(CLAIM, "data")
        api.wait_event(pv, "VolumeFailedDelete")
        assert (folder / "file").read_text() == "in use"
    api.wait_gone(PV, name_of(pv))
    node.wait_store_empty()


@pytest.fixture
def refuse_pvs(api, make_class):
    """A class whose PersistentVolumes the API server refuses, and a function that ends that."""
    name = make_class()
    policy = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": name}}
    api.create(policy | {"kind": "ValidatingAdmissionPolicy", "spec": {
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
            "resources": ["persistentvolumes"]}]},
        "validations": [{"expression": f"object.spec.?storageClassName.orValue('') != '{name}'",
                         "message": "not now"}]}})
    api.create(policy | {"kind": "ValidatingAdmissionPolicyBinding",
                         "spec": {"policyName": name, "validationActions": ["Deny"]}})

    def in_force():
        with ignoring(422):
            api.create(objects.persistent_volume(name, "probe", storage_class=name), dryRun="All")
            return False
        return True

    wait_for("the policy to be in force", in_force)
    return name, lambda: api.delete("ValidatingAdmissionPolicyBinding", name)


@pytest.mark.parametrize("claim_survives", [False, True])
def test_a_kill_between_the_volume_and_its_object(api, node, refuse_pvs, claim_survives):
    storage_class, allow = refuse_pvs
    claim = api.create(objects.claim("data", storage_class))
    assert "not now" in api.wait_event(claim, "ProvisioningFailed")["message"]
    volume, = node.on_disk("volumes")
    node.orlop.kill()
    allow()
    if not claim_survives:
        api.delete(CLAIM, "data")
        api.wait_gone(CLAIM, "data")
    node.orlop.start()
    if claim_survives:
        assert name_of(node.pv_of("data")) == volume
        assert node.on_disk("volumes") == [volume]
    else:
        node.wait_store_empty()
        assert api.find(PV, volume) is None


def test_kills_during_a_burst_and_then_deletion_leak_nothing(api, node, make_class):
    storage_class = make_class()
    for burst in range(3):
        for index in range(10):
            api.create(objects.claim(f"data-{burst}-{index}", storage_class))
        node.orlop.kill()
        for claim in api.list(CLAIM):
            with ignoring(404):
                api.delete(CLAIM, name_of(claim))
        node.orlop.start().wait_healthy()
    node.wait_store_empty()
    wait_for("the volumes' objects to go", lambda: not [
        pv for pv in api.list(PV) if pv["spec"].get("storageClassName") == storage_class])


def test_a_request_that_cannot_work_gets_one_event_and_leaves_nothing(api, node, make_class):
    plain = make_class()
    cases = {
        "parameter": (dict(storage_class=make_class(parameters={"tpye": "image"})), "tpye"),
        "access": (dict(storage_class=plain, access="ReadWriteMany", mode="Block"),
                   "ReadWriteMany"),
        "size": (dict(storage_class=plain, size="900Ti"), "900"),
        "size-without-pod": (dict(size="900Ti"), "900"),
        "block": (dict(mode="Block", node=node.name), "image"),
        "selector": (dict(storage_class=plain, spec={"selector": {"matchLabels": {"a": "b"}}}),
                     "selector"),
        "source": (dict(storage_class=plain, from_snapshot="none"), "does not exist"),
    }
    claims = {name: api.create(objects.claim(name, **options))
              for name, (options, _) in cases.items()}
    for name, claim in claims.items():
        assert cases[name][1] in api.wait_event(claim, "ProvisioningFailed")["message"]
    node.orlop.restart()
    node.wait_problem("Claims", "NotProvisioned")
    stays_true("one event each", lambda: all(
        len(api.events(claim, "ProvisioningFailed")) == 1 for claim in claims.values()), 1)
    node.wait_store_empty()


def test_claims_of_other_nodes_drivers_and_populators_are_left_alone(api, node, make_class):
    api.create(objects.node("elsewhere"))
    api.create(objects.claim("placed", node="elsewhere"))
    api.create(objects.claim("foreign", make_class(provisioner="other.example.com")))
    api.create(objects.claim("populated", make_class(), spec={
        "dataSourceRef": {"apiGroup": "example.com", "kind": "Seed", "name": "one"}}))
    fenced = objects.storage_class(objects.unique_name("fenced"))
    fenced["allowedTopologies"] = [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}]
    api.create(objects.claim("fenced", name_of(api.create(fenced))))
    last = node.bound_claim("last")
    assert node.on_disk("volumes") == [name_of(last)]
    api.patch("Node", node.name, {"metadata": {"labels": {"zone": "b"}}})
    api.wait_bound("fenced")


@pytest.mark.parametrize("selector", [{}, {"matchLabels": {}, "matchExpressions": []}])
def test_a_claim_with_an_empty_selector_is_bound(node, selector):
    node.bound_claim("data", spec={"selector": selector})


def test_a_claim_that_does_not_fit_goes_back_to_the_scheduler(api, node):
    api.create(objects.claim("data", size="900Ti", node=node.name))
    api.wait(CLAIM, "data", "lose its node",
             lambda claim: objects.SELECTED_NODE not in claim["metadata"].get("annotations", {}))


def test_expansion_and_recovery_from_a_size_that_does_not_fit(api, node):
    pv = node.bound_claim("data")

    def request(size):
        return api.patch(CLAIM, "data", {"spec": {"resources": {"requests": {"storage": size}}}})

    api.wait_event(request("900Ti"), "VolumeResizeFailed")
    status = api.wait(CLAIM, "data", "show the error", lambda claim: (
        {each["type"] for each in claim["status"]["conditions"]}
        == {"Resizing", "ControllerResizeError"}))["status"]
    assert status["allocatedResources"] == {"storage": "900Ti"}
    assert status["allocatedResourceStatuses"] == {"storage": "ControllerResizeInProgress"}
    request("48Mi")
    claim = api.wait(CLAIM, "data", "grow",
                     lambda claim: claim["status"]["capacity"] == {"storage": "48Mi"})
    assert not claim["status"].get("conditions")
    assert claim["status"]["allocatedResources"] == {"storage": "48Mi"}
    assert "allocatedResourceStatuses" not in claim["status"]
    assert api.get(PV, name_of(pv))["spec"]["capacity"] == {"storage": "48Mi"}
    assert "48" in node.orlop.cli("volume", "list").stdout
    api.wait_event(claim, "VolumeResizeSuccessful")


def published(api, node, storage_class):
    return [each["capacity"] for each in api.list("CSIStorageCapacity", "kube-system")
            if each["nodeTopology"]["matchLabels"] == {TOPOLOGY_KEY: node.store}
            and each["storageClassName"] == storage_class]


def test_capacity_follows_promises_and_classes(api, make_node, make_class, make_filesystem):
    node = make_node(state_dir=make_filesystem("ext4") / "state")
    storage_class = make_class(binding="WaitForFirstConsumer")
    before = wait_for("capacity", lambda: published(api, node, storage_class))
    node.bound_claim("data", storage_class=storage_class, size="300Mi")
    wait_for("less capacity", lambda: published(api, node, storage_class) != before)

    api.create(objects.claim("more", storage_class, size="300Mi"))
    api.wait_event(api.create(objects.pod("user", ["more"])), "FailedScheduling")
    api.delete(CLAIM, "data")
    api.wait_bound("more")

    api.delete("StorageClass", storage_class)
    wait_for("the capacity to go", lambda: not published(api, node, storage_class))


def test_overcommit_lets_the_scheduler_place_any_size(api, make_node):
    node = make_node(config={"overcommit": True})
    api.create(objects.claim("data", size="100Ti"))
    api.create(objects.pod("user", ["data"]))
    assert node.pv_of("data")["spec"]["capacity"] == {"storage": "100Ti"}


def test_a_stale_label_is_corrected(api, node):
    api.patch("Node", node.name, {"metadata": {"labels": {TOPOLOGY_KEY: "0123456789abcdef"}}})
    api.wait("Node", node.name, "show the store",
             lambda obj: obj["metadata"]["labels"][TOPOLOGY_KEY] == node.store)


def test_a_renamed_node_keeps_its_volumes_and_waits_for_its_twin_to_go(api, node):
    doomed, kept = node.bound_claim("doomed"), node.bound_claim("kept")
    node.write(kept, "moved")
    old_name, node.name = node.name, objects.unique_name("renamed")
    node.orlop.node_name = node.name
    api.create(objects.node(node.name))
    node.orlop.restart()
    wait_for("the duplicate", lambda: node.condition("Provisioner")["reason"] == "DuplicateStore")

    api.delete(CLAIM, "doomed")
    claim = api.create(objects.claim("new", node=node.name))
    assert old_name in api.wait_event(claim, "ProvisioningFailed")["message"]
    assert old_name in api.wait_event(doomed, "VolumeFailedDelete")["message"]
    assert len(node.on_disk("volumes")) == 2

    api.patch_status("Node", old_name, {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    api.wait_bound("new")
    api.wait_gone(PV, name_of(doomed))
    assert node.read(kept) == "moved"


def test_a_volume_that_is_gone_from_the_disk_does_not_hold_its_object(api, node):
    pv = node.bound_claim("data")
    node.orlop.stop()
    shutil.rmtree(node.orlop.state_dir / "volumes" / name_of(pv))
    node.orlop.start()
    api.delete(CLAIM, "data")
    api.wait_gone(PV, name_of(pv))
