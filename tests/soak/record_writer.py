"""A pod that keeps flushing numbered records to its volumes, and the check of what it reports."""

import pytest
from busy_volume import WORKLOADS, WORKLOADS_IN_GUEST
from workloads.records import KEPT

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.wait import wait_for

REPORTS = "/var/lib/reports"


def holds(run, position):
    """Whether a log's newest unbroken run has all that it must, up to that record."""
    first, last = run
    return last >= position and first <= max(1, last - KEPT + 1)


class RecordWriter:
    """`pod` is for the test to create, as often as it likes. It has a log on each of the claims.
    After an error it stops writing, but keeps running."""

    def __init__(self, guest, name, claims):
        self.guest, self.name, self.claims = guest, name, list(claims)
        self._report = f"{REPORTS}/{objects.unique_name(name)}"
        program = f"{WORKLOADS_IN_GUEST}/records.py"
        guest.write(program, (WORKLOADS / "records.py").read_bytes())
        guest.write(self._report, "")
        logs = " ".join(f"{claim}=/{claim}/log" for claim in claims)
        self.pod = pod(name, self.claims, programs=True, user=0, script=f"""
            exec >>{self._report}
            REST_SECONDS=0.25 python3 -IS {program} write {logs} || echo failed""")
        self.pod["spec"]["volumes"].append({"name": "reports", "hostPath": {"path": REPORTS}})
        self.pod["spec"]["containers"][0]["volumeMounts"].append(
            {"name": "reports", "mountPath": REPORTS})
        self.follow()

    def follow(self):
        """Fails if any start has found less than had been flushed. Sets `positions`, the last
        record of each log, and the counts `starts` and `failures`."""
        self.positions = dict.fromkeys(self.claims, 0)
        self.starts = self.failures = 0
        for line in self.guest.read(self._report).decode().split("\n")[:-1]:
            if line == "failed":
                self.failures += 1
                continue
            verb, claim, *words = line.split()
            numbers = [int(word) for word in words]
            if verb == "found":
                self.starts += claim == self.claims[0]
                if not holds(numbers, self.positions[claim]):
                    pytest.fail(f"{claim}: record {self.positions[claim]} was flushed, but the "
                                f"unbroken run is {numbers}")
            self.positions[claim] = numbers[-1]
        return self

    def wait_writing(self, starts, failures=0):
        """Waits for more records in each log, from the start of that number."""
        __tracebackhide__ = True

        def positions():
            self.follow()
            if self.starts > starts or self.failures > failures:
                pytest.fail(f"{self.name} has started {self.starts} times, and failed "
                            f"{self.failures} times")
            return self.starts == starts and self.positions

        before = wait_for(f"start {starts} of {self.name}", positions, TIMEOUT / 2, interval=2)
        wait_for(f"{self.name} to write on", lambda: all(
            now > before[claim] + 4 for claim, now in positions().items()), TIMEOUT / 4, 2)
