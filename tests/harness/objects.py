"""Builders of Kubernetes objects. Each returns a dict for Api.create().

Every builder takes `labels`, `annotations`, `namespace` and other metadata as keywords.
"""

import secrets

DRIVER = "hostpath.csi.orlop"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
SNAPSHOT_GROUP = "snapshot.storage.k8s.io"
GROUP_SNAPSHOT_GROUP = "groupsnapshot.storage.k8s.io"
# The only image of the node tier; no container runs in the cluster tier.
IMAGE = "localhost/busybox:test"


def unique_name(prefix):
    return f"{prefix}-{secrets.token_hex(4)}"


def name_of(obj):
    return obj["metadata"]["name"]


def _present(**fields):
    return {key: value for key, value in fields.items() if value is not None}


def _object(api_version, kind, name, metadata, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata},
            **_present(**fields)}


def storage_class(name, binding="Immediate", reclaim="Delete", parameters=None,
                  provisioner=DRIVER, expandable=True, mount_options=None, **metadata):
    return _object("storage.k8s.io/v1", "StorageClass", name, metadata, provisioner=provisioner,
                   volumeBindingMode=binding, reclaimPolicy=reclaim, parameters=parameters,
                   allowVolumeExpansion=expandable, mountOptions=mount_options)


def claim(name, storage_class="orlop", size="16Mi", access="ReadWriteOnce", mode=None,
          from_snapshot=None, from_claim=None, node=None, spec=None, **metadata):
    """node selects a node as the scheduler would; spec adds or overrides fields."""
    source = None
    if from_snapshot:
        source = {"apiGroup": SNAPSHOT_GROUP, "kind": "VolumeSnapshot", "name": from_snapshot}
    elif from_claim:
        source = {"kind": "PersistentVolumeClaim", "name": from_claim}
    if node:
        metadata["annotations"] = {SELECTED_NODE: node, **metadata.get("annotations", {})}
    return _object("v1", "PersistentVolumeClaim", name, metadata, spec=_present(
        storageClassName=storage_class, accessModes=[access], volumeMode=mode, dataSource=source,
        resources={"requests": {"storage": size}}) | (spec or {}))


def persistent_volume(name, handle, driver=DRIVER, storage_class="", size="16Mi",
                      reclaim="Retain", spec=None, **metadata):
    return _object("v1", "PersistentVolume", name, metadata, spec={
        "csi": {"driver": driver, "volumeHandle": handle}, "storageClassName": storage_class,
        "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"],
        "persistentVolumeReclaimPolicy": reclaim, **(spec or {})})


def snapshot_class(name, driver=DRIVER, policy="Delete", parameters=None, default=False,
                   **metadata):
    if default:
        metadata["annotations"] = {"snapshot.storage.kubernetes.io/is-default-class": "true",
                                   **metadata.get("annotations", {})}
    return _object(f"{SNAPSHOT_GROUP}/v1", "VolumeSnapshotClass", name, metadata, driver=driver,
                   deletionPolicy=policy, parameters=parameters)


def snapshot(name, claim=None, snapshot_class=None, content=None, **metadata):
    """A snapshot of a claim, or of a pre-provisioned content."""
    source = _present(persistentVolumeClaimName=claim, volumeSnapshotContentName=content)
    return _object(f"{SNAPSHOT_GROUP}/v1", "VolumeSnapshot", name, metadata,
                   spec=_present(source=source, volumeSnapshotClassName=snapshot_class))


def snapshot_content(name, handle, snapshot, snapshot_namespace, driver=DRIVER, policy="Retain",
                     spec=None, **metadata):
    """A pre-provisioned content, reserved for the named snapshot."""
    return _object(f"{SNAPSHOT_GROUP}/v1", "VolumeSnapshotContent", name, metadata, spec={
        "driver": driver, "deletionPolicy": policy, "source": {"snapshotHandle": handle},
        "volumeSnapshotRef": {"name": snapshot, "namespace": snapshot_namespace}, **(spec or {})})


def group_class(name, driver=DRIVER, policy="Delete", parameters=None, **metadata):
    return _object(f"{GROUP_SNAPSHOT_GROUP}/v1", "VolumeGroupSnapshotClass", name, metadata,
                   driver=driver, deletionPolicy=policy, parameters=parameters)


def group_snapshot(name, match=None, group_class=None, selector=None, content=None, version="v1",
                   **metadata):
    """A group of the claims with the labels in `match`, or of a selector or a content."""
    source = _present(selector={"matchLabels": match} if match else selector,
                      volumeGroupSnapshotContentName=content)
    return _object(f"{GROUP_SNAPSHOT_GROUP}/{version}", "VolumeGroupSnapshot", name, metadata,
                   spec=_present(source=source, volumeGroupSnapshotClassName=group_class))


def pod(name, claims=(), spec=None, **metadata):
    """A pod for the scheduler to place on a fake node; it goes at once when deleted.

    claims is a list of names, each mounted at /NAME, or a dict from mount path to name.
    """
    if not isinstance(claims, dict):
        claims = {f"/{claim}": claim for claim in claims}
    return _object("v1", "Pod", name, metadata, spec={
        "containers": [{
            "name": "main", "image": IMAGE, "imagePullPolicy": "Never",
            "volumeMounts": [{"name": f"claim-{index}", "mountPath": path}
                             for index, path in enumerate(claims)]}],
        "volumes": [{"name": f"claim-{index}", "persistentVolumeClaim": {"claimName": claim}}
                    for index, claim in enumerate(claims.values())],
        "automountServiceAccountToken": False, "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 0, **(spec or {})})


def node(name, ready=True, **metadata):
    """A Node without a kubelet. It keeps this status until a test changes it."""
    metadata["labels"] = {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux",
                          **metadata.get("labels", {})}
    room = {"cpu": "64", "memory": "256Gi", "pods": "5000"}
    return _object("v1", "Node", name, metadata, status={
        "capacity": room, "allocatable": room,
        "conditions": [{"type": "Ready", "status": str(ready), "reason": "Test"}]})


def csi_node(name, node_id, topology_keys, driver=DRIVER, **metadata):
    """What a kubelet writes once a driver has registered."""
    return _object("storage.k8s.io/v1", "CSINode", name, metadata, spec={
        "drivers": [{"name": driver, "nodeID": node_id, "topologyKeys": list(topology_keys)}]})
