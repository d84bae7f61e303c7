"""`orlop render`, which needs no cluster."""

import json

import pytest
import yaml

from harness.applying import Applier, config_map, plain_crd
from harness.paths import kubernetes_binary
from harness.process import run

CLOUDS = ("--bundle", "aws-ebs", "--bundle", "cinder", "--bundle", "kubevirt",
          "--set", "kubevirt.infraNamespace=vms")
DIGEST = "sha256:" + "1" * 64


@pytest.fixture
def applier(tmp_path):
    return Applier(tmp_path)


def kustomize(folder):
    return list(yaml.safe_load_all(run(kubernetes_binary("kubectl"), "kustomize", folder).stdout))


def by_name(documents):
    return {(each["kind"], each["metadata"]["name"]): each for each in documents}


def pods(documents):
    return {each["metadata"]["name"]: each["spec"]["template"]["spec"] for each in documents
            if each["kind"] in ("Deployment", "DaemonSet")}


def images(documents):
    return {container["image"] for pod in pods(documents).values()
            for container in pod["containers"]}


def test_output_is_repeatable_and_the_same_in_a_folder(applier, tmp_path):
    text = applier.run("render", *CLOUDS).stdout
    assert applier.run("render", *CLOUDS, cwd="/", env={"TZ": "Asia/Tokyo"}).stdout == text
    assert "${" not in text and "$if" not in text and text.count("is-default-class") == 4
    applier.run("render", *CLOUDS, "-o", tmp_path / "out")
    assert by_name(kustomize(tmp_path / "out")) == by_name(yaml.safe_load_all(text))


def test_a_hosted_render_splits_by_cluster(applier, tmp_path):
    flags = ("--platform", "kubevirt", "--management-namespace", "hosted")
    applier.run("render", *flags, "-o", tmp_path)
    for cluster in ("guest", "management"):
        assert by_name(kustomize(tmp_path / cluster)) == by_name(
            applier.render(*flags, "--cluster", cluster))
    assert {each["metadata"].get("namespace", each["metadata"]["name"])
            for each in kustomize(tmp_path / "management")} == {
        "hosted", "kubevirt-csi-infra-hosted"}


def test_pods_have_priority_requests_and_tolerations(applier):
    found = pods(applier.render(*CLOUDS))
    assert len(found) == 6
    for name, pod in found.items():
        on_nodes = name.endswith("-node")
        assert pod["priorityClassName"] == f"system-{'node' if on_nodes else 'cluster'}-critical"
        assert ({"operator": "Exists"} in pod["tolerations"]) == on_nodes
        assert all(set(each["resources"]["requests"]) == {"cpu", "memory"}
                   for each in pod["containers"])


def test_a_configured_proxy_and_ca_bundle_reach_every_driver(applier):
    pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    proxy = "http://me:${x}'\"#@proxy.example:3128"
    applier.config |= {"httpProxy": proxy, "caBundle": str(applier.write("ca.pem", pem))}
    documents = applier.render(*CLOUDS)
    for pod in pods(documents).values():
        assert {"name": "HTTP_PROXY", "value": proxy} in pod["containers"][0]["env"]
        source = next(each for each in pod["volumes"] if each["name"] == "ca-bundle")
        assert by_name(documents)["ConfigMap", source["configMap"]["name"]]["data"] == {
            "ca-bundle.crt": pem}
    applier.write("ca.pem", pem + "-----BEGIN PRIVATE KEY-----\n")
    assert applier.run("render", *CLOUDS, check=False).returncode == 2


def test_images_come_from_a_payload_or_a_mirror(applier):
    payload = applier.write("image-references", json.dumps({
        "kind": "ImageStream", "spec": {"tags": [
            {"name": name, "from": {"kind": "DockerImage", "name": f"quay.example/{name}@{DIGEST}"}}
            for name in ("csi-external-attacher", "hypershift", "unrelated")]}}))
    pinned = images(applier.render(*CLOUDS))
    assert images(applier.render(*CLOUDS, "--image-references", payload)) - pinned == {
        f"quay.example/csi-external-attacher@{DIGEST}"}
    assert images(applier.render(*CLOUDS, "--registry-mirror", "mirror.example:5000/k")) == {
        "mirror.example:5000/k/" + each.split("/", 1)[1] for each in pinned}
    assert images(applier.render(*CLOUDS, "--registry-mirror", "quay.io/kube")) == {
        "quay.io/kube/" + each.split("/", 1)[1] for each in pinned}
    assert f"quay.example/hypershift@{DIGEST}" in images(applier.render(
        "--bundle", "aws-ebs", "--management-namespace", "h", "--set", "aws-ebs.region=r",
        "--image-references", payload))


