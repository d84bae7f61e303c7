"""A hosted cluster's snapshot controller: its image, its objects, and its work."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness import objects
from harness.applying import Applier, allowed, plain_crd
from harness.control_plane import ControlPlane
from harness.hosted import (CONTROLLER, IMAGE, PRIORITY_CLASS, ConfinedPod, Image, build_image,
                            hosting_namespace, kubeconfig_secret)
from harness.orlop import run_orlop
from harness.other_driver import OtherDriver
from harness.paths import orlop_binary
from harness.process import free_port
from harness.relay import Relay
from harness.storage_node import SNAPSHOT, content_name
from harness.wait import wait_for

HYPERSHIFT = "hypershift.openshift.io"
RBAC = "rbac.authorization.k8s.io"
WITH_IMAGE = ("--image", f"orlop={IMAGE}")


@pytest.fixture(scope="module")
def guest():
    with ControlPlane() as plane:
        plane.admin.create(plain_crd("config.openshift.io", "ClusterOperator", "clusteroperators",
                                     "Cluster", status=True))
        plane.admin.wait_served("ClusterOperator")
        yield plane


@pytest.fixture(scope="module")
def management():
    with ControlPlane(api_only=True) as plane:
        plane.admin.create(PRIORITY_CLASS)
        plane.admin.create({**PRIORITY_CLASS, "metadata": {"name": "gold"}})
        plane.admin.create(plain_crd(HYPERSHIFT, "HostedControlPlane", "hostedcontrolplanes",
                                     version="v1beta1"))
        plane.admin.wait_served("HostedControlPlane")
        yield plane


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "image.tar"
    printed = build_image(path, "VERSION=1.0+2.gabc").stdout
    assert f"{IMAGE}@{Image(path).descriptor['digest']}" in printed
    return path


@pytest.fixture
def host(management):
    return hosting_namespace(management, objects.unique_name("clusters"))


@pytest.fixture
def apply(guest, management, host, tmp_path):
    applier = Applier(tmp_path, guest)
    flags = ("--management-kubeconfig", management.kubeconfig(),
             "--management-namespace", host.namespace)
    yield lambda *args, **options: applier.apply(*flags, *args, **options)
    guest.admin.purge("ClusterOperator", CONTROLLER)


def notes(report):
    return "\n".join(note for bundle in report.json["bundles"] for note in bundle["notes"])


def pod_template(host, name=CONTROLLER):
    return host.get("Deployment", name)["spec"]["template"]


def create_pod(host):
    template = pod_template(host)
    return host.create({"apiVersion": "v1", "kind": "Pod", "spec": template["spec"],
                        "metadata": template["metadata"] | {"generateName": CONTROLLER + "-"}})


def hosted_control_plane(annotations=None, **spec):
    return {"apiVersion": f"{HYPERSHIFT}/v1beta1", "kind": "HostedControlPlane", "spec": spec,
            "metadata": {"name": "edge", "annotations": annotations}}


def test_the_image_holds_only_the_binary_and_is_reproducible(archive, tmp_path):
    with Image(archive).layer() as layer:
        assert [(each.name, each.mode, each.uid) for each in layer] == [("orlop", 0o755, 0)]
        assert layer.extractfile("orlop").read() == orlop_binary().read_bytes()

    copy = shutil.copyfile(orlop_binary(), tmp_path / "another-name")
    build_image(tmp_path / "two.tar", "VERSION=1.0+2.gabc", binary=copy, umask=0o077,
                env=os.environ | {"TZ": "Asia/Tokyo"})
    assert archive.read_bytes() == (tmp_path / "two.tar").read_bytes()

    for name in ("team/orlop:1.0", "registry.example/orlop"):
        refused = build_image(tmp_path / "bad.tar", f"IMAGE={name}", check=False)
        assert refused.returncode and "set IMAGE to HOST/PATH:TAG" in refused.stderr


@pytest.mark.root
@pytest.mark.static
@pytest.mark.parametrize("uid, ipv6", [(None, True), (1000680000, False)])
def test_the_pod_serves_another_drivers_snapshot(apply, guest, host, cleanup, diagnostics, archive,
                                                 uid, ipv6):
    apply(*WITH_IMAGE, "--set", f"snapshot.port={free_port()}")
    relay = cleanup.enter_context(Relay(free_port()))
    kubeconfig = yaml.safe_load(run_orlop("kubeconfig", "--kubeconfig", guest.kubeconfig()).stdout)
    kubeconfig["clusters"][0]["cluster"] |= {
        "server": relay.url.replace("127.0.0.1", "kube-apiserver"), "tls-server-name": "localhost"}
    host.create(kubeconfig_secret(yaml.safe_dump(kubeconfig)))
    guest.admin.purge("Lease", "orlop-snapshot-controller", "kube-system")
    admitted = create_pod(host)
    assert admitted["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    pod = cleanup.enter_context(ConfinedPod(host, admitted, Image(archive), uid, ipv6))
    diagnostics.append(("log of the pod", pod.log))

    def wait_unready(cause):
        wait_for(cause, lambda: cause in pod.probe("readinessProbe")[1])
        assert [pod.probe(each)[0] for each in ("livenessProbe", "readinessProbe")] == [200, 503]

    wait_unready("API: Unreachable")
    relay.target_port = guest.port
    wait_for("readiness", lambda: pod.probe("readinessProbe") == (200, "ok\n"))
    status = Path(f"/proc/{pod.process.pid}/status").read_text()
    assert f"Uid:\t{uid or 65532}\t" in status and f"CapEff:\t{0:016}" in status

    api = guest.new_namespace()
    other = OtherDriver(api)
    other.bound_claim("data")
    snapshot = other.ready_snapshot("first", "data", other.snapshot_class())
    lease = api.get("Lease", "orlop-snapshot-controller", "kube-system")
    assert lease["spec"]["holderIdentity"] in (admitted["metadata"]["name"], "")
    api.delete(SNAPSHOT, "first")
    other.release(content_name(snapshot))
    api.wait_gone(SNAPSHOT, "first")
    assert "serving the snapshots of every driver" in pod.exec("status").stdout
    assert all(" info " in line or "waiting for the API server" in line
               for line in pod.log().splitlines())

    api.delete("ClusterRoleBinding", "orlop-snapshot-controller")
    wait_for("the rights to go", lambda: not allowed(
        api, "system:serviceaccount:kube-system:orlop", "watch", "persistentvolumes"))
    relay.cut()
    wait_unready("SnapshotController: Forbidden")
    assert pod.process.stop() == 0


def test_render_gives_what_apply_sent(apply, host, tmp_path):
    apply(*WITH_IMAGE)
    rendered = Applier(tmp_path).run("render", "--management-namespace", host.namespace,
                                     "--cluster", "management", *WITH_IMAGE).stdout
    assert "kind: Deployment" in rendered
    host.kubectl("diff", "--server-side", "-f", "-", input=rendered)


def test_without_the_image_it_says_what_is_missing(apply, guest, host, tmp_path):
    assert "--image orlop=REFERENCE" in notes(apply())
    assert not host.list("Deployment") and not guest.admin.find("ClusterOperator", CONTROLLER)
    renderer = Applier(tmp_path)
    assert "make image" in renderer.run("render", "--management-namespace", "h").stderr
    assert not renderer.run("render", "--management-namespace", "h", *WITH_IMAGE).stderr
    standalone = renderer.run("render", *WITH_IMAGE)
    assert not standalone.stderr and IMAGE not in standalone.stdout


def test_the_cluster_operator_follows_the_deployment(apply, guest, host):
    def operator():
        return {each["type"]: (each["status"], each["reason"]) for each
                in guest.admin.get("ClusterOperator", CONTROLLER)["status"]["conditions"]}

    apply(*WITH_IMAGE)
    assert operator()["Available"] == ("False", "Snapshot_Deploying")
    assert operator()["Degraded"] == ("True", "Snapshot_InputMissing")

    host.create(kubeconfig_secret(""))
    host.patch_status("Deployment", CONTROLLER, dict.fromkeys(
        ("observedGeneration", "replicas", "updatedReplicas", "readyReplicas", "availableReplicas"),
        1))
    report = apply(*WITH_IMAGE, "--bundle", "cinder")
    assert report.state("OpenStackCinderDegraded")[0] == "True"
    assert [operator()[each][0] for each in ("Available", "Progressing", "Degraded")] == [
        "True", "False", "False"]
    assert set(apply(*WITH_IMAGE, "--wait", "--prune").outcomes.values()) == {"unchanged"}

    assert f"Deployment/{CONTROLLER}" in apply("--prune").having("pruned")
    assert operator()["Available"] == ("False", "Snapshot_Pruned")


def test_openshifts_own_controller_is_left_alone(apply, guest, host, tmp_path):
    theirs = next(each for each in Applier(tmp_path).render(
        "--management-namespace", host.namespace, *WITH_IMAGE) if each["kind"] == "Deployment")
    del theirs["metadata"]["labels"]
    theirs = host.create(theirs)
    assert f"Deployment/{CONTROLLER}" in apply(*WITH_IMAGE).having("foreign")
    assert host.get("Deployment", CONTROLLER) == theirs
    assert not guest.admin.find("ClusterOperator", CONTROLLER)


def test_every_management_pod_is_placed_as_hypershifts_own(apply, host):
    toleration = {"key": "dedicated", "operator": "Exists"}
    host.create(hosted_control_plane(
        {f"{HYPERSHIFT}/restart-date": "2026-01-02T03:04:05Z"}, nodeSelector={"role": "infra"},
        labels={"team": "edge", "app": "not-the-selector"}, tolerations=[toleration]))
    flags = (*WITH_IMAGE, "--bundle", "cinder", "--bundle", "kubevirt", "--bundle", "aws-ebs",
             "--set", "aws-ebs.region=eu-west-1")
    apply(*flags)
    names = [each["metadata"]["name"] for each in host.list("Deployment")]
    assert len(names) == 4
    for name in names:
        metadata, spec = map(pod_template(host, name).get, ("metadata", "spec"))
        colocation = {f"{HYPERSHIFT}/hosted-control-plane": host.namespace}
        assert metadata["labels"].items() >= {
            "app": name, "team": "edge", f"{HYPERSHIFT}/control-plane-component": name,
            **colocation}.items()
        assert metadata["annotations"][f"{HYPERSHIFT}/restart-date"] == "2026-01-02T03:04:05Z"
        assert spec["nodeSelector"] == {"kubernetes.io/os": "linux", "role": "infra"}
        assert spec["imagePullSecrets"] == [{"name": "pull-secret"}]
        nodes = {f"{HYPERSHIFT}/control-plane": "true", f"{HYPERSHIFT}/cluster": host.namespace}
        assert {each["key"]: each.get("value") for each in spec["tolerations"]} == {
            **nodes, "dedicated": None}
        preferred = {kind: each["preferredDuringSchedulingIgnoredDuringExecution"]
                     for kind, each in spec["affinity"].items()}
        assert {term["key"]: term["values"][0] for each in preferred["nodeAffinity"]
                for term in each["preference"]["matchExpressions"]} == nodes
        assert preferred["podAffinity"][0]["podAffinityTerm"]["labelSelector"] == {
            "matchLabels": colocation}
    assert set(apply(*flags).outcomes.values()) == {"unchanged"}

    host.patch("HostedControlPlane", "edge", {"metadata": {"annotations": {
        f"{HYPERSHIFT}/restart-date": "2026-02-02T00:00:00Z"}}})
    assert apply(*flags).having("changed") == {f"Deployment/{name}" for name in names}


def test_the_priority_class_is_one_that_exists(apply, host, cleanup):
    def chosen(*args):
        report = apply(*WITH_IMAGE, *args)
        return create_pod(host)["spec"]["priorityClassName"], notes(report)

    assert chosen() == ("hypershift-control-plane", "")
    cleanup.callback(host.apply, PRIORITY_CLASS)
    host.delete("PriorityClass", "hypershift-control-plane")
    name, note = chosen()
    assert name == "system-cluster-critical" and "shows no hypershift-control-plane" in note
    host.create(hosted_control_plane({f"{HYPERSHIFT}/control-plane-priority-class": "gold"}))
    assert chosen() == ("gold", "")
    assert chosen("--set", "snapshot.controllerPriorityClass=system-node-critical") == (
        "system-node-critical", "")


def test_no_pod_is_deployed_before_the_hosted_control_plane_is_read(apply, management, host,
                                                                    cleanup):
    host.create(hosted_control_plane(nodeSelector={"role": "infra"}))
    relay = cleanup.enter_context(Relay(free_port()))
    with ThreadPoolExecutor() as pool:
        applying = pool.submit(apply, *WITH_IMAGE, "--management-kubeconfig",
                               management.kubeconfig(server=relay.url))
        wait_for("failed attempts", lambda: relay.connections > 2)
        relay.target_port = management.port
        applying.result()
    assert pod_template(host)["spec"]["nodeSelector"]["role"] == "infra"


def test_a_user_of_one_namespace_is_told_what_it_cannot_read(apply, management, host):
    host.create({"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": {"name": "deployer"},
                 "rules": [{"apiGroups": ["", "apps", "policy"], "resources": ["*"],
                            "verbs": ["*"]}]})
    host.create({"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding",
                 "metadata": {"name": "deployer"}, "roleRef": {"kind": "Role", "name": "deployer"},
                 "subjects": [{"kind": "User", "name": "deployer"}]})
    wait_for("the role", lambda: allowed(host, "deployer", "get", "pods", "", host.namespace))
    report = apply(*WITH_IMAGE, "--management-kubeconfig",
                   management.kubeconfig(user="deployer", groups=()))
    assert "allow this user to list hostedcontrolplanes" in notes(report)
    assert pod_template(host)["spec"]["priorityClassName"] == "hypershift-control-plane"


def test_openshifts_storage_admins_and_basic_users_get_their_rights(apply, guest):
    api = guest.admin
    for role, domain in (("storage-admin", "storage"), ("basic-user", "authorization")):
        api.create({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": {"name": role},
                    "aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {
                        f"{domain}.openshift.io/aggregate-to-{role}": "true"}}]}})
        api.create({"apiVersion": f"{RBAC}/v1", "kind": "ClusterRoleBinding",
                    "metadata": {"name": role}, "roleRef": {"kind": "ClusterRole", "name": role},
                    "subjects": [{"kind": "User", "name": role}]})
    apply()

    def rights(user, kind):
        return {(verb, suffix) for verb in ("list", "delete")
                for suffix in ("s", "classes", "contents")
                if allowed(api, user, verb, f"volume{kind}{suffix}", f"{kind}.storage.k8s.io")}

    for kind in ("snapshot", "groupsnapshot"):
        wait_for("a basic user's", lambda: rights("basic-user", kind) == {("list", "classes")})
        wait_for("a storage admin's", lambda: rights("storage-admin", kind) == {
            ("list", "s"), ("list", "classes"), ("list", "contents"), ("delete", "classes"),
            ("delete", "contents")})
