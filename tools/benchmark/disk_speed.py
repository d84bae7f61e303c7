"""fio in each kind of volume, against the bare filesystem that holds them all."""

import collections
import contextlib
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import mounts
from harness.csi import Driver
from harness.orlop import Orlop
from harness.process import run

from . import disks, drivers, stacks
from .disks import MIB
from .figures import Figure, Samples, ratio

FILE_MIB = 256
VOLUME_BYTES = 1024 * MIB
POOL = "fast"
POOL_SIZE = "2Gi"
TURNS_A_ROUND = 2
TARGET = 0.9
BARE = "bare"

NEW_FILE = "--create_on_open=1 --fallocate=none"
# A job ends early once it has been over the file, so that it never reads a block twice.
SMALL = "--bs=4k --runtime=500ms"
QUEUED = "--direct=1 --ioengine=libaio --iodepth=16"


@dataclass
class Job:
    title: str
    options: str
    unit: str = "IOPS"
    file: str = "data"


READ_THROUGH = Job("Sequential read", "--rw=read --bs=1M", "MiB/s")
# The first writes the file that the others use. With blocks of 1 MiB, IOPS are MiB/s.
JOBS = (Job("Sequential write", f"--rw=write --bs=1M --end_fsync=1 {NEW_FILE}", "MiB/s"),
        READ_THROUGH,
        Job("Random read, 1 at a time", f"--rw=randread {SMALL} --direct=1"),
        Job("Random read, 16 at a time", f"--rw=randread {SMALL} {QUEUED}"),
        Job("Random write, 16 at a time", f"--rw=randwrite {SMALL} {QUEUED} --end_fsync=1"),
        Job("Overwrite and fdatasync", f"--rw=write {SMALL} --fdatasync=1"),
        Job("Append and fsync", f"--rw=write {SMALL} --fsync=1 {NEW_FILE}", file="log"))


@dataclass
class Side:
    name: str
    directory: Path
    backing_file: Path | None = None  # of its loop device

    def evict(self) -> None:
        """Below a buffered loop device even an O_DIRECT read could come from the page cache."""
        disks.flush(self.directory)
        disks.set_cached(self.directory, False)
        if self.backing_file:
            with open(self.backing_file, "rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def iops(self, job: Job) -> float:
        output = run("fio", "--name=job", "--output-format=json", f"--size={FILE_MIB}M",
                     f"--filename={job.file}", *job.options.split(), cwd=self.directory).stdout
        result = json.loads(output)["jobs"][0]
        return float(result["read"]["iops"] + result["write"]["iops"])


@contextlib.contextmanager
def new_sides(parent: Path) -> Iterator[list[Side]]:
    """Everything is new, so that each side's first job writes blocks that were never written."""
    with contextlib.ExitStack() as cleanup:
        root = Path(tempfile.mkdtemp(prefix="orlop-bench-", dir=parent)).resolve()
        cleanup.callback(disks.flush, parent)
        cleanup.callback(mounts.remove_scratch_directory, root)
        store, pool, bare = root / "store", root / "pool", root / BARE
        bare.mkdir()
        config = stacks.ORLOP_CONFIG | {"pools": {POOL: {"path": str(pool), "size": POOL_SIZE}}}
        orlop = cleanup.enter_context(Orlop(config=config, state_dir=store))
        client = cleanup.enter_context(Driver(orlop.start()))

        def publish(**parameters: str) -> tuple[str, Path]:
            volume = client.create(size=VOLUME_BYTES, parameters=parameters)
            return volume, cleanup.enter_context(client.mounted(volume))

        _, directory = publish(type="directory")
        image_id, image = publish(type="image")
        _, pooled = publish(type="directory", pool=POOL)
        assert directory.stat().st_dev == bare.stat().st_dev
        assert pooled.stat().st_dev == (pool / "mnt").stat().st_dev != bare.stat().st_dev
        yield [Side(BARE, bare), Side("directory", directory),
               Side("image", image, store / "volumes" / image_id / "data"),
               Side("file pool", pooled, pool / "pool.img")]


def measure(rounds: int, parent: Path) -> Iterator[Figure]:
    source, kind = run("findmnt", "--noheadings", "--first-only", "--output", "SOURCE,FSTYPE",
                       "--target", parent).stdout.split()
    if not source.startswith("/dev/") or source.startswith("/dev/loop"):
        print(f"SKIPPED: disk speed. {parent} is on {source}; name a real disk with --disk-path")
        return
    iops: dict[str, Samples] = {job.title: collections.defaultdict(list) for job in JOBS}
    cached_twice: Samples = collections.defaultdict(list)
    for turn in range(TURNS_A_ROUND * rounds):
        with new_sides(parent) as sides:
            for job in JOBS:
                for side in drivers.in_turn(sides, turn):
                    side.evict()
                    iops[job.title][side.name].append(side.iops(job))
                    if side.backing_file and job is READ_THROUGH:
                        cached_twice[side.name].append(disks.cached_mib(side.backing_file))

    for job in JOBS:
        bare = iops[job.title].pop(BARE)
        for name, samples in iops[job.title].items():
            yield ratio(f"{job.title}, {name} / bare {kind}", samples, bare, job.unit,
                        at_least=TARGET)
    for name, samples in cached_twice.items():
        yield Figure(f"Cached a second time after reading {FILE_MIB} MiB, {name}", samples, "MiB")
