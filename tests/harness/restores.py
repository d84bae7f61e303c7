"""Running `orlop backup restore` on a Box, and looking at what it has left."""

import json

from .storage_node import CLAIM, PV
from .stores import wait_swept


def restore(box, *args, status=0):
    """Answers yes, requires that exit status, and returns the items by their claims' names."""
    __tracebackhide__ = True
    result = box.backup("restore", *args, "--yes", "--json", check=False)
    assert result.returncode == status and result.stdout, result.stdout + result.stderr
    return {item["claim"].split("/")[1]: item for item in json.loads(result.stdout)["items"]}


def results(items):
    return {name: item["result"] for name, item in items.items()}


def data_of(box, claim):
    """A bound claim's directory in the store, if its volume is a directory."""
    volume = box.pv_of(claim)["spec"]["csi"]["volumeHandle"]
    return box.orlop.state_dir / "volumes" / volume / "data"


def text_of(box, claim):
    return (data_of(box, claim) / "file").read_text()


def assert_has_only(box, *claims):
    """These claims are bound, and there is no other claim, PersistentVolume or volume, whole or
    half made."""
    api = box.api
    assert sorted(each["metadata"]["name"] for each in api.list(CLAIM)) == sorted(claims)
    volumes = sorted(api.wait_bound(claim)["spec"]["volumeName"] for claim in claims)
    assert volumes == sorted(pv["metadata"]["name"] for pv in api.list(PV)
                             if pv["spec"].get("claimRef", {}).get("namespace") == api.namespace)
    wait_swept(box.orlop)
    assert box.on_disk("volumes") == volumes


def class_to_be_made(api, name):
    """Has the `api` fixture remove a StorageClass that a restore makes."""
    api.created.append(("StorageClass", name, None))
    return name
