"""Sharing against a real API server: the daemon's memory as unrelated Secrets multiply, and how
soon an update and a revocation reach 200 mounts."""

import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import shares
from harness.api import Api
from harness.control_plane import ControlPlane
from harness.orlop import Orlop
from harness.wait import wait_for

from . import usage
from .figures import Figure

CONFIG = {"sharedResource": True, "reserve": 0}
SECRET_BYTES = 4096
UNRELATED_SECRETS = (10, 5000)
MOUNTS = 200
NAMESPACES = 20
ROUNDS = 5
SETTLE_SECONDS = 3


def memory(orlop: Orlop, situation: str) -> Figure:
    time.sleep(SETTLE_SECONDS)
    return Figure(f"Shares: PSS with {situation}", [usage.pss_mib(orlop.pid)], "MiB")


def values() -> dict[str, bytes]:
    return {"key": os.urandom(SECRET_BYTES)}


def add_secrets(owner: Api, numbers: range) -> None:
    secrets = [shares.backing("Secret", f"unrelated-{number}", values()) for number in numbers]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(owner.create, secrets))


def arrivals_ms(prepare: Callable[[], None], change: Callable[[], object],
                has_arrived: Callable[[Path], bool], paths: list[Path]) -> list[float]:
    """From the start of the API request until the last mount shows its effect."""
    timings = []
    for _ in range(ROUNDS):
        prepare()
        started = time.monotonic()
        change()
        for path in paths:
            wait_for("the change to arrive", lambda: has_arrived(path), interval=0.005)
        timings.append((time.monotonic() - started) * 1000)
    return timings


def measure_fan_out(control_plane: ControlPlane, offer: shares.Offer) -> Iterator[Figure]:
    everyone = {"kind": "Group", "name": "system:serviceaccounts"}
    current = values()
    offer.update(current)
    offer.revoke()

    def is_current(path: Path) -> bool:
        return (path / "key").read_bytes() == current["key"]

    def permit() -> None:
        shares.permit(offer.owner, "everyone", everyone, offer.rule, cluster=True)
        for path in paths:
            wait_for("the files", lambda: is_current(path))

    paths: list[Path] = []
    permit()
    with Orlop(control_plane, config=CONFIG) as orlop, shares.share_driver(orlop.start()) as driver:
        for number in range(MOUNTS):
            request = driver.request(offer.attributes, f"team-{number % NAMESPACES}")
            driver.NodePublishVolume(**request)
            paths.append(Path(request["target_path"]))
        yield Figure(f"Shares: an update reaching {MOUNTS} mounts", arrivals_ms(
            lambda: current.update(values()), lambda: offer.update(current), is_current, paths),
            "ms")
        yield memory(orlop, f"{MOUNTS} mounts")
        yield Figure(f"Shares: a revocation emptying {MOUNTS} mounts", arrivals_ms(
            permit, lambda: offer.owner.delete("ClusterRoleBinding", "everyone"),
            lambda path: not any(path.iterdir()), paths), "ms")


def measure() -> Iterator[Figure]:
    with ControlPlane(api_only=True) as control_plane:
        owner, consumer = control_plane.new_namespace(), control_plane.new_namespace()
        with Orlop(control_plane, config=CONFIG) as orlop, shares.share_driver(orlop.start()):
            offer = shares.Offer(owner, consumer, values())
        for existing, count in zip((0, *UNRELATED_SECRETS), UNRELATED_SECRETS):
            add_secrets(owner, range(existing, count))
            with (Orlop(control_plane, config=CONFIG) as orlop,
                  shares.share_driver(orlop.start()) as driver):
                driver.publish(offer)
                yield memory(orlop, f"one mount and {count:,} unrelated Secrets")
        yield from measure_fan_out(control_plane, offer)
