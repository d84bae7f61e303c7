"""The harness's stepped clock and failed writes do what other tests rely on."""

import json
import time

import pytest

from harness import objects
from harness.clock import DAY, HOUR, Clock
from harness.kubernetes_faults import CLAIM_STATUS, PV_STATUS, VOLUME_NAME, failing_writes
from harness.storage_node import CLAIM, PV
from harness.wait import wait_for


def test_the_daemon_follows_its_own_clock(make_node, tmp_path):
    clock = Clock(tmp_path / "clock")
    node = make_node(wrapper=clock.wrapper)
    for name, ahead in (("ahead", 30 * DAY), ("behind", -12 * HOUR)):
        clock.set_ahead(ahead)
        before = int(time.time())
        volume = objects.name_of(node.bound_claim(name))
        record = json.loads((node.orlop.state_dir / "volumes" / volume / "record.json").read_text())
        assert before <= record["createdNs"] / 1e9 - ahead <= time.time()
        node.orlop.restart()


@pytest.mark.parametrize("write, reached", [(PV_STATUS, ("Pending", False, "Pending")),
                                            (VOLUME_NAME, ("Bound", False, "Pending")),
                                            (CLAIM_STATUS, ("Bound", True, "Pending"))])
def test_binding_stops_at_the_write_that_fails(api, control_plane, node, write, reached):
    with failing_writes(api, write):
        volume = "pvc-" + api.create(objects.claim("data", node=node.name))["metadata"]["uid"]
        wait_for("the refusal", lambda: any(
            f"[{write}]" in line and (volume in line or api.namespace in line)
            for line in control_plane.log("kube-controller-manager").splitlines()))
        claim = api.get(CLAIM, "data")
        assert reached == (api.get(PV, volume)["status"]["phase"], "volumeName" in claim["spec"],
                           claim["status"]["phase"])
    api.wait_bound("data")
