"""An operator's slips and bad days with a base and an overlay."""

import pytest

from harness.api_proxy import ApiProxy
from harness.applying import Applier, remove_bundles
from harness.control_plane import ControlPlane
from harness.wait import wait_for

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
