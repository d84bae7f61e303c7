"""The size of the programs, and their memory while connected and idle."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from harness import objects
from harness.backup_targets import new_repository
from harness.control_plane import ControlPlane
from harness.orlop import Orlop
from harness.paths import orlop_binary
from harness.peers import peer_binary
from harness.process import run

from . import stacks, usage
from .figures import Figure, ratio

SETTLE_SECONDS = 10


def stripped_mib(path: Path) -> float:
    with tempfile.NamedTemporaryFile() as copy:
        run("strip", "-o", copy.name, path)
        return os.stat(copy.name).st_size / 2**20


def sizes() -> Iterator[Figure]:
    ours = [stripped_mib(orlop_binary())]
    yield Figure("Stripped binary", ours, "MiB", at_most=1.25)
    if stacks.has_upstream():
        theirs = sum(stripped_mib(peer_binary(name)) for name in stacks.UPSTREAM_PROGRAMS)
        yield ratio("Stripped binaries, upstream / Orlop", [theirs], ours, "MiB", at_least=200)


def idle_mib(contender: AbstractContextManager[stacks.Stack],
             anonymous: list[float] | None = None) -> float:
    with contender as stack:
        time.sleep(SETTLE_SECONDS)
        if anonymous is not None:
            anonymous.append(usage.anonymous_mib(*stack.pids))
        return usage.pss_mib(*stack.pids)


def evict_binary() -> None:
    """As after a boot. A file that was just written is cached, and mapped, in larger pieces."""
    with open(orlop_binary(), "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def backed_up_orlop(control_plane: ControlPlane) -> Iterator[stacks.Stack]:
    """Its daily backup is done."""
    config = stacks.ORLOP_CONFIG | {"backup": new_repository("directory").settings()}
    with Orlop(control_plane, config=config, node_name=stacks.NODE) as daemon:
        daemon.start().wait_healthy()
        daemon.cli("backup", "init")
        daemon.cli("backup", "run", "--all")
        yield stacks.Stack(objects.DRIVER, [daemon.pid], daemon.user)
        daemon.stop()


def measure(control_plane: ControlPlane, rounds: int) -> Iterator[Figure]:
    yield from sizes()
    our_anonymous: list[float] = []
    their_anonymous: list[float] = []
    ours = [idle_mib(stacks.orlop(control_plane), our_anonymous) for _ in range(rounds)]
    yield Figure("Idle PSS, both drivers on", ours, "MiB", at_most=1.5)
    yield Figure("Of that, anonymous memory", our_anonymous, "MiB")
    booted, with_backups = [], []
    for _ in range(rounds):
        evict_binary()
        booted.append(idle_mib(stacks.orlop(control_plane)))
        evict_binary()
        with_backups.append(idle_mib(backed_up_orlop(control_plane)))
    yield Figure("Idle PSS, the binary read from the disk", booted, "MiB", at_most=1.5)
    yield ratio("The same with backups configured / without", with_backups, booted, "MiB")
    if stacks.has_upstream():
        theirs = [idle_mib(stacks.upstream(control_plane, lifted=False), their_anonymous)
                  for _ in range(rounds)]
        yield ratio("Idle PSS, upstream / Orlop", theirs, ours, "MiB", at_least=50)
        yield ratio("Idle anonymous memory, upstream / Orlop", their_anonymous, our_anonymous,
                    "MiB")
