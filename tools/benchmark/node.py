"""The drivers alone, through CSI calls: copies, start-up, and mounts during a copy."""

import collections
import contextlib
import os
import socket
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from harness import mounts, objects
from harness.csi import MIB, Driver, capability
from harness.orlop import Orlop
from harness.process import run
from harness.wait import wait_for

from . import stacks
from .figures import Figure, ratio

FILES = 5000
DATA_BYTES = 512 * MIB
VOLUME_BYTES = 768 * MIB
FILESYSTEM_MIB = 6144
LONG_COPY_GIB = 10
STORED_VOLUMES = 1000
# A file that has only just changed cannot prove that it stayed quiet during its copy.
QUIET_SECONDS = 3


class UpstreamDriver:
    """Upstream's driver, with as much of Orlop's harness interface as Driver needs."""

    def __init__(self, data: Path | None = None) -> None:
        self.kubelet_dir = mounts.scratch_directory("upstream")
        self.data = data or self.kubelet_dir / "data"
        self.start()

    def start(self, wait: bool = False) -> None:
        self.process = stacks.start_upstream_driver(self.kubelet_dir, self.data)

    def stop(self) -> None:
        self.process.kill()
        self.csi_socket().unlink(missing_ok=True)

    def csi_socket(self, _: str = "") -> Path:
        return Path(self.kubelet_dir / "csi.sock")

    def close(self) -> None:
        self.stop()
        mounts.remove_scratch_directory(self.kubelet_dir)


@contextlib.contextmanager
def drivers(root: Path | None = None) -> Iterator[dict[str, Driver]]:
    """Orlop has no kubeconfig here, as when it boots before the API server."""
    with contextlib.ExitStack() as cleanup:
        servers = {"orlop": cleanup.enter_context(
            Orlop(config=stacks.ORLOP_CONFIG, state_dir=root and root / "orlop")).start()}
        if stacks.has_upstream():
            servers["upstream"] = cleanup.enter_context(
                contextlib.closing(UpstreamDriver(root and root / "upstream")))
        yield {name: cleanup.enter_context(Driver(server)) for name, server in servers.items()}


def timed_ms(action: Callable[[], Any], into: list[float]) -> Any:
    started = time.monotonic()
    result = action()
    into.append((time.monotonic() - started) * 1000)
    return result


def fill(folder: Path) -> None:
    for index in range(FILES):
        (folder / str(index // 100)).mkdir(parents=True, exist_ok=True)
        (folder / f"{index // 100}/{index}").write_bytes(os.urandom(DATA_BYTES // FILES))


def wait_trash_empty(orlop: Orlop) -> None:
    wait_for("the trash to empty", lambda: not any((orlop.state_dir / "trash").iterdir()))


def time_copies(root: Path, volume_type: str, rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = collections.defaultdict(list)
    with drivers(root) as clients:
        parameters = {"orlop": {"type": volume_type}, "upstream": None}
        volumes = {name: client.create(size=VOLUME_BYTES, parameters=parameters[name])
                   for name, client in clients.items()}
        fill(root / "plain")
        for name, client in clients.items():
            with client.mounted(volumes[name]) as folder:
                fill(folder)
        time.sleep(QUIET_SECONDS)

        def settle() -> None:
            wait_trash_empty(clients["orlop"].orlop)
            run("sync", "-f", root)

        for _ in range(rounds):
            settle()
            timed_ms(lambda: (run("cp", "-a", root / "plain", root / "copy"),
                              run("sync", "-f", root)), times["cp"])
            run("rm", "-r", root / "copy")
            for name, client in clients.items():
                settle()
                snapshot = timed_ms(lambda: client.CreateSnapshot(
                    timeout=1800, name=objects.unique_name("snapshot"),
                    source_volume_id=volumes[name]).snapshot.snapshot_id, times[f"{name} snapshot"])
                settle()
                restored = timed_ms(lambda: client.create(
                    size=VOLUME_BYTES, parameters=parameters[name], from_snapshot=snapshot),
                    times[f"{name} restore"])
                client.DeleteVolume(volume_id=restored)
                client.DeleteSnapshot(snapshot_id=snapshot)
    return times


def copies(rounds: int) -> Iterator[Figure]:
    for kind, volume_type, speed_up in (("ext4", "directory", 10), ("btrfs", "directory", 50),
                                        ("xfs", "image", 50)):
        with mounts.loop_filesystem(kind, FILESYSTEM_MIB) as root:
            times = time_copies(root, volume_type, rounds)
        for action in ("snapshot", "restore"):
            title = f"512 MiB {action}, {volume_type} on {kind}"
            ours = times[f"orlop {action}"]
            if stacks.has_upstream():
                yield ratio(f"{title}, upstream / Orlop", times[f"upstream {action}"], ours, "ms",
                            at_least=speed_up if action == "snapshot" else None)
            if kind == "ext4":
                yield ratio(f"{title}, cp and sync / Orlop", times["cp"], ours, "ms", at_least=1)


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


def first_mount(rounds: int) -> Iterator[Figure]:
    times: dict[str, list[float]] = collections.defaultdict(list)
    with drivers() as clients:
        for name, client in clients.items():
            volume = [client.create() for _ in range(STORED_VOLUMES)][0]
            client.mount(volume)
            server = client.orlop

            def start_and_publish(target: Path) -> None:
                server.start(wait=False)
                while not is_listening(server.csi_socket()):
                    time.sleep(0.001)
                client.NodePublishVolume(
                    volume_id=volume, target_path=str(target), volume_capability=capability(),
                    staging_target_path=str(client.staging_path(volume)))

            for _ in range(3 * rounds):
                server.stop()
                target = client.target_path(volume)
                timed_ms(lambda: start_and_publish(target), times[name])
    title = f"Start to first mount with {STORED_VOLUMES:,} volumes"
    yield (ratio(f"{title}, upstream / Orlop", times["upstream"], times["orlop"], "ms", at_least=1)
           if stacks.has_upstream() else Figure(title, times["orlop"], "ms"))


def mount_during_copy(rounds: int) -> Iterator[Figure]:
    with Orlop(config=stacks.ORLOP_CONFIG) as orlop, Driver(orlop.start()) as client:
        large, small = client.create(size=(LONG_COPY_GIB + 1) << 30), client.create()
        with client.mounted(large) as folder:
            chunk = os.urandom(256 * MIB)
            for index in range(LONG_COPY_GIB * 4):
                (folder / str(index)).write_bytes(chunk)
        run("sync", "-f", orlop.state_dir)
        time.sleep(QUIET_SECONDS)

        def median_mount_ms(goes_on: Callable[[int], bool]) -> float:
            times: list[float] = []
            while goes_on(len(times)):
                client.unmount(small, timed_ms(lambda: client.mount(small), times))
                time.sleep(0.1)
            return statistics.median(times)

        idle, busy = [], []
        for _ in range(rounds):
            idle.append(median_mount_ms(lambda count: count < 30))
            with ThreadPoolExecutor(1) as background:
                copy = background.submit(client.CreateSnapshot, timeout=3600, name="large",
                                         source_volume_id=large)
                busy.append(median_mount_ms(lambda count: count == 0 or not copy.done()))
            client.DeleteSnapshot(snapshot_id=copy.result().snapshot.snapshot_id)
            wait_trash_empty(orlop)
    yield ratio(f"A mount during a {LONG_COPY_GIB} GiB copy / an idle one", busy, idle, "ms",
                at_most=2)
