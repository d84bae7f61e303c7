"""The daemon's memory, descriptors and threads stay flat over OPERATIONS operations. No guest."""

import collections
import os
import re
import subprocess
from pathlib import Path

from harness import objects
from harness.api_workload import Workload
from harness.csi import Driver, refused
from harness.shares import wait_files
from harness.storage_node import CLAIM, SNAPSHOT
from harness.wait import stays_true, wait_for

OPERATIONS = int(os.environ.get("OPERATIONS", 20000))
SAMPLES = 5
# malloc keeps some freed pages, and tables keep their size. With the default count, this amounts
# to 3 bytes for each operation, or 190 for each of the rarest kind.
MOST_GROWTH_KIB = 48

Usage = collections.namedtuple("Usage", "anonymous_kib descriptors threads")


def usage(pid):
    status = Path(f"/proc/{pid}/status").read_text()

    def field(name):
        return int(re.search(rf"^{name}:\s+(\d+)", status, re.MULTILINE)[1])

    return Usage(field("RssAnon") + field("VmSwap"), len(os.listdir(f"/proc/{pid}/fd")),
                 field("Threads"))


def usage_at_rest(pid):
    """Once the workers have gone and nothing has moved for a while."""
    def steady():
        first = usage(pid)
        assert first.threads == 1
        stays_true("no change", lambda: usage(pid) == first, seconds=2)
        return first

    return wait_for("the daemon to come to rest", steady)


class Mix:
    """A cycle does each kind of operation, under new names, and leaves nothing behind."""

    def __init__(self, work, driver):
        self.work, self.driver = work, driver
        self.counts = collections.Counter()

    def do(self, kind, action, *args, **options):
        self.counts[kind] += 1
        return action(*args, **options)

    def through_the_api_server(self, name):
        work, api = self.work, self.work.api
        self.do("claim", work.node.bound_claim, name)
        self.do("snapshot", work.node.ready_snapshot, name, name)
        self.do("restore", work.node.bound_claim, f"{name}-restored", from_snapshot=name)
        self.do("refused claim", api.create, objects.claim(
            f"{name}-refused", node=work.node.name, access="ReadWriteMany", mode="Block"))
        self.do("snapshot deletion", api.delete, SNAPSHOT, name)
        for claim in (name, f"{name}-restored", f"{name}-refused"):
            self.do("claim deletion", api.delete, CLAIM, claim)

    def through_csi(self, name):
        driver = self.driver

        def call(method, **fields):
            return self.do("other CSI call", getattr(driver, method), **fields)

        volume = self.do("CSI create or delete", driver.create, name)
        for _ in range(3):
            target = self.do("volume mount or unmount", driver.mount, volume)
            (target / "file").write_text(name)
            call("NodeGetVolumeStats", volume_id=volume, volume_path=str(target))
            self.do("volume mount or unmount", driver.unmount, volume, target)
        snapshot = self.do("CSI create or delete", driver.snapshot, volume)
        for method in ("Probe", "GetPluginInfo", "NodeGetInfo", "NodeGetCapabilities",
                       "GetCapacity", "ListVolumes", "ListSnapshots") * 4:
            call(method)
        with refused("NOT_FOUND"):
            self.do("refused CSI call", driver.mount, "absent", target)
        self.do("CSI create or delete", driver.DeleteSnapshot, snapshot_id=snapshot)
        self.do("CSI create or delete", driver.DeleteVolume, volume_id=volume)

    def through_a_share(self, name):
        work = self.work
        mount = self.do("share mount or unmount", work.shares.publish, work.offer, name)
        self.do("share update", work.offer.update, {"key": name})
        wait_files(mount, {"key": name})
        self.do("share mount or unmount", work.shares.unpublish, mount)

    def through_the_command_line(self):
        work = self.work
        for command in (["status", "--json"], ["metrics"], ["volume", "list"], ["snapshot", "list"],
                        ["share", "list"], ["volume", "show", f"{work.api.namespace}/standing"]):
            self.do("command", work.orlop.cli, *command)
        self.do("command", work.orlop.cli, "volume", "export", f"{work.api.namespace}/standing",
                stdout=subprocess.DEVNULL)

    def run_until(self, total):
        while self.counts.total() < total:
            name = objects.unique_name("item")
            self.through_the_api_server(name)
            self.through_csi(name)
            self.through_a_share(name)
            self.through_the_command_line()


def test_memory_descriptors_and_threads_are_flat(make_control_plane, make_orlop, cleanup,
                                                 diagnostics):
    work = Workload(make_control_plane(), make_orlop, cleanup, diagnostics, proxied=False)
    work.add_claim("standing")
    # Each share mount is then the only one, and starts and stops the watches that it needs.
    work.shares.unpublish(work.standing_mount)
    mix = Mix(work, cleanup.enter_context(Driver(work.orlop)))
    samples = []
    for index in range(1, SAMPLES + 1):
        mix.run_until(OPERATIONS * index // SAMPLES)
        work.wait_agreement()
        samples.append(usage_at_rest(work.orlop.pid))
        print(f"\nafter {mix.counts.total()} operations: {samples[-1]}", end="")
    print(f"\n{dict(mix.counts)}")

    warm, last = samples[0], samples[-1]
    assert last.descriptors == warm.descriptors
    assert last.anonymous_kib <= warm.anonymous_kib + MOST_GROWTH_KIB
