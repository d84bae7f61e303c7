"""How long a snapshot pauses a busy PostgreSQL, small and large, in a pool in a file and on the
plain ext4 that holds that file. `-s` prints the pauses. PAUSE_SNAPSHOTS sets their number."""

import os
import re
import statistics
import time

import pytest
from busy_volume import WORKLOADS, WORKLOADS_IN_GUEST, snapshot_class

from harness import guest_pools, objects
from harness.control_plane import ControlPlane
from harness.guest import TIMEOUT, pod
from harness.guest_store import FILE_POOL, FILE_POOL_STORE
from harness.wait import wait_for

SNAPSHOTS = int(os.environ.get("PAUSE_SNAPSHOTS", 5))
TABLE_MIB = [200, 2048]
CLAIM_SIZE = "2560Mi"
BANK = f"{WORKLOADS_IN_GUEST}/big_bank.sh"
COUNT_EXTENTS = """find "$1" -size +8M -exec filefrag {} + | awk '{ n += $2 } END { print n }'"""


@pytest.fixture(scope="module")
def guest():
    with ControlPlane() as control_plane, guest_pools.RoomyGuest(control_plane) as node:
        for name in ("big_bank.sh", "big_bank.sql"):
            node.write(f"{WORKLOADS_IN_GUEST}/{name}", (WORKLOADS / name).read_bytes(), 0o755)
        guest_pools.configure(node, keepDeleted=0,
                              pools={"fast": {"path": FILE_POOL, "size": "10Gi"}})
        yield node


class Bank:
    def __init__(self, guest, api, name, class_name, **source):
        self.guest, self.api, self.name = guest, api, name
        api.create(objects.claim(name, class_name, CLAIM_SIZE, **source))
        api.create(pod(name, {"/data": name}, f"{BANK} serve", programs=True))
        self.container = guest.wait_running(api, name)
        self.volume = api.wait_bound(name)["spec"]["volumeName"]

    def do(self, script):
        return self.guest.exec(self.api, self.name, script).stdout

    def grow_and_load(self, mib):
        self.do(f"{BANK} grow {mib}; {BANK} load")
        self.wait_for_progress()
        assert self.open_table_mib() >= mib

    def open_table_mib(self):
        """The size of the tables' files that PostgreSQL has open for writing."""
        files = self.do("find /proc/[0-9]*/fd -type l -perm -200 2>/dev/null | "
                        "xargs -n1 readlink | grep /base/ | sort -u | xargs stat -c %s")
        return sum(map(int, files.split())) >> 20

    def committed(self):
        return int(self.do("tail -n1 /tmp/commits").strip() or 0)

    def wait_for_progress(self):
        before = wait_for("a commit", self.committed, TIMEOUT / 4, interval=1)
        return wait_for("the load to go on", lambda: (now := self.committed()) > before + 50
                        and now, TIMEOUT / 4, interval=1)

    def pauses_ms(self):
        return [int(ms) for ms in re.findall(rf"paused volume {self.volume} for (\d+) ms",
                                             self.guest.journal("orlop"))]

    def snapshot(self, class_name=None):
        """Returns its name, and the pause in ms or else the refusal."""
        name, earlier = objects.unique_name("snapshot"), len(self.pauses_ms())
        self.api.create(objects.snapshot(name, self.name, class_name))
        status = self.api.wait("VolumeSnapshot", name, "be ready or refused", lambda obj: (
            obj["status"].get("readyToUse") or obj["status"]["error"]), timeout=TIMEOUT)["status"]
        if not status.get("readyToUse"):
            return name, status["error"]["message"]
        return name, wait_for("the pause in the log", lambda: self.pauses_ms()[earlier])

    def try_snapshot(self, class_name=None):
        """Keeps nothing of it."""
        self.wait_for_progress()
        name, outcome = self.snapshot(class_name)
        self.api.delete("VolumeSnapshot", name)
        self.api.wait_gone("VolumeSnapshot", name, timeout=TIMEOUT)
        return outcome


def show(place, mib, pauses, since):
    assert all(isinstance(each, int) for each in pauses), f"a snapshot was refused: {pauses}"
    print(f"\n{place}, {mib} MiB: median pause {statistics.median(pauses):.0f} ms of {pauses} "
          f"({time.monotonic() - since:.0f} s in all)")


# Each size has a new volume, since every snapshot leaves the live files with more extents.
@pytest.mark.parametrize("mib", TABLE_MIB)
def test_a_file_pool_snapshots_postgresql_under_load(guest, api, diagnostics, mib):
    diagnostics.append(("PostgreSQL", lambda: guest.pod_log(api, "bank")))
    patient = snapshot_class(api, maxPause="5m")
    bank = Bank(guest, api, "bank", "orlop-fast")
    bank.grow_and_load(mib)
    since, pauses, extents = time.monotonic(), [], []
    for _ in range(SNAPSHOTS):
        committed = bank.wait_for_progress()
        name, pause = bank.snapshot(patient)
        pauses.append(pause)
        extents.append(int(guest.sh(COUNT_EXTENTS, f"{FILE_POOL_STORE}/volumes/{bank.volume}")))
    show("file pool", mib, pauses, since)
    print(f"extents of the large files: {extents}")
    afterwards = bank.wait_for_progress()
    # Whether the default limit is enough depends on the machine.
    print(f"with the default maxPause: {bank.try_snapshot()}")
    assert guest.wait_running(api, "bank") == bank.container
    assert set(guest_pools.pools_of(guest, "snapshot").values()) == {"fast"}
    api.delete("Pod", "bank")

    restored = Bank(guest, api, "restored", "orlop-fast", from_snapshot=name)
    transfers = int(restored.do(f"{BANK} check"))
    print(f"{committed} commits before the last snapshot, and {transfers} restored")
    assert committed <= transfers < afterwards
    assert int(restored.do("du -sm /data").split()[0]) >= mib
    assert "automatic recovery in progress" in guest.pod_log(api, "restored")


def test_plain_ext4_pauses_postgresql_for_the_copy(guest, api, diagnostics):
    diagnostics.append(("PostgreSQL", lambda: guest.pod_log(api, "bank")))
    patient = snapshot_class(api, maxPause="5m")
    bank = Bank(guest, api, "bank", "orlop")
    for mib in TABLE_MIB:
        bank.grow_and_load(mib)
        since = time.monotonic()
        show("plain ext4", mib, [bank.try_snapshot(patient) for _ in range(SNAPSHOTS)], since)
    outcome = bank.try_snapshot()
    print(f"with the default maxPause: {outcome}")
    assert isinstance(outcome, int) or "pool in a file" in outcome
    bank.wait_for_progress()
    assert guest.wait_running(api, "bank") == bank.container
