"""What a copy and a backup do to the commits of a database on the same disk."""

import collections
import contextlib
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.control_plane import ControlPlane
from harness.csi import Driver

from . import drivers
from .backups import Data, Site
from .disks import MIB
from .figures import Figure, Samples, ratio

DATA = Data(8, 256 * MIB)
LOG_MIB = 16
PAGE = 8192
PAUSE_SECONDS = 0.004
IDLE_SECONDS = 4


def commit_ms(log: Path, done: threading.Event) -> list[float]:
    """As PostgreSQL does: it overwrites the next page of its log, and waits for fdatasync."""
    times: list[float] = []
    with open(log, "r+b", buffering=0) as file:
        def commit() -> None:
            os.pwrite(file.fileno(), bytes(PAGE), len(times) * PAGE % (LOG_MIB * MIB))
            os.fdatasync(file.fileno())

        while not done.wait(PAUSE_SECONDS):
            drivers.timed_ms(commit, times)
    return times


def percentile_99_beside(log: Path, work: Callable[[], object]) -> float:
    done = threading.Event()
    with ThreadPoolExecutor(1) as background:
        times = background.submit(commit_ms, log, done)
        try:
            work()
        finally:
            done.set()
        return statistics.quantiles(times.result(), n=100, method="inclusive")[98]


def measure(control_plane: ControlPlane, rounds: int) -> Iterator[Figure]:
    found: Samples = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        site = Site(control_plane, stack, "ext4", DATA, 2)
        client = stack.enter_context(Driver(site.box.orlop))
        log, volume = site.root / "log", site.source.parent.name
        log.write_bytes(bytes(LOG_MIB * MIB))
        for turn in range(rounds):
            site.box.repository = site.new_repository()
            site.box.backup("init")
            works: dict[str, Callable[[], object]] = {
                "idle": lambda: time.sleep(IDLE_SECONDS),
                "a backup": lambda: site.box.backup("run", "--all"),
                "a copy": lambda: client.create(f"copy-{turn}", DATA.mib * MIB, from_volume=volume)}
            for name, work in works.items():
                site.settle()
                found[name].append(percentile_99_beside(log, work))
            client.DeleteVolume(volume_id=f"copy-{turn}")
    for name in ("a copy", "a backup"):
        yield ratio(f"A database's fsync, 99th percentile, beside {name} / idle", found[name],
                    found["idle"], "ms", at_most=2)
