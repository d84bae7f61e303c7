"""What a long copy does to mounts and to the page cache, on the machine's own filesystem."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness.csi import Driver
from harness.process import run

from . import disks, drivers, usage
from .disks import MIB
from .figures import Figure, ratio

COPY_GIB = 10
FILE_MIB = 256
IDLE_MOUNTS = 30
MOUNT_INTERVAL_SECONDS = 0.1


@dataclass
class Period:
    mount_ms: list[float] = field(default_factory=list)
    unmount_ms: list[float] = field(default_factory=list)
    page_cache_mib: list[float] = field(default_factory=list)


def watch(client: Driver, volume: str, goes_on: Callable[[Period], bool]) -> Period:
    """Stages and publishes the volume again and again."""
    period = Period()
    while goes_on(period):
        request = drivers.mount_request(client, volume)
        target = request.pop("target_path")
        time.sleep(MOUNT_INTERVAL_SECONDS)
        drivers.timed_ms(lambda: (client.NodeStageVolume(**request), client.NodePublishVolume(
            target_path=target, **request)), period.mount_ms)
        period.page_cache_mib.append(usage.page_cache_mib())
        drivers.timed_ms(lambda: client.unmount(volume, target), period.unmount_ms)
    return period


def measure(rounds: int) -> Iterator[Figure]:
    idle: list[Period] = []
    busy: list[Period] = []
    with drivers.orlop_driver() as client, ThreadPoolExecutor(1) as background:
        store = client.orlop.state_dir
        large, small = client.create(size=(COPY_GIB + 1) << 30), client.create()
        with client.mounted(large) as folder:
            chunk = os.urandom(FILE_MIB * MIB)
            for index in range(COPY_GIB * 1024 // FILE_MIB):
                (folder / str(index)).write_bytes(chunk)

        for turn in range(rounds):
            disks.flush(store)
            disks.set_cached(store, False)
            idle.append(watch(client, small, lambda period: len(period.mount_ms) < IDLE_MOUNTS))
            copy = background.submit(client.CreateSnapshot, timeout=3600, name="large",
                                     source_volume_id=large)
            busy.append(watch(client, small, lambda period: not copy.done()))
            snapshot = copy.result().snapshot.snapshot_id
            if turn == rounds - 1:
                run("diff", "--recursive", "--brief", store / "volumes" / large / "data",
                    store / "snapshots" / snapshot / "data", timeout=3600)
            client.DeleteSnapshot(snapshot_id=snapshot)
            drivers.wait_trash_empty(store)

    idle_ms, busy_ms = ([statistics.median(period.mount_ms) for period in periods]
                        for periods in (idle, busy))
    yield ratio(f"A mount during a {COPY_GIB} GiB copy / an idle one", busy_ms, idle_ms, "ms",
                at_most=2)
    yield Figure("The slowest mount during that copy",
                 [max(period.mount_ms) for period in busy], "ms", at_most=50)
    yield Figure("An unmount during that copy",
                 [statistics.median(period.unmount_ms) for period in busy], "ms")
    yield Figure("Peak growth of the page cache during that copy",
                 [max(during.page_cache_mib) - before.page_cache_mib[-1]
                  for before, during in zip(idle, busy)], "MiB")
