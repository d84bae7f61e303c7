"""Kills the daemon at seeded moments while tenants use it, and checks that nothing comes of it."""

import collections
import contextlib
import ctypes
import hashlib
import itertools
import json
import os
import random
import select
import threading
import time
from dataclasses import dataclass, field, replace

from . import groups
from .csi import CsiError, Driver
from .mounts import mounts_below
from .storage_node import CLAIM, CONTENT, PV, SNAPSHOT
from .stores import MIB, loop_devices
from .wait import DEFAULT_TIMEOUT, wait_for

# A restart could hide an object that is stuck, so this often the daemon has to finish all work.
KILLS_BETWEEN_RESTS = 25
CHUNK, PLACES = 16384, 4
MOST_CLAIMS, MOST_SNAPSHOTS, LARGEST_MIB = 3, 2, 48
# What gRPC makes of a server that dies, depending on the moment.
LOST_CONNECTION = ("UNAVAILABLE", "CANCELLED")
LOST_DAEMON = ("no daemon is listening", "hung up", "Broken pipe", "Connection reset")
STILL_HELD = ("is already running", "another process serves it")
IN_MOVED_FROM, IN_MOVED_TO, IN_CREATE = 0x40, 0x80, 0x100


@dataclass
class Item:
    """A claim or a snapshot, with the checksum of each chunk whose flush has returned."""

    name: str
    mib: int = 16
    sums: dict = field(default_factory=dict)
    handle: str = ""  # of the volume; for a snapshot, of its source


@dataclass
class Group:
    name: str
    members: list = field(default_factory=list)  # of Item


