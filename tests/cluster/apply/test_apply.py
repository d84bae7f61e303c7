"""The snapshot and hostpath bundles, applied by the command and by the daemon."""

import shutil

import pytest

from harness import objects
from harness.applying import (Applier, allowed, config_map, default_classes, plain_crd,
                              remove_bundles)
from harness.control_plane import ControlPlane
from harness.orlop import run_orlop
from harness.wait import wait_for

DEFAULT = "storageclass.kubernetes.io/is-default-class"
CRD = "CustomResourceDefinition"
SNAPSHOTS_CRD = "volumesnapshots.snapshot.storage.k8s.io"


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def applier(cluster, tmp_path):
    yield Applier(tmp_path, cluster)
    remove_bundles(cluster.admin)


def conditions(orlop):
    return {each["type"]: each for each in orlop.status()["conditions"]}


def wait_applied(orlop):
    wait_for("the bundles", lambda: conditions(orlop)["Applier"]["reason"] == "Applied")


def test_an_empty_cluster_gets_everything_once(make_control_plane, tmp_path):
    plane = make_control_plane(api_only=True)
    api, applier = plane.admin, Applier(tmp_path, plane)

    dry = applier.apply("--dry-run")
    assert set(dry.outcomes.values()) == {"created"}
    assert api.list(CRD) == api.list("StorageClass") == []

    first = applier.apply("--wait")
    assert first.outcomes == dry.outcomes
    assert first.json["objects"][0]["kind"] == CRD
    assert first.state("HostpathAvailable") == ("True", "AsExpected")
    assert first.state("SnapshotDegraded") == ("False", "AsExpected")
    driver = api.get("CSIDriver", objects.DRIVER)
    assert driver["spec"].items() >= {
        "attachRequired": False, "podInfoOnMount": True, "storageCapacity": True,
        "fsGroupPolicy": "File", "volumeLifecycleModes": ["Persistent", "Ephemeral"]}.items()
    assert {each["metadata"]["name"]: (each["parameters"]["type"], each["volumeBindingMode"],
                                       each["allowVolumeExpansion"])
            for each in api.list("StorageClass")} == {
        "orlop": ("directory", "WaitForFirstConsumer", True),
        "orlop-image": ("image", "WaitForFirstConsumer", True)}
    assert default_classes(api) == ["orlop"]
    assert api.get("VolumeSnapshotClass", "orlop")["driver"] == objects.DRIVER
    assert [event["reason"] for event in api.events(driver)] == ["CSIDriverCreated"]

    def versions():
        return [api.get(each["kind"], each["name"], each.get("namespace"))["metadata"]
                for each in first.json["objects"]], len(api.list("Event", "*"))

    before = versions()
    assert set(applier.apply("--prune").outcomes.values()) == {"unchanged"}
    assert versions() == before
    api.kubectl("diff", "--server-side", "-f", "-", "--namespace=",
                input=applier.run("render").stdout)


def test_drift_is_shown_and_then_mended(applier, cluster):
    api = cluster.admin
    applier.apply()
    drifted = api.patch("StorageClass", "orlop-image", {"allowVolumeExpansion": False})
    assert ("changed  StorageClass orlop-image\n    - allowVolumeExpansion: false\n"
            "    + allowVolumeExpansion: true\n") in applier.run("apply", "--dry-run").stdout
    assert api.get("StorageClass", "orlop-image") == drifted
    assert applier.apply().having("changed") == {"StorageClass/orlop-image"}
    assert api.events(drifted, "StorageClassUpdated")


def test_there_is_never_a_second_default_class(applier, cluster, cleanup):
    api = cluster.admin
    cleanup.callback(api.purge, "StorageClass", "theirs")
    theirs = objects.storage_class("theirs", provisioner="example.com/x",
                                   annotations={DEFAULT: "true"})
    api.create(theirs)
    applier.apply()
    assert default_classes(api) == ["theirs"]
    api.delete("StorageClass", "theirs")
    applier.apply()
    assert default_classes(api) == ["orlop"]
    api.create(theirs)
    applier.apply()
    assert default_classes(api) == ["theirs"]

    api.delete("StorageClass", "theirs")
    api.patch("StorageClass", "orlop", {"metadata": {"annotations": {DEFAULT: "false"}}})
    assert not applier.apply().having("changed")
    assert default_classes(api) == []


