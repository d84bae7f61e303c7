"""The drivers alone, without a control plane, and what the parts that time them share."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from harness import mounts
from harness.csi import Driver, capability
from harness.orlop import Orlop
from harness.peers import peer_binary
from harness.wait import wait_for

from . import stacks

T = TypeVar("T")


class UpstreamDriver:
    """Upstream's driver, with as much of Orlop's harness interface as Driver needs."""

    def __init__(self, state_dir: Path) -> None:
        self.kubelet_dir = mounts.scratch_directory("upstream")
        self.state_dir = state_dir
        self.binary = peer_binary("hostpathplugin")
        self.start()

    def start(self, wait: bool = False) -> None:
        self.process = stacks.start_upstream_driver(self.kubelet_dir, self.state_dir, self.binary)

    def stop(self) -> None:
        self.process.kill()
        self.csi_socket().unlink(missing_ok=True)

    def csi_socket(self, _: str = "") -> Path:
        return Path(self.kubelet_dir / "csi.sock")

    def close(self) -> None:
        self.stop()
        mounts.remove_scratch_directory(self.kubelet_dir)


@contextlib.contextmanager
def orlop_driver(state_dir: Path | None = None) -> Iterator[Driver]:
    """Orlop has no kubeconfig here, as when it boots before the API server."""
    with (Orlop(config=stacks.ORLOP_CONFIG, state_dir=state_dir) as orlop,
          Driver(orlop.start()) as client):
        yield client


@contextlib.contextmanager
def upstream_driver(state_dir: Path) -> Iterator[Driver]:
    with contextlib.closing(UpstreamDriver(state_dir)) as server, Driver(server) as client:
        yield client


def mount_request(client: Driver, volume: str) -> dict[str, Any]:
    """The fields of a NodePublishVolume. The folders that the kubelet would make exist."""
    client.staging_path(volume).mkdir(parents=True, exist_ok=True)
    return {"volume_id": volume, "volume_capability": capability(),
            "staging_target_path": str(client.staging_path(volume)),
            "target_path": str(client.target_path(volume))}


def wait_trash_empty(state_dir: Path) -> None:
    wait_for("the trash to empty", lambda: not any(state_dir.glob("trash/*")), 600)


def timed_ms(action: Callable[[], Any], into: list[float]) -> Any:
    started = time.monotonic()
    result = action()
    into.append((time.monotonic() - started) * 1000)
    return result


def in_turn(sides: Sequence[T], turn: int) -> list[T]:
    """Another side goes first at each turn."""
    first = turn % len(sides)
    return [*sides[first:], *sides[:first]]