@pytest.mark.parametrize("image", ["driver", "driver:latest", "registry.example:5000/driver"])
def test_an_unpinned_image_fails_its_bundle(applier, image):
    result = applier.run("render", *CLOUDS, "--image", f"aws-ebs-csi-driver={image}", check=False)
    assert result.returncode == 1 and f'"{image}" is not pinned' in result.stderr
    assert "ebs.csi.aws.com" not in result.stdout and "cinder.csi" in result.stdout


def test_an_own_namespace_that_a_bundle_defines_is_not_dropped_in_silence(applier):
    path = applier.write("namespace.yaml", {"apiVersion": "v1", "kind": "Namespace", "metadata": {
        "name": "openshift-cluster-csi-drivers", "labels": {"team": "storage"}}})
    result = applier.run("render", "--bundle", "cinder", "-f", path)
    assert f"{path}:1: Namespace openshift-cluster-csi-drivers is left out" in result.stderr


def test_kubevirt_enforces_exactly_the_mapped_classes(applier):
    def mapped(**values):
        applier.config["values"] = {"kubevirt": {"infraNamespace": "vms", **values}}
        documents = by_name(applier.render("--bundle", "kubevirt"))
        data = documents["ConfigMap", "driver-config"]["data"]
        return json.loads(data["infraStorageClassEnforcement"]), {
            name: each.get("parameters") for (kind, name), each in documents.items()
            if kind.endswith("Class")}

    assert mapped() == ({"allowAll": False, "allowDefault": True}, {
        "kubevirt-csi-infra-default": {"bus": "scsi"}, "kubevirt-csi-snapshot": None})
    enforcement, classes = mapped(classMapping="manual", classGroups=[
        {"storageClasses": [{"guest": "fast", "infra": "ssd"}, {"guest": "big", "infra": "hdd"}],
         "snapshotClasses": [{"guest": "snap", "infra": "ceph"}]},
        {"storageClasses": [{"guest": "local", "infra": "lvm"}]}])
    assert enforcement == {
        "allowAll": False, "allowDefault": False, "allowList": ["ssd", "hdd", "lvm"],
        "storageSnapshotMapping": [
            {"storageClasses": ["ssd", "hdd"], "volumeSnapshotClasses": ["ceph"]},
            {"storageClasses": ["lvm"]}]}
    assert classes["big"] == {"bus": "scsi", "infraStorageClassName": "hdd"}
    assert classes["snap"] == {"infraSnapshotClassName": "ceph"} and len(classes) == 4


def test_a_kustomization_gives_what_kustomize_gives(applier, tmp_path):
    def named(api_version, kind, name, **fields):
        return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}

    rbac = "rbac.authorization.k8s.io/v1"
    containers = [{"name": "c", "image": image} for image in (
        "app", "app:1", f"app:1@{DIGEST}", "application:1", "host:5000/tool:2", "side:3")]
    applier.write(
        "base/all.yaml", config_map("settings", "elsewhere", a="b"),
        named("v1", "Namespace", "old"), named("v1", "ServiceAccount", "robot"),
        named("v1", "Service", "hook"), named(rbac, "ClusterRole", "role"),
        plain_crd("a.example", "Thing", "things"), named("a.example/v1", "Thing", "thing"),
        named(rbac, "ClusterRoleBinding", "binding", subjects=[
            {"kind": "ServiceAccount", "name": "robot"}, {"kind": "User", "name": "someone"},
            {"kind": "ServiceAccount", "name": "default", "namespace": "x"},
            {"kind": "ServiceAccount", "name": "stranger", "namespace": "x"}]),
        named("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hooks",
              webhooks=[{"clientConfig": {"service": {"name": "hook", "namespace": "default"}}}]),
        named("apps/v1", "Deployment", "app", spec={"template": {"spec": {
            "containers": containers, "initContainers": [{"name": "i", "image": "app:0"}]}}}))
    applier.write("base/unlisted.yaml", "not: [yaml")
    applier.write("base/kustomization.yaml",
                  {"resources": ["all.yaml"], "images": [{"name": "side", "newName": "inner"}]})
    applier.write("site/kustomization.yaml", {
        "resources": ["../base"], "namespace": "site", "images": [
            {"name": "app", "newTag": "2.0"}, {"name": "inner", "newName": "outer"},
            {"name": "host:5000/tool", "newName": "tool", "digest": DIGEST}]})
    ours = applier.render("-f", tmp_path / "site")
    for each in ours:
        del each["metadata"]["labels"]
    assert by_name(ours) == by_name(kustomize(tmp_path / "site"))
