"""A node that has nothing of Orlop's but the .deb, from first boot to the last deletion.

Booting is slow, so this is one story on one guest.
"""

import re

from harness import objects
from harness.api import ALL_NAMESPACES
from harness.guest import FS_GROUP, TIMEOUT, USER, pod
from harness.guest_setup import ADMIN_USER
from harness.guest_store import STATE_DIR, delete_everything

DATA_MIB = 16
GROWN = "128Mi"
# Each pod has a claim of either class, mounted at a directory of the class's name.
CLASSES = ("orlop", "orlop-image")
PODS = ("writer", "reader")


def test_first_boot(guest):
    api = guest.control_plane.new_namespace()
    check_started_by_systemd(guest)
    empty_store_kib = store_kib(guest)

    written = write_as_non_root(guest, api)
    take_snapshots(api)
    # The restored claims must hold what was there at the snapshot, not what came later.
    guest.exec(api, "writer", "echo later | tee /orlop/later /orlop-image/later; sync")
    start_pod(api, "reader", restore=True)
    assert contents(guest, api, "reader") == written
    guest.exec(api, "reader", "echo own | tee /orlop/own /orlop-image/own; sync")
    before = {name: contents(guest, api, name) for name in PODS}
    assert before["writer"] != before["reader"]

    expand_mounted_claims(guest, api)
    restart_orlop(guest, api, before)

    guest.reboot()
    assert {name: contents(guest, api, name) for name in PODS} == before
    guest.wait_orlop_healthy()
    check_started_by_systemd(guest)
    # The kubelet has now mounted the grown volumes, and must have found nothing left to do.
    for class_name in CLASSES:
        check_expanded(api, f"writer-{class_name}")

    # Two volumes and a snapshot of each class hold the data.
    assert store_kib(guest) - empty_store_kib >= 3 * len(CLASSES) * DATA_MIB * 1024
    free_before = free_kib(guest)
    delete_everything(guest, api)
    assert store_kib(guest) - empty_store_kib < 256
    assert free_kib(guest) - free_before >= 3 * len(CLASSES) * DATA_MIB * 1024
    for kind in ("PersistentVolumeClaim", "PersistentVolume", "VolumeSnapshot",
                 "VolumeSnapshotContent", "VolumeAttachment", "Pod"):
        assert api.list(kind, ALL_NAMESPACES) == []

    check_no_storage_container_ran(guest, api)


def check_started_by_systemd(guest):
    """Orlop was ready before the kubelet started, and has not had to be restarted."""
    orlop = guest.unit_properties("orlop", "Type", "SubState", "NRestarts",
                                  "ActiveEnterTimestampMonotonic")
    kubelet = guest.unit_properties("kubelet", "ExecMainStartTimestampMonotonic")
    assert (orlop["Type"], orlop["SubState"], orlop["NRestarts"]) == ("notify", "running", "0")
    assert (0 < int(orlop["ActiveEnterTimestampMonotonic"])
            <= int(kubelet["ExecMainStartTimestampMonotonic"]))


def start_pod(api, name, restore=False):
    for class_name in CLASSES:
        api.create(objects.claim(f"{name}-{class_name}", class_name, "64Mi",
                                 from_snapshot=class_name if restore else None))
    api.create(pod(name, {f"/{class_name}": f"{name}-{class_name}" for class_name in CLASSES}))


def write_as_non_root(guest, api):
    start_pod(api, "writer")
    lines = guest.exec(api, "writer", f"""
        id -u
        for folder in /orlop /orlop-image; do
            echo "holds [$(ls -A $folder)]"
            mkdir $folder/folder
            head -c {DATA_MIB << 20} /dev/urandom >$folder/folder/data
            stat -c '%u:%g %s' $folder/folder/data
        done""").stdout.splitlines()
    assert lines == [str(USER), *["holds []", f"{USER}:{FS_GROUP} {DATA_MIB << 20}"] * len(CLASSES)]
    written = contents(guest, api, "writer")
    assert sorted(written) == sorted(f"/{class_name}/folder/data" for class_name in CLASSES)
    return written


def take_snapshots(api):
    for class_name in CLASSES:
        api.create(objects.snapshot(class_name, f"writer-{class_name}"))
    for class_name in CLASSES:
        api.wait_ready_to_use(class_name, timeout=TIMEOUT)


def expand_mounted_claims(guest, api):
    claims = [f"writer-{class_name}" for class_name in CLASSES]
    for name in claims:
        api.patch("PersistentVolumeClaim", name,
                  {"spec": {"resources": {"requests": {"storage": GROWN}}}})
    for name in claims:
        api.wait("PersistentVolumeClaim", name, "grow",
                 lambda claim: claim["status"]["capacity"]["storage"] == GROWN, timeout=TIMEOUT)
        check_expanded(api, name)
    guest.exec(api, "writer", "fallocate -l 100M /orlop-image/room; rm /orlop-image/room")


def check_expanded(api, name):
    claim = api.get("PersistentVolumeClaim", name)
    assert claim["status"] == {"phase": "Bound", "accessModes": ["ReadWriteOnce"],
                               "capacity": {"storage": GROWN},
                               "allocatedResources": {"storage": GROWN}}
    volume = api.get("PersistentVolume", claim["spec"]["volumeName"])
    assert volume["spec"]["capacity"] == {"storage": GROWN}


def restart_orlop(guest, api, expected):
    """Pods keep their volumes while Orlop is away."""
    guest.run("systemctl", "stop", "orlop")
    assert guest.unit_properties("orlop", "Result") == {"Result": "success"}
    assert contents(guest, api, "writer") == expected["writer"]
    guest.run("systemctl", "start", "orlop")


def contents(guest, api, pod_name):
    """The checksum of each file in the pod's volumes, by path."""
    output = guest.exec(api, pod_name, "find /orlop /orlop-image -type f | xargs md5sum").stdout
    return {path: checksum for checksum, path in map(str.split, output.splitlines())}


def store_kib(guest):
    return int(guest.run("du", "-sk", STATE_DIR).stdout.split()[0])


def free_kib(guest):
    return int(guest.sh('sync; df -k --output=avail "$1"', STATE_DIR).split()[1])


def check_no_storage_container_ran(guest, api):
    started = re.findall(r"RunPodSandbox for &PodSandboxMetadata\{Name:([^,]+),",
                         guest.journal("containerd"))
    assert set(started) == set(PODS)
    # No controller runs here that would turn a workload into pods, so look for those too.
    for kind in ("DaemonSet", "Deployment", "StatefulSet", "ReplicaSet", "Job"):
        assert api.list(kind, ALL_NAMESPACES) == []
    writes = guest.control_plane.writes(ADMIN_USER)
    assert writes and not [line for line in writes if "/pods" in line]
