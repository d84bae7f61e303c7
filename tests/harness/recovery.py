"""Making the cluster forget a node's volumes, and adopting them again."""

import json

from .objects import name_of
from .storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name
from .wait import wait_for

RECOVERY = "hostpath.csi.orlop/recovery"
LOST_CLAIMS = "hostpath.csi.orlop/lost-claims"


def lose(node, *claims, snapshots=()):
    """As a database that was rolled back to before these objects, behind the daemon's back."""
    api = node.api
    wait_for("the bindings to be noted", lambda: all(
        "pvUid" in record.read_text()
        for record in node.orlop.state_dir.glob("volumes/*/record.json")))
    node.orlop.stop()
    for snapshot in snapshots:
        api.purge(SNAPSHOT, name_of(snapshot))
        api.purge(CONTENT, content_name(snapshot))
    for claim in claims:
        api.purge(PV, api.get(CLAIM, claim)["spec"]["volumeName"])
        api.purge(CLAIM, claim)
    node.orlop.start().wait_healthy()


def filled(node, claim="data", **options):
    pv = node.bound_claim(claim, **options)
    node.write(pv, f"in {claim}")
    return pv


def adopt(node, *arguments, kind="volume", check=True):
    return node.orlop.cli(kind, "adopt", *arguments, "--kubeconfig", node.api.kubeconfig, "--json",
                          check=check)


def results(process):
    return [(item["kind"], item["result"]) for item in json.loads(process.stdout)["items"]]


def wait_held(api, claim):
    api.wait_event(claim, "VolumeLost")
    return api.events(claim, "VolumeLost")[0]["message"]