class Tenant(threading.Thread):
    """Takes one random step after another with volumes of one form, and sees each to its end.

    It copies only unmounted volumes, which is what makes it safe outside a guest.
    """

    def __init__(self, node, form, seed):
        super().__init__(name=f"{form}-{seed}", daemon=True)
        self.node, self.api, self.form = node, node.api, form
        self.chance, self.driver = random.Random(self.name), Driver(node.orlop)
        self.claims, self.snapshots, self.deleted_snapshots = [], [], []
        self.labels, self.group = {"tenant": self.name}, None
        self.done, self.steps = collections.Counter(), 0
        self.numbers = itertools.count()
        self.stopping, self.failure = False, None

    def run(self):
        try:
            while not self.stopping:
                step = self._choose_step()
                step()
                self.done[step.__name__] += 1
                self.steps += 1
        except BaseException as error:
            self.failure = error

    def _choose_step(self):
        steps = []
        if len(self.claims) < MOST_CLAIMS:
            steps += [self.create] + [self.clone] * bool(self.claims)
            steps += [self.restore] * 2 * bool(self.snapshots or self.group)
        if self.claims:
            steps += [self.write, self.expand, self.delete_claim, self.delete_and_undelete]
            steps += [self.snapshot] * (len(self.snapshots) < MOST_SNAPSHOTS)
        if self.group:
            steps += [self.delete_group]
            volumes = [claim.handle for claim in self.claims]
            if all(member.handle in volumes for member in self.group.members):
                steps += [self.roll_back_group] * 2
        elif len(self.claims) > 1:
            steps += [self.take_group] * 3
        return self.chance.choice(steps + [self.delete_snapshot] * bool(self.snapshots))

    def _new_name(self):
        return f"{self.name}-{next(self.numbers)}"

    def _call(self, method, *args, **options):
        """Repeats a call that a kill cut short, as the kubelet would. No other may fail."""
        deadline = time.monotonic() + DEFAULT_TIMEOUT
        while True:
            process = self.node.orlop.process
            try:
                return method(*args, **options)
            except CsiError as error:
                killed = error.code in LOST_CONNECTION or "Stream removed" in error.message
                if not killed or time.monotonic() > deadline:
                    raise
                self.done["interrupted calls"] += not process.running
                time.sleep(0.005)

    def _try_command(self, *args):
        """Returns False if a kill cut it short. It may fail for no other reason."""
        orlop = self.node.orlop
        wait_for("Orlop to be ready", lambda: "READY=1" in orlop.notifications, interval=0.01)
        process = orlop.process
        result = orlop.cli(*args, "--yes", check=False, timeout=2 * DEFAULT_TIMEOUT)
        if result.returncode != 0:
            assert not process.running or any(each in result.stderr for each in LOST_DAEMON), result
            self.done["interrupted commands"] += "no daemon is listening" not in result.stderr
        return result.returncode == 0

    @contextlib.contextmanager
    def _mounted(self, claim):
        target = self.driver.target_path(claim.handle, self.name)
        self._call(self.driver.mount, claim.handle, target, block=self.form == "block")
        yield target
        self._call(self.driver.unmount, claim.handle, target)
        assert not target.exists()

    def _open(self, target, place):
        if self.form != "block":
            return open(os.open(target / str(place), os.O_RDWR | os.O_CREAT), "r+b", buffering=0)
        device = open(target, "r+b", buffering=0)
        device.seek(place * MIB)
        return device

    def _verify(self, claim, target):
        for place, expected in claim.sums.items():
            with self._open(target, place) as file:
                assert hashlib.sha256(file.read(CHUNK)).digest() == expected, (claim.name, place)
            self.done["verified chunks"] += 1

    def _holds(self, claim, sums):
        def checksum(place):
            with self._open(target, place) as file:
                return hashlib.sha256(file.read(CHUNK)).digest()

        with self._mounted(claim) as target:
            return all(checksum(place) == expected for place, expected in sums.items())

    def write(self, claim=None, place=None):
        claim = claim or self.chance.choice(self.claims)
        place = self.chance.randrange(PLACES) if place is None else place
        data = self.chance.randbytes(CHUNK)
        with self._mounted(claim) as target:
            self._verify(claim, target)
            with self._open(target, place) as file:
                assert file.write(data) == CHUNK
                os.fsync(file.fileno())
            claim.sums = {**claim.sums, place: hashlib.sha256(data).digest()}

    def _add_claim(self, source, **origin):
        claim = replace(source, name=self._new_name())
        pv = self.node.bound_claim(
            claim.name, storage_class="orlop" if self.form == "directory" else "orlop-image",
            size=f"{claim.mib}Mi", mode="Block" if self.form == "block" else None,
            labels=self.labels, **origin)
        claim.handle = pv["spec"]["csi"]["volumeHandle"]
        self.claims.append(claim)
        self.write(claim)

    def create(self):
        self._add_claim(Item(""))

    def clone(self):
        source = self.chance.choice(self.claims)
        self._add_claim(source, from_claim=source.name)

    def restore(self, snapshot=None):
        snapshot = snapshot or self.chance.choice(
            self.snapshots + (self.group.members if self.group else []))
        self._add_claim(snapshot, from_snapshot=snapshot.name)

    def snapshot(self):
        source = self.chance.choice(self.claims)
        snapshot = replace(source, name=self._new_name())
        self.node.ready_snapshot(snapshot.name, source.name)
        self.snapshots.append(snapshot)

    def expand(self):
        claim = self.chance.choice(self.claims)
        claim.mib = min(claim.mib + 4, LARGEST_MIB)
        size = {"storage": f"{claim.mib}Mi"}
        self.api.patch(CLAIM, claim.name, {"spec": {"resources": {"requests": size}}})
        self.api.wait(CLAIM, claim.name, "grow", lambda obj: obj["status"]["capacity"] == size)

    def take_group(self):
        self.group = Group(self._new_name())
        names = groups.members(self.api, groups.ready_group(self.api, self.group.name, self.labels))
        assert len(names) == len(self.claims)
        self.group.members = [replace(claim, name=names[claim.name]) for claim in self.claims]

    def delete_group(self):
        self.api.delete(groups.GROUP, self.group.name)
        self.api.wait_gone(groups.GROUP, self.group.name)
        for member in self.group.members:
            self.api.wait_gone(SNAPSHOT, member.name)
        self.deleted_snapshots += self.group.members
        self.group = None

    def _exchange(self, claims, wanted, *args):
        """Runs `volume rollback` until the claims hold the `wanted` checksums."""
        while True:
            has_succeeded = self._try_command("volume", "rollback", *args)
            changed = [self._holds(claim, sums) for claim, sums in zip(claims, wanted)]
            if all(changed):
                break
            assert not has_succeeded and not any(changed), (args, changed)
            assert all(self._holds(claim, claim.sums) for claim in claims), args
        for claim, sums in zip(claims, wanted):
            claim.sums = sums

    def roll_back_group(self):
        by_handle = {claim.handle: claim for claim in self.claims}
        claims = [by_handle[member.handle] for member in self.group.members]
        # Otherwise a rollback might not show.
        for claim, member in zip(claims, self.group.members):
            self.write(claim, min(member.sums))
        replaced = [claim.sums for claim in claims]
        self._exchange(claims, [member.sums for member in self.group.members],
                       claims[0].handle, f"{self.api.namespace}/{self.group.name}")
        if self.chance.random() < 0.7:
            self._exchange(claims, replaced, "--undo", claims[-1].handle)
            self.done["undo_rollback"] += 1

    def delete_claim(self, claim=None):
        claim = claim or self.chance.choice(self.claims)
        self.claims.remove(claim)
        with self._mounted(claim) as target:
            self._verify(claim, target)
        self.api.delete(CLAIM, claim.name)
        self.api.wait_gone(PV, claim.handle)

    def delete_snapshot(self, snapshot=None):
        snapshot = snapshot or self.chance.choice(self.snapshots)
        self.snapshots.remove(snapshot)
        content = self.api.get(SNAPSHOT, snapshot.name)["status"]["boundVolumeSnapshotContentName"]
        self.api.delete(SNAPSHOT, snapshot.name)
        self.api.wait_gone(SNAPSHOT, snapshot.name)
        self.api.wait_gone(CONTENT, content)
        self.deleted_snapshots.append(snapshot)

    def delete_and_undelete(self):
        """With its snapshots. Those that were deleted earlier come back too, unless they have
        given way."""
        claim = self.chance.choice(self.claims)
        recent = [each for each in self.snapshots if each.handle == claim.handle]
        for snapshot in recent:
            self.delete_snapshot(snapshot)
        self.delete_claim(claim)
        while not self._try_command("volume", "undelete", f"{self.api.namespace}/{claim.name}",
                                    "--erase-others", "--kubeconfig", self.api.kubeconfig):
            pass
        assert self.api.wait_bound(claim.name)["spec"]["volumeName"] == claim.handle
        self.claims.append(claim)
        self.write(claim)
        for snapshot in [each for each in self.deleted_snapshots if each.handle == claim.handle]:
            self.deleted_snapshots.remove(snapshot)
            if snapshot in recent or self.api.find(SNAPSHOT, snapshot.name):
                self.api.wait_ready_to_use(snapshot.name)
                self.snapshots.append(snapshot)
                self.done["undeleted snapshots"] += 1

    def verify_and_delete_all(self):
        for snapshot in self.snapshots + (self.group.members if self.group else []):
            self.restore(snapshot)
        if self.group:
            self.delete_group()
        while self.snapshots:
            self.delete_snapshot()
        while self.claims:
            self.delete_claim()


