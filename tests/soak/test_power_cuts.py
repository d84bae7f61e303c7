"""The guest loses power at random moments while a pod writes, items and groups come and go, and
rollbacks and deletions are undone.

POWER_CUTS is spread over three filesystems and a pool in a file, so `-k xfs` makes a quarter of
them. POWER_CUT_SEED draws the moments.
"""

import collections
import os
import random
import time

import pytest
from busy_volume import CLASSES, WORKLOADS, WORKLOADS_IN_GUEST
from record_writer import holds
from undoer import Undoer

from harness import groups, guest_store, objects
from harness.guest import TIMEOUT, pod
from harness.guest_store import FILE_POOL_STORE, STATE_DIR
from harness.wait import wait_for

CUTS = int(os.environ.get("POWER_CUTS", 100))
SEED = os.environ.get("POWER_CUT_SEED", "1")
FILESYSTEMS = ["ext4", "xfs", "btrfs", "file-pool"]
LONGEST_LOAD_SECONDS = 8
# After this share of the cuts the power fails once more, while the node is coming back.
RELAPSE_SHARE = 0.15
LONGEST_RELAPSE_SECONDS = 15
# This share of the cuts waits for a change of several renames, which chance would seldom hit.
AIMED_SHARE = 0.5
LONGEST_AIM_SECONDS = 20

PROGRAM = f"python3 -IS {WORKLOADS_IN_GUEST}/records.py"
LOGS = {"directory": "/directory/log", "image": "/image/log", "block": "/block",
        "unflushed": "/directory/unflushed"}
# The pod's reports leave by the serial port, so the test has them up to the moment of the cut.
RELAY_UNIT = """
[Unit]
Before=kubelet.service
[Service]
ExecStartPre=mkfifo /run/reports
ExecStart=sh -c 'exec cat <>/run/reports >/dev/ttyS1'
[Install]
WantedBy=multi-user.target"""

# Takes KIND:DATA for each item. Images are mounted as copies, since one that was taken right after
# a cut has a journal to replay.
CHECK_ITEMS = f"""
cd "$(mktemp -d -p /dev/shm)"
paths=
for item; do
    data=${{item#*:}}
    test -e $data
    case $item in
    block:*) paths="$paths $data" ;;
    directory:*) paths="$paths $data/log" ;;
    image:*)
        folder=$(mktemp -d -p .)
        cp $data $folder.image
        mount -o loop $folder.image $folder
        rm $folder.image
        paths="$paths $folder/data/log"
    esac
done
{PROGRAM} check $paths
find . -mindepth 1 -maxdepth 1 -exec umount {{}} +"""


def claim(name, kind, **options):
    return objects.claim(name, CLASSES[kind], "16Mi", mode="Block" if kind == "block" else None,
                         **options)


class Writer:
    """The pod, with a volume of each kind. `positions` has the last record that it reported of
    each log."""

    def __init__(self, guest, api):
        self.guest = guest
        self.positions = dict.fromkeys(LOGS, 0)
        self.cuts_that_lost_unflushed = self.moves_begun = 0
        self._lines_read = len(guest.serial_lines())
        self._found, self._writing = set(), set()
        for kind in CLASSES:
            api.create(claim(kind, kind, labels=groups.APP))
        logs = " ".join(f"{name}={path}" for name, path in LOGS.items())
        writer = pod("writer", ["directory", "image"], f"exec {PROGRAM} write {logs} >/reports",
                     programs=True, devices={"/block": "block"}, user=0)
        writer["spec"]["volumes"].append({"name": "reports", "hostPath": {"path": "/run/reports"}})
        writer["spec"]["containers"][0]["volumeMounts"].append(
            {"name": "reports", "mountPath": "/reports"})
        api.create(writer)

    def follow(self):
        """Reads the new reports, and fails if the pod has found less than it had flushed."""
        lines = self.guest.serial_lines()
        for line in lines[self._lines_read:]:
            if line.strip() == "moving":
                self.moves_begun += 1
                continue
            verb, name, *numbers = line.split()
            numbers = [int(number) for number in numbers]
            if verb == "wrote":
                self._writing.add(name)
            elif name in self._found:
                pytest.fail("the pod was restarted although the power was on")
            elif name == "unflushed":
                self.cuts_that_lost_unflushed += numbers[-1] < self.positions[name]
            elif not holds(numbers, self.positions[name]):
                pytest.fail(f"{name}: record {self.positions[name]} was flushed, but the unbroken "
                            f"run is {numbers}")
            self._found.add(name)
            self.positions[name] = numbers[-1]
        self._lines_read = len(lines)

    def wait_writing(self):
        wait_for("the pod to write", lambda: self.follow() or self._writing == set(LOGS), TIMEOUT)

    def await_moves(self):
        self.follow()
        deadline, before = time.monotonic() + LONGEST_AIM_SECONDS, self.moves_begun
        while self.moves_begun == before and time.monotonic() < deadline:
            time.sleep(0.001)
            self.follow()

    def cut_and_boot(self, has_power):
        has_power.clear()
        self.guest.cut_power()
        self.follow()
        self._lines_read, self._found, self._writing = 0, set(), set()
        self.guest.boot(wait_ready=False)
        has_power.set()


