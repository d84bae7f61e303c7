"""Orlop's store inside a guest: the filesystem under it, and what it holds."""

import re

from .guest import TIMEOUT
from .objects import DRIVER
from .wait import wait_for

STATE_DIR = "/var/lib/orlop"
# While this exists, Orlop takes an empty STATE_DIR for a missing disk.
STORE_MARKERS = f"/var/lib/kubelet/plugins/{DRIVER}/store-*.json /var/lib/orlop-marker"

# Where tests put their pools: one in a file on the root filesystem, and one on a second disk.
POOLS_CONFIG = "/etc/orlop/config.d/pools.yaml"
FILE_POOL = "/var/lib/orlop-fast"
FILE_POOL_STORE = f"{FILE_POOL}/mnt"
DISK_POOL = "/mnt/big/orlop"

# name: (type, options of mkfs, mount options, command to run once it is mounted)
FILESYSTEMS = {
    "ext4": ("ext4", "-F -O project,quota -E lazy_itable_init=0", "prjquota", ":"),
    "ext4-noquota": ("ext4", "-F -E lazy_itable_init=0", "defaults", ":"),
    "xfs": ("xfs", "-f -m reflink=1", "prjquota", ":"),
    "btrfs": ("btrfs", "-f", "defaults", f"btrfs quota enable {STATE_DIR}"),
}


def make_store(guest, filesystem, before_start=":"):
    """Starts Orlop afresh on the guest's first blank disk, which is formatted as one of
    FILESYSTEMS and listed in /etc/fstab. No pod may be using a volume. before_start is a shell
    command to run once the disk is mounted."""
    kind, mkfs_options, mount_options, finish = FILESYSTEMS[filesystem]
    disk = guest.disks[0]
    guest.sh(f"""
        systemctl stop orlop
        if mountpoint -q {STATE_DIR}; then umount {STATE_DIR}; fi
        rm -rf {STATE_DIR} {STORE_MARKERS} {POOLS_CONFIG} {FILE_POOL}
        mkdir {STATE_DIR}
        wipefs -qa {disk}
        mkfs.{kind} -q {mkfs_options} {disk}
        udevadm settle
        echo {disk} {STATE_DIR} {kind} {mount_options},nofail 0 0 >/etc/fstab
        systemctl daemon-reload
        systemctl start var-lib-orlop.mount
        {finish}
        {before_start}
        sync
        systemctl start orlop""")
    guest.wait_orlop_healthy()


def data_of(api, claim):
    """The path of a claim's directory or image, once the claim is bound."""
    name = api.wait_bound(claim, timeout=TIMEOUT)["spec"]["volumeName"]
    handle = api.get("PersistentVolume", name)["spec"]["csi"]["volumeHandle"]
    return f"{STATE_DIR}/volumes/{handle}/data"


def stores(guest):
    """The directory of each pool's store."""
    return [STATE_DIR, *guest.sh('for path; do [ ! -d "$path/volumes" ] || echo "$path"; done',
                                 FILE_POOL_STORE, DISK_POOL).split()]


def stored_items(guest, store=STATE_DIR):
    """The paths of all volumes and snapshots, whole, unfinished or in the trash."""
    return guest.sh(f"cd {store}; find volumes snapshots incoming trash -mindepth 1 "
                    "-maxdepth 1").split()


def leftovers(guest):
    """The items of all pools, and the loop devices and mounts of volumes in the whole guest."""
    mounts = guest.read("/proc/1/mounts").decode().splitlines()
    loops = guest.run("losetup", "--all").stdout.splitlines()
    return ([f"{store}/{item}" for store in stores(guest) for item in stored_items(guest, store)]
            + [line for line in loops if not line.endswith(f"({FILE_POOL}/pool.img)")]
            + [line for line in mounts if re.search("kubernetes.io[~/]csi", line)])


def delete_everything(guest, api):
    """Deletes a namespace's pods, groups, snapshots and claims as a user would, and waits until
    they, their volumes and their contents are gone. Then erases what is kept of them for an undo,
    which must leave nothing."""
    __tracebackhide__ = True
    kinds = ("Pod", "VolumeGroupSnapshot", "VolumeSnapshot", "PersistentVolumeClaim")
    for kind in kinds:
        api.request("DELETE", api.path(kind))
    for kind in (*kinds, "VolumeGroupSnapshotContent", "VolumeSnapshotContent", "PersistentVolume"):
        for obj in api.list(kind):
            api.wait_gone(kind, obj["metadata"]["name"], timeout=TIMEOUT)

    def empty():
        for kind in ("volume", "snapshot"):
            for item in guest.orlop_json(kind, "list", "--deleted")[f"{kind}s"]:
                # It may have gone with another since it was listed.
                guest.run("orlop", kind, "delete", "--deleted", item["id"], "--yes", check=False)
        for store in stores(guest):
            assert guest.sh('[ ! -d "$1" ] || ls -A "$1"', f"{store}/deleted") == ""
        assert leftovers(guest) == []
        return True

    wait_for("the node to be clear", empty, TIMEOUT, interval=1)
