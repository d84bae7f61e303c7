"""The cloud bundles, standalone and hosted. The API server judges them; no driver runs."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import driver_rights, objects
from harness.applying import Applier, default_classes, plain_crd, remove_bundles
from harness.control_plane import ControlPlane
from harness.driver_rights import require_exact_rights
from harness.process import free_port, run
from harness.wait import wait_for

NAMESPACE = "openshift-cluster-csi-drivers"
HOSTED = "hosted-one"
OPENSHIFT = "config.openshift.io"
# For each bundle: its conditions' prefix, its workloads' prefix, its default class, and the
# Secrets that the user must make, standalone and hosted.
BUNDLES = {
    "aws-ebs": ("AWSEBS", "aws-ebs-csi-driver", "gp3-csi", set(),
                {"ebs-cloud-credentials", "service-network-admin-kubeconfig"}),
    "cinder": ("OpenStackCinder", "openstack-cinder-csi-driver", "standard-csi",
               {"openstack-cloud-credentials"},
               {"openstack-cloud-credentials", "service-network-admin-kubeconfig"}),
    "kubevirt": ("KubeVirt", "kubevirt-csi", "kubevirt-csi-infra-default",
                 {"kubevirt-infra-credentials"},
                 {"kubevirt-csi-controller-service-account-kubeconfig"}),
}
RELEASED = Path(os.environ.get("LAST_RELEASE_TREE", "/nonexistent")) / "build/orlop"


@pytest.fixture(scope="module")
def guest():
    with ControlPlane(api_only=True) as plane:
        yield plane


@pytest.fixture(scope="module")
def management():
    with ControlPlane(api_only=True) as plane:
        plane.admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": HOSTED}})
        plane.admin.create({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                            "metadata": {"name": "hypershift-control-plane"}, "value": 100000000})
        yield plane


@pytest.fixture
def applier(guest, tmp_path):
    applier = Applier(tmp_path, guest)
    applier.config["values"] = {"kubevirt": {"infraNamespace": HOSTED}}
    yield applier
    remove_bundles(guest.admin)


@pytest.fixture
def hosting(applier, management):
    """The flags that make a run hosted."""
    applier.config["values"]["aws-ebs"] = {"region": "eu-west-1"}
    yield "--management-kubeconfig", management.kubeconfig(), "--management-namespace", HOSTED
    remove_bundles(management.admin)


@pytest.fixture
def openshift(guest):
    """Serves OpenShift's kinds for one test, and returns a function that makes `cluster` ones."""
    api = guest.admin
    kinds = {"Infrastructure": "infrastructures", "Proxy": "proxies",
             "ClusterOperator": "clusteroperators"}
    for kind, plural in kinds.items():
        api.create(plain_crd(OPENSHIFT, kind, plural, "Cluster", status=True))
    for kind in kinds:
        api.wait_served(kind)

    def make(kind, status, spec=None):
        api.apply({"apiVersion": f"{OPENSHIFT}/v1", "kind": kind, "metadata": {"name": "cluster"},
                   "spec": spec or {}})
        api.patch_status(kind, "cluster", status)

    yield make
    for plural in kinds.values():
        api.delete("CustomResourceDefinition", f"{plural}.{OPENSHIFT}")
    for plural in kinds.values():
        api.wait_gone("CustomResourceDefinition", f"{plural}.{OPENSHIFT}")


def account(workload):
    name = workload["spec"]["template"]["spec"]["serviceAccountName"]
    return f"system:serviceaccount:{workload['metadata']['namespace']}:{name}"


def references(value, key=None):
    """Every (kind, name) that a pod's spec names and cannot start without."""
    kinds = {"serviceAccountName": "ServiceAccount", "secret": "Secret", "secretKeyRef": "Secret",
             "configMap": "ConfigMap", "configMapKeyRef": "ConfigMap"}
    if isinstance(value, dict) and value.get("optional"):
        return
    if key in kinds:
        yield kinds[key], value if isinstance(value, str) else value.get(
            "secretName", value.get("name"))
    elif isinstance(value, (dict, list)):
        for child_key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from references(child, child_key)


