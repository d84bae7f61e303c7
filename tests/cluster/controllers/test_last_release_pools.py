"""An OS rollback to the last release, which knows no pools, and the way back."""

import os
from pathlib import Path

import pytest

from harness import objects
from harness.objects import name_of
from harness.paths import orlop_binary
from harness.pools import (Disk, claim_in, fingerprint, loops_over, places, pool_class, pool_of,
                           settings, states, text_of, wait_state)
from harness.schedules import annotate, plant
from harness.storage_node import CLAIM, SNAPSHOT
from harness.stores import make_disk
from harness.undo import delete_claim, delete_snapshot, undelete
from harness.wait import wait_for

RELEASED = Path(os.environ.get("LAST_RELEASE_TREE", "/nonexistent")) / "build/orlop"
pytestmark = [pytest.mark.root, pytest.mark.skipif(
    not RELEASED.exists(), reason="needs `make test-cluster`, in a clone with history")]


def test_it_serves_the_default_pool_and_touches_no_other(api, make_filesystem, make_node):
    disk, host = Disk(make_filesystem("ext4", 128)), make_disk(make_filesystem, "ext4", 400)
    keys = settings(big=disk.path, fast={"path": host / "fast", "size": "300Mi"})
    node = make_node(config=keys | {"defaultPool": "fast"})
    orlop, config = node.orlop, node.orlop.config
    claim_in(node, "default", "home")
    erased = claim_in(node, "default", "erased")
    for pool in ("big", "fast"):
        for fate in ("stays", "deleted", "kept"):
            claim_in(node, pool, f"{pool}-{fate}")
        delete_claim(api, f"{pool}-kept")
        for name in (pool, f"{pool}-spared"):
            node.ready_snapshot(name, f"{pool}-stays")
        for day in (1, 2):
            plant(api, f"{pool}-stays", f"2001-01-0{day}T00:00:00Z", day)
    volumes, snapshots = places(orlop), places(orlop, "snapshot")
    orlop.stop()
    wait_for("the file to be let go", lambda: not loops_over(host / "fast/pool.img"))
    before = fingerprint(disk.mount_point), fingerprint(host)

    orlop.binary = RELEASED
    assert orlop.start(wait=False).process.wait() == 2 and "unknown key" in orlop.log(1)
    orlop.config = {key: value for key, value in config.items()
                    if key not in ("pools", "defaultPool")}
    orlop.start()
    api.wait(SNAPSHOT, "fast-spared", "count as failed", lambda each: each["status"]["error"])
    assert text_of(node, "home") == "home"
    waiting = api.create(objects.claim("waiting", pool_class(api, "big", "Immediate")))
    for pool in ("big", "fast"):
        annotate(api, f"{pool}-stays", interval="366d", keep="1")
        delete_claim(api, f"{pool}-deleted")
        delete_snapshot(api, pool)
    delete_claim(api, "erased")
    node.write(node.bound_claim("new"), "by the release")
    node.ready_snapshot("new", "new")
    api.wait_event(waiting, "ProvisioningFailed")
    wait_for("both schedules to try", lambda: 2 == sum(
        name_of(each).endswith("-3") and "error" in each["status"] for each in api.list(SNAPSHOT)))
    for pool in ("big", "fast"):
        annotate(api, f"{pool}-stays", interval=None, keep=None)
    assert api.get(CLAIM, "waiting")["status"]["phase"] == "Pending"
    orlop.stop()
    assert (fingerprint(disk.mount_point), fingerprint(host)) == before

    # This build still knows what lies on a disk that it has not seen since.
    disk.unmount()
    orlop.binary, orlop.config = orlop_binary(), config
    orlop.start()
    assert states(orlop) == {"default": "Present", "big": "Absent", "fast": "Present"}
    disk.put_back()
    wait_state(orlop, "big", "Present")
    del volumes[erased]
    volumes |= {name_of(node.pv_of("new")): "default", name_of(node.pv_of("waiting")): "big"}
    assert places(orlop) == volumes
    assert snapshots.items() <= places(orlop, "snapshot").items()
    orphans = {each["claim"]["name"]: each["id"]
               for each in orlop.cli_json("volume", "list")["volumes"] if each["orphan"]}
    assert orphans.keys() == {"big-deleted", "fast-deleted"}
    for pool in ("big", "fast"):
        orlop.cli("volume", "adopt", orphans[f"{pool}-deleted"], "--kubeconfig", api.kubeconfig)
        undelete(node, f"{api.namespace}/{pool}-kept")
        for claim in (f"{pool}-{fate}" for fate in ("stays", "deleted", "kept")):
            assert (pool_of(node, claim), text_of(node, claim)) == (pool, claim)
        api.wait_ready_to_use(f"{pool}-spared")
        node.bound_claim(f"{pool}-restored", from_snapshot=f"{pool}-spared")
        assert text_of(node, f"{pool}-restored") == f"{pool}-stays"
    assert text_of(node, "new") == "by the release"
