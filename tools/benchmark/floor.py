"""The floor: a client that stores nothing, and makes only the API writes that the work needs."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness import objects
from harness.api import ALL_NAMESPACES, Api
from harness.other_driver import CLAIM_FINALIZER, CONTENT_FINALIZER, SOURCE_FINALIZER
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, content_name

from .watching import Object, changes

WRITERS = 32


def provision(api: Api, driver: str, claim: Object) -> None:
    reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    name = "pvc-" + reference["uid"]
    api.create(objects.persistent_volume(name, name, driver, driver, spec={"claimRef": reference}))


def take(api: Api, driver: str, snapshot: Object) -> None:
    name, namespace = snapshot["metadata"]["name"], snapshot["metadata"]["namespace"]
    claim, content = snapshot["spec"]["source"]["persistentVolumeClaimName"], content_name(snapshot)
    api.patch(SNAPSHOT, name, {"metadata": {"finalizers": [SOURCE_FINALIZER]}}, namespace)
    api.patch(CLAIM, claim, {"metadata": {"finalizers": [CLAIM_FINALIZER]}}, namespace)
    api.create(objects.snapshot_content(content, name, name, namespace, driver,
                                        finalizers=[CONTENT_FINALIZER]))
    api.patch_status(CONTENT, content, {"readyToUse": True, "snapshotHandle": name})
    api.patch_status(SNAPSHOT, name, {"readyToUse": True,
                                      "boundVolumeSnapshotContentName": content}, namespace)
    api.patch(CLAIM, claim, {"metadata": {"finalizers": None}}, namespace)


def serve(api: Api, driver: str) -> None:
    """Never returns. It deletes nothing."""
    writers = ThreadPoolExecutor(WRITERS)

    def follow(kind: str, is_due: Callable[[Object], Any],
               act: Callable[[Api, str, Object], None]) -> None:
        begun = set()
        for obj in changes(api, kind, ALL_NAMESPACES):
            if is_due(obj) and obj["metadata"]["uid"] not in begun:
                begun.add(obj["metadata"]["uid"])
                writers.submit(act, api, driver, obj)

    threading.Thread(target=follow, daemon=True, args=(
        SNAPSHOT, lambda obj: obj["spec"].get("volumeSnapshotClassName") == driver, take)).start()
    follow(CLAIM, lambda obj: obj["metadata"].get("annotations", {}).get(
        "volume.kubernetes.io/storage-provisioner") == driver, provision)
