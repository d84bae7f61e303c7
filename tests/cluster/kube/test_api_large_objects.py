"""Whatever a tenant stores, the daemon and the commands go on working, in little memory."""

import json

import pytest

from harness import objects
from harness.applying import Applier, config_map, plain_crd
from harness.control_plane import ControlPlane
from harness.other_driver import permit_snapshot_controller
from harness.paths import orlop_binary
from harness.process import run
from harness.storage_node import CLAIM, StorageNode, finalizers
from harness.wait import wait_for

pytestmark = pytest.mark.static
SMALL = ["prlimit", f"--data={16 << 20}"]
ESCAPED = "<" * 1_400_000  # the server writes six bytes for each
SOURCE_FINALIZER = "snapshot.storage.kubernetes.io/pvc-as-source-protection"


@pytest.fixture(scope="module")
def control_plane():
    """This module's own, since its objects would slow other tests, and one test uninstalls."""
    with ControlPlane() as own:
        yield own


@pytest.fixture
def node(control_plane, api, make_orlop):
    return StorageNode(api, make_orlop(control_plane))


def nested(depth):
    value = {}
    for _ in range(depth):
        value = {"f:a": value}
    return value


def deployment(name, container="main", **fields):
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": 1, "paused": True, "selector": {"matchLabels": {"app": name}}, "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "bulky", "image": "none", **fields},
                                    {"name": container, "image": "none"}]}}}}


def long_finalizers(count):
    return [f"{'example.' * 30}com/hold-{number}" for number in range(count)]


def peak_mib(orlop):
    with open(f"/proc/{orlop.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def passes_boot_check(orlop):
    wait_for("the boot check to pass",
             lambda: orlop.process.require_running() or orlop.cli("status", "--boot-check"))


def run_small(*args, **options):
    return run(*SMALL, orlop_binary(), *args, **options)


def doctor_findings(orlop, *flags):
    result = run_small("doctor", *orlop.run_arguments()[1:], *flags, "--json", check=False)
    assert result.stdout and "not checked" not in result.stdout, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("bulk", [
    {"env": [{"name": "A", "value": ESCAPED}]},
    {"env": [{"name": "A", "value": "\x01" * 450_000}]},
    {"args": [""] * 600_000},
], ids=["escaped", "control-characters", "tiny-values"])
def test_a_huge_deployment_stalls_nothing_and_still_counts(api, node, bulk):
    orlop = node.orlop
    permit_snapshot_controller(api)
    api.create(deployment("huge", "snapshot-controller", **bulk))
    for _ in ("by the watch", "by a list"):
        wait_for("the Deployment to be seen", lambda: (
            f"{api.namespace}/huge is the" in node.condition("SnapshotController")["message"]))
        passes_boot_check(orlop)
        assert peak_mib(orlop) < 16
        orlop.restart()
    assert f"{api.namespace}/huge is another snapshot controller" in doctor_findings(orlop)
    api.delete("Deployment", "huge")
    orlop.wait_healthy()


def test_a_deployment_that_is_nested_too_deep_stalls_nothing(api, node):
    deep = deployment("deep", "snapshot-controller")
    deep["spec"]["template"]["metadata"]["managedFields"] = [{"fieldsV1": nested(300)}] * 2
    deep["spec"]["template"]["spec"]["volumes"] = [
        {"name": "a", "csi": {"driver": "a", "volumeAttributes": {"\0": ""}}}]
    permit_snapshot_controller(api)
    api.create(deep)
    wait_for("the Deployment to be seen", lambda: (
        f"{api.namespace}/deep is the" in node.condition("SnapshotController")["message"]))
    passes_boot_check(node.orlop)


def test_a_huge_claim_is_served_and_keeps_every_finalizer(api, node):
    theirs = long_finalizers(500)
    node.bound_claim("huge", finalizers=theirs, annotations={"note": "<" * 250_000})
    api.patch_status(CLAIM, "huge", {"conditions": [
        {"type": "Noise", "status": "True", "message": "<" * 1_050_000}]})
    node.ready_snapshot("backup", "huge")
    kept = api.wait(CLAIM, "huge", "be released",
                    lambda claim: SOURCE_FINALIZER not in finalizers(claim))
    assert finalizers(kept)[:500] == theirs
    passes_boot_check(node.orlop)
    assert peak_mib(node.orlop) < 16


def test_huge_names_of_sources_stall_nothing(api, node):
    made = [api.create(objects.claim("from-snapshot", node=node.name, from_snapshot="<" * 700_000)),
            api.create(objects.claim("from-claim", node=node.name, from_claim="a" * 30_000)),
            api.create(objects.snapshot("of-claim", "a" * 700_000, "orlop")),
            api.create(objects.snapshot("of-content", content="a" * 700_000))]
    for each in made:
        warnings = wait_for(f"a warning on {each['metadata']['name']}", lambda: [
            event for event in api.events(each) if event["type"] == "Warning"])
        assert all(len(event["message"]) < 5000 for event in warnings)
    for name in ("of-claim", "of-content"):
        api.wait("VolumeSnapshot", name, "show a short error",
                 lambda obj: len(obj["status"]["error"]["message"]) <= 1024)
    node.bound_claim("ordinary")
    passes_boot_check(node.orlop)
    assert "reconnecting" not in node.orlop.log()
    for each in made:
        api.delete(each["kind"], each["metadata"]["name"])
        api.wait_gone(each["kind"], each["metadata"]["name"])


def owned_by(obj, **changes):
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": obj["metadata"]["name"],
            "uid": obj["metadata"]["uid"], **changes}


