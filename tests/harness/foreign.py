"""Objects of other drivers and workloads, as their own controllers would leave them."""

from . import objects

PROVISIONER = "volume.kubernetes.io/storage-provisioner"
BOUND = {"phase": "Bound", "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "16Mi"}}


def foreign_claim(api, name, storage_class, driver, **metadata):
    """Makes a claim and its volume, and binds them without Kubernetes' binder."""
    claim = objects.claim(name, storage_class, **metadata)
    claim["metadata"].setdefault("annotations", {})[PROVISIONER] = driver
    uid = api.create(claim)["metadata"]["uid"]
    volume = objects.persistent_volume(f"pvc-{uid}", f"handle-{uid}", driver, storage_class)
    volume["spec"]["claimRef"] = {"namespace": api.namespace, "name": name, "uid": uid}
    api.create(volume)
    api.patch("PersistentVolumeClaim", name, {
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": f"pvc-{uid}"}})
    api.patch_status("PersistentVolumeClaim", name, BOUND)


def foreign_deployment(name):
    labels = {"app": name}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": labels}, "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "app", "image": "app:1"}]}}}}