class Churn:
    """For each kind of volume, over and over: a snapshot, a claim restored from it and an empty
    claim, and then the deletion of those of the round before. The same with group snapshots of all
    three volumes."""

    def __init__(self, guest, api, store, writer, chance):
        self.guest, self.api, self.writer, self.chance = guest, api, writer, chance
        self.store = store
        self.made = self.checked = self.groups_made = self.groups_deleted = 0
        # What was acknowledged and is not being deleted: name -> (kind, data, least position)
        self._items = {}
        self._lanes = [self._lane(kind) for kind in CLASSES] + [self._group_lane()]

    def run(self, seconds):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.writer.follow()
            for lane in self._lanes:
                next(lane)
            time.sleep(max(0, min(0.15, deadline - time.monotonic())))

    def note_acknowledged(self):
        """Takes in what became ready just before a cut."""
        for lane in self._lanes:
            next(lane)

    def finish_rounds(self):
        """Lets every lane make all of its items, which shows that none is stuck."""
        for kind, lane in zip([*CLASSES, "group"], self._lanes):
            wait_for(f"a round of {kind} items", lambda: next(lane), TIMEOUT, interval=0.15)

    def check(self):
        items = dict(self._items)
        output = self.guest.sh(CHECK_ITEMS, *(f"{kind}:{data}" for kind, data, _ in items.values()))
        for (name, (_, _, position)), line in zip(items.items(), output.splitlines(), strict=True):
            run = [int(number) for number in line.split()]
            assert holds(run, position), f"{name} must hold record {position}, but has {run}"
        self.checked += len(items)
        for flags in ([], ["--deleted"]):
            listed = self.guest.orlop_json("snapshot", "list", *flags)["snapshots"]
            found = collections.Counter((each["group"]["id"], each["group"]["size"])
                                        for each in listed if each.get("group"))
            assert all(count == size for (_, size), count in found.items()), (flags, found)

    def _group_lane(self):
        previous = None
        while True:
            name, positions = objects.unique_name("group"), dict(self.writer.positions)
            group = self.api.create(objects.group_snapshot(name, groups.APP))
            while not self.api.get(groups.GROUP, name).get("status", {}).get("readyToUse"):
                yield False
            members = groups.members(self.api, group)
            for kind in CLASSES:
                directory = yield from self._snapshot_folder(members[kind])
                self._note(members[kind], kind, directory, positions[kind])
            self.groups_made += 1
            yield True
            if previous:
                for member in previous[1].values():
                    del self._items[member]
                self.api.delete(groups.GROUP, previous[0])
                self.groups_deleted += 1
            previous = name, members
            yield from [False] * self.chance.randrange(16)

    def _lane(self, kind):
        """Never blocks. Yields True at the end of a round."""
        previous = []
        while True:
            snapshot, restored, empty = (objects.unique_name(f"{kind}-{what}")
                                         for what in ("snapshot", "restored", "empty"))
            position = self.writer.positions[kind]
            self.api.create(objects.snapshot(snapshot, kind))
            self._note(snapshot, kind, (yield from self._snapshot_folder(snapshot)), position)
            self.api.create(claim(restored, kind, from_snapshot=snapshot,
                                  node=self.guest.node_name))
            self._note(restored, kind, (yield from self._volume_folder(restored)), position)
            self.api.create(claim(empty, kind, node=self.guest.node_name))
            self._note(empty, kind, (yield from self._volume_folder(empty)), 0)
            yield True
            for object_kind, name in previous:
                del self._items[name]
                self.api.delete(object_kind, name)
            previous = [("VolumeSnapshot", snapshot), ("PersistentVolumeClaim", restored),
                        ("PersistentVolumeClaim", empty)]
            # Snapshots without a break would keep the pod paused.
            yield from [False] * self.chance.randrange(8)

    def _note(self, name, kind, folder, position):
        self._items[name] = (kind, f"{self.store}/{folder}/data", position)
        self.made += 1

    def _snapshot_folder(self, name):
        while not (status := self.api.get("VolumeSnapshot", name).get("status", {})).get(
                "readyToUse"):
            yield False
        content = self.api.get("VolumeSnapshotContent", status["boundVolumeSnapshotContentName"])
        return f"snapshots/{content['status']['snapshotHandle']}"

    def _volume_folder(self, name):
        while not (volume := self.api.get("PersistentVolumeClaim", name)["spec"].get("volumeName")):
            yield False
        return f"volumes/{self.api.get('PersistentVolume', volume)['spec']['csi']['volumeHandle']}"


