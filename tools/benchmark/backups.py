"""Backups and restores beside restic 0.18: time, CPU, memory, and what is read and sent."""

import contextlib
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.backup_targets import new_repository
from harness.backups import CONFIG, Box
from harness.control_plane import ControlPlane
from harness.links import Link
from harness.orlop import Orlop
from harness.paths import orlop_binary
from harness.process import run
from harness.restic import Restic

from . import disks, drivers, usage
from .disks import MIB
from .figures import Figure, ratio

GIB = 1024 * MIB
SAMPLE_SECONDS = 0.02


@dataclass
class Data:
    files: int
    file_bytes: int

    @property
    def title(self) -> str:
        if self.file_bytes >= MIB:
            return f"{self.files * self.file_bytes / GIB:g} GiB"
        return f"{self.files:,} files"

    @property
    def mib(self) -> int:
        return self.files * max(self.file_bytes, 6000) // MIB + 64

    def write(self, root: Path) -> None:
        """Half of each file is random, and half is rows of text. No two blocks are the same."""
        chance = random.Random(1)
        rows = b"".join(b"%d,sensor-%d,%.3f,ok\n" % (row, chance.randrange(50), chance.random())
                        for row in range(MIB // 16))
        half = min(self.file_bytes, MIB // 4) // 2
        for index in range(self.files):
            directory = root / str(index // 500)
            if index % 500 == 0:
                directory.mkdir()
            with open(directory / str(index), "wb") as file:
                for _ in range(self.file_bytes // (2 * half)):
                    start = chance.randrange(len(rows) - half)
                    file.write(os.urandom(half) + rows[start:start + half])


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    read_mib: float
    output: str


def cost_of(command: Sequence[Any], env: dict[str, str] | None = None,
            flushed: Path | None = None, status: int = 0) -> Cost:
    """The peak is sampled, since a child's rusage starts at its parent's."""
    started, peak = time.monotonic(), 0.0
    with tempfile.TemporaryFile("w+") as output:
        child = subprocess.Popen(command, env=env, stdout=output)
        while not os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            with contextlib.suppress(IndexError, ProcessLookupError):
                peak = usage.peak_rss_mib(child.pid)
            time.sleep(SAMPLE_SECONDS)
        read = usage.bytes_read(child.pid) / MIB
        _, ending, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(ending)
        assert child.returncode == status, command
        if flushed:
            disks.flush(flushed)
        output.seek(0)
        return Cost(time.monotonic() - started, used.ru_utime + used.ru_stime, peak, read,
                    output.read())


class Site:
    """One claim of the data, on a store of its own, and a second disk for repositories."""

    def __init__(self, control_plane: ControlPlane, stack: contextlib.ExitStack, filesystem: str,
                 data: Data, copies: int, **claim: Any) -> None:
        self.root = stack.enter_context(disks.scratch_disk(filesystem, data.mib * copies + 2048))
        self.target = stack.enter_context(disks.scratch_disk("xfs", data.mib + 2048))
        orlop = stack.enter_context(Orlop(control_plane, state_dir=self.root / "orlop",
                                          config=CONFIG | {"overcommit": True, "keepDeleted": 0}))
        self.box = Box(control_plane.new_namespace(), orlop.start(), None)
        stack.callback(self.box.api.delete, "Node", orlop.node_name)
        volume = self.box.new_claim("data", size=f"{data.mib}Mi",
                                    storage_class=self.box.new_class(**claim))
        stack.callback(self.delete_claim, "data", volume)
        self.source = orlop.state_dir / "volumes" / volume / "data"
        with self.box.files("data") as directory:
            data.write(directory)

    def delete_claim(self, name: str, volume: str) -> None:
        self.box.api.delete("PersistentVolumeClaim", name)
        self.box.api.wait_gone("PersistentVolume", volume)

    def new_repository(self) -> Any:
        run("rm", "-rf", self.target / "repository")
        return new_repository("directory", path=self.target / "repository")

    def settle(self) -> None:
        """Both sides start with no file's data in the page cache."""
        drivers.wait_trash_empty(self.box.orlop.state_dir)
        for root in (self.root, self.target):
            disks.flush(root)
        if self.source.is_dir():
            disks.set_cached(self.source, False)
        disks.set_cached(self.target, False)

    def orlop(self, *arguments: str) -> Cost:
        """The daemon's share counts too. It starts anew, so its peak is this command's."""
        daemon = self.box.orlop.restart().wait_healthy()
        self.settle()
        before = usage.cpu_seconds(daemon.pid)
        cost = cost_of([orlop_binary(), *self.box.arguments(*arguments, "--json")])
        drivers.wait_trash_empty(daemon.state_dir)
        cost.cpu_seconds += usage.cpu_seconds(daemon.pid) - before
        self.command_peak_mib = cost.peak_mib
        cost.peak_mib += usage.peak_rss_mib(daemon.pid)
        return cost

    def first_backup(self, repository: Any = None) -> Cost:
        self.box.repository = repository or self.new_repository()
        run("rm", "-rf", self.box.orlop.state_dir / "backup")
        self.box.backup("init")
        return self.orlop("run", "--all")

    def restore(self) -> Cost:
        cost = self.orlop("restore", self.box.key("data"), "--claim", self.box.key("copy"), "--yes")
        volume = json.loads(cost.output)["items"][0]["volume"]
        run("diff", "--recursive", "--brief", self.source, self.source.parents[1] / volume / "data")
        self.delete_claim("copy", volume)
        return cost

    def restic(self, restic: Restic, *arguments: Any) -> Cost:
        self.settle()
        return cost_of(restic.argv("--quiet", *arguments), restic.environment(), self.root)

    def restic_backup(self) -> tuple[Restic, Cost]:
        restic = Restic(self.new_repository()).init()
        return restic, self.restic(restic, "backup", self.source)

    def restic_restore(self, restic: Restic) -> Cost:
        cost = self.restic(restic, "restore", "latest", "--target", self.root / "restored")
        run("rm", "-r", self.root / "restored")
        return cost


def race(control_plane: ControlPlane, filesystem: str, data: Data, rounds: int,
         peaks: dict[str, tuple[float, float]]) -> Iterator[Figure]:
    ours: dict[str, list[Cost]] = {"first backup": [], "restore": []}
    theirs: dict[str, list[Cost]] = {"first backup": [], "restore": []}
    with contextlib.ExitStack() as stack:
        site = Site(control_plane, stack, filesystem, data, 3)
        for _ in range(rounds):
            ours["first backup"].append(site.first_backup())
            peaks.setdefault(data.title, (ours["first backup"][0].peak_mib, site.command_peak_mib))
            ours["restore"].append(site.restore())
            restic, cost = site.restic_backup()
            theirs["first backup"].append(cost)
            theirs["restore"].append(site.restic_restore(restic))
    for action in ours:
        for measure, field in (("time", "seconds"), ("CPU time", "cpu_seconds")):
            yield ratio(f"{data.title} on {filesystem}, {action}, {measure}, restic / Orlop",
                        [getattr(cost, field) for cost in theirs[action]],
                        [getattr(cost, field) for cost in ours[action]], "s", at_least=1)


def weigh(control_plane: ControlPlane, data: Data, tenth: tuple[float, float]) -> Iterator[Figure]:
    """`tenth` has the peaks, in all and of the command, for a tenth of the data."""
    with contextlib.ExitStack() as stack:
        site = Site(control_plane, stack, "xfs", data, 1 if data.file_bytes >= MIB else 2)
        ours, command_mib = site.first_backup(), site.command_peak_mib
        again = site.orlop("run", "--all")
        theirs = site.restic_backup()[1]
    title = f"Peak memory for {data.title}"
    yield Figure(f"{title}, daemon and command", [ours.peak_mib], "MiB", at_most=12,
                 behind=f"the command: {command_mib:.1f} MiB")
    yield ratio(f"{title}, restic / Orlop", [theirs.peak_mib], [ours.peak_mib], "MiB", at_least=10)
    yield ratio(f"{title} / for a tenth", [ours.peak_mib], [tenth[0]], "MiB", at_most=1.1)
    yield ratio(f"{title} / for a tenth, the command alone", [command_mib], [tenth[1]], "MiB")
    yield Figure(f"{data.title} unchanged: read from the disk by the command",
                 [again.read_mib], "MiB", behind=f"at first: {ours.read_mib:,.0f} MiB")
    yield Figure(f"{data.title} unchanged: sent",
                 [json.loads(again.output)["traffic"]["sentBytes"] / 1024], "KiB", at_most=16)


def small_change(control_plane: ControlPlane, volume_type: str, size: int) -> Iterator[Figure]:
    """A link counts the bytes, so TLS and HTTP are included."""
    server = new_repository("rest")
    with contextlib.ExitStack() as stack:
        site = Site(control_plane, stack, "xfs", Data(1, size), 3, parameters={"type": volume_type})
        link = stack.enter_context(Link(server))
        site.first_backup(server.through(link))
        before = link.sent
        site.orlop("run", "--all")
        unchanged = link.sent - before
        with site.box.files("data") as directory, open(directory / "0/0", "r+b") as file:
            file.seek(size // 2 + 8192)
            file.write(os.urandom(8192))
        before = link.sent
        site.orlop("run", "--all")
        changed = link.sent - before
    title = f"{size / GIB:g} GiB {volume_type} over TLS"
    yield Figure(f"{title}, unchanged: sent", [unchanged / 1024], "KiB", at_most=16)
    yield Figure(f"{title}, 8 KiB changed: sent", [changed / 1024], "KiB", at_most=1024)


def measure(control_plane: ControlPlane, rounds: int, percent: int) -> Iterator[Figure]:
    """`percent` shrinks the data, for a quick look."""
    peaks: dict[str, tuple[float, float]] = {}
    tenths = (Data(8, 256 * MIB * percent // 100), Data(500 * percent, 2048))
    for filesystem in ("xfs", "ext4"):
        for data in tenths:
            yield from race(control_plane, filesystem, data, rounds, peaks)
    for volume_type in ("directory", "image"):
        yield from small_change(control_plane, volume_type, GIB * percent // 100)
    for data in tenths:
        yield from weigh(control_plane, Data(10 * data.files, data.file_bytes), peaks[data.title])
