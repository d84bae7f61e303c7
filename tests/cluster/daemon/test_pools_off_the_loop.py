"""As test_loop_never_blocks.py, for all that happens to a pool."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.groups import APP, ready_group
from harness.paths import ROOT
from harness.pools import (OFFLINE, Disk, claim_in, pool_class, settings, text_of, wait_condition,
                           wait_state, wait_well)
from harness.storage_node import StorageNode
from harness.stores import make_disk
from harness.tracing import hung, no_disk_call_on_the_loop
from harness.undo import delete_claim, undelete
from harness.wait import wait_for

pytestmark = pytest.mark.root


def test_pools_are_made_used_lost_found_and_forgotten(control_plane, api, bundles, make_filesystem,
                                                      make_orlop):
    disk, host = Disk(make_filesystem("ext4", 128)), make_disk(make_filesystem, "ext4", 400)
    node = StorageNode(api, make_orlop(control_plane, config=OFFLINE | settings(big=disk.path)))
    orlop = node.orlop
    # It keeps the file from being made before strace looks.
    (host / "fast").touch()
    orlop.config |= settings(big=disk.path, fast={"path": host / "fast", "size": "300Mi"})
    wait_condition(orlop.restart(), "fast", "Absent")

    def ask_everything():
        for command in (["df"], ["metrics"], ["pool", "list"], ["volume", "list"]):
            orlop.cli(*command)

    with no_disk_call_on_the_loop(orlop):
        (host / "fast").unlink()
        wait_well(orlop, "fast")
        for pool in ("default", "big", "fast"):
            claim_in(node, pool, pool, labels=APP)
        ready_group(api, "all")
        api.create(objects.claim("clone", pool_class(api, "big"), from_claim="fast",
                                 node=node.name))
        assert text_of(node, "clone") == "fast"
        delete_claim(api, "clone")
        undelete(node, f"{api.namespace}/clone")
        ask_everything()

        with node.mounted(node.pv_of("big")):
            disk.fail()
            wait_state(orlop, "big", "Absent")
            ask_everything()
            disk.put_back()
            wait_condition(orlop, "big", "StaleMounts")
        wait_well(orlop, "big")
        disk.unmount()
        wait_state(orlop, "big", "Absent")
        orlop.cli("pool", "forget", "big", "--yes")
        wait_well(orlop, "big")


def test_it_stops_while_a_status_waits_for_a_pool(make_orlop, tmp_path):
    orlop = make_orlop(start=False, config=OFFLINE | settings(big=tmp_path))
    orlop.binary = ROOT / "build/orlop-sanitized"
    orlop.start()
    with ThreadPoolExecutor() as threads, hung(orlop, tmp_path) as is_waited_for:
        threads.submit(orlop.healthy)
        wait_for("a look at the pool", is_waited_for)
        orlop.process.signal(signal.SIGTERM)
        wait_for("the stop to begin", lambda: not orlop.socket.exists())
    assert orlop.process.wait() == 0