def test_prune_follows_owners_whatever_they_hold(control_plane, api, tmp_path):
    applier = Applier(tmp_path, control_plane)
    stays, top, goes = (config_map(name, api.namespace) for name in ("stays", "top", "goes"))
    applier.apply("-f", applier.write("app.yaml", stays, top, goes))
    api.create(plain_crd("test.example", "Deep", "deeps"))
    api.wait_served("Deep")
    between = api.create({
        "apiVersion": "test.example/v1", "kind": "Deep", "spec": nested(300),
        "metadata": {"name": "between",
                     "ownerReferences": [owned_by(api.get("ConfigMap", "top"))]}})
    nonsense = [owned_by(between, uid=f"none-{number}", **change) for number, change in enumerate([
        {"name": "a/b"}, {"name": "a" * 100_000}, {"apiVersion": "a b\n/v1"},
        {"apiVersion": "v1", "kind": "Binding"}])]
    api.create(objects.claim("bottom", ownerReferences=[*nonsense, owned_by(between)]))
    report = applier.apply("-f", applier.write("app.yaml", stays), "--prune")
    assert report.having("pruned") == {"ConfigMap/goes"}
    assert "top is no longer shipped, but is kept" in report.stderr


def test_migrate_finds_the_pod_among_huge_ones(api, node, tmp_path):
    api.create(objects.persistent_volume(objects.unique_name("pv"), None, storage_class="old",
                                         spec={"csi": None, "hostPath": {"path": str(tmp_path)}}))
    api.create(objects.claim("data", "old"))
    api.wait_bound("data")
    for name, claims in [("a", []), ("b", []), ("c", []), ("user", ["data"])]:
        pod = objects.pod(name, claims, spec={"schedulerName": "none"})
        pod["spec"]["containers"][0]["env"] = [{"name": "A", "value": ESCAPED}]
        api.create(pod)
    result = node.orlop.cli("volume", "migrate", f"{api.namespace}/data", "--kubeconfig",
                            node.orlop.kubeconfig, check=False)
    assert "pod user uses it" in result.stderr + result.stdout


def test_commands_list_many_large_claims(control_plane, api, node, tmp_path):
    orlop = node.orlop
    for number in range(70):
        api.create(objects.claim(f"large-{number}", annotations={"note": "x" * 250_000}))
    theirs = long_finalizers(1500)
    for number in range(3):  # too much for one page, in a field that is used
        api.create(objects.claim(f"held-{number}", finalizers=theirs))
    node.bound_claim("served")
    api.patch(CLAIM, "served", {"metadata": {"finalizers": theirs}})
    api.delete(CLAIM, "held-2")
    assert "held-2 is being deleted" in doctor_findings(orlop, "--stuck-after", "0")

    empty = tmp_path / "empty.yaml"
    empty.touch()
    manifest = tmp_path / "app.yaml"
    manifest.write_text(json.dumps(config_map("app", api.namespace)))
    run_small("apply", "--config", empty, "--kubeconfig", orlop.kubeconfig, "-f", manifest,
              "--prune")

    orlop.stop()
    api.patch(CLAIM, "served", {"metadata": {"finalizers": [*theirs, SOURCE_FINALIZER]}})
    result = run_small("uninstall", "--yes", "--json", "--socket", orlop.socket, "--kubeconfig",
                       orlop.kubeconfig)
    assert json.loads(result.stdout)["complete"]
    assert finalizers(api.get(CLAIM, "served"))[:1500] == theirs
    assert SOURCE_FINALIZER not in finalizers(api.get(CLAIM, "served"))
