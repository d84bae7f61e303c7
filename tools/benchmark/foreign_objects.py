"""Memory among many claims, volumes and Deployments that are not Orlop's."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import objects
from harness.control_plane import ControlPlane
from harness.foreign import foreign_claim, foreign_deployment
from harness.paths import orlop_binary

from . import stacks, usage
from .backups import cost_of
from .figures import Figure

OBJECTS = 20_000
CLIENTS = 8
SETTLE_SECONDS = 3


def fill(control_plane: ControlPlane) -> None:
    """A third of each kind, and the claims are bound."""
    api = control_plane.new_namespace("foreign")

    def make(index: int) -> None:
        foreign_claim(api, f"data-of-tenant-{index}", stacks.UPSTREAM_DRIVER,
                      stacks.UPSTREAM_DRIVER)
        api.create(foreign_deployment(f"tenant-{index}"))

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(make, range(-(-OBJECTS // 3))))


def measure(rounds: int) -> Iterator[Figure]:
    pss, anonymous, peaks, doctor = [], [], [], []
    with ControlPlane(api_only=True) as control_plane:
        control_plane.admin.create(objects.storage_class(stacks.UPSTREAM_DRIVER,
                                                         provisioner=stacks.UPSTREAM_DRIVER))
        control_plane.admin.create(objects.node(stacks.NODE))
        fill(control_plane)
        for _ in range(rounds):
            with stacks.orlop_daemon(control_plane) as orlop:
                time.sleep(SETTLE_SECONDS)
                pss.append(usage.pss_mib(orlop.pid))
                anonymous.append(usage.anonymous_mib(orlop.pid))
                peaks.append(usage.peak_rss_mib(orlop.pid))
                # It finds that no kubelet has registered the driver.
                cost = cost_of([orlop_binary(), "doctor", *orlop.run_arguments()[1:]], status=1)
                assert "no claim, volume or snapshot is stuck" in cost.output
                doctor.append(cost.peak_mib)
    title = f"Among {OBJECTS:,} foreign objects"
    yield Figure(f"{title}: PSS", pss, "MiB", at_most=3)
    yield Figure(f"{title}: anonymous memory", anonymous, "MiB")
    yield Figure(f"{title}: peak RSS", peaks, "MiB")
    yield Figure(f"{title}: peak RSS of `doctor`", doctor, "MiB", at_most=8)
