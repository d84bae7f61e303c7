"""An administrator's actions: adopt, import and migrate. Commands run beside the other actions."""

import time

from .. import objects
from ..api import ignoring
from ..kubernetes_faults import CLAIM_STATUS, PV_STATUS, VOLUME_NAME
from ..paths import orlop_binary
from ..process import Process, read_log
from ..storage_node import CLAIM, PV
from . import checks, users
from .model import RuleBroken
from .site import EMPTY, content_in
from .world import CLAIM_SIZE

RECOVERY = "hostpath.csi.orlop/recovery"


class Command:
    """`orlop volume ...` in the background.

    names    of the claims and snapshots that it may make
    brings   the content that it copies in
    repeat   whether it is run again, once the faults have ended, if it fails
    """

    def __init__(self, world, site, arguments, names, brings=None, repeat=False):
        self.names, self.brings, self.repeat = set(names), brings, repeat
        self.disturbed, self.must_succeed = site.is_filled, False
        self._world, self._site, self._arguments = world, site, arguments
        self._log = world.scratch / world.new_name("command")
        world.commands.append(self)
        self.start()

    def __str__(self):
        words = " ".join(getattr(word, "name", word) for word in self._arguments)
        return f"`orlop volume {words}` on {self._site.name}"

    def start(self):
        self._world.note(f"run {self}")
        self.process = Process([orlop_binary(), "volume", *self._arguments, "--kubeconfig",
                                self._world.api.kubeconfig, "--socket", self._site.orlop.socket],
                               self._log)

    @property
    def succeeded(self):
        return self.process.exit_status == 0

    @property
    def is_over(self):
        return self.succeeded or not (self.process.running or self.repeat)

    def finish(self):
        self._world.wait(f"{self} to end", lambda: not self.process.running, interval=0.05)
        if self.succeeded:
            return
        self._world.note(f"{self} failed: {read_log(self._log, 3).strip()}")
        if self.brings and self.disturbed:
            self._world.model.abandoned.add(self.brings)
        if self.repeat:
            self.repeat, self.must_succeed, self.disturbed = False, True, False
            self.start()
            self.finish()

    def check(self, model):
        assert self.succeeded or self.disturbed or not self.must_succeed, (
            f"{self} failed: {read_log(self._log)}")
        if not self.brings:
            return
        served = [owner for owner in model.owners.values() if owner.brought
                  and owner.name in self.names and owner.history
                  and owner.history[0][1] == self.brings]
        if len(served) != self.succeeded and not (self.disturbed and served):
            raise RuleBroken(f"{self} exited with {self.process.exit_status}, and {len(served)} "
                             f"claims got {self.brings}")
        if (found := content_in(self._world.scratch / self.brings.label)) != self.brings:
            raise RuleBroken(f"{self} left its source {found}")


def folder_of(world, content):
    folder = world.scratch / content.label
    folder.mkdir()
    (folder / "file").write_bytes(content.data())
    return folder


def import_folder(world):
    """Under a name that may be taken, and at times twice at once."""
    is_new = world.chance.random() < 0.5
    name = world.new_name("imported") if is_new else world.name("claim")
    if world.is_busy(name) or name in world.model.lost:
        return
    rivals = world.chance.choice([1, 1, 2])
    for _ in range(rivals):
        content = world.new_content(name)
        world.model.imports.setdefault(name, set()).add(content)
        command = Command(world, world.chance.choice(world.sites), [
            "import", folder_of(world, content), f"{world.api.namespace}/{name}", "--size",
            CLAIM_SIZE], [name], content)
        command.must_succeed = is_new and rivals == 1


def migrate(world):
    """The claim begins as the local-path provisioner leaves one."""
    api, site, name = world.api, world.chance.choice(world.sites), world.new_name("migrated")
    content, pv, failing = world.new_content(name), objects.unique_name("old"), world.failing_writes
    world.set_failing_writes()
    api.create(objects.persistent_volume(
        pv, None, storage_class="local-path", size=CLAIM_SIZE, reclaim="Delete",
        annotations={"pv.kubernetes.io/provisioned-by": "rancher.io/local-path"},
        spec={"csi": None, "hostPath": {"path": str(folder_of(world, content))}, "nodeAffinity": {
            "required": {"nodeSelectorTerms": [{"matchExpressions": [
                {"key": "kubernetes.io/hostname", "operator": "In", "values": [site.name]}]}]}}}))
    made = api.create(objects.claim(name, "local-path", CLAIM_SIZE, spec={"volumeName": pv}))
    old = world.model.add(made, time.monotonic(), deleted_at=time.monotonic())
    world.wait("the old claim to be bound", lambda: old.arrived_at)
    world.set_failing_writes(*failing)
    world.model.imports[name] = {content}
    Command(world, site, ["migrate", f"{api.namespace}/{name}", "--yes"], [name], content, True)