class StoreWatch:
    """Tells when an item enters or leaves one of the store's folders."""

    def __init__(self, state_dir):
        libc = ctypes.CDLL(None, use_errno=True)
        self.fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        for folder in ("incoming", "volumes", "snapshots"):
            assert libc.inotify_add_watch(self.fd, bytes(state_dir / folder),
                                          IN_CREATE | IN_MOVED_FROM | IN_MOVED_TO) >= 0

    def wait(self, seconds, name=""):
        """For any change, or for one of that name."""
        with contextlib.suppress(BlockingIOError):
            os.read(self.fd, 1 << 20)
        deadline = time.monotonic() + seconds
        while select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]:
            if name.encode() + b"\0" in os.read(self.fd, 1 << 20):
                return

    def close(self):
        os.close(self.fd)


def _require_running(orlop):
    """A child that is yet to exec mkfs holds the killed daemon's sockets and lock for a moment.
    The next daemon then refuses to start, and systemd would try again."""
    if not orlop.running and any(refusal in orlop.log(1) for refusal in STILL_HELD):
        orlop.start(wait=False)
    orlop.process.require_running()


def _wait_ready(orlop):
    wait_for("Orlop to be ready",
             lambda: "READY=1" in orlop.notifications or _require_running(orlop), interval=0.01)


