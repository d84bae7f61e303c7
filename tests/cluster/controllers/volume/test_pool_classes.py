"""The classes that lead to pools, and where their claims go."""

import pytest

from harness import objects
from harness.applying import default_classes
from harness.csi import Driver, capability, pod_context
from harness.objects import name_of
from harness.orlop import run_orlop
from harness.pools import (Disk, available, capacities, claim_in, configure, link_of, places,
                           pool_class, pool_of, pools, settings, text_of, wait_state)
from harness.storage_node import CLAIM, StorageNode, store_of
from harness.stores import MIB, make_disk
from harness.wait import wait_for

CLASS = "StorageClass"


@pytest.fixture
def pool_classes(api, worker_kubeconfig):
    """Gives the parameters of the classes that were made for pools, and removes them at the end."""
    def found():
        return {name_of(each): each["parameters"] for each in api.list(CLASS)
                if name_of(each).startswith("orlop-") and name_of(each) != "orlop-image"}

    yield found
    for name in found():
        api.delete(CLASS, name)


def classes_of(*names):
    return {f"orlop-{name}{suffix}": {"pool": name, "type": kind} for name in names
            for suffix, kind in (("", "directory"), ("-image", "image"))}


@pytest.mark.root
def test_each_pool_gets_two_classes_and_may_be_the_home(control_plane, api, pool_classes,
                                                        make_orlop, tmp_path):
    node = StorageNode(api, make_orlop(control_plane, config=settings(
        fast=tmp_path / "fast", cameras=tmp_path / "cameras")))
    orlop, plain = node.orlop, api.get(CLASS, "orlop")
    assert pool_classes() == classes_of("fast", "cameras") and default_classes(api) == ["orlop"]
    for name in pool_classes():
        made = api.get(CLASS, name)
        for key in ("provisioner", "reclaimPolicy", "volumeBindingMode", "allowVolumeExpansion"):
            assert made[key] == plain[key]

    def expect(prefix, expected):
        for name in expected:
            api.create(objects.claim(prefix + name, name, node=node.name))
        assert {name: pool_of(node, prefix + name) for name in expected} == expected

    expect("", {"orlop": "default", "orlop-cameras": "cameras", "orlop-fast-image": "fast"})
    image = link_of(orlop, f"{api.namespace}/orlop-fast-image")
    assert image.is_file() and image.is_relative_to(tmp_path / "fast")
    node.write(node.pv_of("orlop"), "from before")
    node.ready_snapshot("before", "orlop")

    orlop.config["defaultPool"] = "fast"
    configure(orlop, fast=tmp_path / "fast", cameras=tmp_path / "cameras").wait_healthy()
    assert pool_classes() == classes_of("fast", "cameras", "default")
    # A class's parameters cannot change, and other nodes have other homes.
    assert api.get(CLASS, "orlop") == plain
    expect("later-", {"orlop": "fast", "orlop-image": "fast", "orlop-default": "default",
                      "orlop-default-image": "default", "orlop-cameras": "cameras"})
    assert (pool_of(node, "orlop"), text_of(node, "orlop")) == ("default", "from before")
    node.bound_claim("restored", from_snapshot="before")
    assert (pool_of(node, "restored"), text_of(node, "restored")) == ("fast", "from before")
    node.ready_snapshot("after", "orlop")
    assert set(places(orlop, "snapshot").values()) == {"default"}
    with Driver(orlop) as driver:
        driver.NodePublishVolume(
            volume_id="csi-inline", target_path=str(driver.target_path("csi-inline")),
            volume_capability=capability(), volume_context=pod_context() | {"size": "1Mi"})
    assert places(orlop)["csi-inline"] == "default"


def test_an_administrator_makes_a_workers_classes_and_no_node_prunes_them(
        control_plane, api, pool_classes, make_node, make_orlop, tmp_path):
    worker = make_node(config=settings(cameras=tmp_path))
    assert pool_classes() == {}
    run_orlop("apply", "--config", worker.orlop.config_file, "--kubeconfig", api.kubeconfig)
    assert pool_classes() == classes_of("cameras")
    make_orlop(control_plane).wait_healthy()
    assert pool_classes() == classes_of("cameras")
    worker.bound_claim("film", storage_class="orlop-cameras")
    assert pool_of(worker, "film") == "cameras"


