"""Size limits, expansion and reboots on each filesystem, and a data disk that goes missing."""

import pytest

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.guest_store import STATE_DIR, stored_items
from harness.wait import wait_for

MIB = 1 << 20
# claim: (class, size in MiB, volume mode). An XFS cannot be smaller than 300 MiB.
CLAIMS = {
    "directory": ("orlop", 64, "Filesystem"),
    "ext4-image": ("orlop-image", 64, "Filesystem"),
    "xfs-image": ("xfs-image", 320, "Filesystem"),
    "block": ("orlop-image", 64, "Block"),
}
FOLDERS = [name for name, (_, _, mode) in CLAIMS.items() if mode == "Filesystem"]
DEVICE = "/dev/block"
GROWTH_MIB = 128
FULL = ("No space left on device", "Disk quota exceeded")
# How much more than its size a volume may hold, where its metadata takes less than was allowed for.
SURPLUS_MIB = {"directory": 1, "ext4-image": 32, "xfs-image": 64, "block": 0}
# Each folder holds another file of 1 MiB.
OTHER_MIB = 2
# Each prints the bytes held and what dd said. Emulated writes are slow, so only the last stretch
# before the limit is written.
FILL_FUNCTIONS = """
fill_file() { # path, bytes that must fit, MiB to write after them
    touch $1
    held=$(stat -c %s $1)
    [ $held -ge $2 ] || fallocate -o $held -l $(($2 - held)) $1
    said=$(dd if=/dev/zero bs=1M count=$3 conv=fsync 2>&1 >>$1 || true)
    echo $(stat -c %s $1) $said
}
fill_device() { # path, the first MiB past its end
    said=$(dd if=/dev/zero of=$1 bs=1M seek=$(($2 - 1)) count=2 conv=notrunc 2>&1 || true)
    echo $(blockdev --getsize64 $1) $said
}
"""


def test_limits_hold_grow_and_survive_a_reboot(guest, filesystem, api):
    api.apply(objects.storage_class("xfs-image", "WaitForFirstConsumer", parameters={
        "type": "image", "csi.storage.k8s.io/fstype": "xfs"}))
    for name, (class_name, size_mib, mode) in CLAIMS.items():
        api.create(objects.claim(name, class_name, f"{size_mib}Mi", mode=mode))
    api.create(pod("filler", FOLDERS, devices={DEVICE: "block"}))
    container = guest.wait_running(api, "filler")
    guest.exec(api, "filler", f"""
        head -c {MIB} /dev/urandom >/tmp/data
        for folder in {' '.join(FOLDERS)}; do cp /tmp/data /$folder/data; done""")
    check_limits(guest, api, growth_mib=0)

    expand(guest, api)
    check_limits(guest, api, GROWTH_MIB)
    assert guest.wait_running(api, "filler") == container, "the pod was restarted"

    # The device's last MiB exists only since the expansion.
    last_mib = CLAIMS["block"][1] + GROWTH_MIB - 1
    expected = guest.exec(api, "filler", f"""
        dd if=/tmp/data of={DEVICE} bs=1M seek={last_mib} conv=fsync,notrunc
        md5sum </tmp/data""").stdout
    guest.reboot()
    found = guest.exec(api, "filler", f"""
        for folder in {' '.join(FOLDERS)}; do md5sum </$folder/data; done
        dd if={DEVICE} bs=1M skip={last_mib} | md5sum""").stdout
    assert found == expected * len(CLAIMS)
    check_limits(guest, api, GROWTH_MIB)


def check_limits(guest, api, growth_mib):
    """Fills each volume, which must take its size and then refuse to be written."""
    script = FILL_FUNCTIONS
    for name, (_, size_mib, mode) in CLAIMS.items():
        limit_mib = size_mib + growth_mib
        script += (f"fill_device {DEVICE} {limit_mib}\n" if mode == "Block" else
                   f"fill_file /{name}/filler {(limit_mib - OTHER_MIB) * MIB} "
                   f"{SURPLUS_MIB[name] + 8}\n")
    lines = guest.exec(api, "filler", script).stdout.splitlines()
    for (name, (_, size_mib, _)), line in zip(CLAIMS.items(), lines, strict=True):
        taken, complaint = line.split(" ", 1)
        assert any(text in complaint for text in FULL), f"{name}: {line}"
        least = -OTHER_MIB if name in FOLDERS else 0
        assert least <= int(taken) / MIB - size_mib - growth_mib <= SURPLUS_MIB[name], name


def expand(guest, api):
    sizes = {name: f"{size_mib + GROWTH_MIB}Mi" for name, (_, size_mib, _) in CLAIMS.items()}
    for name, size in sizes.items():
        api.patch("PersistentVolumeClaim", name,
                  {"spec": {"resources": {"requests": {"storage": size}}}})
    for name, size in sizes.items():
        api.wait("PersistentVolumeClaim", name, f"have {size}",
                 lambda claim: claim["status"]["capacity"]["storage"] == size, timeout=TIMEOUT)


@pytest.mark.parametrize("filesystem", ["ext4-noquota"], indirect=True)
def test_a_missing_data_disk_gives_no_empty_store_and_no_empty_volume(guest, filesystem, api):
    classes = {"directory": "orlop", "image": "orlop-image"}
    for name, class_name in classes.items():
        api.create(objects.claim(name, class_name, "64Mi"))
    api.create(pod("keeper", list(classes)))
    guest.exec(api, "keeper", "echo precious | tee /directory/data /image/data")
    items = sorted(stored_items(guest))
    fstab = guest.read("/etc/fstab").decode()

    # With the disk in fstab, systemd holds Orlop back.
    guest.write("/etc/fstab", fstab.replace("nofail", "nofail,x-systemd.device-timeout=1s"))
    guest.shut_down()
    since = guest.control_plane.now()
    guest.boot(disks=False)
    assert guest.unit_properties("orlop", "ActiveState") == {"ActiveState": "inactive"}
    wait_for("the kubelet to give up a mount", lambda: [
        event for event in api.events(api.get("Pod", "keeper"), "FailedMount")
        if event["lastTimestamp"][:19] >= since[:19]], TIMEOUT)
    check_nothing_was_made_up(guest)

    # Started by hand it refuses too, whether or not fstab still tells of the disk.
    for text in (fstab, ""):
        guest.write("/etc/fstab", text)
        result = guest.run("timeout", "60", "orlop", "run", check=False)
        assert result.returncode in (1, 2) and STATE_DIR in result.stderr, result
        assert "mount" in result.stderr
        check_nothing_was_made_up(guest)

    guest.write("/etc/fstab", fstab)
    guest.reboot()
    assert guest.exec(api, "keeper", "cat /directory/data /image/data").stdout == "precious\n" * 2
    assert sorted(stored_items(guest)) == items


def check_nothing_was_made_up(guest):
    assert guest.run("ls", "-A", STATE_DIR).stdout == ""
    assert guest.run("ctr", "--namespace", "k8s.io", "tasks", "list", "--quiet").stdout == ""
