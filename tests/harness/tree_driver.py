"""Calls the functions of src/tree, through tests/programs/tree_driver.c."""

import functools
import json
import os
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from .paths import ROOT
from .process import run

NO_LIMIT = 2**63 - 1


@functools.cache
def _program(flavour):
    target = f"build/tree-driver-{flavour}"
    environment = {key: value for key, value in os.environ.items() if key != "MAKEFLAGS"}
    run("make", target, cwd=ROOT, env=environment, timeout=1800)
    return ROOT / target


def settle():
    """Waits until what was just changed no longer lies close to a copy that begins now."""
    time.sleep(0.08)


class TreeDriver:
    """Methods return the reply's fields, and raise OSError if the function failed.

    `writers` are the paths of files to report as open for writing.
    """

    def __init__(self, flavour=os.environ.get("TREE_DRIVER", "sanitized")):
        self._child = subprocess.Popen(["setpriv", "--pdeathsig", "KILL", _program(flavour)],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._child.communicate(timeout=120)
        assert self._child.returncode == 0, "the driver failed; see its standard error"

    def _call(self, *words):
        print(*words, file=self._child.stdin, flush=True)
        reply = SimpleNamespace(**json.loads(self._child.stdout.readline()))
        message = self._child.stdout.readline().rstrip("\n")
        if reply.errno:
            raise OSError(reply.errno, message)
        return reply

    def start(self, source, target, previous=None, drop_labels=False, watch=False, notes=None):
        target.mkdir(exist_ok=True)
        return self._call("start", source, target, previous, int(drop_labels), int(watch),
                          notes or target.parent)

    def save_ledger(self, path, key=1):
        self._call("ledger", "save", path, key)

    def trust_ledger(self, path, key=1):
        self._call("ledger", "trust", path, key)

    def limit(self, budget=NO_LIMIT, ms_left=0, cancelled=False, hurry=False):
        self._call("limit", budget, ms_left, int(cancelled), int(hurry))

    def run_pass(self, writers=(), in_use=True):
        return self._call("pass", int(in_use), *(path.stat().st_ino for path in writers))

    def catch_up(self, writers=()):
        return self._call("catch-up", *(path.stat().st_ino for path in writers))

    def survey(self, writers=()):
        return self._call("survey", *(path.stat().st_ino for path in writers))

    def flush(self):
        self._call("flush")

    def copy(self, source, target, **options):
        """All the steps for a source at rest, but the flush."""
        self.start(source, target, **options)
        return self.run_pass(in_use=False)

    def copy_file(self, source, target):
        return self._call("file", source, target)

    def remove(self, parent, name):
        self._call("remove", parent, name)

    def measure(self, folder):
        return self._call("measure", folder)

    def peak_memory(self):
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    def open_descriptors(self):
        return len(os.listdir(f"/proc/{self._child.pid}/fd"))