def check_inputs(api, workload, degraded):
    """Returns what the pods name and the cluster lacks, all of which must be reported."""
    namespace = workload["metadata"]["namespace"]
    missing = {(kind, name) for kind, name in references(workload["spec"]["template"]["spec"])
               if not api.find(kind, name, namespace)}
    for kind, name in missing:
        assert f"{kind} {namespace}/{name} is missing" in degraded["message"]
    return {name for _, name in missing}


def check_pods_are_admitted(api, workload):
    """A pod is validated more strictly than a template, and Pod Security judges it too."""
    api.create({"apiVersion": "v1", "kind": "Pod", "spec": workload["spec"]["template"]["spec"],
                "metadata": {"name": "trial", "namespace": workload["metadata"]["namespace"]}},
               dryRun="All")


def notes(report):
    return " ".join(note for bundle in report.json["bundles"] for note in bundle["notes"])


def driver_environment(workload):
    return {each["name"]: each.get("value")
            for each in workload["spec"]["template"]["spec"]["containers"][0].get("env", [])}


@pytest.mark.parametrize("bundle", BUNDLES)
def test_standalone(applier, guest, cleanup, bundle):
    api, (prefix, app, default_class, secrets, _) = guest.admin, BUNDLES[bundle]
    report = applier.apply("--platform", bundle)
    assert default_classes(api) == ["orlop"]
    assert f"{default_class} is not made the default until Secret {NAMESPACE}/" in notes(report)

    controller = api.get("Deployment", f"{app}-controller", NAMESPACE)
    node = api.get("DaemonSet", f"{app}-node", NAMESPACE)
    degraded = report.conditions[f"{prefix}Degraded"]
    assert check_inputs(api, controller, degraded) | check_inputs(api, node, degraded) == secrets
    check_pods_are_admitted(api, controller)
    check_pods_are_admitted(api, node)

    require_exact_rights(api, account(controller), driver_rights.CONTROLLER[bundle], NAMESPACE)
    require_exact_rights(api, account(node), driver_rights.NODE[bundle], NAMESPACE)

    add_credentials(api, cleanup, *secrets)
    assert applier.apply("--platform", bundle, "--prune").having("changed") == {
        "StorageClass/orlop", f"StorageClass/{default_class}"}
    assert default_classes(api) == [default_class]
    rendered = applier.run("render", "--platform", bundle).stdout
    api.kubectl("diff", "--server-side", "-f", "-", "--namespace=", input=rendered)


@pytest.mark.parametrize("bundle", BUNDLES)
def test_hosted(applier, guest, management, hosting, bundle):
    prefix, app, default_class, _, secrets = BUNDLES[bundle]
    report = applier.apply("--platform", bundle, *hosting)
    assert not guest.admin.list("Deployment", "*") and not management.admin.list("DaemonSet", "*")
    assert not management.admin.list("CSIDriver") and not guest.admin.find("StorageClass", "orlop")
    assert set(applier.apply("--platform", bundle, "--prune", *hosting).outcomes.values()) == {
        "unchanged"}
    folder = applier.directory / "rendered"
    applier.run("render", "--platform", bundle, "--management-namespace", HOSTED, "-o", folder)
    guest.admin.kubectl("diff", "-k", folder / "guest", "--namespace=")
    management.admin.kubectl("diff", "-k", folder / "management", "--namespace=")

    controller = management.admin.get("Deployment", f"{app}-controller", HOSTED)
    degraded = report.conditions[f"{prefix}Degraded"]
    assert check_inputs(management.admin, controller, degraded) == secrets
    node = guest.admin.get("DaemonSet", f"{app}-node", NAMESPACE)
    assert not check_inputs(guest.admin, node, degraded)
    assert default_classes(guest.admin) == [default_class]
    check_pods_are_admitted(management.admin, controller)
    assert sum("--kubeconfig=/etc/guest/kubeconfig" in each["args"]
               for each in controller["spec"]["template"]["spec"]["containers"]) == 4
    require_exact_rights(guest.admin, f"system:serviceaccount:{NAMESPACE}:{app}-controller-sa",
                         driver_rights.CONTROLLER[bundle], NAMESPACE)
    require_exact_rights(guest.admin, account(node), driver_rights.NODE[bundle], NAMESPACE)
    require_exact_rights(management.admin, account(controller),
                         driver_rights.INFRASTRUCTURE if bundle == "kubevirt" else [], HOSTED)


