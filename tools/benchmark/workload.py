"""Creates and deletes claims and snapshots in one namespace, and times them by a watch."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from harness import objects
from harness.api import Api
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT
from harness.wait import wait_for

from .stacks import NODE
from .watching import Object, changes

CLIENTS = 8
TIMEOUT = 600


class Workload:
    def __init__(self, api: Api, driver: str) -> None:
        self.api, self.driver = api, driver
        self._clients = ThreadPoolExecutor(CLIENTS)
        self._done_at: dict[tuple[str, str], float] = {}
        self._changed = threading.Condition()
        self._follow(CLAIM, lambda status: status.get("phase") == "Bound")
        self._follow(SNAPSHOT, lambda status: bool(status.get("readyToUse")))

    def _follow(self, kind: str, is_done: Callable[[Object], bool]) -> None:
        def follow() -> None:
            for obj in changes(self.api, kind):
                if is_done(obj.get("status", {})):
                    with self._changed:
                        self._done_at.setdefault((kind, obj["metadata"]["name"]), time.monotonic())
                        self._changed.notify()

        threading.Thread(target=follow, daemon=True).start()

    def _time_ms(self, made: Sequence[Object]) -> float:
        """From the first request until the last object is done."""
        started = time.monotonic()
        list(self._clients.map(self.api.create, made))
        finished = started
        for obj in made:
            key = obj["kind"], obj["metadata"]["name"]
            with self._changed:
                if not self._changed.wait_for(lambda: key in self._done_at, TIMEOUT):
                    raise TimeoutError(self.api.describe(*key))
            finished = max(finished, self._done_at[key])
        return (finished - started) * 1000

    def claims_ms(self, names: Sequence[str]) -> float:
        return self._time_ms([objects.claim(name, self.driver, node=NODE) for name in names])

    def snapshots_ms(self, names: Sequence[str]) -> float:
        """One snapshot of each of these claims, under the claim's name."""
        return self._time_ms([objects.snapshot(name, name, self.driver) for name in names])

    def _cluster_wide(self, kind: str) -> list[str]:
        return [obj["metadata"]["name"] for obj in self.api.list(kind)
                if self.driver in (obj["spec"].get("driver"), obj["spec"].get("storageClassName"))]

    def delete(self, names: Sequence[str]) -> None:
        """Has the stack delete these snapshots and claims, which must be all that it has."""
        for kind, cluster_wide in ((SNAPSHOT, CONTENT), (CLAIM, PV)):
            list(self._clients.map(self.api.delete, [kind] * len(names), names))
            wait_for(f"each {kind} to go", lambda: (
                not self.api.list(kind) and not self._cluster_wide(cluster_wide)), TIMEOUT, 1)

    def purge(self) -> None:
        """Removes what is left, without the stack."""
        left = [(kind, obj["metadata"]["name"]) for kind in (SNAPSHOT, CLAIM)
                for obj in self.api.list(kind)]
        left += [(kind, name) for kind in (CONTENT, PV) for name in self._cluster_wide(kind)]
        list(self._clients.map(self.api.purge, [kind for kind, _ in left],
                               [name for _, name in left]))
