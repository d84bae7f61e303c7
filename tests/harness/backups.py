"""A node with claims and a backup repository, as the backup commands meet it."""

import contextlib
import json

from . import objects
from .csi import Driver
from .storage_node import StorageNode
from .trees import describe
from .wait import wait_for

CONFIG = {"apply": False, "reserve": "1Mi", "snapshotController": False}


class Box(StorageNode):
    """Commands get the repository by flags, unless the daemon's configuration has `backup`."""

    def __init__(self, api, orlop, repository):
        super().__init__(api, orlop)
        self.repository = repository

    def arguments(self, verb, *args):
        """The whole command line after `orlop`."""
        flags = [] if "backup" in self.orlop.config else self.repository.flags()
        if verb == "restore":
            flags = [*flags, "--kubeconfig", self.orlop.kubeconfig]
        return ["backup", verb, *flags, *args, "--socket", self.orlop.socket]

    def backup(self, verb, *args, **options):
        __tracebackhide__ = True
        return self.orlop.cli(*self.arguments(verb, *args)[:-2], **options)

    def json(self, verb, *args, **options):
        __tracebackhide__ = True
        return json.loads(self.backup(verb, *args, "--json", **options).stdout)

    def refused(self, verb, *args):
        """Requires the exit status 1, and returns all that was printed."""
        __tracebackhide__ = True
        result = self.backup(verb, *args, check=False)
        assert result.returncode == 1, result.stdout + result.stderr
        return result.stdout + result.stderr

    def key(self, claim):
        return f"{self.api.namespace}/{claim}"

    def new_class(self, **options):
        name = objects.unique_name("class")
        self.api.create(objects.storage_class(name, **options))
        return name

    def new_claim(self, name, **options):
        """Returns its volume's id, once the daemon has noted the binding."""
        volume = self.bound_claim(name, **options)["spec"]["csi"]["volumeHandle"]
        record = self.orlop.state_dir / "volumes" / volume / "record.json"
        wait_for("the binding to be noted", lambda: "pvUid" in record.read_text())
        return volume

    @contextlib.contextmanager
    def files(self, claim, **options):
        """The claim's directory, or with block=True its device."""
        handle = self.pv_of(claim)["spec"]["csi"]["volumeHandle"]
        with Driver(self.orlop) as driver, driver.mounted(handle, **options) as path:
            yield path

    def describe(self, claim):
        with self.files(claim) as directory:
            return describe(directory)

    def run_all(self):
        """Backs up every claim, and returns each one's backup by the claim's name."""
        return {item["claim"].split("/")[1]: item.get("backup")
                for item in self.json("run", "--all")["items"]}
