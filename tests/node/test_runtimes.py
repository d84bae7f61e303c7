"""What becomes of a mount's flags under each container runtime, and which pods are paused."""

import pytest

from harness import objects
from harness.guest import RUNTIMES, TIMEOUT, pod

# Each claim has a class of its name, and each pod mounts it at /NAME.
CLASSES = {"ro-directory": ("directory", ["ro"]), "ro-image": ("image", ["ro"]),
           "flags": ("directory", ["noexec", "nosymfollow", "noatime", "nodiratime"])}
KEPT_FLAGS = {"noatime", "nodiratime"}
CLEARED_FLAGS = {"nosuid", "nodev", "noexec", "nosymfollow"}


@pytest.fixture(scope="module")
def api(guest):
    """A pod for each runtime, of that name, and the pod "reader". They end with the guest."""
    api = guest.control_plane.new_namespace()
    guest.offer_runtimes()
    for name, (kind, options) in CLASSES.items():
        api.create(objects.storage_class(name, parameters={"type": kind}, mount_options=options))
        api.create(objects.claim(name, name))
    api.create(objects.claim("read-only-claim", "flags"))
    for name in (*CLASSES, "read-only-claim"):
        api.wait_bound(name, timeout=TIMEOUT)

    for runtime in RUNTIMES:
        each = pod(runtime, ["read-only-claim", "flags", "ro-directory", "ro-image"],
                   runtime=runtime)
        each["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = True
        each["spec"]["containers"][0]["volumeMounts"].append(
            {"name": "claim-1", "mountPath": "/read-only-mount", "readOnly": True})
        api.create(each)
    reader = pod("reader", ["ro-directory"], runtime="crun")
    reader["spec"]["volumes"][0]["persistentVolumeClaim"]["readOnly"] = True
    api.create(reader)
    return api


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_what_is_read_only(guest, api, runtime):
    refused = guest.exec(api, runtime, """
        for path in /flags /ro-directory /ro-image /read-only-claim /read-only-mount; do
            touch $path/file 2>&1 || true
        done""").stdout.splitlines()
    read_only = ["ro-directory"] if runtime == "runc" else []
    read_only += ["ro-image", "read-only-claim", "read-only-mount"]
    assert refused == [f"touch: /{name}/file: Read-only file system" for name in read_only]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_which_flags_reach_the_container(guest, api, runtime):
    """The table in docs/mounts.md."""
    lines = guest.exec(api, runtime, "cat /proc/self/mountinfo").stdout.splitlines()
    flags = {fields[4]: set(fields[5].split(",")) for fields in map(str.split, lines)}
    assert flags["/flags"] == {"rw"} | KEPT_FLAGS | (CLEARED_FLAGS if runtime == "runc" else set())
    assert flags["/read-only-claim"] == flags["/read-only-mount"] == {"ro"} | KEPT_FLAGS


def test_only_a_pod_whose_claim_is_read_only_is_not_paused(guest, api):
    """Orlop refuses to pause a pod that is frozen already, which shows whom it means to pause."""
    def freeze(name, state):
        uid = api.get("Pod", name)["metadata"]["uid"].replace("-", "_")
        guest.sh('echo "$2" | tee /sys/fs/cgroup/kubepods.slice/*/*-pod"$1".slice/cgroup.freeze',
                 uid, state)

    for name in (*RUNTIMES, "reader"):
        guest.wait_running(api, name)
    # A file that is open for writing calls for a pause.
    guest.exec(api, "current-runc", """
        echo written >/ro-directory/log
        sleep 1000000 </dev/null >>/ro-directory/log 2>&1 &""")
    guest.run("systemctl", "restart", "orlop")
    freeze("reader", 1)
    freeze("runc", 1)
    api.create(objects.snapshot_class("patient", parameters={"maxPause": "10m"}))
    api.create(objects.snapshot("busy", "ro-directory", "patient"))
    failed = api.wait("VolumeSnapshot", "busy", "fail",
                      lambda snapshot: snapshot["status"]["error"], timeout=TIMEOUT)
    assert "another program has frozen" in failed["status"]["error"]["message"]

    freeze("runc", 0)
    api.wait_ready_to_use("busy", timeout=TIMEOUT)
    freeze("reader", 0)
    assert guest.sh("cat /var/lib/orlop/snapshots/*/data/log") == "written\n"


def test_a_read_only_image_has_snapshots_and_no_fault(guest, api):
    guest.wait_running(api, "crun")
    api.create(objects.snapshot("of-image", "ro-image"))
    api.wait_ready_to_use("of-image", timeout=TIMEOUT)
    guest.wait_orlop_healthy()