def undecided(world):
    return [name for name in world.model.lost if name not in world.decided]


def orphaned_snapshots(world):
    return [item for item in world.model.items.values()
            if item.orphan and item.folder == "snapshots"]


def run_adopt(world, site, names, *arguments):
    world.decided |= dict.fromkeys(names, "adopt")
    snapshots = [item.first_name for item in orphaned_snapshots(world)]
    return Command(world, site, ["adopt", *arguments], [*names, *snapshots], repeat=True)


def annotate(world, name, decision):
    world.note(f"annotate {name} with {decision}")
    world.decided[name] = decision
    world.api.patch(CLAIM, name, {"metadata": {"annotations": {RECOVERY: decision}}})


def adopt_one(world, name):
    if world.model.named(CLAIM, name) and world.chance.random() < 0.5:
        annotate(world, name, "adopt")
    else:
        volume = world.model.lost[name]  # by its id, since a retained one may share the name
        run_adopt(world, volume.site, [name], volume.id)


def adopt_all(world, site):
    return run_adopt(world, site, [name for name in undecided(world)
                                   if world.model.lost[name].site is site], "--all")


def adopt(world):
    if names := undecided(world):
        adopt_one(world, world.chance.choice(names))


def start_empty(world):
    waiting = [claim for name in undecided(world) if (claim := world.model.named(CLAIM, name))
               and "dataSource" not in claim.object["spec"]]
    if waiting:
        claim = world.chance.choice(waiting)
        del world.model.lost[claim.name]
        claim.given, claim.brought = {EMPTY}, False
        annotate(world, claim.name, "start-empty")


def adopt_under_new_name(world):
    """A volume that was retained, or whose claim started empty, in an earlier round."""
    model = world.model
    spare = [item for item in model.items.values()
             if item.folder == "volumes" and item.owner and item.owner.uid not in model.owners
             and not item.may_go and item not in model.lost.values()
             and item.owner.name not in world.decided]
    if spare:
        item, name = world.chance.choice(spare), world.new_name("adopted")
        model.lost[name] = item
        run_adopt(world, item.site, [name], item.id, "--claim", f"{world.api.namespace}/{name}")


def recover(world):
    """Applies most of the workloads again and adopts, often while Kubernetes fails its writes."""
    model, chance = world.model, world.chance
    names = [name for name in undecided(world) if chance.random() < 0.8]
    for name in names:
        with ignoring(409):
            users.make_claim(world, name, placed=chance.choice(world.sites))
    world.set_failing_writes(*chance.choices(
        [[VOLUME_NAME], [CLAIM_STATUS], [PV_STATUS], []], [7, 1, 1, 1])[0])
    if chance.random() < 0.3:
        for site in world.sites:
            adopt_all(world, site)
    else:
        for name in names:
            adopt_one(world, name)
    volumes = {model.lost[name].id for name in names}
    world.linger(lambda: volumes <= {objects.name_of(pv) for pv in checks.own_pvs(world.api)
                                     if pv["status"]["phase"] == "Bound"}, 2)
    if chance.random() < 0.7:
        # The time in which a second volume would get its PV, and compete for the claim.
        world.linger(lambda: False, 0.5)
        world.set_failing_writes()
        world.linger(lambda: not model.lost.keys() & names, 1)


def finish(world):
    """Once the faults have ended: sees every command through, and adopts what is still lost."""
    for command in world.commands:
        command.finish()
    world.wait("the decisions to take effect", lambda: all(
        world.model.named(CLAIM, name).item for name in world.decided if world.is_busy(name)))
    world.wait("volumes to be let go", lambda: all(
        item.site.record(item.id).get("released") for item in world.model.items.values()
        if item.orphan and item.folder == "volumes" and item.owner
        and world.decided.get(item.owner.name) == "start-empty"))
    # `--all` leaves it to a person to decide for a claim that asks for other data.
    for name, volume in list(world.model.lost.items()):
        if (claim := world.model.named(CLAIM, name)) and "dataSource" in claim.object["spec"]:
            run_adopt(world, volume.site, [name], volume.id).finish()
    for site in {item.site for item in [*world.model.lost.values(), *orphaned_snapshots(world)]}:
        adopt_all(world, site).finish()


def give_up_what_is_kept(world):
    """Erases the retained volumes and the orphans, as the manual says to."""
    world.note("give up the retained volumes and the orphans")
    for item in world.model.items.values():
        item.given_up = True
    pvs = [objects.name_of(pv) for pv in checks.own_pvs(world.api) if "csi" in pv["spec"]]
    for site in world.sites:
        for volume in site.on_disk("volumes"):
            if volume in pvs:
                world.api.patch(PV, volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})
            else:
                world.wait("the orphan to be erased", lambda: site.orlop.cli(
                    "volume", "delete", volume, "--yes"))
