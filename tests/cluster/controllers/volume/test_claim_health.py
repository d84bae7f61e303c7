"""Claims and snapshots that lack their data, or wait for it, make `status` unhealthy."""

import json
import shutil

import pytest

from harness import objects
from harness.objects import name_of
from harness.recovery import adopt, filled
from harness.storage_node import CLAIM, PV


def assert_doctor_and_metrics_tell(node, reason, text):
    findings = json.loads(node.orlop.cli("doctor", "--json", check=False).stdout)["findings"]
    assert [each for each in findings if each["level"] == "problem" and text in each["message"]]
    assert f'reason="{reason}"' in node.orlop.cli("metrics").stdout


def test_a_bound_claim_whose_volume_is_gone(api, node):
    """As after a restore of etcd to before the claim and its snapshot were deleted."""
    volume = name_of(node.bound_claim("data"))
    node.ready_snapshot("first", "data")
    node.orlop.stop()
    for record in list(node.orlop.state_dir.glob("*/*/record.json")):
        shutil.rmtree(record.parent)
    node.orlop.start()
    assert volume in node.wait_problem("Claims", "VolumeMissing")
    assert f"{api.namespace}/first" in node.wait_problem("Claims", "SnapshotMissing")
    assert_doctor_and_metrics_tell(node, "VolumeMissing", volume)
    api.delete(CLAIM, "data")
    api.delete("VolumeSnapshot", "first")
    node.orlop.wait_healthy()


def test_a_claim_that_has_lost_its_persistent_volume(api, node):
    pv = name_of(filled(node))
    node.orlop.stop()
    api.purge(PV, pv)
    node.orlop.start()
    message = node.wait_problem("Claims", "VolumeMissing")
    assert f"orlop volume adopt {api.namespace}/data" in message
    adopt(node, f"{api.namespace}/data")
    node.orlop.wait_healthy()


@pytest.mark.parametrize("options, cause", [
    ({"size": "100Ti"}, "not enough space"),
    ({"access": "ReadWriteMany", "mode": "Block"}, "ReadWriteMany"),
    ({"from_snapshot": "absent"}, "does not exist"),
])
def test_a_claim_that_cannot_be_provisioned(api, node, options, cause):
    api.create(objects.claim("data", node=node.name, **options))
    message = node.wait_problem("Claims", "NotProvisioned")
    assert f"{api.namespace}/data" in message and cause in message
    api.delete(CLAIM, "data")
    node.orlop.wait_healthy()


def test_a_pod_that_bypasses_the_scheduler(api, node):
    claim = api.create(objects.claim("data"))
    assert node.orlop.healthy()
    api.create(objects.pod("app", ["data"], spec={"nodeName": node.name}))
    message = node.wait_problem("Claims", "NotProvisioned")
    assert "spec.nodeName" in api.wait_event(claim, "ProvisioningFailed")["message"]
    assert_doctor_and_metrics_tell(node, "NotProvisioned", "spec.nodeName")
    api.kubectl(*message.split("`")[1].split()[1:])
    api.wait_bound("data")
    node.orlop.wait_healthy()
