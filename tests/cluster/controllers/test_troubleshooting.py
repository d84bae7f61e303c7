"""The remedies of docs/troubleshooting.md for a PVC that was deleted by mistake."""

import json

import pytest

from harness import objects
from harness.storage_node import CLAIM, PV

pytestmark = pytest.mark.root


@pytest.mark.parametrize("name_is_taken", [False, True])
def test_a_terminating_pvc_is_saved_by_retain(api, node, control_plane, name_is_taken):
    pv = node.bound_claim("data")
    node.write(pv, "precious")
    api.create(objects.pod("app", ["data"], {"nodeName": node.name}))
    api.delete(CLAIM, "data")

    api.kubectl("patch", "pv", pv["metadata"]["name"], "-p",
                json.dumps({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
    api.delete("Pod", "app")
    api.wait_gone(CLAIM, "data")
    api.wait(PV, pv["metadata"]["name"], "be released",
             lambda each: each["status"]["phase"] == "Released")
    if name_is_taken:
        node.bound_claim("data")
    node.orlop.cli("volume", "adopt", pv["spec"]["csi"]["volumeHandle"],
                   *(["--claim", f"{api.namespace}/old"] if name_is_taken else []),
                   "--kubeconfig", control_plane.kubeconfig(user="operator"))

    assert node.read(node.pv_of("old" if name_is_taken else "data")) == "precious"


def test_an_erased_volume_is_restored_under_its_old_name(api, node):
    pv = node.bound_claim("data")
    node.write(pv, "precious")
    node.ready_snapshot("nightly", "data")
    api.delete(CLAIM, "data")
    api.wait_gone(PV, pv["metadata"]["name"])

    assert node.read(node.bound_claim("data", from_snapshot="nightly")) == "precious"