def watch_moves(guest, store):
    """Until the next cut."""
    guest.sh(f"systemd-run --collect sh -c 'exec python3 -IS {WORKLOADS_IN_GUEST}/watch_moves.py "
             f"{store} >/run/reports'")


def has_finished_moves(guest):
    return "finishing a change" in guest.sh("journalctl --boot --unit orlop")


@pytest.fixture(scope="module")
def relay(guest):
    for name in ("records.py", "watch_moves.py"):
        guest.write(f"{WORKLOADS_IN_GUEST}/{name}", (WORKLOADS / name).read_bytes())
    guest.write("/etc/systemd/system/relay.service", RELAY_UNIT)
    guest.sh("systemctl enable --now relay; sync")


@pytest.mark.parametrize("filesystem", FILESYSTEMS, indirect=True)
def test_nothing_flushed_is_lost_and_nothing_is_left(guest, relay, filesystem, api, capsys,
                                                     request):
    def tell(text):
        with capsys.disabled():
            print(f"\n{filesystem}, seed {SEED}: {text}", end="", flush=True)

    cuts = len(range(FILESYSTEMS.index(filesystem), CUTS, len(FILESYSTEMS)))
    if not cuts:
        pytest.skip("POWER_CUTS leaves no cut for this filesystem")
    moments = random.Random(f"{SEED} {filesystem}")
    store = FILE_POOL_STORE if filesystem == "file-pool" else STATE_DIR
    writer = Writer(guest, api)
    churn = Churn(guest, api, store, writer, random.Random(moments.random()))
    # A member cannot be deleted without its group.
    request.addfinalizer(lambda: api.request("DELETE", api.path(groups.GROUP)))
    undoer = Undoer(guest, api, store)
    writer.wait_writing()
    undoer.start()
    churn.finish_rounds()

    relapses = interrupted_moves = 0
    for cut in range(1, cuts + 1):
        began = time.monotonic()
        is_aimed = moments.random() < AIMED_SHARE
        if is_aimed:
            watch_moves(guest, store)
        churn.run(moments.uniform(0.5, LONGEST_LOAD_SECONDS))
        if is_aimed:
            writer.await_moves()
        writer.cut_and_boot(undoer.has_power)
        if moments.random() < RELAPSE_SHARE:
            time.sleep(moments.uniform(0, LONGEST_RELAPSE_SECONDS))
            writer.cut_and_boot(undoer.has_power)
            relapses += 1
        churn.note_acknowledged()
        writer.wait_writing()
        churn.check()
        undoer.require_no_failure()
        interrupted_moves += has_finished_moves(guest)
        tell(f"cut {cut} of {cuts} survived, in {time.monotonic() - began:.0f} s")

    undoer.finish()
    churn.finish_rounds()
    churn.check()
    guest.wait_orlop_healthy()
    assert guest.unit_properties("orlop", "NRestarts") == {"NRestarts": "0"}
    api.request("DELETE", api.path(groups.GROUP))
    guest_store.delete_everything(guest, api)
    wait_for("the links to go", lambda: guest.sh(f"find {STATE_DIR}/by-* -type l") == "")
    if filesystem == "btrfs":
        assert guest.sh(f"btrfs subvolume list {store}") == ""
    assert writer.cuts_that_lost_unflushed, "no cut lost unflushed data, so none proved anything"
    flushed = sum(writer.positions[kind] for kind in CLASSES)
    tell(f"{cuts} power cuts under load and {relapses} during recovery; {flushed} records flushed "
         f"and none lost; {churn.made} items made and {churn.checked} checks of them; "
         f"{writer.cuts_that_lost_unflushed} cuts lost unflushed data; "
         f"{churn.groups_made} groups taken and {churn.groups_deleted} deleted; "
         f"{interrupted_moves} cuts left renames to finish; "
         + "; ".join(f"{count} {what}" for what, count in undoer.done.items()) + "\n")
