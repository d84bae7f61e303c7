"""What an upgrade, a slip in a kustomization or a prune must not erase or hide."""

import pytest

from harness import objects
from harness.applying import Applier, config_map, remove_bundles
from harness.control_plane import ControlPlane

LOCAL_CONFIG = {"config.kubernetes.io/local-config": "true"}


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane(api_only=True) as plane:
        yield plane


@pytest.fixture
def applier(cluster, tmp_path):
    yield Applier(tmp_path, cluster)
    remove_bundles(cluster.admin)


@pytest.fixture
def renderer(tmp_path):
    return Applier(tmp_path)


def tree(applier, *documents, name="app", **fields):
    applier.write(f"{name}/objects.yaml", *documents)
    return applier.write(f"{name}/kustomization.yaml",
                         {"resources": ["objects.yaml"], **fields}).parent


def workload(kind, name, secret="password", **spec):
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": {
        "selector": {"matchLabels": {"app": name}}, **spec, "template": {
            "metadata": {"labels": {"app": name}},
            "spec": {"containers": [{"name": "main", "image": "app:1",
                                     "envFrom": [{"secretRef": {"name": secret}}]}]}}}}


def password(value):
    return [{"name": "password", "literals": [f"password={value}"]}]


@pytest.mark.parametrize("written, meant", [("2024-01-15", '"2024-01-15"'), ("no", "false")])
def test_a_value_keeps_its_meaning_or_gets_a_note(renderer, written, meant):
    path = tree(renderer, "apiVersion: test.example/v1\nkind: Sample\nmetadata: {name: a}\n"
                          f"value: {written}\n")
    result = renderer.run("render", "-f", path)
    assert f"value: {meant}\n" in result.stdout or "objects.yaml" in result.stderr


def test_replicas_without_a_count_are_refused(renderer):
    path = tree(renderer, workload("StatefulSet", "db", replicas=3), replicas=[{"name": "db"}])
    result = renderer.run("render", "-f", path, check=False)
    assert result.returncode == 1 and "count" in result.stderr


def test_an_empty_patch_file_is_reported(renderer):
    renderer.write("app/patch.yaml")
    path = tree(renderer, config_map("a"), patches=[{"path": "patch.yaml"}])
    assert "empty" in renderer.run("render", "-f", path, check=False).stderr.replace(str(path), "")


@pytest.mark.parametrize("fields", [
    {"patchesStrategicMerge": ["stringData: {password: hunter2}"]},
    {"secretGenerator": [{"name": "a", "password=hunter2": None}]}], ids=["patch", "generator"])
def test_a_misplaced_secret_is_not_quoted(renderer, fields):
    result = renderer.run("render", "-f", tree(renderer, config_map("a"), **fields), check=False)
    assert result.returncode == 1 and "hunter2" not in result.stderr


def test_a_base_beside_its_overlay_does_not_undo_it(applier, cluster):
    base = tree(applier, config_map("settings", keep="1"), name="app/base")
    overlay = applier.write("app/prod/kustomization.yaml", {
        "resources": ["../base"],
        "configMapGenerator": [{"name": "settings", "behavior": "merge", "literals": ["keep=9"]}]})
    applier.apply("-f", overlay)
    applier.run("apply", "-f", base.parent, check=False)
    assert cluster.admin.get("ConfigMap", "settings")["data"] == {"keep": "9"}


def test_prune_keeps_local_config_that_an_older_release_applied(applier, cluster):
    local = config_map("local")
    local["metadata"]["annotations"] = LOCAL_CONFIG
    path = applier.write("app/objects.yaml", config_map("stays"), local).parent
    applier.apply("-f", path)  # as plain files, which is how that release read the tree
    applier.apply("-f", tree(applier, config_map("stays"), local), "--prune")
    assert cluster.admin.find("ConfigMap", "local")


def test_an_emptied_resource_file_prunes_nothing(applier, cluster):
    applier.write("app/more.yaml", config_map("more"))
    path = tree(applier, config_map("stays"), resources=["objects.yaml", "more.yaml"])
    applier.apply("-f", path)
    applier.write("app/more.yaml")
    applier.run("apply", "-f", path, "--prune", check=False)
    assert cluster.admin.find("ConfigMap", "more")


def test_prune_keeps_a_generated_secret_that_a_pod_uses(applier, cluster):
    web = workload("Deployment", "web")
    applier.apply("-f", tree(applier, web, secretGenerator=password("old")))
    spec = cluster.admin.get("Deployment", "web")["spec"]["template"]["spec"]
    old = spec["containers"][0]["envFrom"][0]["secretRef"]["name"]
    cluster.admin.create({"apiVersion": "v1", "kind": "ServiceAccount",
                          "metadata": {"name": "web"}})
    cluster.admin.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-1"},
                          "spec": spec | {"serviceAccountName": "web"}})
    applier.apply("-f", tree(applier, web, secretGenerator=password("new")), "--prune")
    assert cluster.admin.find("Secret", old)
    cluster.admin.delete("Pod", "web-1")
    applier.apply("-f", tree(applier, web, secretGenerator=password("new")), "--prune")
    assert not cluster.admin.find("Secret", old)


def test_prune_keeps_a_secret_that_a_volume_needs(applier, cluster):
    generator = {"secretGenerator": [{"name": "key", "literals": ["passphrase=only-copy"]}]}
    report = applier.apply("-f", tree(applier, config_map("stays"), **generator))
    name, = (each["name"] for each in report.json["objects"] if each["kind"] == "Secret")
    cluster.admin.create({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "encrypted"}, "spec": {
            "capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"],
            "csi": {"driver": "other.example", "volumeHandle": "1",
                    "nodeStageSecretRef": {"name": name, "namespace": "default"}}}})
    applier.apply("-f", tree(applier, config_map("stays"), namePrefix="a-", **generator), "--prune")
    assert cluster.admin.find("Secret", name)


def test_nobody_is_told_to_delete_a_claim(applier):
    claim = objects.claim("data")
    applier.apply("-f", tree(applier, claim))
    patch = {"target": {"kind": "PersistentVolumeClaim"},
             "patch": "- {op: add, path: /spec/accessModes, value: [ReadOnlyMany]}"}
    report = applier.apply("-f", tree(applier, claim, patches=[patch]), status=1)
    assert "immutable" in report.stderr and "delete the object and apply" not in report.stderr


def test_a_renamed_claim_is_reported(applier):
    claim = objects.claim("records")
    applier.apply("-f", tree(applier, claim))
    report = applier.apply("-f", tree(applier, claim, namePrefix="prod-"))
    assert report.outcomes["PersistentVolumeClaim/prod-records"] == "created"
    assert "default/records" in report.stderr


def test_prune_keeps_a_renamed_class_that_a_claim_uses(applier, cluster):
    hourly = objects.storage_class("hourly")
    applier.apply("-f", tree(applier, hourly))
    cluster.admin.create(objects.claim("scheduled", "hourly"))
    applier.apply("-f", tree(applier, hourly, namePrefix="a-"), "--prune")
    assert cluster.admin.find("StorageClass", "hourly")
