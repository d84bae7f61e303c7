"""Pods with `hostUsers: false`, whose volumes the runtime mounts with mapped ids."""

from pathlib import Path

import pytest
from busy_volume import snapshot_class

from harness import guest_setup, objects
from harness.control_plane import ControlPlane
from harness.guest import FS_GROUP, TIMEOUT, USER, Guest, pod
from harness.guest_store import STATE_DIR
from harness.paths import ROOT
from harness.process import run
from harness.shares import SHARE_DRIVER, Offer
from harness.wait import wait_for

DATA_DISK_MIB = 4096
# Each pod has a claim of either class, mounted at a directory of the class's name.
CLASSES = ("orlop", "orlop-image")
# The log "first" is never behind "second", and at most one line ahead.
WRITE = """
    cd /{0}
    echo text >own
    (exec 3>first 4>second; while :; do echo >&3; echo >&4; sleep 0.1; done) &"""


@pytest.fixture(scope="module")
def guest():
    """As in conftest.py, with containerd 2, a network for pods, and shares."""
    programs = Path(run(ROOT / "tools/unpack-containerd", timeout=TIMEOUT).stdout.strip())
    files = {**{f"/usr/bin/{program.name}": program for program in programs.iterdir()},
             **guest_setup.pod_network_files(),
             "/etc/orlop/config.d/shares.yaml": "sharedResource: true\n"}
    with ControlPlane() as control_plane, Guest(control_plane, [DATA_DISK_MIB], files) as node:
        node.wait_orlop_healthy()
        node.offer_runtimes()
        yield node


def isolated_pod(name, claims=(), **options):
    return pod(name, claims, runtime="current-runc",
               spec={"hostUsers": False, "hostNetwork": False}, **options)


def start_pod(guest, api, name, restore=False, **options):
    """Returns the node's id for the pod's root."""
    for class_name in CLASSES:
        api.create(objects.claim(f"{name}-{class_name}", class_name,
                                 from_snapshot=class_name if restore else None))
    api.create(isolated_pod(name, {f"/{each}": f"{name}-{each}" for each in CLASSES}, **options))
    inside, outside, _ = map(int, guest.exec(api, name, "cat /proc/self/uid_map").stdout.split())
    assert inside == 0 and outside >= 65536
    return outside


def owners(guest, api, pod_name, file):
    """The file's owner in either volume: as the pod sees it, and then as the node does."""
    uid = api.get("Pod", pod_name)["metadata"]["uid"]
    seen = guest.exec(api, pod_name, f"stat -c %u:%g /orlop/{file} /orlop-image/{file}").stdout
    stored = guest.sh(f"stat -c %u:%g /var/lib/kubelet/pods/{uid}/volumes/*/*/mount/{file}")
    return (seen + stored).split()


def test_files_keep_their_owners_through_a_snapshot_in_use(guest, filesystem, api):
    first_id = start_pod(guest, api, "writer", script="\n".join(map(WRITE.format, CLASSES)))
    guest.exec(api, "writer", "until test -s /orlop/second -a -s /orlop-image/second; do "
                              "sleep 0.2; done")
    assert owners(guest, api, "writer", ".") == [f"0:{FS_GROUP}"] * 4
    assert owners(guest, api, "writer", "own") == [f"{USER}:{FS_GROUP}"] * 4

    patient = snapshot_class(api, maxPause="5m")
    for class_name in CLASSES:
        api.create(objects.snapshot(class_name, f"writer-{class_name}", patient))
        api.wait_ready_to_use(class_name, timeout=TIMEOUT)
    assert guest.sh(f"stat -c %u:%g {STATE_DIR}/snapshots/*/data/own") == f"{USER}:{FS_GROUP}\n"

    # Another user, in another range of the node's ids, gets at the files through its fsGroup.
    assert start_pod(guest, api, "restored", restore=True, user=0, fs_group=3000) != first_id
    assert owners(guest, api, "restored", "own") == [f"{USER}:3000"] * 4
    for class_name in CLASSES:
        text, first, second = guest.exec(api, "restored", f"""
            cd /{class_name}; cat own; wc -l <first; wc -l <second
            echo more >>own; touch roots; chown 7:8 own""").stdout.split()
        assert text == "text" and 0 < int(second) <= int(first) <= int(second) + 1
    assert owners(guest, api, "restored", "roots") == ["0:3000"] * 4
    assert owners(guest, api, "restored", "own") == ["7:8"] * 4
    assert api.get("Pod", "writer")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_a_shared_secret_needs_a_kernel_that_maps_ids_on_tmpfs(guest, api):
    api.wait("CSINode", guest.node_name, "have the driver", lambda node: SHARE_DRIVER in [
        driver["name"] for driver in node["spec"]["drivers"] or []], timeout=TIMEOUT)
    offer = Offer(guest.control_plane.new_namespace("owner"), api, {"key": "value"})
    readers = {"usual": pod("usual", runtime="current-runc"), "isolated": isolated_pod("isolated")}
    for name, reader in readers.items():
        reader["spec"]["volumes"].append({"name": "share", "csi": {
            "driver": SHARE_DRIVER, "readOnly": True, "volumeAttributes": offer.attributes}})
        reader["spec"]["containers"][0]["volumeMounts"].append(
            {"name": "share", "mountPath": "/share"})
        readers[name] = api.create(reader)

    def check_reads_only(name):
        assert guest.exec(api, name, "cat /share/key").stdout == "value"
        assert "Read-only" in guest.exec(api, name, "touch /share/new", check=False).stderr

    check_reads_only("usual")
    kernel = tuple(map(int, guest.sh("uname -r").split(".")[:2]))
    if kernel >= (6, 3):
        check_reads_only("isolated")
    else:
        failure, *_ = wait_for("the reason", lambda: api.events(readers["isolated"], "Failed"),
                               TIMEOUT)
        assert "MOUNT_ATTR_IDMAP" in failure["message"] and "/share/mount" in failure["message"]
