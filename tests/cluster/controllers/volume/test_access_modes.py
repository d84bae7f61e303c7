"""ReadWriteMany and ReadOnlyMany, with all pods on the volume's node."""

import errno

import pytest

from harness import objects
from harness.csi import Driver, refused
from harness.objects import name_of
from harness.recovery import adopt, filled, lose
from harness.storage_node import CLAIM, PV

MANY_WRITERS, MANY_READERS = "MULTI_NODE_MULTI_WRITER", "MULTI_NODE_READER_ONLY"
both_classes = pytest.mark.parametrize(
    "storage_class", ["orlop", pytest.param("orlop-image", marks=pytest.mark.root)])


@both_classes
def test_two_pods_write_to_one_volume(node, storage_class):
    pv = node.bound_claim("shared", storage_class=storage_class, access="ReadWriteMany")
    assert pv["spec"]["accessModes"] == ["ReadWriteMany"]
    with Driver(node.orlop) as driver:
        first, second = (driver.mount(name_of(pv), mode=MANY_WRITERS) for _ in range(2))
        (first / "file").write_text("from the first")
        (second / "other").write_text((second / "file").read_text())
        assert (first / "other").read_text() == "from the first"
        driver.unmount(name_of(pv), first, second)


@both_classes
def test_a_read_only_restore(node, storage_class):
    filled(node, storage_class=storage_class)
    node.ready_snapshot("nightly", "data")
    pv = node.bound_claim("restored", storage_class=storage_class, size="32Mi",
                          access="ReadOnlyMany", from_snapshot="nightly")
    with Driver(node.orlop) as driver:
        targets = [driver.mount(name_of(pv), mode=MANY_READERS, readonly=pod_says_so)
                   for pod_says_so in (False, True)]
        for target in targets:
            assert (target / "file").read_text() == "in data"
            with pytest.raises(OSError) as refusal:
                (target / "file").write_text("changed")
            assert refusal.value.errno == errno.EROFS
        if storage_class == "orlop-image":
            # Through the staging mount, which has no flag that a runtime could clear.
            with pytest.raises(OSError, match="Read-only"):
                (driver.staging_path(name_of(pv)) / "data/file").write_text("changed")
        driver.unmount(name_of(pv), *targets)
    node.orlop.wait_healthy()


@pytest.mark.root
def test_raw_block_has_many_readers_but_not_many_writers(node):
    pv = node.bound_claim("disk", storage_class="orlop-image", mode="Block", access="ReadOnlyMany")
    with Driver(node.orlop) as driver:
        with driver.mounted(name_of(pv), block=True, mode=MANY_READERS) as device:
            with pytest.raises(OSError), open(device, "r+b", buffering=0) as disk:
                disk.write(b"x" * 4096)
        with refused("INVALID_ARGUMENT", "ReadWriteMany is not supported for raw block"):
            driver.mount(name_of(pv), block=True, mode=MANY_WRITERS)


def test_the_mode_that_the_kubelet_goes_by_is_a_writable_one(node):
    pv = node.bound_claim("mixed", spec={"accessModes": ["ReadOnlyMany", "ReadWriteOnce"]})
    assert pv["spec"]["accessModes"] == ["ReadWriteOnce", "ReadOnlyMany"]


def test_with_another_node_an_event_explains_the_pinning(api, node):
    node.bound_claim("alone", access="ReadWriteMany")
    api.wait_event(api.get(CLAIM, "alone"), "ProvisioningSucceeded")
    api.create(objects.node(f"{node.name}-other"))
    node.bound_claim("usual")
    node.bound_claim("shared", access="ReadWriteMany")
    api.wait_event(api.get(CLAIM, "shared"), "VolumePinnedToNode")
    assert node.name in api.events(api.get(CLAIM, "shared"), "VolumePinnedToNode")[0]["message"]
    for name in ("alone", "usual"):
        assert api.events(api.get(CLAIM, name), "VolumePinnedToNode") == []


@pytest.mark.parametrize("modes", [["ReadWriteMany"], ["ReadWriteOncePod"], ["ReadWriteOnce"],
                                   ["ReadWriteOnce", "ReadOnlyMany"]], ids="+".join)
def test_adoption_keeps_the_access_modes(api, node, modes):
    pv = filled(node, spec={"accessModes": modes})
    lose(node, "data")
    assert node.orlop.cli_json("volume", "show", name_of(pv))["accessModes"] == modes
    adopt(node, "--all")
    assert api.wait_bound("data")["spec"]["accessModes"] == modes
    assert api.get(PV, name_of(pv))["spec"]["accessModes"] == modes