def test_the_token_minter_may_mint_only_its_own_token(applier, guest, hosting):
    applier.apply("--bundle", "aws-ebs", "--image", "hypershift=hypershift:1", *hosting)
    require_exact_rights(
        guest.admin, f"system:serviceaccount:{NAMESPACE}:aws-ebs-csi-driver-controller-sa",
        driver_rights.CONTROLLER["aws-ebs"] + driver_rights.TOKEN_MINTER, NAMESPACE)


def test_kubevirt_reaches_machines_in_its_own_cluster(applier, guest):
    applier.config["values"]["kubevirt"] = {"infraNamespace": NAMESPACE, "infraIsManagement": True}
    applier.apply("--bundle", "kubevirt")
    require_exact_rights(
        guest.admin, f"system:serviceaccount:{NAMESPACE}:kubevirt-csi-controller-sa",
        driver_rights.CONTROLLER["kubevirt"] + driver_rights.INFRASTRUCTURE, NAMESPACE)


def test_a_namespaces_administrator_hosts_kubevirt_without_expansion(applier, management, hosting,
                                                                     cleanup):
    api = management.admin
    cleanup.callback(api.purge, "RoleBinding", "tenant", HOSTED)
    api.kubectl("create", "rolebinding", "tenant", "--clusterrole=cluster-admin", "--user=tenant",
                f"--namespace={HOSTED}")
    report = applier.apply("--bundle", "kubevirt", *hosting, "--management-kubeconfig",
                           management.kubeconfig(user="tenant", groups=()))
    assert report.having("foreign") == {f"{kind}/kubevirt-csi-infra-{HOSTED}"
                                        for kind in ("ClusterRole", "ClusterRoleBinding")}
    assert "can be expanded only once an administrator" in notes(report)


@pytest.mark.skipif(not RELEASED.exists(), reason="needs `make test-cluster`, with history")
@pytest.mark.parametrize("hosted", [False, True], ids=["standalone", "hosted"])
def test_the_last_releases_objects_and_values_carry_over(applier, guest, hosting, hosted):
    applier.config["values"]["aws-ebs"] |= {"extraTags": "a=b", "replicas": 1}
    applier.config["values"]["cinder"] = {"cloud": "site", "topology": False,
                                          "extraCloudConfig": "[BlockStorage]\nignore-volume-az=1"}
    flags = [*(f"--bundle={each}" for each in BUNDLES), *(hosting if hosted else ())]
    released = (RELEASED, "apply", "--kubeconfig", applier.kubeconfig, *flags,
                "--config", applier.write("released.yaml", applier.config))
    run(*released)
    assert default_classes(guest.admin) == ["gp3-csi"]
    report = applier.apply(*flags)
    assert {f"Deployment/{app}-controller" for _, app, *_ in BUNDLES.values()} <= report.having(
        "changed")
    assert default_classes(guest.admin) == ["gp3-csi"]
    run(*released)


def test_a_management_cluster_does_not_prune_its_guests_controllers(applier, management, hosting):
    applier.apply("--bundle", "cinder", *hosting)
    applier.kubeconfig = management.kubeconfig()
    assert not applier.apply("--bundle", "cinder", "--prune").having("pruned")


