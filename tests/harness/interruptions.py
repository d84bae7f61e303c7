"""Stops a snapshot controller's work on many groups, each after another number of writes."""

import hashlib
import threading
from dataclasses import dataclass, field

from . import objects
from .groups import APP, GROUP
from .storage_node import SNAPSHOT
from .wait import wait_for


@dataclass
class _Ration:
    marks: list  # every write for the group has one of these in its path or body
    limit: float
    passed: list = field(default_factory=list)
    is_spent: bool = False

    @property
    def writes(self):
        return sum((request.status or 200) < 300 for request in self.passed)


class Interrupter:
    """Takes over an ApiProxy through which the controller connects. The groups select APP, whose
    volumes have these handles. Kill the controller afterwards: the proxy goes on refusing."""

    def __init__(self, api, proxy, handles):
        self._api, self._handles = api, handles
        self._rations, self._lock = {}, threading.Lock()
        proxy.choose = self._choose

    def create_groups(self, group_class=None):
        """Returns the names. One group is finished, and one stops before each write of that."""
        def create(limit):
            return self._api.create(objects.group_snapshot(
                objects.unique_name(f"after-{limit}"), APP, group_class))

        return self._interrupt(create, lambda name: self._api.get(GROUP, name).get(
            "status", {}).get("readyToUse"))

    def delete_groups(self, names):
        """The same for deleting. Returns the names that it had no use for."""
        left = list(names)

        def delete(_):
            assert left, "deleting takes more writes than there are groups"
            return self._api.delete(GROUP, left.pop())

        self._interrupt(delete, self._is_gone)
        return left

    def _is_gone(self, name):
        marks = self._rations[name].marks
        return not any(mark in objects.name_of(each) for kind in (GROUP, SNAPSHOT)
                       for each in self._api.list(kind) for mark in marks)

    def _interrupt(self, begin, is_finished):
        def start(limit):
            with self._lock:
                metadata = begin(limit)["metadata"]
                hashes = [hashlib.sha256((metadata["uid"] + handle).encode()).hexdigest()
                          for handle in self._handles]
                self._rations[metadata["name"]] = _Ration(
                    [metadata["name"], metadata["uid"], *hashes], limit)
            return metadata["name"]

        whole = start(float("inf"))
        wait_for(f"{whole} to be finished", lambda: is_finished(whole))
        names = [start(limit) for limit in range(self._rations[whole].writes)]
        for name in names:
            wait_for(f"{name} to stop", lambda: self._rations[name].is_spent or is_finished(name))
        assert sum(self._rations[name].is_spent for name in names) > len(names) / 2
        return [whole, *names]

    def _choose(self, request):
        if not request.is_write or "/events" in request.path:
            return None
        text = request.target + request.body.decode(errors="replace")
        with self._lock:
            for ration in self._rations.values():
                if any(mark in text for mark in ration.marks):
                    ration.is_spent |= ration.writes >= ration.limit
                    if ration.is_spent:
                        return "500"
                    ration.passed.append(request)
        return None