def test_a_foreign_crd_is_left_alone(applier, cluster, cleanup):
    api = cluster.admin
    applier.apply()

    def label(value):
        return api.patch(CRD, SNAPSHOTS_CRD,
                         {"metadata": {"labels": {"app.kubernetes.io/managed-by": value}}})

    cleanup.callback(label, "orlop")
    theirs = label(None)
    report = applier.apply("--prune")
    assert report.having("foreign") == {f"{CRD}/{SNAPSHOTS_CRD}"}
    assert report.state("SnapshotAvailable")[0] == "True"
    assert api.get(CRD, SNAPSHOTS_CRD) == theirs


def test_a_crd_that_the_distribution_also_writes_is_left_alone(applier, cluster):
    api, name = cluster.admin, f"{CRD}/{SNAPSHOTS_CRD}"
    applier.apply()

    def change(manager, patch, style="merge"):
        return api.request("PATCH", api.path(CRD, SNAPSHOTS_CRD), patch, {"fieldManager": manager},
                           {"Content-Type": f"application/{style}-patch+json"})

    def describe(manager):
        return change(manager, [{"op": "add", "value": manager, "path":
                                 "/spec/versions/0/schema/openAPIV3Schema/description"}], "json")

    change("labeller", {"metadata": {"labels": {"team": "storage"}}})
    describe("kubectl-edit")
    assert applier.apply().having("changed") == {name}

    theirs = describe("microshift")
    report = applier.apply("--prune")
    assert report.having("foreign") == {name} and not report.having("changed")
    assert report.state("SnapshotAvailable")[0] == "True"
    assert api.get(CRD, SNAPSHOTS_CRD)["spec"] == theirs["spec"]

    ours, = (each for each in applier.render() if each["metadata"]["name"] == SNAPSHOTS_CRD)
    api.kubectl("apply", "--server-side", "--force-conflicts", "-f", applier.write("ours", ours))
    assert not applier.apply().having("foreign")


def test_a_foreign_driver_blocks_its_bundle_alone(applier, cluster, cleanup):
    api = cluster.admin
    cleanup.callback(api.purge, "CSIDriver", objects.DRIVER)
    theirs = api.create({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
                         "metadata": {"name": objects.DRIVER}, "spec": {}})
    report = applier.apply(status=1)
    assert report.state("HostpathDegraded") == ("True", "ForeignDriver")
    assert report.state("HostpathAvailable")[0] == "False"
    assert report.state("SnapshotAvailable")[0] == "True"
    assert api.list("StorageClass") == []
    assert api.get("CSIDriver", objects.DRIVER) == theirs


@pytest.mark.parametrize("group, singular", [
    (objects.SNAPSHOT_GROUP, "volumesnapshot"),
    (objects.GROUP_SNAPSHOT_GROUP, "volumegroupsnapshot")])
def test_editors_manage_snapshots_and_viewers_see_them(applier, cluster, group, singular):
    applier.apply()
    api = cluster.new_namespace()
    for role in ("edit", "view"):
        api.kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)

    def may(user, verb, suffix="s"):
        return allowed(api, user, verb, singular + suffix, group, api.namespace)

    wait_for("aggregation", lambda: may("edit", "create") and may("view", "list"))
    assert may("edit", "delete") and not may("view", "create")
    assert not may("edit", "update", "s/status")
    assert not may("edit", "create", "contents")


def test_a_refusal_for_escalation_lists_the_missing_rules(applier, cluster):
    api = cluster.admin
    applier.apply("--bundle", "snapshot")
    remove_bundles(api)
    api.kubectl("create", "clusterrole", "installer", "--verb=get,list,create,patch",
                "--resource=crd,clusterroles,csidrivers,storageclasses,volumesnapshotclasses")
    api.kubectl("create", "clusterrolebinding", "installer", "--clusterrole=installer",
                "--user=installer")
    wait_for("the binding", lambda: allowed(api, "installer", "get", "csidrivers",
                                            "storage.k8s.io"))
    applier.kubeconfig = cluster.kubeconfig(user="installer", groups=())
    report = applier.apply(status=1)
    line = next(line for line in report.stderr.splitlines() if "orlop-snapshot-view" in line)
    assert '{APIGroups:["snapshot.storage.k8s.io"], Resources:["volumesnapshots"],' \
        ' Verbs:["get" "list" "watch"]}' in line.partition("missing rules: ")[2]
    assert report.outcomes["StorageClass/orlop"] == "created"


