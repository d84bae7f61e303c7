"""Volumes of many files: memory, the second snapshot beside rsync, the pause, and zstd exports."""

import collections
import os
import random
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from harness.csi import Driver
from harness.paths import orlop_binary
from harness.process import run
from harness.tree_driver import TreeDriver, settle

from . import disks, drivers, usage
from .backups import Cost, Data, cost_of
from .disks import MIB
from .figures import Figure, Samples, ratio

FILE_BYTES = 2048
FILES_FOR_MEMORY = (50_000, 500_000)
FILES = 100_000
CHANGED_FILES = 100
EXPORTED = (Data(4, 256 * MIB), Data(50_000, FILE_BYTES))


def volume_of(client: Driver, data: Data) -> tuple[str, Path]:
    volume = client.create(size=data.mib * MIB)
    with client.mounted(volume) as directory:
        data.write(directory)
    disks.flush(client.orlop.state_dir)
    return volume, client.orlop.state_dir / "volumes" / volume / "data"


def wait_at_rest(client: Driver) -> None:
    """The daemon measures volumes and empties its trash in the background."""
    drivers.wait_trash_empty(client.orlop.state_dir)
    spent = -1.0
    while (now := usage.cpu_seconds(client.orlop.pid)) - spent > 0.005:
        spent = now
        time.sleep(0.2)
    disks.flush(client.orlop.state_dir)


def snapshot(client: Driver, volume: str, name: str) -> str:
    return str(client.CreateSnapshot(timeout=3600, name=name,
                                     source_volume_id=volume).snapshot.snapshot_id)


def memory(files: int) -> Iterator[Figure]:
    """The daemon starts anew before each step, so its peak is that step's."""
    data = Data(files, FILE_BYTES)
    with (disks.scratch_disk("xfs", 2 * data.mib + 1024) as root,
          drivers.orlop_driver(root / "orlop") as client):
        volume, _ = volume_of(client, data)
        orlop = client.orlop.restart()
        taken = snapshot(client, volume, "first")
        yield Figure(f"Peak RSS to snapshot {data.title}", [usage.peak_rss_mib(orlop.pid)], "MiB",
                     at_most=4, behind=f"idle: {usage.peak_rss_mib(orlop.restart().pid):.1f} MiB")
        orlop.cli("snapshot", "export", taken, "-o", os.devnull, timeout=3600)
        yield Figure(f"Peak RSS to export {data.title}", [usage.peak_rss_mib(orlop.pid)], "MiB",
                     at_most=4)


def add(samples: Samples, cost: Cost) -> None:
    samples["time"].append(cost.seconds)
    samples["CPU time"].append(cost.cpu_seconds)


def second_snapshots(client: Driver, volume: str, source: Path, rounds: int) -> Iterator[Figure]:
    """Everything is cached for both, and both flush their copy."""
    copies = client.orlop.state_dir.parent / "rsync"
    copies.mkdir()
    run("rsync", "-aHAX", f"{source}/", copies / "0", timeout=3600)
    snapshot(client, volume, "first")
    ours: Samples = collections.defaultdict(list)
    theirs: Samples = collections.defaultdict(list)
    for turn in range(rounds):
        wait_at_rest(client)
        add(theirs, cost_of(["rsync", "-aHAX", f"--link-dest={copies / str(turn)}", f"{source}/",
                             copies / str(turn + 1)], flushed=copies))
        spent, started = usage.cpu_seconds(client.orlop.pid), time.monotonic()
        taken = snapshot(client, volume, f"again-{turn}")
        ours["time"].append(time.monotonic() - started)
        ours["CPU time"].append(usage.cpu_seconds(client.orlop.pid) - spent)
    run("diff", "--recursive", "--brief", source, source.parents[2] / "snapshots" / taken / "data")
    for measure in ours:
        yield ratio(f"Second snapshot of {FILES:,} unchanged files on ext4, {measure}, "
                    "rsync / Orlop", theirs[measure], ours[measure], "s", at_least=2)


def last_pass_ms(tree: TreeDriver, source: Path, changed: int, is_watched: bool) -> float:
    """The pass that runs under a pause. The freezer is left out, since it needs real pods."""
    tree.limit()
    settle()
    tree.run_pass()
    tree.flush()
    tree.survey()
    for index in random.sample(range(FILES), changed):
        with open(source / str(index // 500) / str(index), "r+b") as file:
            file.write(os.urandom(FILE_BYTES))
    tree.limit(hurry=True)
    times: list[float] = []
    done = drivers.timed_ms(tree.catch_up if is_watched else tree.run_pass, times)
    assert (done.entries, done.partial) == (changed, is_watched)
    return times[0]


def pauses(source: Path, target: Path, rounds: int) -> Iterator[Figure]:
    cases = ((CHANGED_FILES, False), (CHANGED_FILES, True), (10 * CHANGED_FILES, True))
    with TreeDriver("static") as tree:
        tree.start(source, target, watch=True)
        turns = [[last_pass_ms(tree, source, *case) for case in cases] for _ in range(rounds)]
    run("diff", "--recursive", "--brief", source, target)
    full, watched, ten_times = zip(*turns)
    title = f"The pass under a pause, {CHANGED_FILES} of {FILES:,} files changed"
    yield ratio(f"{title}, without fanotify / with", full, watched, "ms", at_least=10)
    yield ratio("The same with ten times as many changed / with those", ten_times, watched, "ms")


def exports(client: Driver, data: Data, rounds: int) -> Iterator[Figure]:
    """Both read a cached snapshot, and flush their archive."""
    root = client.orlop.state_dir.parent
    taken = snapshot(client, volume_of(client, data)[0], f"exported-{data.files}")
    source = client.orlop.state_dir / "snapshots" / taken / "data"
    archive = root / "archive.tar.zst"
    disks.set_cached(source, True)

    def with_orlop() -> None:
        run(orlop_binary(), "snapshot", "export", taken, "-o", archive, "--socket",
            client.orlop.socket)

    def with_tar() -> None:
        with open(archive, "wb") as file, subprocess.Popen(
                ["tar", "--create", "--format=posix", "--sparse", "--xattrs", "--acls",
                 "-C", source, "."], stdout=subprocess.PIPE) as tar:
            subprocess.run(["zstd", "-1", "-T1"], stdin=tar.stdout, stdout=file, check=True)
            os.fsync(file)
        assert tar.returncode == 0

    times: Samples = collections.defaultdict(list)
    sizes = {}
    for turn in range(2 * rounds):
        for name, export in drivers.in_turn((("orlop", with_orlop), ("tar", with_tar)), turn):
            archive.unlink(missing_ok=True)
            wait_at_rest(client)
            drivers.timed_ms(export, times[name])
            sizes[name] = [archive.stat().st_size / MIB]
            if turn == 0:
                run("tar", "--compare", "--file", archive, "-C", source)
    title = f"Export of {data.title} with zstd"
    yield ratio(f"{title}, time, tar and zstd / Orlop", times["tar"], times["orlop"], "ms",
                at_least=1)
    yield ratio(f"{title}, size, tar and zstd / Orlop", sizes["tar"], sizes["orlop"], "MiB")


def measure(rounds: int) -> Iterator[Figure]:
    for files in FILES_FOR_MEMORY:
        yield from memory(files)
    with disks.scratch_disk("ext4", 12288) as root, drivers.orlop_driver(root / "orlop") as client:
        volume, source = volume_of(client, Data(FILES, FILE_BYTES))
        yield from second_snapshots(client, volume, source, rounds)
        yield from pauses(source, root / "paused", rounds)
        for data in EXPORTED:
            yield from exports(client, data, rounds)
