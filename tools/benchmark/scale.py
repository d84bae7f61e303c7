"""Memory, start-up and the time for one operation, with many volumes and ten times as many."""

import statistics
import time
from collections.abc import Iterator

from harness import objects
from harness.control_plane import ControlPlane
from harness.orlop import Orlop

from . import stacks, usage
from .figures import Figure, ratio
from .workload import Workload

BATCH = 100
SINGLES = 11
SETTLE_SECONDS = 3


def start_ms(orlop: Orlop) -> float:
    """Until it is healthy, which takes a list of every object."""
    orlop.stop()
    started = time.monotonic()
    orlop.start().wait_healthy()
    return (time.monotonic() - started) * 1000


def sample(orlop: Orlop, workload: Workload, count: int, rounds: int) -> dict[str, list[float]]:
    time.sleep(SETTLE_SECONDS)
    found: dict[str, list[float]] = {"pss": [usage.pss_mib(orlop.pid)], "start": []}
    for _ in range(rounds):
        found["start"].append(start_ms(orlop))
        time.sleep(SETTLE_SECONDS)
    singles = [[f"single-{count}-{index}"] for index in range(SINGLES)]
    found["operation"] = [statistics.median(
        workload.claims_ms(single) + workload.snapshots_ms(single) for single in singles)]
    return found


def measure(control_plane: ControlPlane, rounds: int, base: int) -> Iterator[Figure]:
    """Leaves its objects behind, and restarts the API server."""
    found = []
    with stacks.orlop_daemon(control_plane) as orlop:
        made = 0
        for count in (base, 10 * base):
            workload = Workload(control_plane.new_namespace("scale"), objects.DRIVER)
            while made < count:
                names = [f"volume-{made + index}" for index in range(min(BATCH, count - made))]
                workload.claims_ms(names)
                workload.snapshots_ms(names)
                made += len(names)
            found.append(sample(orlop, workload, count, rounds))
            if count == base:
                control_plane.restart_api_server()
                orlop.wait_healthy()
                time.sleep(SETTLE_SECONDS)
                relist_peak = usage.peak_rss_mib(orlop.pid)
    few, many = found
    yield Figure(f"PSS with {base:,} volumes and {base:,} snapshots", few["pss"], "MiB", at_most=6)
    yield Figure("Peak RSS while they are listed again", [relist_peak], "MiB", at_most=12)
    yield ratio("Ten times as many: PSS", many["pss"], few["pss"], "MiB", at_most=10)
    yield ratio("Ten times as many: start to healthy", many["start"], few["start"], "ms",
                at_most=10)
    yield ratio("Ten times as many: a claim and its snapshot", many["operation"], few["operation"],
                "ms", at_most=1)
