"""What the actions act on, and how a round of them comes to rest."""

import contextlib
import itertools
import random
import time

from .. import objects
from ..api import ignoring
from ..kubernetes_faults import nudge_binder, set_failing_writes
from ..storage_node import CLAIM
from ..wait import wait_for
from . import checks
from .model import Model, RuleBroken
from .observer import Observer
from .site import KIB, Content

CLAIM_SIZE = "2Mi"
NAMES = 8


class World:
    def __init__(self, seed, api, sites, make_class, scratch):
        self.seed, self.api, self.sites, self.scratch = seed, api, sites, scratch
        self.immediate_class, self.retaining_class = make_class(), make_class(reclaim="Retain")
        self.bad_class = objects.unique_name("bad")
        api.create(objects.snapshot_class(self.bad_class, parameters={"unknown": "yes"}))
        self.model = Model()
        self.observer = Observer(api, sites, self.model, self.retaining_class)
        self.chance = random.Random(seed)
        self.journal = []
        self.commands = []  # of this round
        self.decided = {}  # the name of a claim whose volume is lost: "adopt" or "start-empty"
        self.failing_writes = ()
        self._second_volumes = set()  # reported late, so that any harm they do is shown instead
        self._numbers = itertools.count(1)
        self._began = time.monotonic()

    def close(self):
        self.observer.close()
        for command in self.commands:
            command.process.kill()
        set_failing_writes(self.api)

    def note(self, text):
        self.journal.append(f"{time.monotonic() - self._began:6.2f} s  {text}")

    def name(self, prefix):
        """Few names, so that they are reused and often name something absent or going."""
        return f"{prefix}-{self.chance.randrange(NAMES)}"

    def new_name(self, prefix):
        return f"{prefix}-{next(self._numbers)}"

    def any_name(self, kind):
        """One of the few, or that of something that exists, which Orlop may have named."""
        names = [each.name for each in self.model.living(kind)]
        if names and self.chance.random() < 0.4:
            return self.chance.choice(names)
        return self.name("claim" if kind == CLAIM else "snapshot")

    def new_content(self, name):
        return Content(self.new_name(f"{name}-data"), self.chance.choice([4, 300, 300, 400]) * KIB)

    def is_busy(self, name):
        """Whether an administrator is giving that name its data. Users then leave it alone."""
        return (name in self.decided and (name in self.model.lost or self.decided[name] != "adopt")
                or any(name in each.names and not each.is_over for each in self.commands))

    def disturb(self):
        """The commands that are running may now fail."""
        for command in self.commands:
            command.disturbed |= command.process.running

    def set_failing_writes(self, *writes):
        if writes != self.failing_writes:
            self.note(f"Kubernetes fails the writes {list(writes)}")
            set_failing_writes(self.api, *writes)
            if self.failing_writes:
                nudge_binder(self.api)
            self.failing_writes = writes

    def look(self):
        self.observer.look()
        checks.require_data_kept(self.model, self.observer)
        self._second_volumes |= checks.second_volumes(self.model, self.sites)

    def wait(self, description, probe, **options):
        """A broken rule ends the wait, and is the failure that is shown."""
        __tracebackhide__ = True
        return wait_for(description, lambda: self.look() or probe(), **options)

    def linger(self, probe, seconds):
        """Gives the daemons a moment to get somewhere. No check depends on whether they do."""
        with contextlib.suppress(AssertionError):
            self.wait("progress", probe, timeout=seconds, interval=0.03)

    def select_nodes_again(self):
        """As the scheduler does for a claim that a full node has given back."""
        for claim in self.model.living(CLAIM):
            meta, spec = claim.object["metadata"], claim.object["spec"]
            if (spec.get("storageClassName") == "orlop" and "volumeName" not in spec
                    and objects.SELECTED_NODE not in meta.get("annotations", {})):
                with ignoring(404, 409):
                    self.api.patch(CLAIM, claim.name, {"metadata": {
                        "resourceVersion": meta["resourceVersion"],
                        "annotations": {objects.SELECTED_NODE: self.sites[0].name}}})

    def is_at_rest(self):
        self.select_nodes_again()
        assert self.observer.is_caught_up()
        return checks.in_agreement(self.api, self.sites, self.model, self.bad_class)

    def end_faults(self):
        self.set_failing_writes()
        for site in self.sites:
            if site.is_filled:
                self.note(f"free the disk of {site.name}")
                site.free()

    def come_to_rest(self):
        if self._second_volumes:
            raise RuleBroken(f"claims got a second volume: {self._second_volumes}")
        self.wait("agreement", self.is_at_rest)
        checks.require_data_kept(self.model, self.observer, whole=True)
        checks.require_true_copies(self.model)
        for command in self.commands:
            command.check(self.model)
        self.commands.clear()
        self.decided.clear()
        self.model.begin_round()
        self.note("at rest")
