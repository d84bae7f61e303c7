"""From the start of a driver's process to its first mount, with a full store and no API server."""

import collections
import contextlib
import os
import shutil
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import mounts
from harness.csi import Driver

from . import disks, drivers, stacks
from .figures import Figure, ratio

STORED_VOLUMES = 1000
MANY_VOLUMES = 10_000  # for Orlop alone: upstream writes all its records again for each new one
STARTS_A_ROUND = 3
FILESYSTEM_MIB = 1024
MARK = "mark"


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def prepare(client: Driver, binary: Path, count: int) -> str:
    """Leaves the driver stopped, with its program at `binary`. Returns a volume that is staged."""
    server = client.orlop
    with ThreadPoolExecutor(8) as callers:
        calls = [callers.submit(client.create) for _ in range(count)]
    volume = [call.result() for call in calls][count // 2]
    (client.mount(volume) / MARK).touch()
    server.stop()
    mounts.unmount_below(server.kubelet_dir)
    server.binary = shutil.copy(server.binary, binary)
    return str(volume)


def time_start(client: Driver, volume: str, into: list[float]) -> None:
    server = client.orlop
    request = drivers.mount_request(client, volume)

    def start_and_publish() -> None:
        server.start(wait=False)
        while not is_listening(server.csi_socket()):
            server.process.require_running()
            time.sleep(0.001)
        client.NodePublishVolume(**request)

    drivers.timed_ms(start_and_publish, into)
    assert os.listdir(request["target_path"]) == [MARK]
    client.NodeUnpublishVolume(volume_id=volume, target_path=request["target_path"])
    server.stop()
    mounts.unmount_below(server.kubelet_dir)


def measure(rounds: int) -> Iterator[Figure]:
    """Programs and stores share one ext4. A start after remounting it finds nothing cached, as at
    boot; the next one finds everything, as after a crash or an upgrade."""
    times: dict[tuple[str, str], list[float]] = collections.defaultdict(list)
    with disks.scratch_disk("ext4", FILESYSTEM_MIB) as root, contextlib.ExitStack() as cleanup:
        clients = {name: cleanup.enter_context(drivers.orlop_driver(root / name))
                   for name in ("orlop", "many")}
        if stacks.has_upstream():
            clients["upstream"] = cleanup.enter_context(drivers.upstream_driver(root / "upstream"))
        volumes = {name: prepare(client, root / f"{name}.bin",
                                 MANY_VOLUMES if name == "many" else STORED_VOLUMES)
                   for name, client in clients.items()}
        for turn in range(STARTS_A_ROUND * rounds):
            for name in drivers.in_turn(list(clients), turn):
                disks.remount(root)
                for cache in ("uncached", "cached"):
                    time_start(clients[name], volumes[name], times[name, cache])
    for cache, target in (("cached", 1), ("uncached", 2)):
        for name, count in (("orlop", STORED_VOLUMES), ("many", MANY_VOLUMES)):
            title = f"Start to first mount with {count:,} volumes, {cache}"
            ours = times[name, cache]
            yield (ratio(f"{title}, upstream with {STORED_VOLUMES:,} / Orlop",
                         times["upstream", cache], ours, "ms", at_least=target)
                   if "upstream" in clients else Figure(title, ours, "ms"))