@pytest.mark.root
def test_each_class_has_the_capacity_of_its_pool(api, make_node, make_filesystem):
    disk = Disk(make_disk(make_filesystem, "ext4", 512))
    node = make_node(config=settings(big=disk.path),
                     state_dir=make_disk(make_filesystem, "ext4", 128) / "state")
    big, explicit, elsewhere = (pool_class(api, name) for name in ("big", "default", "elsewhere"))

    def expect(**classes):
        def matches():
            offered = capacities(node)
            for pool, names in classes.items():
                room = available(node.orlop, pool)
                assert all(room - 70 * MIB < offered[name] <= room for name in names)
            return not offered.get(elsewhere)

        wait_for("the capacities", matches)

    expect(default=["orlop", explicit], big=[big])
    node.bound_claim("film", storage_class=big, size="200Mi")
    expect(default=["orlop", explicit], big=[big])
    node.orlop.config["defaultPool"] = "big"
    node.orlop.restart()
    expect(default=[explicit], big=["orlop", big])

    disk.unmount()
    wait_state(node.orlop, "big", "Absent")
    wait_for("no offer", lambda: not (capacities(node).get(big) or capacities(node).get("orlop")))
    expect(default=[explicit])
    disk.put_back()
    expect(default=[explicit], big=["orlop", big])


@pytest.mark.root
def test_a_claim_goes_to_a_node_that_has_its_pool_with_room(api, make_node, make_filesystem,
                                                            tmp_path):
    small = make_node(config=settings(both=make_disk(make_filesystem, "ext4", 32) / "pool",
                                      left=tmp_path / "left"))
    large = make_node(config=settings(both=tmp_path / "both", right=tmp_path / "right"))
    expected = {}
    for pool, node in (("left", small), ("right", large), ("both", large)):
        for binding in ("WaitForFirstConsumer", "Immediate"):
            storage_class = pool_class(api, pool, binding)
            if binding != "Immediate":
                wait_for("an offer", lambda: capacities(node)[storage_class])
            for number in range(3):
                claim = f"{pool}-{binding.lower()}-{number}"
                api.create(objects.claim(claim, storage_class, size="64Mi"))
                expected[claim] = node, pool
                if binding != "Immediate":
                    api.create(objects.pod(claim, [claim]))
    for claim, (node, pool) in expected.items():
        assert store_of(node.pv_of(claim)) == node.store and pool_of(node, claim) == pool
    assert small.orlop.healthy() and large.orlop.healthy()

    # As after a choice by a scheduler whose figures were old.
    stray = api.create(objects.claim("stray", pool_class(api, "right"), node=small.name))
    assert "right" in api.wait_event(stray, "ProvisioningFailed")["message"]
    api.wait(CLAIM, "stray", "go back to the scheduler", lambda claim: (
        objects.SELECTED_NODE not in claim["metadata"].get("annotations", {})))
    api.create(objects.pod("stray", ["stray"]))
    assert pool_of(large, "stray") == "right"


def test_a_claim_for_a_pool_that_is_not_there_says_so_and_waits_for_it(api, make_node, tmp_path):
    node = make_node(config=settings(other=tmp_path / "other"))
    claim_in(node, "other", "source")
    later = pool_class(api, "later")
    claims = [api.create(objects.claim("immediate", pool_class(api, "later", "Immediate"))),
              api.create(objects.claim("clone", later, from_claim="source", node=node.name))]
    for claim in claims:
        assert "later" in api.wait_event(claim, "ProvisioningFailed")["message"]
    api.wait_event(api.create(objects.pod("user", [name_of(
        api.create(objects.claim("scheduled", later)))])), "FailedScheduling")
    assert sum(each["volumes"] for each in pools(node.orlop).values()) == 1

    configure(node.orlop, other=tmp_path / "other", later=tmp_path / "later")
    api.create(objects.pod("cloner", ["clone"]))
    assert [pool_of(node, name) for name in ("immediate", "clone", "scheduled")] == ["later"] * 3
    assert text_of(node, "clone") == "source"