def test_a_lost_cluster_is_named_and_a_rerun_finishes(applier, guest, management, hosting):
    def dead(plane):
        return plane.kubeconfig(server=f"https://127.0.0.1:{free_port()}")

    flags = ("--bundle", "cinder", *hosting)
    report = applier.apply(*flags, "--timeout=0s", "--kubeconfig", dead(guest), status=1)
    assert report.state("OpenStackCinderDegraded") == ("True", "GuestClusterUnreachable")
    assert "the guest cluster" in report.conditions["OpenStackCinderDegraded"]["message"]

    applier.apply("--bundle", "snapshot")
    report = applier.apply(*flags, "--timeout=0s", "--management-kubeconfig", dead(management),
                           status=1)
    assert report.state("OpenStackCinderAvailable") == ("False", "ManagementClusterUnreachable")
    assert "the management cluster" in report.conditions["OpenStackCinderDegraded"]["message"]
    assert report.state("SnapshotAvailable")[0] == "True"
    assert guest.admin.list("DaemonSet", NAMESPACE)

    created = [each for each in applier.apply(*flags).json["objects"]
               if each["outcome"] != "unchanged"]
    assert created and {each["cluster"] for each in created} == {"management"}


def test_platform_choice_and_cluster_facts(applier, guest, openshift, cleanup):
    api = guest.admin

    def platform(*args):
        return applier.apply("--dry-run", "--bundle", "snapshot", *args).json["platform"]

    assert platform() == "none"
    cleanup.callback(api.purge, "Node", "one")
    api.create(objects.node("one") | {"spec": {"providerID": "openstack:///1234"}})
    assert platform() == "openstack"
    openshift("Infrastructure", {"platformStatus": {"type": "None"}})
    assert platform() == "none"
    openshift("Infrastructure", {"infrastructureName": "edge-7",
                                 "platformStatus": {"type": "AWS", "aws": {"region": "sa-east-1"}}})
    assert platform() == "aws"
    assert platform("--platform", "KubeVirt") == "kubevirt"

    api.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "openshift-config"}})
    api.create({"apiVersion": "v1", "kind": "ConfigMap", "data": {"ca-bundle.crt": "PEM\n"},
                "metadata": {"name": "site-ca", "namespace": "openshift-config"}})
    openshift("Proxy", {"httpsProxy": "http://proxy.example:3128", "noProxy": ".svc"},
              {"trustedCA": {"name": "site-ca"}})
    applier.apply()
    controller = api.get("Deployment", "aws-ebs-csi-driver-controller", NAMESPACE)
    for workload in (controller, api.get("DaemonSet", "aws-ebs-csi-driver-node", NAMESPACE)):
        assert driver_environment(workload).items() >= {
            "AWS_REGION": "sa-east-1", "HTTPS_PROXY": "http://proxy.example:3128",
            "NO_PROXY": ".svc", "SSL_CERT_DIR": "/etc/ssl/certs:/etc/ca-bundle"}.items()
        assert "HTTP_PROXY" not in driver_environment(workload)
    assert "--k8s-tag-cluster-id=edge-7" in str(controller)
    assert api.get("ConfigMap", "aws-ebs-csi-driver-ca-bundle", NAMESPACE)["data"] == {
        "ca-bundle.crt": "PEM\n"}
    applier.config["platform"] = "none"
    assert platform() == "none"


def test_a_blocked_platform_leaves_the_default_to_hostpath(applier, guest, cleanup):
    cleanup.callback(guest.admin.purge, "CSIDriver", "ebs.csi.aws.com")
    guest.admin.create({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
                        "metadata": {"name": "ebs.csi.aws.com"}, "spec": {}})
    report = applier.apply("--platform", "aws", status=1)
    assert report.state("AWSEBSDegraded") == ("True", "ForeignDriver")
    assert default_classes(guest.admin) == ["orlop"]
    assert not guest.admin.list("DaemonSet", "*")


