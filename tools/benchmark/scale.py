"""Memory, start-up and the time for one operation, with many volumes and ten times as many."""

import collections
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator

from harness import objects
from harness.control_plane import ControlPlane
from harness.csi import Driver
from harness.orlop import Orlop
from harness.wait import wait_for

from . import stacks, usage
from .figures import Figure, Samples, ratio
from .workload import Workload

BATCH = 100
SINGLES = 21
SETTLE_SECONDS = 3
USUAL_BINDER_SECONDS = 15


def wait_healthy(orlop: Orlop) -> None:
    wait_for("Orlop to be healthy", orlop.healthy, interval=0.03)


def start_ms(orlop: Orlop) -> float:
    """Until it is healthy, which takes a list of every object."""
    orlop.stop()
    started = time.monotonic()
    wait_healthy(orlop.start())
    return (time.monotonic() - started) * 1000


def median_ms(operation: Callable[[], float]) -> float:
    timings = []
    for _ in range(SINGLES):
        time.sleep(0.05)
        timings.append(operation())
    return statistics.median(timings)


def through_api_ms(workload: Workload) -> float:
    name = [objects.unique_name("single")]
    return workload.claims_ms(name) + workload.snapshots_ms(name)


def through_csi_ms(driver: Driver) -> float:
    """A volume's whole life, without the control plane, which slows down by itself."""
    started = time.monotonic()
    volume = driver.create()
    snapshot = driver.snapshot(volume)
    driver.unmount(volume, driver.mount(volume))
    driver.DeleteSnapshot(snapshot_id=snapshot)
    driver.DeleteVolume(volume_id=volume)
    return (time.monotonic() - started) * 1000


def sample(control_plane: ControlPlane, orlop: Orlop, rounds: int) -> Samples:
    found: Samples = collections.defaultdict(list)
    time.sleep(SETTLE_SECONDS)
    found["pss"].append(usage.pss_mib(orlop.pid))
    found["anonymous"].append(usage.anonymous_mib(orlop.pid))
    workload = Workload(control_plane.new_namespace("single"), objects.DRIVER)
    for _ in range(rounds):
        found["start"].append(start_ms(orlop))
        found["start cpu"].append(usage.cpu_seconds(orlop.pid) * 1000)
        time.sleep(SETTLE_SECONDS)
        with Driver(orlop) as driver:
            found["csi"].append(median_ms(lambda: through_csi_ms(driver)))
        spent = usage.cpu_seconds(orlop.pid)
        found["api"].append(median_ms(lambda: through_api_ms(workload)))
        time.sleep(1)
        found["cpu"].append((usage.cpu_seconds(orlop.pid) - spent) * 1000 / SINGLES)
    return found


def relist_peak_mib(control_plane: ControlPlane, orlop: Orlop) -> float:
    """Moves the cluster on while Orlop is not looking, so that its watches cannot resume."""
    def has_listed() -> bool:
        return {"persistentvolumes", "persistentvolumeclaims", "volumesnapshots",
                "volumesnapshotcontents"} <= {
            event.get("objectRef", {}).get("resource")
            for event in control_plane.requests(orlop.user, since) if event["verb"] == "list"}

    control_plane.stop_api_server()
    control_plane.compact_etcd()
    since = control_plane.now()
    control_plane.start_api_server()
    wait_for("Orlop to list everything again", has_listed)
    wait_healthy(orlop)
    return usage.peak_rss_mib(orlop.pid)


def fill(control_plane: ControlPlane, count: int) -> None:
    workload = Workload(control_plane.new_namespace("scale"), objects.DRIVER)
    for first in range(0, count, BATCH):
        names = [f"volume-{index}" for index in range(first, min(first + BATCH, count))]
        workload.claims_ms(names)
        workload.snapshots_ms(names)


def measure(rounds: int, base: int) -> Iterator[Figure]:
    with contextlib.ExitStack() as cleanup:
        control_plane = cleanup.enter_context(ControlPlane(binder_seconds=USUAL_BINDER_SECONDS))
        stacks.prepare(control_plane)
        orlop = cleanup.enter_context(stacks.orlop_daemon(control_plane))
        fill(control_plane, base)
        few = sample(control_plane, orlop, rounds)
        yield Figure(f"PSS with {base:,} volumes and {base:,} snapshots", few["pss"], "MiB",
                     at_most=6, behind=f"anonymous: {few['anonymous'][0]:.2f} MiB")
        yield Figure("Peak RSS while they are listed again",
                     [relist_peak_mib(control_plane, orlop)], "MiB", at_most=12)
        fill(control_plane, 9 * base)
        many = sample(control_plane, orlop, rounds)
    for key, title, unit, most in (
            ("pss", "PSS", "MiB", 10), ("start", "start to healthy", "ms", 10),
            ("start cpu", "Orlop's CPU time until then", "ms", None),
            ("csi", "a volume's life through CSI", "ms", 1),
            ("api", "a claim and its snapshot", "ms", 1),
            ("cpu", "Orlop's CPU time for these two", "ms", None)):
        yield ratio(f"Ten times as many: {title}", many[key], few[key], unit, at_most=most)
