"""docs/examples, applied with kubectl as a reader would. No container runs in this tier, so the
test writes and reads in the pods' place."""

import pytest

from harness.paths import ROOT
from harness.storage_node import SNAPSHOT
from harness.wait import wait_for


@pytest.mark.root
def test_the_examples(api, node, cleanup):
    examples = iter(sorted((ROOT / "docs/examples").glob("*.yaml")))
    cleanup.callback(api.purge, "StorageClass", "orlop-nightly")

    api.kubectl("apply", "-f", next(examples))
    notes = node.pv_of("notes")
    node.write(notes, "early")

    api.kubectl("apply", "-f", next(examples))
    api.wait_ready_to_use("notes-before-upgrade")
    node.write(notes, "late")

    api.kubectl("apply", "-f", next(examples))
    assert [node.read(node.pv_of(name)) for name in ("notes-restored", "notes-clone")] == [
        "early", "late"]

    api.kubectl("apply", "-f", next(examples))
    wait_for("a scheduled snapshot", lambda: any(
        each["metadata"]["name"].startswith("ledger-") and each.get("status", {}).get("readyToUse")
        for each in api.list(SNAPSHOT)))
    assert next(examples, None) is None, "an example is not tested"
