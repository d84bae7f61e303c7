"""Claims as the local-path provisioner makes them, and their migration."""

from . import objects
from .storage_node import CLAIM, PV
from .trees import RandomTree, assert_same, describe

STATE = "migration.orlop/state"


def local_path_claim(site, name, folder, node=None, size="16Mi", storage_class="local-path",
                     reclaim="Delete", spec=None):
    """As the local-path provisioner leaves it. Returns the PersistentVolume's name."""
    api, pv = site.api, objects.unique_name("pvc")
    folder.mkdir()
    RandomTree(folder, 1).grow(30)
    affinity = {"required": {"nodeSelectorTerms": [{"matchExpressions": [
        {"key": "kubernetes.io/hostname", "operator": "In",
         "values": [node or site.orlop.node_name]}]}]}}
    api.create(objects.persistent_volume(
        pv, None, storage_class=storage_class, size=size, reclaim=reclaim,
        annotations={"pv.kubernetes.io/provisioned-by": "rancher.io/local-path"},
        spec={"csi": None, "hostPath": {"path": str(folder)}, "nodeAffinity": affinity,
              **(spec or {})}))
    api.create(objects.claim(name, storage_class, size, spec={"volumeName": pv},
                             labels={"app": "db"}, annotations={"note": "kept"}, node="elsewhere"))
    api.wait_bound(name)
    return pv


def migrate(site, name, *flags, **options):
    return site.volume("migrate", f"{site.api.namespace}/{name}", *flags, **options)


def assert_migrated(site, name, old_pv, folder, storage_class="orlop"):
    claim = site.api.get(CLAIM, name)
    assert claim["status"]["phase"] == "Bound"
    assert claim["spec"]["storageClassName"] == storage_class
    assert claim["metadata"]["labels"] == {"app": "db"}
    assert claim["metadata"]["annotations"]["note"] == "kept"
    assert objects.SELECTED_NODE not in claim["metadata"]["annotations"]
    assert_same(describe(folder), site.describe(site.volume_of(name)))
    old = site.api.get(PV, old_pv)
    assert old["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert old["metadata"]["labels"][STATE] == "done"
