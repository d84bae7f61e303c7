"""MicroShift with Orlop's drop-in, from its first boot to a reset, as a normal user sees it."""

import pytest

import workload
from harness import objects, shares
from harness.api import ALL_NAMESPACES
from harness.wait import wait_for
from microshift_node import TIMEOUT

BACKUP = "/var/lib/microshift-backups/manual"


@pytest.fixture(scope="module")
def user(node):
    """The first boot of an image that has both programs and the drop-in."""
    node.set_host_name("edge")
    node.run("install", "-D", "-m", "644", "/usr/share/orlop/microshift.yaml",
             "/etc/microshift/config.d/50-orlop.yaml")
    node.install_microshift()
    node.run("systemctl", "enable", "microshift")
    node.reboot()
    node.start_microshift()
    node.wait_orlop_healthy()
    return node.new_project("shop")


def test_orlop_is_all_the_storage_there_is(node, user):
    assert node.conditions()["SnapshotController"] == "Running"
    assert sorted(map(objects.name_of, node.admin.list("StorageClass"))) == [*workload.CLASSES]
    deployments = map(objects.name_of, node.admin.list("Deployment", ALL_NAMESPACES))
    assert not [name for name in deployments if "snapshot" in name or "lvms" in name]
    node.run("/usr/lib/greenboot/check/required.d/50_orlop.sh")
    node.run("orlop", "doctor")


def test_a_restricted_pod_writes_to_both_classes(node, user):
    workload.create_app(user, "app")
    pod = workload.wait_running(user, "app")
    assert pod["metadata"]["annotations"]["openshift.io/scc"] == "restricted-v2"
    assert int(workload.run_in(user, "app", "id -u")) >= 10**9
    workload.write_note(user, "app", "first")
    assert workload.notes(user, "app") == ["first", "first"]


def test_a_user_takes_snapshots_and_restores_them(node, user):
    workload.take_snapshots(user, "app")
    workload.write_note(user, "app", "second")
    workload.create_app(user, "copy", from_snapshots_of="app")
    assert workload.notes(user, "copy") == ["first", "first"]


def test_a_user_expands_claims_in_use(node, user):
    larger = {"storage": "96Mi"}
    for claim in (f"app-{each}" for each in workload.CLASSES):
        user.patch("PersistentVolumeClaim", claim, {"spec": {"resources": {"requests": larger}}})
    for claim in (f"app-{each}" for each in workload.CLASSES):
        user.wait("PersistentVolumeClaim", claim, "grow", timeout=TIMEOUT, test=lambda obj: (
            obj["status"]["capacity"] == obj["status"]["allocatedResources"] == larger))
    workload.run_in(user, "app", "fallocate -l 90M /orlop-image/large; rm /orlop-image/large")


def test_a_restricted_pod_mounts_a_shared_secret(node, user):
    node.write("/etc/orlop/config.d/shares.yaml", "sharedResource: true\n")
    node.run("systemctl", "restart", "orlop")
    node.admin.wait_served("SharedSecret", TIMEOUT)
    offer = shares.Offer(node.admin, node.admin_in(user.namespace), {"password": "open"})
    pod = objects.pod("reader")
    pod["spec"]["volumes"] = [{"name": "shared", "csi": {
        "driver": shares.SHARE_DRIVER, "readOnly": True, "volumeAttributes": offer.attributes}}]
    pod["spec"]["containers"][0]["volumeMounts"] = [{"name": "shared", "mountPath": "/shared"}]
    wait_for("the pod to be admitted", lambda: user.create(pod), interval=3)
    assert workload.run_in(user, "reader", "cat /shared/password") == "open"
    user.delete("Pod", "reader")


def test_pods_and_orlop_outlive_a_restart_for_a_backup(node, user):
    orlop_before = node.unit_properties("orlop", "MainPID")
    node.stop_microshift()
    node.run("orlop", "volume", "export", "shop/app-orlop", "--output", "/tmp/app.tar.gz")
    node.sh('mkdir -p "$(dirname "$1")"; microshift backup "$1"', BACKUP)
    node.start_microshift()
    node.wait_orlop_healthy()
    assert node.unit_properties("orlop", "MainPID") == orlop_before
    assert workload.notes(user, "app") == ["second", "second"]
    assert workload.wait_running(user, "app")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_restore_of_microshift_loses_no_volume(node, user):
    """The backup has `copy`, which is deleted after it, and lacks `later`."""
    workload.delete_app(user, "copy")
    workload.create_app(user, "later")
    workload.write_note(user, "later", "after-the-backup")
    node.stop_microshift()
    node.run("microshift", "restore", BACKUP)
    node.start_microshift()

    def status_text():
        return node.run("orlop", "status", check=False).stdout

    wait_for("the erased volumes to be reported", lambda: "is not in the store" in status_text(),
             TIMEOUT, interval=5)
    workload.delete_app(user, "copy")
    workload.create_app(user, "later")
    node.admin.wait_event(user.get("PersistentVolumeClaim", "later-orlop"), "VolumeLost", TIMEOUT)
    node.run("orlop", "volume", "adopt", "--all", timeout=TIMEOUT)
    assert workload.notes(user, "later") == ["after-the-backup"] * 2
    assert workload.notes(user, "app") == ["second", "second"]
    workload.delete_app(user, "later")
    node.wait_orlop_healthy()


def test_volumes_come_back_after_a_reboot(node, user):
    node.reboot()
    node.start_microshift()
    assert workload.notes(user, "app") == ["second", "second"]
    node.wait_orlop_healthy()


def test_a_reset_as_the_manual_has_it_keeps_volumes_and_snapshots(node, user):
    refused = node.run("orlop", "volume", "unmount", "--all", check=False)
    assert refused.returncode == 1 and "kubelet" in refused.stderr
    node.stop_microshift()
    node.run("orlop", "volume", "unmount", "--all")
    node.clean_up_data()
    node.start_microshift()

    user = node.new_project("shop")
    wait_for("the classes", lambda: len(node.admin.list("StorageClass")) == 2, TIMEOUT, interval=3)
    workload.create_app(user, "app")
    node.admin.wait_event(user.get("PersistentVolumeClaim", "app-orlop"), "VolumeLost", TIMEOUT)
    node.run("orlop", "volume", "adopt", "--all", timeout=TIMEOUT)
    # The new cluster may give the namespace other users, so writing is checked too.
    assert workload.notes(user, "app") == ["second", "second"]
    workload.write_note(user, "app", "third")
    workload.create_app(user, "copy", from_snapshots_of="app")
    assert workload.notes(user, "copy") == ["first", "first"]
    node.wait_orlop_healthy()
