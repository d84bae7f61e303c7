"""That the guest enforces the policy, without which the other tests would show nothing."""

import re

from harness import objects
from harness.guest import pod
from harness.guest_store import STATE_DIR
from harness.selinux import POD_FILE, at_level
from harness.wait import wait_for


def with_host_path(pod_object, path):
    pod_object["spec"]["volumes"].append({"name": "host", "hostPath": {"path": path}})
    pod_object["spec"]["containers"][0]["volumeMounts"].append(
        {"name": "host", "mountPath": "/host"})
    return pod_object


def test_services_and_pods_run_in_their_domains(guest, api):
    assert guest.read("/sys/fs/selinux/enforce") == b"1"
    assert [guest.domain(unit) for unit in ("orlop", "kubelet", "containerd")] == [
        "unconfined_service_t", "kubelet_t", "container_runtime_t"]
    assert guest.label(STATE_DIR) == f"{POD_FILE}:s0"

    api.create(objects.claim("data"))
    api.create(pod("app", ["data"]))
    context = guest.pod_context(api, "app")
    assert re.fullmatch(r"system_u:system_r:container_t:s0:c\d+,c\d+", context)
    assert guest.exec(api, "app", "cat /proc/self/attr/current").stdout.rstrip("\0") == context
    assert guest.label(f"{STATE_DIR}/by-claim/{api.namespace}/data/.") == (
        f"{POD_FILE}:{context.split(':', 3)[3]}")


def test_a_pod_may_not_open_a_file_on_a_plain_tmpfs(guest, api, cleanup):
    guest.run("mount", "-t", "tmpfs", "plain", "/mnt")
    cleanup.callback(guest.run, "umount", "/mnt")
    guest.sh("echo text >/mnt/file; chmod 644 /mnt/file; chcon -t tmpfs_t /mnt /mnt/file")
    api.create(with_host_path(pod("app"), "/mnt"))
    assert "Permission denied" in guest.exec(api, "app", "cat /host/file", check=False).stderr
    denial, = wait_for("the denial", guest.take_denials)
    assert re.search(r"\{ open \}.*:container_t:.*:tmpfs_t:s0 tclass=file permissive=0", denial)


def test_a_pod_may_not_read_the_volume_of_another(guest, api):
    api.create(objects.claim("data"))
    api.create(at_level(pod("owner", ["data"]), "s0:c1,c2"))
    guest.exec(api, "owner", "echo text >/data/file; chmod 644 /data/file")
    data = guest.run("realpath", f"{STATE_DIR}/by-claim/{api.namespace}/data").stdout.strip()
    for name, level in (("alike", "s0:c1,c2"), ("other", "s0:c3,c4")):
        api.create(at_level(with_host_path(pod(name), data), level))
    assert guest.exec(api, "alike", "cat /host/file").stdout == "text\n"
    assert "Permission denied" in guest.exec(api, "other", "cat /host/file", check=False).stderr
    for denial in guest.take_denials():
        assert "container_t:s0:c3,c4" in denial
