"""Snapshots and restores through CSI calls, beside upstream's driver and `cp -a`."""

import collections
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import objects
from harness.csi import Driver
from harness.process import run

from . import disks, drivers, stacks
from .disks import MIB
from .figures import Figure, ratio

FILES = 5000
DATA_MIB = 512
VOLUME_BYTES = 768 * MIB
FILESYSTEM_MIB = 6144
# A file that has only just changed cannot prove that it stayed quiet during its copy.
QUIET_SECONDS = 1
# Upstream's turn is mostly gzip: it takes the same long time again and again.
TURNS_A_ROUND = 2
UPSTREAM_TURNS = 2
ACTIONS = ("snapshot", "restore")


@dataclass
class Case:
    filesystem: str
    volume_type: str
    times_upstream: int | None = None  # the target; without one, upstream does not run
    beside_cp: bool = False
    times_cp: int | None = None


CASES = (Case("ext4", "directory", times_upstream=10, beside_cp=True, times_cp=1),
         Case("btrfs", "directory", times_upstream=50),
         Case("xfs", "image", times_upstream=50),
         Case("xfs", "directory", beside_cp=True))


class Samples:
    """What one side's copies took, with their source cached or not."""

    def __init__(self) -> None:
        self.ms: dict[str, list[float]] = {action: [] for action in ACTIONS}
        self.cached_mib: list[float] = []  # of source and copy, after the first copy of a turn


class Contest:
    """All sides copy the same files on one filesystem. Each copy starts with that flushed and at
    rest, and with all or none of its source's data cached."""

    def __init__(self, root: Path) -> None:
        self.root, self.original = root, root / "cp/original"
        for index in range(FILES):
            folder = self.original / str(index // 100)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / str(index)).write_bytes(os.urandom(DATA_MIB * MIB // FILES))

    def settle(self, source: Path, cached: bool) -> None:
        drivers.wait_trash_empty(self.root / "orlop")
        disks.flush(self.root)
        disks.set_cached(source, cached)
        disks.flush(self.root)  # the access times

    def verify(self, copy: Path) -> None:
        run("diff", "--recursive", "--brief", self.original, copy)

    def with_cp(self, cached: bool, samples: Samples) -> None:
        copy = self.root / "cp/copy"

        def copy_and_flush() -> None:
            run("cp", "-a", self.original, copy)
            disks.flush(copy)

        self.settle(self.original, cached)
        drivers.timed_ms(copy_and_flush, samples.ms["snapshot"])
        samples.ms["restore"] = samples.ms["snapshot"]
        samples.cached_mib.append(disks.cached_mib(copy.parent))
        self.verify(copy)
        run("rm", "-r", copy)

    def enter(self, client: Driver,
              parameters: dict[str, str] | None) -> Callable[[bool, Samples], None]:
        """Gives the driver a volume of the files, and returns the counterpart of with_cp."""
        volume = client.create(size=VOLUME_BYTES, parameters=parameters)
        with client.mounted(volume) as folder:
            run("cp", "-a", f"{self.original}/.", folder)
        time.sleep(QUIET_SECONDS)
        store = client.orlop.state_dir

        def with_driver(cached: bool, samples: Samples) -> None:
            self.settle(store, cached)
            snapshot = drivers.timed_ms(lambda: client.CreateSnapshot(
                timeout=1800, name=objects.unique_name("snapshot"), source_volume_id=volume),
                samples.ms["snapshot"]).snapshot
            assert snapshot.ready_to_use
            samples.cached_mib.append(disks.cached_mib(store))
            self.settle(store, cached)
            restored = drivers.timed_ms(lambda: client.create(
                size=VOLUME_BYTES, parameters=parameters, from_snapshot=snapshot.snapshot_id),
                samples.ms["restore"])
            with client.mounted(restored) as folder:
                self.verify(folder)
            client.DeleteVolume(volume_id=restored)
            client.DeleteSnapshot(snapshot_id=snapshot.snapshot_id)

        return with_driver


def compete(case: Case, rounds: int) -> dict[tuple[str, bool], Samples]:
    """From each side's name, and whether its source was cached, to its samples."""
    results: dict[tuple[str, bool], Samples] = collections.defaultdict(Samples)
    with (disks.scratch_disk(case.filesystem, FILESYSTEM_MIB) as root,
          contextlib.ExitStack() as cleanup):
        contest = Contest(root)
        orlop = contest.enter(cleanup.enter_context(drivers.orlop_driver(root / "orlop")),
                              {"type": case.volume_type})
        sides = [("orlop", True, orlop)]
        if case.beside_cp:
            sides += [("cp", True, contest.with_cp), ("orlop", False, orlop),
                      ("cp", False, contest.with_cp)]
        if case.times_upstream and stacks.has_upstream():
            client = cleanup.enter_context(drivers.upstream_driver(root / "upstream"))
            sides.append(("upstream", True, contest.enter(client, None)))
        for turn in range(TURNS_A_ROUND * rounds):
            for name, cached, copy in drivers.in_turn(sides, turn):
                if name != "upstream" or turn < UPSTREAM_TURNS:
                    copy(cached, results[name, cached])
    return dict(results)


def page_cache_figures(results: dict[tuple[str, bool], Samples]) -> Iterator[Figure]:
    for name, side in (("orlop", "a snapshot"), ("cp", "cp")):
        yield Figure(f"Page cache left filled by {side} of {DATA_MIB} MiB, uncached",
                     results[name, False].cached_mib, "MiB")
    yield Figure(f"Still cached after a snapshot of {DATA_MIB} MiB, cached",
                 results["orlop", True].cached_mib, "MiB")


def measure(rounds: int) -> Iterator[Figure]:
    for case in CASES:
        results = compete(case, rounds)
        for action in ACTIONS:
            title = f"{DATA_MIB} MiB {action}, {case.volume_type} on {case.filesystem}"
            ours = results["orlop", True].ms[action]
            if ("upstream", True) in results:
                yield ratio(f"{title}, upstream / Orlop", results["upstream", True].ms[action],
                            ours, "ms",
                            at_least=case.times_upstream if action == "snapshot" else None)
            elif not case.beside_cp:
                yield Figure(title, ours, "ms")
            for cached in (True, False) if case.beside_cp else ():
                yield ratio(f"{title}, {'cached' if cached else 'uncached'}, cp and sync / Orlop",
                            results["cp", cached].ms[action], results["orlop", cached].ms[action],
                            "ms", at_least=case.times_cp)
        if case.filesystem == "ext4":
            yield from page_cache_figures(results)
