"""Looks at the making of backups: the process, what it stored, and what the daemon says of it."""

import contextlib
import hashlib
import json
import os
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from .backup_targets import new_repository
from .health import conditions
from .links import Front
from .paths import orlop_binary
from .storage_node import CLAIM
from .stores import MIB, free_bytes, make_disk
from .wait import DEFAULT_TIMEOUT, wait_for

SKIP, EXCLUDE = "backup.orlop/skip", "backup.orlop/exclude"
CONSISTENCY, GROUP = "backup.orlop/consistency", "schedule.orlop/group"
# More than two packs.
LARGE = 7 * MIB


def volume_path(box, volume):
    """A directory volume's root or an image, as it lies in the store."""
    return box.orlop.state_dir / "volumes" / volume / "data"


def filled_claim(box, name, data=None, **options):
    """Makes a directory volume that holds "file", and returns its root."""
    root = volume_path(box, box.new_claim(name, **options))
    (root / "file").write_bytes(data or name.encode())
    return root


def annotate(box, claim, annotations):
    """Returns once the volume's record has them."""
    box.api.patch(CLAIM, claim, {"metadata": {"annotations": annotations}})
    volume = box.pv_of(claim)["spec"]["csi"]["volumeHandle"]
    record = volume_path(box, volume).with_name("record.json")
    wait_for("the annotations to be noted", lambda: all(
        (key in record.read_text()) == (value is not None) for key, value in annotations.items()))


def configure(box, **settings):
    """Restarts the daemon with the box's repository and these settings."""
    box.orlop.config["backup"] = box.repository.settings() | {"overdueAfter": "1h"} | settings
    box.orlop.restart()


def window(from_hours, to_hours):
    """The setting for so many hours from now."""
    return "-".join(time.strftime("%H:%M", time.gmtime(time.time() + hours * 3600))
                    for hours in (from_hours, to_hours))


def by_hand(**settings):
    """Settings under which the daemon starts no backup during a test."""
    return {"window": window(6, 7)} | settings


def box_on_disk(make_box, make_filesystem, kind, size_mib=512, repository=None, **options):
    """Its store has a filesystem to itself."""
    disk = make_disk(make_filesystem, kind, size_mib)
    box = make_box(repository or new_repository("directory"), state_dir=disk / "store", **options)
    box.backup("init")
    return box


def leave_free(box, mib):
    filler = box.orlop.state_dir.parent / "filler"
    with open(filler, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, free_bytes(filler) - mib * MIB)


def items_of(result):
    """The rows of `backup run --json`, by the claim's name."""
    return {item["claim"].split("/")[1]: item for item in result["items"]}


def backups_of(box, claim=None):
    """Newest first."""
    return box.json("list", *([box.key(claim)] if claim else []))["backups"]


def snapshot_files(box):
    return set(box.repository.files("snapshots/"))


def claim_status(box, claim):
    return {each["claim"]: each for each in box.orlop.status()["backup"]["claims"]}[box.key(claim)]


def wait_protected(box, *claims):
    wait_for(f"backups of {claims}", lambda: all(
        claim_status(box, claim)["state"] == "Protected" for claim in claims))


def problems(box):
    return {reason for reason, each in conditions(box.orlop, "Backups").items()
            if each["level"] == "problem"}


def contents(root):
    """The hash of each regular file, by its path."""
    return {str(path.relative_to(root)): hashlib.sha1(path.read_bytes()).hexdigest()
            for path in root.rglob("*") if path.is_file()}


def restored(box, backup):
    """The contents() of a backup."""
    with tempfile.TemporaryDirectory() as directory:
        return contents(Path(box.json("restore", backup["claim"], "--id", backup["id"],
                                      "--to", directory)["path"]))


def scheduled_child(box):
    """The pid of the backup that the daemon has started."""
    for entry in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            text = entry.read_text()
            if f"PPid:\t{box.orlop.pid}\n" in text and "Name:\torlop-backup\n" in text:
                return int(entry.parent.name)
    raise AssertionError("the daemon has no child")


class Gate(Front):
    """A Front that can hold back the upload of a pack, which keeps a backup in the middle of a
    volume of more than two packs."""

    def __init__(self, repository):
        self._is_armed, self._holding, self._release = False, threading.Event(), threading.Event()
        super().__init__(repository)

    def __exit__(self, *_):
        self.release()
        super().__exit__()

    def hold_next_pack(self):
        self._holding.clear()
        if self._release.is_set():
            self._release = threading.Event()
        self._is_armed = True

    def wait_holding(self):
        assert self._holding.wait(DEFAULT_TIMEOUT), "no pack was sent"

    def release(self):
        """Lets all held packs pass."""
        self._release.set()

    def fault_for(self, method, path):
        if self._is_armed and method == "POST" and "/data/" in path:
            release, self._is_armed = self._release, False
            self._holding.set()
            release.wait()
        return super().fault_for(method, path)


def gated_repository(cleanup):
    """A new repository on the REST server, and the Gate that it lies behind."""
    repository = new_repository("rest")
    gate = cleanup.enter_context(Gate(repository))
    return repository.through(gate), gate


class Run:
    """`orlop backup run --json` in the background. As a context manager it never outlives the
    block."""

    def __init__(self, box, *arguments, wrapper=(), stderr=subprocess.PIPE, env=None):
        argv = [*wrapper, orlop_binary(), *box.arguments("run", *arguments, "--json")]
        self.process = subprocess.Popen(list(map(str, argv)), stdin=subprocess.DEVNULL, text=True,
                                        stdout=subprocess.PIPE, stderr=stderr,
                                        env=os.environ | (env or {}))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()

    def finish(self, status=0):
        """Sets `result`, `items`, `errors` and `read_bytes`, which counts all that it read."""
        output = self.process.stdout.read()
        os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT)
        self.read_bytes = int(Path(f"/proc/{self.process.pid}/io").read_text().split()[1])
        self.errors = self.process.stderr and self.process.stderr.read()
        assert self.process.wait() == status, f"{output}{self.errors}"
        self.result = json.loads(output or '{"items": []}')
        self.items = items_of(self.result)
        return self


def back_up(box, *arguments, status=0, **options):
    """A finished Run, by default of all claims."""
    with Run(box, *(arguments or ["--all"]), **options) as run:
        return run.finish(status)
