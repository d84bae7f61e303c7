"""The event loop makes no disk call, so a hung disk holds up only the work that needs it."""

import json
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from harness import objects
from harness.control_plane import ControlPlane
from harness.csi import Driver, capability, pod_context, refused
from harness.paths import ROOT
from harness.process import free_port, run
from harness.shares import Offer, files, share_driver, wait_files
from harness.storage_node import CLAIM, SNAPSHOT, StorageNode, condition_of
from harness.stores import IMAGE
from harness.tracing import hung, no_disk_call_on_the_loop
from harness.wait import wait_for

NO_STORE = {"hostpath": False, "snapshotController": "off"}


@pytest.fixture(scope="module")
def plane():
    """Of its own, since sharing installs CRDs and admission policies."""
    with ControlPlane(api_only=True) as control_plane:
        yield control_plane


@pytest.fixture
def sharing(make_orlop, plane, cleanup):
    orlop = make_orlop(plane, config=NO_STORE | {"sharedResource": True})
    return cleanup.enter_context(share_driver(orlop))


@pytest.fixture
def offer(sharing, plane):
    return Offer(plane.new_namespace("owner"), plane.new_namespace("consumer"), {"key": "one"})


def ask_everything(orlop, port):
    orlop.status()
    orlop.cli("metrics")
    orlop.cli("share", "list")
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as reply:
        assert b"orlop_" in reply.read()


