"""What an upgrade, a slip in a kustomization or a prune must not erase or hide."""

import pytest

from harness import objects
from harness.api_proxy import ApiProxy
from harness.applying import Applier, config_map, remove_bundles
from harness.control_plane import ControlPlane
from harness.wait import wait_for

LOCAL_CONFIG = {"config.kubernetes.io/local-config": "true"}
WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
    "selector": {"matchLabels": {"app": "web"}},
    "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [{
        "name": "web", "image": "nginx:1.25",
        "envFrom": [{"configMapRef": {"name": "settings"}}]}]}}}}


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


@pytest.fixture
def proxy(applier, cluster):
    with ApiProxy(cluster) as proxy:
        applier.kubeconfig = proxy.kubeconfig()
        yield proxy


def overlay(applier, mode="a", **fields):
    """Writes app/base and app/prod, and returns the second."""
    applier.write("app/base/web.yaml", WEB)
    applier.write("app/base/web.env", f"MODE={mode}\n")
    applier.write("app/base/kustomization.yaml", {
        "resources": ["web.yaml"],
        "configMapGenerator": [{"name": "settings", "envs": ["web.env"]}]})
    return applier.write("app/prod/kustomization.yaml", {"resources": ["../base"], **fields}).parent


def conditions(orlop):
    return {each["type"]: each for each in orlop.status()["conditions"]}


def test_a_base_beside_its_overlay_is_no_silent_second_copy(renderer):
    renderer.config["manifestDirs"] = [str(overlay(renderer, namespace="prod").parent)]
    result = renderer.run("render", check=False)
    assert result.stdout.count("kind: Deployment") == 1 or "app/base" in result.stderr


def test_a_target_that_matches_nothing_is_reported(renderer):
    path = overlay(renderer, patches=[{"target": {"kind": "Deployment", "name": "wbe"},
                                       "patch": "- {op: add, path: /spec/replicas, value: 3}"}])
    assert "prod/kustomization.yaml:" in renderer.run("render", "-f", path, check=False).stderr


def test_an_env_file_in_utf16_is_read_or_gets_the_right_advice(renderer):
    path = overlay(renderer)
    clean = renderer.run("render", "-f", path).stdout
    (path / "../base/web.env").write_bytes("MODE=a\r\n".encode("utf-16"))
    result = renderer.run("render", "-f", path, check=False)
    assert result.stdout == clean or "as UTF-8" in result.stderr


@pytest.mark.parametrize("image", ["docker://registry.example/orlop:1.0",
                                   "registry.example/orlop:1.0+2"])
def test_an_image_that_no_kubelet_can_pull_is_refused(renderer, image):
    result = renderer.run("render", "--management-namespace", "edge", "--cluster", "management",
                          "--image", f"orlop={image}", check=False)
    assert result.returncode and "image" in result.stderr


def test_a_typo_in_a_patch_is_traced_to_the_overlay(applier):
    applier.write("app/prod/patch.yaml", {**WEB, "spec": {"replcias": 3}})
    path = overlay(applier, patches=[{"path": "patch.yaml"}])
    message = applier.apply("-f", path, status=1).stderr
    assert "replcias" in message
    assert "patch.yaml" in message or "prod/kustomization.yaml" in message


def test_a_workload_waits_for_its_generated_config_map(applier, cluster, proxy):
    applier.apply("-f", overlay(applier))
    before = cluster.admin.get("Deployment", "web")["spec"]
    proxy.choose = lambda request: (
        "500" if request.is_write and "/configmaps/" in request.path else None)
    applier.apply("-f", overlay(applier, "b"), "--timeout", "0s", status=1)
    assert cluster.admin.get("Deployment", "web")["spec"] == before


def test_a_failed_deletion_is_reported_and_made_by_the_next_prune(applier, proxy):
    old, = applier.apply("-f", overlay(applier)).having("created") - {"Deployment/web"}
    faults = iter(["503"])
    proxy.choose = lambda request: next(faults, None) if request.method == "DELETE" else None
    assert "again" in applier.apply("-f", overlay(applier, "b"), "--prune", status=1).stderr
    assert applier.apply("-f", overlay(applier, "b"), "--prune").having("pruned") == {old}


@pytest.mark.parametrize("edit", [{"mode": "b"}, {"namePrefix": "new-"}], ids=["value", "name"])
def test_status_does_not_miss_what_was_pruned(applier, cluster, make_orlop, edit):
    applier.config = {"manifestDirs": [str(overlay(applier))], "bundles": []}
    orlop = make_orlop(cluster, config=applier.config)
    wait_for("the manifests", lambda: conditions(orlop)["Applier"]["reason"] == "Applied")
    overlay(applier, **edit)
    applier.config["socket"] = str(orlop.socket)
    assert applier.apply("--prune").having("pruned")
    status = orlop.cli("status", check=False).stdout
    assert "is missing" not in status and f"{edit.get('namePrefix', '')}web has not been" in status
