"""Times a durable copy of 512 MiB in 5,000 files against `cp -a` plus `sync -f`. Needs root.

Usage: bench_copy.py [FOLDER]. Without a folder it uses ext4, XFS and btrfs on loop devices.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from harness import mounts  # noqa: E402
from harness.process import run  # noqa: E402
from harness.tree_driver import TreeDriver  # noqa: E402

FILES = 5000
TOTAL_BYTES = 512 << 20
ROUNDS = 5


def prepare_cache(source: Path, cached: bool) -> None:
    for path in source.glob("*/*"):
        with open(path, "rb") as file:
            if cached:
                file.read()
            else:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def compare(label: str, root: Path) -> None:
    source, target = root / "source", root / "target"
    for index in range(FILES):
        (source / str(index // 100)).mkdir(parents=True, exist_ok=True)
        (source / f"{index // 100}/{index}").write_bytes(os.urandom(TOTAL_BYTES // FILES))

    with TreeDriver("static") as driver:
        def with_orlop() -> None:
            driver.start(source, target)
            driver.run_pass()
            driver.survey()
            driver.flush()

        def with_cp() -> None:
            run("cp", "-a", source, target)
            run("sync", "-f", target)

        for cached in (True, False):
            seconds: dict[Callable[[], None], list[float]] = {with_orlop: [], with_cp: []}
            for copy in [with_orlop, with_cp] * ROUNDS:
                run("sync", "-f", root)
                prepare_cache(source, cached)
                started = time.monotonic()
                copy()
                seconds[copy].append(time.monotonic() - started)
                driver.remove(root, target.name)
            ours, theirs = (statistics.median(values) for values in seconds.values())
            print(f"{label:6} {'cached' if cached else 'uncached':9} Orlop {ours:.2f} s   "
                  f"cp {theirs:.2f} s   Orlop's peak memory {driver.peak_memory() >> 10} KiB")


def main() -> None:
    if len(sys.argv) > 1:
        with tempfile.TemporaryDirectory(dir=sys.argv[1]) as folder:
            compare(sys.argv[1], Path(folder))
        return
    mounts.enter_private_mount_namespace()
    for kind in ("ext4", "xfs", "btrfs"):
        with mounts.loop_filesystem(kind, 2048) as root:
            compare(kind, root)


if __name__ == "__main__":
    main()
