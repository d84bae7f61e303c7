"""Schedules' annotations, and the snapshots that they make."""

from . import objects
from .storage_node import CLAIM, SNAPSHOT

OWN = "schedule.orlop/claim-uid"
LONG_TERM = "schedule.orlop/long-term-claim-uid"


def schedule(**settings):
    return {f"schedule.orlop/{key.replace('_', '-')}": None if value is None else str(value)
            for key, value in settings.items()}


def series(api, ready=True, label=OWN):
    """The sequence numbers of the scheduled snapshots."""
    return sorted(int(each["metadata"]["name"].rsplit("-", 1)[1])
                  for each in api.list(SNAPSHOT, labelSelector=label)
                  if not ready or each.get("status", {}).get("readyToUse"))


def plant(api, claim, due, sequence):
    """A scheduled snapshot as an earlier time would have left it."""
    stamp = due.replace("-", "").replace(":", "").replace("T", "-").rstrip("Z")
    name = f"{claim}-{stamp}-{sequence}"
    api.create(objects.snapshot(name, claim, annotations=schedule(due=due),
                                labels={OWN: api.get(CLAIM, claim)["metadata"]["uid"]}))
    return api.wait_ready_to_use(name)


def annotate(api, claim, **settings):
    return api.patch(CLAIM, claim, {"metadata": {"annotations": schedule(**settings)}})