def test_cinder_leaves_in_tree_objects_alone(applier, guest, cleanup):
    api = guest.admin
    cleanup.callback(api.purge, "StorageClass", "standard")
    cleanup.callback(api.purge, "PersistentVolume", "old")
    in_tree = [
        api.create(objects.storage_class(
            "standard", provisioner="kubernetes.io/cinder",
            annotations={"storageclass.kubernetes.io/is-default-class": "true"})),
        api.create(objects.persistent_volume("old", "", spec={
            "csi": None, "cinder": {"volumeID": "1234"}}))]
    applier.apply("--bundle", "cinder", "--prune", "--set", "cinder.replicas=3")
    assert default_classes(api) == ["standard"]
    assert [api.get(each["kind"], each["metadata"]["name"]) for each in in_tree] == in_tree
    assert api.list("Deployment", NAMESPACE)[0]["spec"]["replicas"] == 3


def test_kubevirt_classes_follow_the_mapping(applier, guest):
    applier.apply("--bundle", "kubevirt")
    applier.config["values"]["kubevirt"] |= {"classMapping": "manual", "classGroups": [
        {"storageClasses": [{"guest": "fast", "infra": "ceph"}],
         "snapshotClasses": [{"guest": "fast", "infra": "ceph-snap"}]}]}
    report = applier.apply("--bundle", "kubevirt", "--prune")
    assert report.having("created") == {"StorageClass/fast", "VolumeSnapshotClass/fast"}
    assert report.having("changed") == {"ConfigMap/driver-config",
                                        "Deployment/kubevirt-csi-controller"}
    assert report.having("pruned") == {"StorageClass/kubevirt-csi-infra-default",
                                       "VolumeSnapshotClass/kubevirt-csi-snapshot"}
    applier.apply("--bundle", "kubevirt", "--prune", "--set", "kubevirt.classMapping=none")
    assert guest.admin.list("StorageClass") == guest.admin.list("DaemonSet", "*") == []


def set_workloads(api, available):
    """Writes what the workload controllers and two kubelets would."""
    for kind, status in [
        ("Deployment", {"replicas": 2, "updatedReplicas": 2, "readyReplicas": available,
                        "availableReplicas": available}),
        ("DaemonSet", {"desiredNumberScheduled": 2, "updatedNumberScheduled": 2,
                       "numberAvailable": available}),
    ]:
        metadata = api.list(kind, NAMESPACE)[0]["metadata"]
        api.patch_status(kind, metadata["name"],
                         {"observedGeneration": metadata["generation"], **status}, NAMESPACE)


def secret(name="ebs-cloud-credentials"):
    return {"apiVersion": "v1", "kind": "Secret",
            "metadata": {"name": name, "namespace": NAMESPACE}}


def add_credentials(api, cleanup, name="ebs-cloud-credentials"):
    cleanup.callback(api.purge, "Secret", name, NAMESPACE)
    api.create(secret(name))


def test_ebs_with_an_instance_profile_becomes_the_default_once_it_works(applier, guest):
    api = guest.admin
    report = applier.apply("--platform", "aws")
    assert report.state("AWSEBSDegraded") == ("False", "AsExpected")
    assert "ebs-cloud-credentials is missing" in report.conditions["AWSEBSAvailable"]["message"]
    with ThreadPoolExecutor() as pool:
        started = guest.now()
        waiting = pool.submit(applier.apply, "--platform", "aws", "--wait")
        wait_for("it to wait", lambda: sum(
            "/secrets/" in each["requestURI"]
            for each in guest.requests(applier.user, started)) > 1)
        assert default_classes(api) == ["orlop"]
        set_workloads(api, available=2)
        report = waiting.result()
    assert report.having("changed") == {"StorageClass/orlop", "StorageClass/gp3-csi"}
    assert default_classes(api) == ["gp3-csi"] and "default" not in notes(report)

    # An outage must not send new claims to the node's own disk.
    set_workloads(api, available=0)
    assert not applier.apply("--platform", "aws").having("changed")


