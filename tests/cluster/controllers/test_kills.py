"""SIGKILL: a short run of tests/soak/test_process_kills.py, and moments that it has found."""

import json

from harness.kills import kill_under_load
from harness.storage_node import CLAIM, PV
from harness.stores import make_disk


def test_kills_under_load_lose_and_leak_nothing(make_filesystem, make_node):
    node = make_node(state_dir=make_disk(make_filesystem, "ext4", 3072) / "orlop")
    counts = kill_under_load(node, kills=20, seed=0)
    assert counts["verified chunks"] > 0


def release_unnoted(api, node, earlier_seconds=0):
    """Returns a PersistentVolume that was used and released before Orlop could note it, and whose
    volume was made that much earlier."""
    pv = node.bound_claim("data")
    node.write(pv, "used")
    node.orlop.kill()
    path = node.orlop.state_dir / "volumes" / pv["metadata"]["name"] / "record.json"
    record = json.loads(path.read_text())
    record.pop("pvUid", None)
    record["createdNs"] -= earlier_seconds * 10**9
    path.write_text(json.dumps(record))
    api.delete(CLAIM, "data")
    api.wait(PV, pv["metadata"]["name"], "be released",
             lambda obj: obj["status"]["phase"] == "Released")
    node.orlop.start()
    return pv


def test_a_first_object_that_was_released_unnoted_erases_its_volume(api, node):
    api.wait_gone(PV, release_unnoted(api, node)["metadata"]["name"])
    node.wait_store_empty()


def test_a_much_younger_object_may_be_a_saved_copy_and_erases_nothing(api, node):
    pv = release_unnoted(api, node, earlier_seconds=3600)
    assert "the data is kept" in api.wait_event(pv, "VolumeFailedDelete")["message"]
    assert node.read(pv) == "used"
