"""Orlop finds its Node by the boot id that the kubelet shows there."""

import shutil
import uuid
from pathlib import Path

import pytest

from harness import objects
from harness.storage_node import TOPOLOGY_KEY, condition_of
from harness.wait import stays_true, wait_for

THIS_BOOT = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
MACHINE_ID = Path("/etc/machine-id")
THIS_MACHINE = MACHINE_ID.read_text().strip() if MACHINE_ID.exists() else ""

pytestmark = pytest.mark.skipif(not THIS_MACHINE, reason="needs an id in /etc/machine-id")


def register(api, boot=THIS_BOOT, store=None, machine=THIS_MACHINE):
    """Does what a kubelet does, under a name that is not the host's."""
    name = objects.unique_name("edge")
    node = objects.node(name, labels={TOPOLOGY_KEY: store} if store else {})
    node["status"]["nodeInfo"] = {"bootID": boot, "machineID": machine}
    api.create(node)
    return name


def wait_reason(orlop, kind, reason):
    wait_for(f"{kind} to be {reason}",
             lambda: (condition_of(orlop, kind) or {}).get("reason") == reason)
    return condition_of(orlop, kind)


def wait_name(orlop, name):
    wait_for(f"Orlop to be {name}", lambda: orlop.status()["nodeName"] == name)


@pytest.fixture
def unnamed(make_worker):
    return make_worker(without=["--node-name"]).wait_healthy()


def test_the_node_is_found_under_any_name_and_followed_through_a_rename(api, unnamed):
    host, store = unnamed.status()["nodeName"], unnamed.status()["storeId"]
    first = register(api, store=store)
    wait_name(unnamed, first)
    api.create(objects.claim("data", node=first))
    api.wait_bound("data")
    notice = condition_of(unnamed, "Node")
    assert (notice["reason"], notice["level"]) == ("Renamed", "notice")
    assert f"is {first}, not {host}" in notice["message"] and "remedy" not in notice

    second = register(api)
    api.patch_status("Node", first, {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    wait_name(unnamed, second)
    api.wait("Node", second, "show the store",
             lambda node: node["metadata"]["labels"].get(TOPOLOGY_KEY) == store)
    api.create(objects.claim("more", node=second))
    api.wait_bound("more")
    assert f"kubectl delete node {first}" in condition_of(unnamed, "Node")["remedy"]

    # Only the watch of this node's pending pods can tell of this claim.
    claim = api.create(objects.claim("pinned"))
    api.create(objects.pod("app", ["pinned"], {"nodeName": second}))
    assert second in api.wait_event(claim, "ProvisioningFailed")["message"]

    wait_name(unnamed.restart(), second)


def test_a_container_that_shares_this_boot_is_not_followed(api, unnamed):
    host = unnamed.status()["nodeName"]
    for machine in ("", uuid.uuid4().hex):
        register(api, machine=machine)
    stays_true("Orlop keeps its name", lambda: unnamed.status()["nodeName"] == host, 1)


def test_a_cloned_disk_is_refused_on_both_nodes(api, unnamed, make_worker):
    store = unnamed.status()["storeId"]
    there = register(api, boot=str(uuid.uuid4()), store=store)
    wait_reason(unnamed, "Provisioner", "DuplicateStore")
    assert unnamed.status()["nodeName"] != there
    here = register(api, store=store)
    wait_name(unnamed, here)
    assert condition_of(unnamed, "Provisioner")["reason"] == "DuplicateStore"

    clone = make_worker(node_name=there, start=False)
    shutil.copytree(unnamed.state_dir, clone.state_dir)
    clone.start()
    for name, orlop in ((here, unnamed), (there, clone)):
        claim = api.create(objects.claim(name, node=name))
        assert "both show store" in api.wait_event(claim, "ProvisioningFailed")["message"]
        assert not list((orlop.state_dir / "volumes").iterdir())


def test_a_configured_name_is_kept_and_a_wrong_one_fails_the_boot_check(api, make_worker):
    orlop = make_worker().wait_healthy()
    real = register(api, store=orlop.status()["storeId"])
    assert real in wait_reason(orlop, "Provisioner", "WrongNodeName")["message"]
    assert orlop.status()["nodeName"] == orlop.node_name
    assert orlop.cli("status", "--boot-check", check=False).returncode == 1


def test_daemons_with_names_of_their_own_ignore_the_machines_node(api, make_node):
    register(api)
    assert make_node().condition("Provisioner")["reason"] == "Running"