def test_a_secret_among_the_manifests_counts_at_once(applier, guest, cleanup):
    cleanup.callback(guest.admin.purge, "Secret", "ebs-cloud-credentials", NAMESPACE)
    applier.config["manifestDirs"] = [str(applier.write("own/secret.yaml", secret()).parent)]
    applier.apply("--platform", "aws")
    assert default_classes(guest.admin) == ["gp3-csi"]


def test_conditions_follow_the_workloads_into_the_cluster_operator(applier, guest, openshift,
                                                                   cleanup):
    api = guest.admin

    def operator():
        return {each["type"]: (each["status"], each["reason"])
                for each in api.get("ClusterOperator", "storage")["status"]["conditions"]}

    applier.config["values"]["aws-ebs"] = {"credentialsSecret": "named"}
    applier.apply("--bundle", "snapshot")
    report = applier.apply("--bundle", "aws-ebs", "--wait", "--timeout=1s", status=1)
    assert report.state("AWSEBSAvailable") == ("False", "Deploying")
    assert report.state("AWSEBSProgressing") == ("True", "Deploying")
    assert operator()["Degraded"] == ("True", "AWSEBS_InputMissing")
    applier.apply("--bundle", "hostpath")
    assert operator()["Available"] == ("False", "AWSEBS_Deploying")

    add_credentials(api, cleanup, "named")
    with ThreadPoolExecutor() as pool:
        started = guest.now()
        waiting = pool.submit(applier.apply, "--bundle", "aws-ebs", "--wait")
        wait_for("it to look twice", lambda: sum(
            "/secrets/" in each["requestURI"]
            for each in guest.requests(applier.user, started)) > 1)
        set_workloads(api, available=2)
        assert waiting.result().state("AWSEBSAvailable") == ("True", "AsExpected")
    assert [operator()[each][0] for each in ("Available", "Progressing", "Degraded")] == [
        "True", "False", "False"]
    settled = api.get("ClusterOperator", "storage")
    applier.apply("--bundle", "aws-ebs")
    assert api.get("ClusterOperator", "storage") == settled

    set_workloads(api, available=1)
    api.patch_status("Deployment", "aws-ebs-csi-driver-controller", {"conditions": [
        {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]},
        NAMESPACE)
    theirs = api.patch_status("ClusterOperator", "storage", {"conditions": [
        {"type": "Available", "status": "True", "reason": "AnotherOperator"}]})
    report = applier.apply("--bundle", "aws-ebs")
    assert [report.state(f"AWSEBS{each}") for each in ("Available", "Progressing", "Degraded")] == [
        ("True", "AsExpected"), ("True", "Deploying"), ("True", "WorkloadFailing")]
    assert api.get("ClusterOperator", "storage") == theirs


def test_the_daemon_learns_the_platform_late_and_reads_workloads_on_demand(
        applier, guest, make_orlop, cleanup):
    api = guest.admin
    orlop = make_orlop(guest, config=applier.config)

    def state(condition):
        return {each["type"]: (each["level"], each["reason"])
                for each in orlop.status()["conditions"]}[condition]

    wait_for("the bundles", lambda: state("Applier") == ("ok", "Applied"))
    cleanup.callback(api.purge, "Node", orlop.node_name)
    api.create(objects.node(orlop.node_name) | {"spec": {"providerID": "aws:///zone/i-1"}})
    wait_for("aws-ebs", lambda: state("AWSEBSAvailable") == ("problem", "Deploying"))
    assert default_classes(api) == ["orlop"]
    set_workloads(api, available=2)
    wait_for("the new default", lambda: default_classes(api) == ["gp3-csi"])
    wait_for("health", lambda: state("AWSEBSAvailable") == state("AWSEBSDegraded") == (
        "ok", "AsExpected"))
    api.delete("DaemonSet", "aws-ebs-csi-driver-node", NAMESPACE)
    wait_for("the loss", lambda: state("AWSEBSAvailable") == ("problem", "WorkloadMissing"))
    orlop.stop()
