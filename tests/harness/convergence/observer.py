"""Tells the model of every change to claims and snapshots, and of the data that they arrive with.
It watches, since a schedule can make and prune a snapshot between two looks."""

import math
import queue
import threading
import time

from ..api import ALL_NAMESPACES
from ..storage_node import CLAIM, CONTENT, PV, store_of
from .model import FOLDERS, Item, RuleBroken, Schedule
from .site import ERASED, content_in

SCHEDULED = "schedule.orlop/claim-uid"


def schedule_of(claim):
    """Adoption and import give a claim its earlier schedule again."""
    annotations = claim["metadata"].get("annotations", {})
    keep, keep_min = (annotations.get(f"schedule.orlop/{key}") for key in ("keep", "keep-min"))
    return keep and Schedule(int(keep), keep_min and int(keep_min))


class Observer:
    def __init__(self, api, sites, model, retaining_class):
        self._api, self._model, self._retaining_class = api, model, retaining_class
        self._sites = {site.store: site for site in sites}
        self._changes = queue.SimpleQueue()
        self._seen = set()
        self._closed = False
        for kind in FOLDERS:
            threading.Thread(target=self._watch, args=[kind], daemon=True).start()

    def close(self):
        """Each watch ends at the next change in any namespace."""
        self._closed = True

    def _watch(self, kind):
        for change, obj in self._api.watch(kind, ALL_NAMESPACES):
            if self._closed:
                return
            if obj["metadata"]["namespace"] == self._api.namespace:
                self._changes.put((change, obj))

    def look(self):
        while not self._changes.empty():
            change, obj = self._changes.get()
            uid = obj["metadata"]["uid"]
            if uid not in self._seen and uid not in self._model.owners:
                self._discover(obj)
            self._seen.add(uid)
            if uid in self._model.owners:  # else it was lost with the cluster
                self._update(self._model.owners[uid], obj, change == "DELETED")

    def is_caught_up(self):
        def versions(found):
            return {each["metadata"]["uid"]: each["metadata"]["resourceVersion"] for each in found}

        listed = [each for kind in FOLDERS for each in self._api.list(kind)]
        self.look()
        return versions(listed) == versions(
            owner.object for kind in FOLDERS for owner in self._model.living(kind))

    def is_going(self, owner):
        """Asks the API server, for the watch may lag. It will bring the deletion to be judged."""
        meta = (self._api.find(owner.kind, owner.name) or {}).get("metadata", {})
        return meta.get("uid") != owner.uid or "deletionTimestamp" in meta

    def _discover(self, obj):
        """A command or a schedule has made it."""
        model, name, now = self._model, obj["metadata"]["name"], time.monotonic()
        if obj["kind"] == CLAIM and name in model.lost:
            model.add_claim(obj, now).schedule = schedule_of(obj)
        elif obj["kind"] == CLAIM and name in model.imports:
            model.add(obj, now, given=set(model.imports[name]), brought=True,
                      schedule=schedule_of(obj))
        elif claim := model.owners.get(obj["metadata"].get("labels", {}).get(SCHEDULED)):
            model.add(obj, claim.quiet_at, source=(CLAIM, claim.name), scheduled_by=claim)
        elif "volumeSnapshotContentName" in obj["spec"].get("source", {}):
            model.add(obj, now, brought=True, given={
                item.content for item in model.items.values()
                if item.folder == "snapshots" and item.orphan and name.startswith(item.first_name)})
        else:
            raise RuleBroken(f"nobody asked for {obj['kind']} {name}")

    def _update(self, owner, obj, is_gone):
        owner.object, owner.gone = obj, is_gone
        if owner.is_usable and not owner.arrived_at:
            owner.arrived_at = time.monotonic()
            self._arrive(owner)
        if (is_gone or "deletionTimestamp" in obj["metadata"]) and not owner.going:
            owner.going = True
            if not owner.may_go:
                self._model.judge_pruning(owner)

    def _locate(self, owner):
        """The site and the id of its data, unless that is gone or is not Orlop's."""
        if owner.kind == CLAIM:
            pv = self._api.find(PV, owner.object["spec"]["volumeName"])
            if pv and "csi" in pv["spec"]:
                return self._sites[store_of(pv)], pv["spec"]["csi"]["volumeHandle"]
        elif content := self._api.find(
                CONTENT, owner.object["status"]["boundVolumeSnapshotContentName"]):
            if handle := content.get("status", {}).get("snapshotHandle"):
                return self._sites[handle.rpartition(".")[2]], handle
        return None, None

    def _arrive(self, owner):
        model, folder = self._model, FOLDERS[owner.kind]
        site, item_id = self._locate(owner)
        content = content_in(site.data(folder, item_id)) if site else ERASED
        if content == ERASED:
            if owner.may_go or self.is_going(owner):
                return
            raise RuleBroken(f"{owner} is said to be usable, but has no data")
        if not owner.source and content not in owner.given:
            raise RuleBroken(f"{owner} has {content} in {item_id}, but was promised {owner.given}")
        item = model.items.setdefault(item_id, Item(folder, item_id, site, content, owner.name))
        if owner.kind == CLAIM and model.lost.pop(owner.name, item) is not item:
            raise RuleBroken(f"{owner} has {item_id} in place of its lost volume")
        if item.owner and not owner.brought:
            raise RuleBroken(f"{owner} has {item}")
        item.owner, item.orphan, owner.item = owner, False, item
        item.retained |= owner.object["spec"].get("storageClassName") == self._retaining_class
        owner.history.append((-math.inf, content))
