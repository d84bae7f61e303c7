"""A pool in a file, on a root filesystem that is an ext4 with no quotas."""

import re

import pytest
from busy_volume import BusyVolume, snapshot_class, wait_snapshot_error
from record_writer import RecordWriter

from harness import guest_pools, guest_setup, objects
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, Guest, pod
from harness.guest_store import FILE_POOL, FILE_POOL_STORE
from harness.wait import wait_for

MIB = 1 << 20
POOL_MIB = 512
GROWN_MIB = 1024
FILE = f"{FILE_POOL}/pool.img"
CLASSES = guest_pools.classes_of("fast")
SEEN_BY_KUBELET = "/run/seen-by-kubelet"


def set_size(guest, mib):
    guest_pools.configure(guest, pools={"fast": {"path": FILE_POOL, "size": f"{mib}Mi"}})


@pytest.fixture(scope="module")
def guest():
    files = guest_setup.crun_files() | {
        f"{guest_setup.UNITS}/kubelet.service.d/look.conf":
            f"[Service]\nExecStartPre=cp -n /proc/self/mounts {SEEN_BY_KUBELET}\n"}
    with ControlPlane() as control_plane, Guest(control_plane, files=files) as node:
        assert not re.search("quota|project", node.sh("dumpe2fs -h /dev/vda | grep features"))
        set_size(node, POOL_MIB)
        yield node


def check_file(guest, mib):
    """It is read and written directly, and keeps all its space through an fstrim."""
    device, kind = guest.run("findmnt", "-no", "SOURCE,FSTYPE", FILE_POOL_STORE).stdout.split()
    assert kind == "xfs"
    assert guest.run("losetup", "-nO", "BACK-FILE,DIO,LOG-SEC", device).stdout.split() == [
        FILE, "1", "4096"]
    assert guest.run("lsblk", "-bdno", "DISC-MAX", device).stdout.split() == ["0"]
    assert "not supported" in guest.run("fstrim", FILE_POOL_STORE, check=False).stderr
    size, blocks = map(int, guest.run("stat", "-c", "%s %b", FILE).stdout.split())
    assert blocks * 512 >= size == mib * MIB
    assert guest_pools.pool(guest, "fast")["file"] == {"bytes": size, "directIO": True}


def start_writer(guest, api):
    for kind, class_name in CLASSES.items():
        api.create(objects.claim(kind, class_name, "32Mi"))
    writer = RecordWriter(guest, "writer", CLASSES)
    api.create(writer.pod)
    writer.wait_writing(starts=1)
    return writer


def test_it_stops_a_pod_at_its_size_and_the_root_filesystem_does_not(guest, api):
    api.create(objects.claim("pooled", "orlop-fast", "32Mi"))
    api.create(objects.claim("plain", "orlop", "32Mi"))
    api.create(pod("filler", ["pooled", "plain"]))
    fill = "dd if=/dev/zero of=/{}/file bs=1M count=48 conv=fsync"
    guest.exec(api, "filler", fill.format("plain"))
    refused = guest.exec(api, "filler", fill.format("pooled"), check=False)
    assert re.search("No space left on device|Disk quota exceeded", refused.stderr), refused
    assert 30 * MIB <= int(guest.exec(api, "filler", "stat -c %s /pooled/file").stdout) <= 32 * MIB

    assert guest_pools.pool(guest, "fast")["limitsEnforced"]
    assert not guest_pools.pool(guest, "default")["limitsEnforced"]
    notices = guest_pools.conditions(guest, "notice")
    assert "pool in a file" in notices["default", "Limits", "NotEnforced"]
    check_file(guest, POOL_MIB)


def test_a_pause_that_is_refused_on_the_root_filesystem_names_it(guest, api):
    BusyVolume(guest, api, "directory")
    api.create(objects.snapshot("hasty", "data", snapshot_class(api, maxPause="1ms")))
    message = wait_snapshot_error(api, "hasty")
    assert "were not paused" in message and "pool in a file" in message, message


def test_it_grows_under_a_running_pod(guest, api):
    writer = start_writer(guest, api)
    large = api.create(objects.claim("large", "orlop-fast", f"{POOL_MIB + 64}Mi",
                                     node=guest.node_name))
    api.wait_event(large, "ProvisioningFailed", TIMEOUT)

    set_size(guest, GROWN_MIB)
    check_file(guest, GROWN_MIB)
    # A refused claim has lost its node, and gets it again with a pod.
    api.create(pod("filler", ["large"]))
    guest.exec(api, "filler", f"fallocate -l {POOL_MIB + 32}M /large/file")
    writer.wait_writing(starts=1)


def test_a_reboot_under_a_pod_leaves_it_clean_and_mounts_it_before_the_kubelet(guest, api):
    writer = start_writer(guest, api)
    mib = guest_pools.pool(guest, "fast")["file"]["bytes"] // MIB
    guest.reboot()
    assert f" {FILE_POOL_STORE} xfs " in guest.read(SEEN_BY_KUBELET).decode()
    writer.wait_writing(starts=2)
    # The pool, the image in it and the root filesystem.
    log = guest.sh("dmesg | grep -E 'XFS|EXT4-fs'")
    assert "Ending clean mount" in log and "recovery" not in log, log
    check_file(guest, mib)

    guest.cut_power()
    guest.boot()
    assert f" {FILE_POOL_STORE} xfs " in guest.read(SEEN_BY_KUBELET).decode()
    assert re.search("XFS.*Starting recovery", guest.sh("dmesg")), "a dirty log would not show"
    guest.wait_orlop_healthy()


def test_it_is_unmounted_when_orlop_stops_and_no_pod_uses_it(guest, api):
    guest.run("systemctl", "stop", "orlop")
    assert FILE_POOL not in guest.read("/proc/1/mounts").decode()
    wait_for("the loop device to go", lambda: guest.run("losetup", "--all").stdout == "")
    guest.run("xfs_repair", "-n", "-f", FILE)
    guest.run("systemctl", "start", "orlop")
    guest.wait_orlop_healthy()
