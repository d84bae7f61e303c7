"""What a daemon with a volume and a snapshot does when nothing is asked of it."""

import shutil
import time

from harness import objects
from harness.control_plane import ControlPlane
from harness.paths import orlop_binary

from . import disks, stacks, usage
from .figures import Figure
from .workload import Workload

SETTLE_SECONDS = 20
FILESYSTEM_MIB = 1024


def measure(seconds: int) -> list[Figure]:
    """Has a control plane and a disk of its own, so that it can run beside the other parts. On
    their disk it would see the free space change, and publish that."""
    with ControlPlane() as control_plane, disks.scratch_disk("ext4", FILESYSTEM_MIB) as root:
        stacks.prepare(control_plane)
        # A copy, since sharing the binary's pages would flatter the other daemons' PSS.
        binary = shutil.copy(orlop_binary(), control_plane.directory)
        with stacks.orlop_daemon(control_plane, binary, root / "orlop") as orlop:
            workload = Workload(control_plane.new_namespace(), objects.DRIVER)
            workload.claims_ms(["data"])
            workload.snapshots_ms(["data"])
            time.sleep(SETTLE_SECONDS)
            since = control_plane.now()
            woken, written = usage.wakeups(orlop.pid), usage.bytes_written(orlop.pid)
            time.sleep(seconds)
            writes = control_plane.writes(orlop.user, since)
            title = f"Idle for {seconds} s"
            return [Figure(f"{title}: disk writes", [usage.bytes_written(orlop.pid) - written], "B",
                           at_most=0),
                    Figure(f"{title}: API writes", [len(writes)], at_most=0,
                           behind="; ".join(writes)),
                    Figure(f"{title}: wake-ups", [(usage.wakeups(orlop.pid) - woken) / seconds],
                           "/s", at_most=1)]