def test_connecting_applying_and_answering(make_orlop, plane, tmp_path):
    api, port = plane.new_namespace(), free_port()
    (tmp_path / "own.yaml").write_text(yaml.safe_dump({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": "own", "namespace": api.namespace}}))
    orlop = make_orlop(config=NO_STORE | {"metricsAddress": f"127.0.0.1:{port}",
                                          "manifestDirs": [str(tmp_path)]})
    with no_disk_call_on_the_loop(orlop):
        ask_everything(orlop, port)
        plane.kubeconfig(orlop.kubeconfig, orlop.user)
        orlop.wait_healthy()
        assert api.get("ConfigMap", "own")
        ask_everything(orlop, port)


def test_a_share_from_mounting_to_revocation(sharing, offer):
    request = sharing.request(offer.attributes, offer.consumer.namespace)
    path = Path(request["target_path"])
    with no_disk_call_on_the_loop(sharing.orlop):
        for _ in range(2):
            sharing.NodePublishVolume(**request)
        run("umount", path)
        sharing.NodePublishVolume(**request)
        assert files(path) == {"key": b"one"}
        offer.update({"key": "two"})
        wait_files(path, {"key": "two"})
        offer.revoke()
        wait_files(path, {})
        sharing.unpublish(path)


def test_status_and_the_notes_of_exports(make_orlop, tmp_path):
    port = free_port()
    orlop = make_orlop(config={"apply": False, "metricsAddress": f"127.0.0.1:{port}"})
    with no_disk_call_on_the_loop(orlop):
        orlop.cli("snapshot", "export-all", tmp_path)
        assert json.loads((orlop.state_dir / "exports.json").read_text())["exports"]
        ask_everything(orlop, port)
        orlop.cli("snapshot", "export-all", "--forget", tmp_path)


@pytest.mark.parametrize("parameters", [
    pytest.param({}, id="directory"), pytest.param(IMAGE, id="image", marks=pytest.mark.root)])
def test_a_claim_from_provisioning_to_deletion(make_orlop, control_plane, api, parameters):
    port = free_port()
    orlop = make_orlop(control_plane, config={"metricsAddress": f"127.0.0.1:{port}"})
    node = StorageNode(api, orlop)
    class_name = objects.unique_name("class")
    api.create(objects.storage_class(class_name, parameters=parameters))
    claim = f"{api.namespace}/data"
    with no_disk_call_on_the_loop(orlop):
        pv = node.bound_claim("data", storage_class=class_name)
        node.write(pv, "text")
        with Driver(orlop) as driver, driver.mounted(pv["spec"]["csi"]["volumeHandle"]) as path:
            driver.NodeGetVolumeStats(volume_id=pv["spec"]["csi"]["volumeHandle"],
                                      volume_path=str(path))
            node.ready_snapshot("snapshot", "data")
        archive = orlop.state_dir.with_name("exports") / "data.tar"
        archive.parent.mkdir()
        orlop.cli("volume", "export", claim, "-o", archive)
        orlop.cli("snapshot", "export-all", archive.parent)
        orlop.cli("volume", "import", archive, f"{claim}-again")
        assert node.read(node.pv_of("data-again")) == "text"
        ask_everything(orlop, port)
        for command in (["df"], ["volume", "list"], ["volume", "show", claim],
                        ["snapshot", "list"]):
            orlop.cli(*command)
        api.delete(SNAPSHOT, "snapshot")
        for name in ("data", "data-again"):
            api.delete(CLAIM, name)
        node.wait_store_empty()


def test_a_hung_kubeconfig_holds_up_no_volume(make_orlop):
    orlop = make_orlop(config={"apply": False})
    with hung(orlop, orlop.kubeconfig) as is_waited_for, Driver(orlop) as driver:
        wait_for("the next look for a kubeconfig", is_waited_for)
        with driver.mounted(driver.create()):
            assert condition_of(orlop, "API")["reason"] == "NoKubeconfig"


@pytest.mark.parametrize("place", ["config_file", "state_dir"])
def test_status_tells_of_a_check_that_hangs(make_orlop, place):
    orlop = make_orlop(config={"apply": False})
    with hung(orlop, getattr(orlop, place)):
        for _ in range(2):
            overdue = condition_of(orlop, "Disk")
            assert overdue["reason"] == "NotChecked" and "dmesg" in overdue["remedy"]
            assert overdue["level"] == "problem" and overdue["blocksBoot"]
    wait_for("the check to end", lambda: not condition_of(orlop, "Disk"))


def test_status_tells_of_a_mount_that_hangs(make_orlop):
    orlop = make_orlop(config={"apply": False})
    with Driver(orlop) as driver, ThreadPoolExecutor() as pool:
        volume = driver.create()
        target = driver.target_path(volume)
        with hung(orlop, target):
            mounting = pool.submit(driver.mount, volume, target)
            slow = wait_for("a condition", lambda: condition_of(orlop, "Mounts"))
            assert slow["reason"] == "Slow" and volume in slow["message"]
        mounting.result()
    assert not condition_of(orlop, "Mounts")


def publish_inline(orlop, driver):
    """Returns the pod's directory."""
    driver.NodePublishVolume(
        volume_id="csi-inline", target_path=str(driver.target_path("csi-inline", "pod-uid")),
        volume_capability=capability(), volume_context=pod_context(uid="pod-uid") | {"size": "1Mi"})
    return orlop.kubelet_dir / "pods/pod-uid"


def send(orlop, cleanup, method, **params):
    """Does not wait for the reply."""
    control = cleanup.enter_context(socket.socket(socket.AF_UNIX))
    control.connect(str(orlop.socket))
    control.sendall(json.dumps({"version": 1, "method": method, "params": params}).encode() + b"\n")


def test_a_hung_pod_directory_holds_up_no_mount_and_hides_no_full_disk(
        make_orlop, make_filesystem, cleanup):
    disk = make_filesystem("ext4", 200)
    orlop = make_orlop(state_dir=disk / "state", config={"apply": False, "reserve": "50Mi"})
    with Driver(orlop) as driver:
        volume = driver.create()
        with hung(orlop, publish_inline(orlop, driver)) as is_waited_for:
            for _ in range(10):
                send(orlop, cleanup, "volume.list")
            wait_for("the look at the pod's directory", is_waited_for)
            with driver.mounted(volume):
                notice = wait_for("a notice", lambda: condition_of(orlop, "Volumes"))
                assert notice["reason"] == "NotChecked"
            run("fallocate", "--length", "140M", disk / "filler")
            assert condition_of(orlop, "Space")["reason"] == "BelowReserve"


def test_a_deletion_that_outlasts_the_caches_reads_no_freed_memory(
        control_plane, api, make_orlop, cleanup):
    orlop = make_orlop(control_plane, start=False)
    orlop.binary = ROOT / "build/orlop-sanitized"
    volume = objects.name_of(StorageNode(api, orlop.start()).bound_claim("data"))
    with Driver(orlop) as driver:
        pod_directory = publish_inline(orlop, driver)
    with hung(orlop, pod_directory) as is_waited_for:
        send(orlop, cleanup, "volume.delete", name=volume)
        wait_for("the look at the pod's directory", is_waited_for)
        orlop.process.signal(signal.SIGTERM)
        wait_for("the daemon to be stopping", lambda: not orlop.socket.exists())
    assert orlop.process.wait() == 0
    assert (orlop.state_dir / "volumes" / volume).exists()


def test_a_hung_target_holds_up_no_revocation_and_is_not_overtaken(sharing, offer):
    mounted = sharing.publish(offer)
    request = sharing.request(offer.attributes, offer.consumer.namespace)
    target = Path(request["target_path"])
    with ThreadPoolExecutor() as pool:
        with hung(sharing.orlop, target.parent) as is_waited_for:
            publishing = pool.submit(sharing.NodePublishVolume, **request)
            wait_for("the lookup of the target", is_waited_for)
            with refused("ABORTED", "in progress"):
                sharing.unpublish(target)
            offer.revoke()
            wait_files(mounted, {})
        with refused("PERMISSION_DENIED"):
            publishing.result()


def stop_while_hung(orlop, path, cause):
    """The stop begins while a worker waits for `path`, and must end cleanly afterwards."""
    with hung(orlop, path) as is_waited_for:
        cause()
        wait_for(f"a call for {path}", is_waited_for)
        orlop.process.signal(signal.SIGTERM)
        wait_for("the stop to begin", lambda: not orlop.socket.exists())
    assert orlop.process.wait() == 0


def test_it_stops_while_it_reads_a_file(make_orlop):
    orlop = make_orlop(config={"apply": False})
    stop_while_hung(orlop, orlop.kubeconfig, lambda: None)
    orlop.start()
    with ThreadPoolExecutor() as pool:
        stop_while_hung(orlop, orlop.config_file, lambda: pool.submit(orlop.healthy))


@pytest.mark.parametrize("step", ["lookup", "verification"])
def test_it_stops_while_it_looks_at_a_target(sharing, offer, step):
    request = sharing.request(offer.attributes, offer.consumer.namespace)
    target = Path(request["target_path"])
    sharing.NodePublishVolume(**request)
    with ThreadPoolExecutor() as pool:
        stop_while_hung(sharing.orlop, target.parent if step == "lookup" else target,
                        lambda: pool.submit(sharing.NodePublishVolume, **request))
    assert files(target) == {"key": b"one"}
