"""tests/cluster/cache_printer.c as a child process: Orlop's caches, with the sanitizers on."""

import json

from .paths import ROOT
from .process import Process, read_log
from .wait import wait_for


class CachePrinter:
    """Caches of one resource in one namespace, or one for each of `names`."""

    def __init__(self, log_file, kubeconfig, namespace, resource=("v1", "configmaps"), names=()):
        program = ROOT / "build/tests/cache_printer"
        if not program.exists():
            raise FileNotFoundError("run `make build/tests/cache_printer` first")
        self._log_file = log_file
        self.process = Process([program, kubeconfig, *resource, namespace, *names], log_file)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        """A leak or a handle left open makes it exit with a failure."""
        assert self.process.stop() == 0, self.log(80)

    def log(self, last_lines=None):
        return read_log(self._log_file, last_lines)

    def lines(self):
        self.process.require_running()
        return [json.loads(line) for line in self.log().splitlines(keepends=True)
                if line.startswith("{") and line.endswith("\n")]

    def states(self):
        return [line for line in self.lines() if "caches" in line]

    def changes(self):
        return [line for line in self.lines() if "caches" not in line]

    def objects(self):
        """The label "value" of each cached object that has one, by name."""
        held = {}
        for change in self.changes():
            held[change.get("put") or change["gone"]] = change.get("value")
        return {name: value for name, value in held.items() if value}

    def wait_state(self, caches="Current", client="Connected"):
        """Returns the reason why the caches are not current, if there is one."""
        def probe():
            state = self.states()[-1]
            assert (state["caches"], state["client"]) == (caches, client), state
            return state

        return wait_for(f"the caches to be {caches} and the client {client}", probe).get("problem")

    def wait_objects(self, expected):
        def probe():
            assert self.objects() == expected
            return True

        wait_for("the caches to hold what the server has", probe)
        self.wait_state()
