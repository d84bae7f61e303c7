"""What tells Orlop that the cluster has another snapshot controller."""

from .storage_node import condition_of
from .wait import wait_for


def deployment(name, container="main", image="registry.example/app:1", replicas=1, account=None):
    labels = {"app": name}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": {
        "replicas": replicas, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels},
                     "spec": {"serviceAccountName": account,
                              "containers": [{"name": container, "image": image}]}}}}


def set_available(api, name, count):
    api.patch_status("Deployment", name,
                     {"replicas": 1, "readyReplicas": count, "availableReplicas": count})


def wait_reason(orlop, reason):
    def probe():
        condition = condition_of(orlop, "SnapshotController")
        assert condition["reason"] == reason, condition
        return condition

    return wait_for(f"the snapshot controller to be {reason}", probe)
