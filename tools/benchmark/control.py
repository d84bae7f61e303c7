"""API writes, CPU time and latency: one workload for every stack."""

import collections
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator

from harness.control_plane import ControlPlane

from . import stacks, usage
from .figures import Figure, Samples, ratio
from .workload import Workload

SINGLES = 21
BURST = 100
SETTLE_SECONDS = 3
# Lets the events of one step go out, so that they are counted and do not slow the next.
EVENTS_SECONDS = 1.5
# Lets upstream's token buckets refill, so that a single operation is not throttled.
PAUSE_SECONDS = {"upstream": 1.5}


def one_round(control_plane: ControlPlane, name: str, stack: stacks.Stack, into: Samples) -> None:
    def writes_each(since: str) -> float:
        time.sleep(EVENTS_SECONDS)
        return sum("/events" not in line and "/csistoragecapacities" not in line
                   for line in control_plane.writes(stack.user, since)) / BURST

    def median_ms(operation: Callable[[list[str]], float]) -> float:
        timings = []
        for single in singles:
            time.sleep(PAUSE_SECONDS.get(name, 0.1))
            timings.append(operation([single]))
        return statistics.median(timings)

    workload = Workload(control_plane.new_namespace("bench"), stack.driver)
    singles = [f"single-{index}" for index in range(SINGLES)]
    burst = [f"burst-{index}" for index in range(BURST)]
    time.sleep(SETTLE_SECONDS)
    into["claim"].append(median_ms(workload.claims_ms))
    into["snapshot"].append(median_ms(workload.snapshots_ms))
    if stack.pids:
        workload.delete(singles)

    time.sleep(EVENTS_SECONDS)
    spent = usage.cpu_seconds(*stack.pids)
    for kind, operation in (("claim", workload.claims_ms), ("snapshot", workload.snapshots_ms)):
        since = control_plane.now()
        into[f"{kind} burst"].append(operation(burst))
        into[f"{kind} writes"].append(writes_each(since))
    if stack.pids:
        workload.delete(burst)
    time.sleep(EVENTS_SECONDS)
    into["cpu"].append(usage.cpu_seconds(*stack.pids) - spent)
    workload.purge()


def compare(ours: Samples, floor: Samples, lifted: Samples, upstream: Samples) -> Iterator[Figure]:
    if lifted:
        yield ratio("CPU time for 100 claims and snapshots, upstream lifted / Orlop", lifted["cpu"],
                    ours["cpu"], "s", at_least=10)
        yield ratio("CPU time for 100 claims and snapshots, upstream / Orlop", upstream["cpu"],
                    ours["cpu"], "s", at_least=10)
    for kind, most in (("claim", 1), ("snapshot", 6)):
        theirs = f"upstream lifted: {statistics.median(lifted[f'{kind} writes'])}" if lifted else ""
        yield Figure(f"API writes per {kind}", ours[f"{kind} writes"], at_most=most, behind=theirs)
    titles = {"claim": "Claim to Bound", "claim burst": "100 claims to Bound",
              "snapshot": "Snapshot to ready", "snapshot burst": "100 snapshots to ready"}
    for key, title in titles.items():
        is_claim = key.startswith("claim")
        yield ratio(f"{title}, Orlop / floor", ours[key], floor[key], "ms",
                    at_most=1.25 if is_claim else None)
        if lifted:
            yield ratio(f"{title}, upstream lifted / Orlop", lifted[key], ours[key], "ms",
                        at_least=1 if is_claim else 2)
            yield ratio(f"{title}, upstream / Orlop", upstream[key], ours[key], "ms",
                        at_least=1 if is_claim else None)


def measure(control_plane: ControlPlane, rounds: int) -> Iterator[Figure]:
    contenders: dict[str, Callable[[], contextlib.AbstractContextManager[stacks.Stack]]] = {
        "orlop": lambda: stacks.orlop(control_plane),
        "floor": lambda: stacks.bare_client(control_plane),
        "lifted": lambda: stacks.upstream(control_plane, lifted=True),
        "upstream": lambda: stacks.upstream(control_plane, lifted=False)}
    samples: dict[str, Samples] = {name: collections.defaultdict(list) for name in contenders}
    # At its defaults upstream takes minutes, nearly all of them its own rate limit: once will do.
    turns = ["orlop", "floor", "lifted"]
    order = [turns[(first + step) % len(turns)]
             for first in range(rounds) for step in range(len(turns))]
    for name in [*order, "upstream"]:
        if name in ("orlop", "floor") or stacks.has_upstream():
            with contenders[name]() as stack:
                one_round(control_plane, name, stack, samples[name])
    yield from compare(*samples.values())
