"""MicroShift with its own storage left on, and no network for that storage's images."""

import re

import pytest
import yaml

import workload
from harness import objects
from harness.api import ApiError
from harness.objects import DRIVER, IMAGE
from harness.paths import ROOT
from harness.wait import wait_for
from microshift_node import TIMEOUT

CRDS = [f"{plural}.{objects.SNAPSHOT_GROUP}"
        for plural in ("volumesnapshots", "volumesnapshotcontents", "volumesnapshotclasses")]


@pytest.fixture(scope="module")
def user(node):
    """The node gets its name, as from DHCP, and MicroShift only after Orlop has started."""
    assert node.unit_properties("orlop", "SubState") == {"SubState": "running"}
    node.set_host_name("edge")
    node.install_microshift()
    node.start_microshift()
    node.wait_orlop_healthy()
    return node.new_project("shop")


def test_orlop_finds_microshift_and_its_node_with_no_restart(node, user):
    status = node.orlop_json("status")
    assert (status["nodeName"], status["kubeletDir"]) == ("edge", "/var/lib/kubelet")
    assert node.unit_properties("orlop", "NRestarts") == {"NRestarts": "0"}
    node.admin.wait("CSINode", "edge", "list the driver",
                    lambda obj: [each["name"] for each in obj["spec"]["drivers"]] == [DRIVER])


def test_snapshots_work_while_microshifts_controller_has_no_pod(node, user):
    controller = node.admin.get("Deployment", "csi-snapshot-controller", "kube-system")
    assert not controller["status"].get("availableReplicas")
    assert node.conditions()["SnapshotController"] == "OtherNotRunning"
    workload.create_app(user, "app")
    workload.write_note(user, "app", "first")
    workload.take_snapshots(user, "app")
    workload.create_app(user, "copy", from_snapshots_of="app")
    assert workload.notes(user, "copy") == ["first", "first"]
    workload.delete_app(user, "copy")


def test_the_crds_that_microshift_writes_are_left_alone(node, user):
    def generations():
        return [node.admin.get("CustomResourceDefinition", name)["metadata"]["generation"]
                for name in CRDS]

    before = generations()
    node.run("systemctl", "restart", "orlop")
    node.wait_orlop_healthy()
    node.run("orlop", "apply")
    assert generations() == before


@pytest.mark.parametrize("who", ["kubeadmin", "user"])
def test_the_manuals_first_example_runs_in_a_new_namespace(node, user, who):
    text = (ROOT / "docs/examples/1-claim-and-pod.yaml").read_text()
    api = node.new_project(f"example-{who}")
    if who == "kubeadmin":
        api = node.admin_in(api.namespace)
    else:
        text = re.sub(r".*# leave this out if MicroShift.*\n", "", text)
    claim, pod = yaml.safe_load_all(text)
    pod["spec"]["containers"][0]["image"] = IMAGE
    api.create(claim)
    api.create(pod)
    assert workload.run_in(api, "writer", "wc -l </data/notes") == "1\n"
    api.delete("Pod", "writer", gracePeriodSeconds=1)


def test_an_inline_volume_is_admitted_once_the_profile_is_set(node, user):
    pod = objects.pod("inline")
    pod["spec"]["volumes"] = [{"name": "scratch", "csi": {
        "driver": DRIVER, "volumeAttributes": {"size": "16Mi"}}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "scratch", "mountPath": "/scratch"}]
    with pytest.raises(ApiError, match="inline volume"):
        user.create(pod)

    node.write("/etc/orlop/config.d/inline.yaml",
               "values:\n  hostpath: {ephemeralProfile: restricted}\n")
    node.run("systemctl", "restart", "orlop")
    wait_for("the pod to be admitted", lambda: user.create(pod), TIMEOUT, interval=3)
    assert workload.run_in(user, "inline", "echo own >/scratch/file; cat /scratch/file") == "own\n"
    user.delete("Pod", "inline")


def test_a_workers_kubeconfig_for_the_hosts_name_works(node, user):
    node.run("orlop", "kubeconfig", "--server", "https://edge:6443", "--output", "/tmp/worker")
    assert yaml.safe_load(node.read("/tmp/worker"))["clusters"][0]["cluster"]["server"] == (
        "https://edge:6443")
    node.write("/etc/orlop/config.d/worker.yaml", "kubeconfig: /tmp/worker\napply: false\n")
    node.run("systemctl", "restart", "orlop")
    node.wait_orlop_healthy()
    assert "https://edge:6443" in node.run("orlop", "status").stdout


def test_a_reset_without_the_unmount_empties_volumes_and_keeps_snapshots(node, user):
    """The manual's warning is still needed."""
    volume = "/var/lib/orlop/by-claim/shop/app-orlop/"
    assert node.sh('ls -A "$1"', volume) == "note\n"
    node.stop_microshift()
    node.clean_up_data()
    assert node.sh('ls -A "$1"', volume) == ""
    assert node.read("/var/lib/orlop/by-snapshot/shop/app-orlop/note") == b"first\n"
