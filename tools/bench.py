"""`make bench`: measures Orlop beside the upstream stack, and writes a table and a chart."""

import argparse
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from benchmark import (backups, busy_mount, control, copies, database_latency,  # noqa: E402
                       disk_speed, figures, footprint, foreign_objects, idle, large_volumes, scale,
                       shares, stacks, start)
from harness import mounts  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.paths import ROOT  # noqa: E402

PARTS = ("footprint", "control", "copies", "start", "mount", "shares", "scale", "idle", "backups",
         "disk", "large", "foreign", "database")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this; repeatable")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--volumes", type=int, default=1000, help="the smaller scale")
    parser.add_argument("--backup-percent", type=int, default=100, help="of the usual data")
    parser.add_argument("--idle-seconds", type=int, default=600)
    parser.add_argument("--disk-path", type=Path, default=Path("/var/tmp"),
                        help="a directory on the disk that the part `disk` measures")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench")
    return parser.parse_args()


def main() -> None:
    arguments = read_arguments()
    parts, rounds = arguments.part or PARTS, arguments.rounds
    mounts.enter_private_mount_namespace()
    if not stacks.has_upstream():
        print("SKIPPED: the comparisons with upstream. They need, in the folder $PEER_BIN: "
              + ", ".join(stacks.UPSTREAM_PROGRAMS))
    results: list[figures.Figure] = []
    arguments.output.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()

    def record(found: Iterable[figures.Figure]) -> None:
        for figure in found:
            results.append(figure)
            print(f"{time.monotonic() - started:5.0f} s {figure.row()}", flush=True)
        (arguments.output / "performance.md").write_text(figures.table(results))
        (arguments.output / "performance.svg").write_text(figures.chart(results))

    with (ProcessPoolExecutor(1, get_context("spawn")) as background,
          ControlPlane() as control_plane):
        stacks.prepare(control_plane)
        # Orlop watches the mount table, so the other parts' mounts would wake the idle daemon.
        background.submit(mounts.enter_private_mount_namespace).result()
        idling = "idle" in parts and background.submit(idle.measure, arguments.idle_seconds)
        if "footprint" in parts:
            record(footprint.measure(control_plane, rounds))
        if "copies" in parts:
            record(copies.measure(rounds))
        if "start" in parts:
            record(start.measure(rounds))
        if "mount" in parts:
            record(busy_mount.measure(rounds))
        if "shares" in parts:
            record(shares.measure())
        if "backups" in parts:
            record(backups.measure(control_plane, rounds, arguments.backup_percent))
        if "database" in parts:
            record(database_latency.measure(control_plane, rounds))
        if "large" in parts:
            record(large_volumes.measure(rounds))
        if "foreign" in parts:
            record(foreign_objects.measure(rounds))
        if "control" in parts:
            record(control.measure(control_plane, rounds))
        if "scale" in parts:
            record(scale.measure(rounds, arguments.volumes))
        if idling:
            record(idling.result())
    # By now no control plane competes for the cores.
    if "disk" in parts:
        record(disk_speed.measure(rounds, arguments.disk_path))
    print(f"The table and the chart are in {arguments.output}")


if __name__ == "__main__":
    main()
