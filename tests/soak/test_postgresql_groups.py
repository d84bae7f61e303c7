"""PostgreSQL has its data on one claim and its WAL on another. It recovers from every group
snapshot with all that it had committed, and does not from snapshots that were taken apart."""

import collections
import os
import re
import statistics
import time

import pytest
from busy_volume import CLASSES, WORKLOADS, WORKLOADS_IN_GUEST

from harness import groups, objects
from harness.guest import TIMEOUT, USER, pod
from harness.guest_store import data_of
from harness.wait import wait_for

# Of each filesystem. Either layout gets half.
GROUPS = int(os.environ.get("GROUP_SNAPSHOTS", 20))
LAYOUTS = [{"data": "directory", "wal": "image"}, {"data": "image", "wal": "directory"}]
SIZE = "64Mi"

BANK = f"{WORKLOADS_IN_GUEST}/bank.sh"
AS_USER = f"setpriv --reuid={USER} --regid={USER} --clear-groups"
FOUND_FAULT = 10
LEDGER = "/run/ledger"

SEED = f"""
install -d -o {USER} /data /wal
{AS_USER} {BANK} seed
tar -cf /usr/local/seed.tar -C / data/pgdata wal/pg_wal
rm -r /data/pgdata /wal/pg_wal"""

# The claims are mounted from where they lie, since an emulated kubelet takes minutes for so many.
CHECK = f"""
attach() {{
    if [ -d "$1" ]; then mount --bind "$1" $2; return; fi
    mount -o loop "$1" /mnt
    mount --bind /mnt/data $2
    umount /mnt
}}
trap 'umount /data /wal' EXIT
attach "$1" /data
attach "$2" /wal
{AS_USER} {BANK} check"""

# snapshots has their names by claim. The ledger had `committed` rows before they were asked for.
RestorePoint = collections.namedtuple("RestorePoint", "name snapshots committed")
Verdict = collections.namedtuple("Verdict", "fault rows", defaults=[None])


@pytest.fixture(scope="module")
def seed(guest):
    for name in ("bank.sh", "bank.sql"):
        guest.write(f"{WORKLOADS_IN_GUEST}/{name}", (WORKLOADS / name).read_bytes(), 0o755)
    guest.sh(SEED)


def compare(output, ledger, committed):
    """The verdict on the rows that `bank.sh check` has printed."""
    accounts, _, transfers = output.partition("\n\n")
    rows = transfers.splitlines()
    numbers = [[int(field) for field in row.split("|")] for row in rows]
    if len(rows) < committed:
        return Verdict(f"only {len(rows)} of {committed} committed rows")
    if [number for number, *_ in numbers] != list(range(1, len(rows) + 1)):
        return Verdict("a gap in the rows")
    if rows != ledger[:len(rows)]:
        return Verdict("rows that differ from the ledger")
    balances = [0] * 1000
    for _, payer, payee, amount in numbers:
        balances[payer] -= amount
        balances[payee] += amount
    if accounts.splitlines() != [f"{number}|{total}" for number, total in enumerate(balances)]:
        return Verdict("balances that differ from the transfers")
    return Verdict(None, len(rows))