def _await_moment(chance, orlop, watch):
    """In start-up, at any time, or just after the store has changed or begun a change of several
    renames, which chance alone would seldom hit."""
    draw = chance.random()
    if draw < 0.1:
        time.sleep(chance.uniform(0, 0.02))
        return
    _wait_ready(orlop)
    time.sleep(chance.uniform(0, 0.25 if draw < 0.5 else 0.1))
    if draw >= 0.5:
        watch.wait(*((1, "moves.json") if draw >= 0.8 else (0.2,)))
        time.sleep(chance.choice([0, 0, 0.001, 0.005]) * chance.random())


def _require_whole_groups(state_dir, names):
    """Of a store that no daemon has open. A deleted group's members may be undeleted one by one,
    so this looks only at the groups with these names."""
    records = [json.loads(path.read_text()) for path in state_dir.glob("snapshots/*/record.json")]
    found = collections.Counter((record["groupName"], record["groupSize"]) for record in records
                                if record.get("groupName") in names)
    assert all(count == size for (_, size), count in found.items()), found


def _raise_failures(tenants):
    for tenant in tenants:
        if tenant.failure:
            raise AssertionError(f"tenant {tenant.name} failed") from tenant.failure


def _rest(tenants):
    before = [tenant.steps for tenant in tenants]
    wait_for("every tenant to finish its step", lambda: all(
        tenant.failure or tenant.steps > count for tenant, count in zip(tenants, before)),
        2 * DEFAULT_TIMEOUT, interval=0.02)


def _require_no_leak(node):
    api, orlop = node.api, node.orlop
    for kind in (CLAIM, SNAPSHOT, groups.GROUP):
        wait_for(f"every {kind} to go", lambda: not api.list(kind))
    for kind, reference in ((PV, "claimRef"), (CONTENT, "volumeSnapshotRef"),
                            (groups.GROUP_CONTENT, "volumeGroupSnapshotRef")):
        wait_for(f"every {kind} to go", lambda: not [
            each for each in api.list(kind)
            if each["spec"].get(reference, {}).get("namespace") == api.namespace])
    node.wait_store_empty()
    assert mounts_below(orlop.directory) == []
    wait_for("the loop devices to go", lambda: not loop_devices(orlop))
    wait_for("the links to go", lambda: not list(orlop.state_dir.glob("by-*/*")))
    orlop.wait_healthy()
    orlop.config = orlop.config | {"keepDeleted": "0"}
    orlop.restart()
    wait_for("the kept items to go", lambda: not list(orlop.state_dir.glob("deleted/*")))
    node.wait_store_empty()


def kill_under_load(node, kills, seed):
    """`node` is a StorageNode with 2 GiB of room. Returns counts of what happened."""
    orlop, chance = node.orlop, random.Random(seed)
    tenants = [Tenant(node, form, seed * 2 + twin)
               for form in ("directory", "image", "block") for twin in range(2)]
    counts = collections.Counter()
    with contextlib.ExitStack() as stack:
        watch = stack.enter_context(contextlib.closing(StoreWatch(orlop.state_dir)))
        for tenant in tenants:
            stack.enter_context(tenant.driver)
            stack.callback(setattr, tenant, "stopping", True)
            tenant.start()
        for number in range(1, kills + 1):
            _await_moment(chance, orlop, watch)
            _require_running(orlop)
            orlop.kill()
            counts["kills"] += 1
            counts["kills that left a draft or trash"] += bool(
                node.on_disk("incoming") or node.on_disk("trash"))
            if "moves.json" in node.on_disk("incoming"):
                counts["kills that left renames to finish"] += 1
            else:
                _require_whole_groups(orlop.state_dir, [
                    group.name for tenant in tenants if (group := tenant.group)])
            orlop.start(wait=False)
            if number % KILLS_BETWEEN_RESTS == 0 or number == kills:
                _wait_ready(orlop)
                _rest(tenants)
            _raise_failures(tenants)
        for tenant in tenants:
            tenant.stopping = True
        for tenant in tenants:
            tenant.join(2 * DEFAULT_TIMEOUT)
            assert not tenant.is_alive(), f"tenant {tenant.name} is stuck"
        _raise_failures(tenants)
        for tenant in tenants:
            tenant.verify_and_delete_all()
            counts += tenant.done
    counts["kept items given up"] = orlop.log().count(" early, since ")
    _require_no_leak(node)
    return counts
