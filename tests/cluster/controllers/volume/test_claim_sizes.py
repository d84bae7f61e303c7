"""Orlop's own rounding and overheads refuse no claim."""

import pytest

from harness import objects
from harness.stores import MIB, fill
from harness.storage_node import TOPOLOGY_KEY
from harness.wait import wait_for


@pytest.mark.parametrize("size,mode", [("1Mi", "Filesystem"), ("100M", "Filesystem"),
                                       ("100M", "Block")])
def test_a_claim_is_restored_cloned_and_rolled_back_at_its_own_size(api, node, size, mode):
    options = {"storage_class": "orlop-image", "size": size, "mode": mode}
    limited = {"resources": {"requests": {"storage": size}, "limits": {"storage": size}}}
    node.bound_claim("data", **options)
    node.ready_snapshot("data", "data")
    node.bound_claim("restored", from_snapshot="data", **options)
    node.bound_claim("clone", from_claim="data", spec=limited, **options)
    both = f"{api.namespace}/data"
    node.orlop.cli("volume", "rollback", both, both, "--yes")


def test_a_claim_of_the_published_capacity_is_granted(api, make_node, make_class, make_filesystem):
    disk = make_filesystem("ext4")
    node = make_node(state_dir=disk / "state")
    storage_class = make_class(binding="WaitForFirstConsumer", parameters={"type": "image"})

    def published():
        return [each["capacity"] for each in api.list("CSIStorageCapacity", "kube-system")
                if each["nodeTopology"]["matchLabels"] == {TOPOLOGY_KEY: node.store}
                and each["storageClassName"] == storage_class]

    before = wait_for("capacity", published)
    # Too little to be worth a write, if the figure had grown.
    node.bound_claim("small", size="20Mi")
    wait_for("less capacity", lambda: published() != before)
    fill(disk / "log", MIB)
    api.create(objects.claim("largest", storage_class, size=published()[0]))
    api.create(objects.pod("user", ["largest"]))
    api.wait_bound("largest")