class Bank:
    """Makes the claims and the pod, and returns once that is under load."""

    def __init__(self, guest, api, layout):
        self.guest, self.api, self.layout = guest, api, layout
        self.ledger = None
        for claim, kind in layout.items():
            api.create(objects.claim(claim, CLASSES[kind], SIZE, labels=groups.APP))
        guest.sh(f"rm -rf {LEDGER}; install -d -o {USER} {LEDGER}")
        server = pod("bank", list(layout), f"exec {BANK} serve", programs=True)
        server["spec"]["restartPolicy"] = "Never"
        server["spec"]["volumes"].append({"name": "ledger", "hostPath": {"path": LEDGER}})
        server["spec"]["containers"][0]["volumeMounts"].append(
            {"name": "ledger", "mountPath": "/ledger"})
        api.create(server)
        guest.wait_running(api, "bank")
        self.wait_for_progress()

    def progress(self):
        """How many commits and checkpoints have been acknowledged."""
        # A checkpoint's line is its place in the WAL, so only real ones count.
        counts = self.guest.sh(f"cd {LEDGER}; wc -l <commits; uniq checkpoints | wc -l")
        return [int(count) for count in counts.split()]

    def wait_for_progress(self, checkpoints=1):
        """Waits for more commits and checkpoints to end, and returns the number of commits."""
        before = wait_for("the ledger", self.progress, TIMEOUT / 4, interval=1)

        def commits():
            now = self.progress()
            return now[0] > before[0] + 10 and now[1] >= before[1] + checkpoints and now[0]

        return wait_for("the load to go on", commits, TIMEOUT / 4, interval=0.5)

    def take_group(self, name):
        committed = self.wait_for_progress()
        group = groups.ready_group(self.api, name, timeout=TIMEOUT)
        # A retry would hide any failure. Only a slow machine's overlong pause is excused.
        for event in self.api.events(group):
            assert event["type"] == "Normal" or "maxPause" in event["message"], event["message"]
        return RestorePoint(name, groups.members(self.api, group), committed)

    def take_apart(self, *claims):
        name = "-then-".join(claims)
        committed = []
        for claim in claims:
            # The second checkpoint lies wholly between the two snapshots.
            committed.append(self.wait_for_progress(checkpoints=2))
            self.api.create(objects.snapshot(f"{name}-{claim}", claim))
            self.api.wait_ready_to_use(f"{name}-{claim}", timeout=TIMEOUT)
        return RestorePoint(name, {claim: f"{name}-{claim}" for claim in claims}, committed[0])

    def pauses_ms(self):
        """The pauses that Orlop has logged for each claim."""
        log = self.guest.journal("orlop")
        return [[int(ms) for ms in re.findall(
            rf"paused volume {self.api.wait_bound(claim)['spec']['volumeName']} for (\d+) ms", log)]
            for claim in self.layout]

    def stop(self):
        """Returns how many checkpoints it has made."""
        self.wait_for_progress()
        self.api.delete("Pod", "bank")
        self.api.wait_gone("Pod", "bank", timeout=TIMEOUT)
        self.ledger = self.guest.read(f"{LEDGER}/commits").decode().split("\n")[:-1]
        return self.progress()[1]

    def check(self, point):
        """Restores the snapshots into new claims, and has PostgreSQL recover from those."""
        claims = {claim: f"restored-{point.name}-{claim}" for claim in ("data", "wal")}
        for claim, name in claims.items():
            self.api.create(objects.claim(name, CLASSES[self.layout[claim]], SIZE,
                                          from_snapshot=point.snapshots[claim],
                                          node=self.guest.node_name))
        paths = [data_of(self.api, name) for name in claims.values()]
        result = self.guest.run("sh", "-ec", CHECK, "sh", *paths, check=False)
        if result.returncode == FOUND_FAULT:
            return Verdict(result.stdout.strip())
        assert result.returncode == 0, result.stderr
        return compare(result.stdout, self.ledger, point.committed)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: f"data-in-{layout['data']}")
def test_groups_restore_every_commit_and_snapshots_taken_apart_do_not(
        guest, seed, filesystem, api, diagnostics, request, layout):
    diagnostics.append(("PostgreSQL", lambda: guest.pod_log(api, "bank")))
    bank = Bank(guest, api, layout)
    started = time.monotonic()
    together = [bank.take_group(f"group-{index}") for index in range(GROUPS // len(LAYOUTS))]
    pauses, of_other_member = bank.pauses_ms()
    apart = [bank.take_apart("wal", "data"), bank.take_apart("data", "wal")]
    checkpoints = bank.stop()
    print(f"\n{filesystem}, {layout}: {len(bank.ledger)} commits and {checkpoints} checkpoints in "
          f"{time.monotonic() - started:.0f} s\npauses in ms: {pauses}")
    assert pauses == of_other_member and len(pauses) == len(together), "one pause for each group"
    print(f"median {statistics.median(pauses):.0f}, longest {max(pauses)}")

    # Even an idle kubelet takes much of a slow guest's time, and the checks need no pod.
    guest.run("systemctl", "kill", "--signal=STOP", "kubelet")
    request.addfinalizer(lambda: guest.run("systemctl", "kill", "--signal=CONT", "kubelet"))
    faults = {}
    for point in together + apart:
        started = time.monotonic()
        verdict = bank.check(point)
        faults[point.name] = verdict.fault
        print(f"{point.name}: {point.committed} rows committed before; "
              f"{verdict.fault or f'{verdict.rows} restored'} ({time.monotonic() - started:.0f} s)")
    assert [faults[point.name] for point in together] == [None] * len(together)
    # Newer WAL mends older data for as long as PostgreSQL has not recycled any of it.
    assert faults["wal-then-data"]
