"""What users ask for while the host is sick says why it waits, and is done once the host heals."""

import contextlib

import pytest

from harness import objects
from harness.process import run
from harness.storage_node import CLAIM, PV
from harness.wait import wait_for


@contextlib.contextmanager
def read_only(node):
    disk = node.orlop.state_dir.parent
    wait_for("the disk to go read-only", lambda: run("mount", "-o", "remount,ro", disk))
    yield "remount"
    run("mount", "-o", "remount,rw", disk)


@contextlib.contextmanager
def no_descriptors(node):
    with node.orlop.descriptor_limit(1):
        yield "LimitNOFILE"


@pytest.mark.parametrize("sickness", [read_only, no_descriptors])
def test_work_waits_and_is_then_done_unaided(api, make_node, make_filesystem, sickness):
    node = make_node(state_dir=make_filesystem("ext4", 128) / "orlop")
    kept, doomed = node.bound_claim("kept"), node.bound_claim("doomed")
    node.write(kept, "precious")

    with sickness(node) as remedy:
        claim = api.create(objects.claim("new", node=node.name))
        snapshot = api.create(objects.snapshot("first", "kept"))
        api.delete(CLAIM, "doomed")
        for obj, reason in ((claim, "ProvisioningFailed"), (snapshot, "SnapshotCreationFailed"),
                            (doomed, "VolumeFailedDelete")):
            assert remedy in api.wait_event(obj, reason)["message"]

    api.wait_bound("new")
    api.wait_ready_to_use("first")
    api.wait_gone(PV, doomed["metadata"]["name"])
    assert node.read(node.bound_claim("restored", from_snapshot="first")) == "precious"
    wait_for("the trash to be empty", lambda: node.on_disk("trash") == [])
    node.orlop.wait_healthy()
