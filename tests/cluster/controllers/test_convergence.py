"""Random creates, deletes, failures and kills must end with the disk and the objects in agreement.

SEEDS=N runs N seeds.
"""

import os
import random
import time

import pytest

from harness import objects
from harness.api import ignoring
from harness.other_driver import CLAIM_FINALIZER
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name, finalizers, store_of
from harness.wait import wait_for

ACTIONS = 150


class Chaos:
    def __init__(self, seed, api, nodes, storage_class, bad_class):
        self.chance, self.api, self.nodes = random.Random(seed), api, nodes
        self.storage_class, self.bad_class = storage_class, bad_class

    def name(self, prefix):
        """Few names, so that they are reused and often name something absent or going."""
        return f"{prefix}-{self.chance.randrange(8)}"

    def claim(self, **source):
        placed = self.chance.random() < 0.5
        self.api.create(objects.claim(
            self.name("claim"), "orlop" if placed else self.storage_class,
            node=self.chance.choice(self.nodes).name if placed else None, **source))

    def restore(self):
        self.claim(from_snapshot=self.name("snapshot"))

    def clone(self):
        self.claim(from_claim=self.name("claim"))

    def snapshot(self, snapshot_class=None):
        self.api.create(objects.snapshot(self.name("snapshot"), self.name("claim"), snapshot_class))

    def failing_snapshot(self):
        self.snapshot(self.bad_class)

    def delete_claim(self):
        self.api.delete(CLAIM, self.name("claim"))

    def delete_snapshot(self):
        self.api.delete(SNAPSHOT, self.name("snapshot"))

    def delete_content(self):
        snapshot = self.api.get(SNAPSHOT, self.name("snapshot"))
        self.api.delete(CONTENT, content_name(snapshot))

    def kill(self):
        orlop = self.chance.choice(self.nodes).orlop
        orlop.kill()
        orlop.start()

    def revoke_briefly(self):
        """The API server refuses the daemons' writes to volumes for a moment."""
        subjects = self.api.get("ClusterRoleBinding", "orlop-hostpath")["subjects"]
        self.api.patch("ClusterRoleBinding", "orlop-hostpath", {"subjects": None})
        try:
            with ignoring(409):
                self.claim()
            time.sleep(0.1)
        finally:
            self.api.patch("ClusterRoleBinding", "orlop-hostpath", {"subjects": subjects})

    def act(self):
        weights = {self.claim: 6, self.snapshot: 7, self.restore: 2, self.clone: 1,
                   self.failing_snapshot: 1, self.delete_claim: 4, self.delete_snapshot: 4,
                   self.delete_content: 1, self.kill: 2, self.revoke_briefly: 0.5}
        with ignoring(404, 409):
            self.chance.choices(list(weights), list(weights.values()))[0]()
        time.sleep(self.chance.choice([0, 0, 0.01, 0.1]))


def in_agreement(api, nodes, bad_class):
    claims = {each["metadata"]["name"]: each for each in api.list(CLAIM)}
    snapshots = api.list(SNAPSHOT)
    pvs = [each for each in api.list(PV)
           if each["spec"].get("claimRef", {}).get("namespace") == api.namespace]
    contents = [each for each in api.list(CONTENT)
                if each["spec"]["volumeSnapshotRef"]["namespace"] == api.namespace]
    handles = [each["status"]["snapshotHandle"] for each in contents
               if each["spec"]["volumeSnapshotClassName"] != bad_class]
    for node in nodes:
        assert node.on_disk("volumes") == sorted(
            pv["metadata"]["name"] for pv in pvs if store_of(pv) == node.store)
        assert node.on_disk("snapshots") == sorted(h for h in handles if h.endswith(node.store))
        assert node.on_disk("incoming") == node.on_disk("trash") == []
    assert {pv["status"]["phase"] for pv in pvs} <= {"Bound"}
    assert {each["metadata"]["name"] for each in contents} <= set(map(content_name, snapshots))

    failing = {each["spec"]["source"]["persistentVolumeClaimName"] for each in snapshots
               if each["spec"].get("volumeSnapshotClassName") == bad_class}
    for name, claim in claims.items():
        assert claim["status"]["phase"] == "Bound" or "dataSource" in claim["spec"], name
        assert name in failing or CLAIM_FINALIZER not in finalizers(claim), name
    for snapshot in snapshots:
        assert "deletionTimestamp" not in snapshot["metadata"], snapshot
        assert snapshot["status"]["readyToUse"] or snapshot["status"]["error"], snapshot
    return True


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 2))))
def test_any_sequence_converges(api, make_node, make_class, seed):
    nodes = [make_node() for _ in range(1 + seed % 2)]
    bad_class = objects.unique_name("bad")
    api.create(objects.snapshot_class(bad_class, parameters={"unknown": "yes"}))
    chaos = Chaos(seed, api, nodes, make_class(), bad_class)
    for _ in range(ACTIONS):
        chaos.act()
    wait_for("agreement", lambda: in_agreement(api, nodes, bad_class))

    everything = [(kind, each["metadata"]["name"])
                  for kind in (CLAIM, SNAPSHOT) for each in api.list(kind)]
    chaos.chance.shuffle(everything)
    for kind, name in everything:
        with ignoring(404):
            api.delete(kind, name)
    chaos.kill()
    wait_for("everything to go", lambda: (
        not api.list(CLAIM) and not api.list(SNAPSHOT) and in_agreement(api, nodes, bad_class)))
    for node in nodes:
        node.wait_store_empty()