@pytest.mark.parametrize("args, config, message", [
    (["--bundle", "ebs"], {}, 'no bundle "ebs"; choose from aws-ebs, '),
    (["--platform", "gcp"], {}, 'no platform "gcp"; choose from none, aws, '),
    (["--set", "cinder.replicas=many"], {}, "--set cinder.replicas: expected a whole number"),
    (["--set", "cinder"], {}, "BUNDLE.NAME=VALUE"),
    (["--image", "nginx=a:1"], {}, 'no image "nginx"'),
    ([], {"values": {"cinder": {"replica": 1}}}, "config.yaml:4: values.cinder.replica: "),
    (["--management-namespace", "x"], {}, "go together"),
    (["--kubeconfig", "/nonexistent"], {}, "kubeconfig /nonexistent"),
    (["--prune", "-f", "-"], {}, "standard input"),
])
def test_wrong_usage_exits_with_2_and_asks_no_server(cluster, tmp_path, args, config, message):
    applier = Applier(tmp_path, cluster)
    applier.config |= config
    result = applier.run("apply", *args, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert cluster.requests(applier.user) == []


def test_the_daemon_applies_to_each_new_cluster_and_only_once(make_control_plane, make_orlop):
    first = make_control_plane(api_only=True)
    orlop = make_orlop(config={"manifestDirs": []})
    assert conditions(orlop)["Applier"]["reason"] == "Waiting"
    first.kubeconfig(orlop.kubeconfig, orlop.user)
    wait_applied(orlop)
    assert conditions(orlop)["HostpathAvailable"]["level"] == "ok"
    assert default_classes(first.admin) == ["orlop"]

    restarted = first.now()
    first.restart_api_server()
    wait_for("it to recognise the cluster", lambda: any(
        "nodes?limit=10" in each["requestURI"]
        for each in first.requests(orlop.user, restarted)))

    second = make_control_plane(api_only=True)
    assert not [line for line in first.writes(orlop.user, restarted) if "fieldManager" in line]
    shutil.move(second.kubeconfig(user=orlop.user), orlop.kubeconfig)
    first.stop_api_server()
    wait_for("the second cluster's classes", lambda: default_classes(second.admin) == ["orlop"])
    orlop.stop()


def test_the_daemon_outlasts_bad_manifests(applier, cluster, make_orlop):
    api = cluster.new_namespace()
    path = applier.write("manifests.d/mine.yaml", config_map("good", api.namespace), "a: [\n")
    orlop = make_orlop(cluster, config={"manifestDirs": [str(path.parent)]})
    wait_for("the problem", lambda: f"{path}:" in conditions(orlop)["ManifestsDegraded"]["message"])
    assert conditions(orlop)["HostpathAvailable"]["level"] == "ok"
    assert api.get("ConfigMap", "good")

    # A stop must not wait for a kind that never comes.
    never = {"apiVersion": "never.example/v1", "kind": "Never", "metadata": {"name": "x"}}
    applier.write("manifests.d/mine.yaml", never)
    wait_for("a retry", lambda: any(
        "never.example" in each["requestURI"] for each in cluster.requests(orlop.user)))
    orlop.restart()
    api.create(plain_crd("never.example", "Never", "nevers"))
    wait_applied(orlop)
    assert api.get("Never", "x", "default")


def test_the_daemon_refuses_an_unknown_bundle(make_orlop):
    orlop = make_orlop(config={"bundles": ["hostpth"]}, start=False)
    result = run_orlop(*orlop.run_arguments(), check=False)
    assert result.returncode == 2 and 'no bundle "hostpth"' in result.stderr
