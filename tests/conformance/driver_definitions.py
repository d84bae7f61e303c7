"""What Kubernetes' external storage suite is told that each of Orlop's classes can do."""

from harness.objects import DRIVER

_CAPABILITIES = (
    "persistence", "fsGroup", "exec", "snapshotDataSource", "pvcDataSource", "multipods",
    "controllerExpansion", "nodeExpansion", "offlineExpansion", "onlineExpansion",
    "singleNodeVolume", "topology", "capacity", "readWriteOncePod", "multiplePVsSameID",
    "capReadOnlyMany")


def _definition(class_name, volume_type, filesystems, more_capabilities=()):
    return {
        "StorageClass": {"FromExistingClassName": class_name},
        "SnapshotClass": {"FromExistingClassName": "orlop"},
        "InlineVolumes": [{"Attributes": {"type": volume_type, "size": "16Mi"}}],
        "DriverInfo": {
            "Name": DRIVER,
            "Capabilities": dict.fromkeys((*_CAPABILITIES, *more_capabilities), True),
            # Specs ask for the smallest size, whatever they write, and Orlop enforces it.
            "SupportedSizeRange": {"Min": "128Mi"},
            "MaxFileSize": 100 << 20,
            "SupportedFsType": dict.fromkeys(("", *filesystems), {}),
            "SupportedMountOption": {"noatime": {}},
            "TopologyKeys": ["topology.hostpath.csi.orlop/store"],
            "StressTestOptions": {"NumPods": 3, "NumRestarts": 2},
            "VolumeSnapshotStressTestOptions": {"NumPods": 2, "NumSnapshots": 5},
        },
        # The suite's own limits are for a machine that is not emulated.
        "Timeouts": dict.fromkeys(("PodStart", "PodStartShort", "PodDelete"), "15m"),
    }


DEFINITIONS = {
    "orlop": _definition("orlop", "directory", ()),
    "orlop-image": _definition("orlop-image", "image", ("ext4", "xfs"), ["block"]),
}
