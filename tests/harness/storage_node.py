"""An Orlop together with what its kubelet would provide: a Node, a CSINode and mounts."""

import contextlib

from . import objects
from .csi import Driver
from .wait import wait_for

TOPOLOGY_KEY = "topology.hostpath.csi.orlop/store"
CLAIM, PV = "PersistentVolumeClaim", "PersistentVolume"
SNAPSHOT, CONTENT = "VolumeSnapshot", "VolumeSnapshotContent"


def store_of(pv):
    term, = pv["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    expression, = term["matchExpressions"]
    assert expression["key"] == TOPOLOGY_KEY
    return expression["values"][0]


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


def content_name(snapshot):
    return "snapcontent-" + snapshot["metadata"]["uid"]


class StorageNode:
    """`api` owns the Node objects, and is where claims are looked up."""

    def __init__(self, api, orlop):
        self.api, self.orlop, self.name = api, orlop, orlop.node_name
        self.store = orlop.status()["storeId"]
        api.create(objects.node(self.name, labels={TOPOLOGY_KEY: self.store}))
        api.create(objects.csi_node(self.name, self.name, [TOPOLOGY_KEY]))
        orlop.wait_healthy()

    def bound_claim(self, name, **options):
        """Makes a claim that the scheduler gave to this node, and returns its PersistentVolume."""
        self.api.create(objects.claim(name, node=self.name, **options))
        return self.pv_of(name)

    def ready_snapshot(self, name, claim, **options):
        self.api.create(objects.snapshot(name, claim, **options))
        return self.api.wait_ready_to_use(name)

    def pv_of(self, claim, namespace=None):
        return self.api.get(PV, self.api.wait_bound(claim, namespace)["spec"]["volumeName"])

    @contextlib.contextmanager
    def mounted(self, pv):
        with Driver(self.orlop) as driver:
            with driver.mounted(pv["spec"]["csi"]["volumeHandle"]) as folder:
                yield folder

    def write(self, pv, text):
        with self.mounted(pv) as folder:
            (folder / "file").write_text(text)

    def read(self, pv):
        with self.mounted(pv) as folder:
            return (folder / "file").read_text()

    def on_disk(self, folder):
        """The names in one of the store's folders: volumes, snapshots, incoming or trash."""
        return sorted(path.name for path in (self.orlop.state_dir / folder).iterdir())

    def wait_store_empty(self):
        def empty():
            for folder in ("volumes", "snapshots", "incoming", "trash"):
                assert self.on_disk(folder) == [], folder
            return True

        wait_for("the store to be empty", empty)

    def condition(self, kind):
        return condition_of(self.orlop, kind)

    def wait_condition(self, kind, reason):
        """Waits for that condition, and returns it."""
        return wait_for(f"the condition {kind} {reason}", lambda: next(
            (each for each in self.orlop.status()["conditions"]
             if (each["type"], each["reason"]) == (kind, reason)), None))

    def wait_problem(self, kind, reason):
        """Returns the message of a problem, which must not fail the boot check."""
        condition = self.wait_condition(kind, reason)
        assert condition["level"] == "problem"
        # After a start, a problem can show before the last part of Orlop is up.
        wait_for("the boot check to pass beside the problem", lambda: (
            (status := self.orlop.status())["working"]
            and (kind, reason) in [(each["type"], each["reason"])
                                   for each in status["conditions"]]))
        return condition["message"]


def condition_of(orlop, kind):
    """The condition of that type in `orlop status`, or None."""
    return next((each for each in orlop.status()["conditions"] if each["type"] == kind), None)
