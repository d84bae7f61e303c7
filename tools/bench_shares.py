"""Measures sharing against a real API server: the daemon's memory as unrelated Secrets multiply,
and how soon an update and a revocation reach 200 mounts.

Usage: bench_shares.py. Another benchmark can call measure() from a private mount namespace.
"""

import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import mounts, shares  # noqa: E402
from harness.api import Api  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.orlop import Orlop  # noqa: E402
from harness.wait import wait_for  # noqa: E402

CONFIG = {"sharedResource": True, "reserve": 0}
SECRET_BYTES = 4096
UNRELATED_SECRETS = (10, 5000)
MOUNTS = 200
NAMESPACES = 20
ROUNDS = 5
SETTLE_SECONDS = 3


def pss_kib(orlop: Orlop) -> int:
    time.sleep(SETTLE_SECONDS)
    rollup = Path(f"/proc/{orlop.pid}/smaps_rollup").read_text()
    return int(re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)[0])


def values() -> dict[str, bytes]:
    return {"key": os.urandom(SECRET_BYTES)}


def add_secrets(owner: Api, numbers: range) -> None:
    secrets = [shares.backing("Secret", f"unrelated-{number}", values()) for number in numbers]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(owner.create, secrets))


def median_ms(prepare: Callable[[], None], change: Callable[[], object],
              has_arrived: Callable[[Path], bool], paths: list[Path]) -> float:
    """From the start of the API request until the last mount shows its effect."""
    timings = []
    for _ in range(ROUNDS):
        prepare()
        started = time.monotonic()
        change()
        for path in paths:
            wait_for("the change to arrive", lambda: has_arrived(path), interval=0.005)
        timings.append((time.monotonic() - started) * 1000)
    return statistics.median(timings)


def measure_fan_out(control_plane: ControlPlane, offer: shares.Offer) -> dict[str, float]:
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
        return {
            f"update to {MOUNTS} mounts, ms": median_ms(
                lambda: current.update(values()), lambda: offer.update(current), is_current, paths),
            f"PSS with {MOUNTS} mounts, KiB": pss_kib(orlop),
            f"revocation of {MOUNTS} mounts, ms": median_ms(
                permit, lambda: offer.owner.delete("ClusterRoleBinding", "everyone"),
                lambda path: not any(path.iterdir()), paths),
        }


def measure() -> dict[str, float]:
    """From each figure's label, with its unit, to its value."""
    figures: dict[str, float] = {}
    with ControlPlane(api_only=True) as control_plane:
        owner, consumer = control_plane.new_namespace(), control_plane.new_namespace()
        with Orlop(control_plane, config=CONFIG) as orlop, shares.share_driver(orlop.start()):
            offer = shares.Offer(owner, consumer, values())
        for existing, count in zip((0, *UNRELATED_SECRETS), UNRELATED_SECRETS):
            add_secrets(owner, range(existing, count))
            with (Orlop(control_plane, config=CONFIG) as orlop,
                  shares.share_driver(orlop.start()) as driver):
                driver.publish(offer)
                figures[f"PSS with 1 mount and {count} unrelated Secrets, KiB"] = pss_kib(orlop)
        return figures | measure_fan_out(control_plane, offer)


if __name__ == "__main__":
    mounts.enter_private_mount_namespace()
    for label, value in measure().items():
        print(f"{label:52} {value:8.0f}")
