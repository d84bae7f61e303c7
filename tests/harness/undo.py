"""Deleting things, and what Orlop keeps of them."""

from .objects import name_of
from .storage_node import CLAIM, PV, SNAPSHOT


def kept(orlop, kind="volume"):
    """The items of `list --deleted`, oldest deletion first."""
    return orlop.cli_json(kind, "list", "--deleted")[f"{kind}s"]


def kept_ids(orlop, kind="volume"):
    return [each["id"] for each in kept(orlop, kind)]


def delete_claim(api, name):
    """Returns once its PersistentVolume has gone too."""
    pv = api.get(PV, api.get(CLAIM, name)["spec"]["volumeName"])
    api.delete(CLAIM, name)
    api.wait_gone(PV, name_of(pv))


def delete_snapshot(api, name):
    api.delete(SNAPSHOT, name)
    api.wait_gone(SNAPSHOT, name)


def undelete(node, *arguments, kind="volume", check=True):
    return node.orlop.cli(kind, "undelete", *arguments, "--kubeconfig", node.api.kubeconfig,
                          check=check)
