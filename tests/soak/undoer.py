"""An administrator who rolls back, deletes and undoes while the guest's power comes and goes."""

import collections
import threading

from busy_volume import CLASSES

from harness import objects
from harness.groups import ready_group
from harness.guest import TIMEOUT
from harness.storage_node import CLAIM, PV, SNAPSHOT

LABELS = {"app": "undoer"}
# The daemon answers while it still opens its pools.
AWAIT_ORLOP = """until pools=$(orlop pool list 2>/dev/null) && [ "${pools#*Absent}" = "$pools" ]
do sleep 0.5; done
"""


class Undoer(threading.Thread):
    """Has a directory and a raw block claim, which no pod uses. They hold "old" in their group
    snapshot, and "new" since. Clear `has_power` before a cut, and set it after the boot."""

    def __init__(self, guest, api, store):
        super().__init__(daemon=True)
        self.guest, self.api = guest, api
        self.has_power = threading.Event()
        self.has_power.set()
        self.done = collections.Counter()
        self.stopping, self.failure = False, None
        self._files = []
        for name, kind, mode, file in (("left", "directory", None, "data/text"),
                                       ("right", "block", "Block", "data")):
            api.create(objects.claim(name, CLASSES[kind], mode=mode, node=guest.node_name,
                                     labels=LABELS))
            volume = api.wait_bound(name, timeout=TIMEOUT)["spec"]["volumeName"]
            self._files.append(f"{store}/volumes/{volume}/{file}")
        self._write("old")
        ready_group(api, "undoer", LABELS, TIMEOUT)
        self._write("new")
        api.create(objects.snapshot("undone", "left"))
        api.wait_ready_to_use("undone", timeout=TIMEOUT)

    def run(self):
        claim = f"{self.api.namespace}/left"
        try:
            while not self.stopping:
                self._exchange("new", "old", claim, f"{self.api.namespace}/undoer")
                self.done["group rollbacks"] += 1
                self._exchange("old", "new", "--undo", claim)
                self.done["undone rollbacks"] += 1
                self._delete_and_undelete(claim)
                self.done["undeletes of a claim and its snapshot"] += 1
        except BaseException as error:
            self.failure = error

    def require_no_failure(self):
        if self.failure:
            raise AssertionError("a rollback, an undo or an undelete went wrong") from self.failure

    def finish(self):
        self.stopping = True
        self.join(TIMEOUT)
        self.require_no_failure()
        assert not self.is_alive() and self._read() == "new"

    def _write(self, text):
        self.guest.sh(f'for file; do printf {text} | dd of=$file conv=notrunc; done; sync -f "$1"',
                      *self._files)

    def _try(self, script, *args):
        """The script's output, or None if the power failed meanwhile."""
        self.has_power.wait()
        try:
            return self.guest.sh(AWAIT_ORLOP + script, *args)
        except OSError:
            return None

    def _read(self):
        while (texts := self._try('for file; do head -c3 $file; echo; done', *self._files)) is None:
            pass
        left, right = texts.split()
        assert left == right, f"one volume of the group holds {left!r}, and the other {right!r}"
        return left

    def _exchange(self, before, after, *arguments):
        assert self._read() == before
        while self._try('orlop volume rollback --yes "$@"', *arguments) is None:
            self.done["commands cut short"] += 1
            if self._read() == after:
                return

    def _delete_and_undelete(self, claim):
        volume = self.api.get(CLAIM, "left")["spec"]["volumeName"]
        self.api.delete(SNAPSHOT, "undone")
        self.api.wait_gone(SNAPSHOT, "undone", timeout=TIMEOUT)
        self.api.delete(CLAIM, "left")
        self.api.wait_gone(PV, volume, timeout=TIMEOUT)
        command = (f'orlop volume undelete "$1" --timeout {TIMEOUT // 2}s '
                   "--kubeconfig /etc/kubernetes/admin.conf")
        script = command
        while self._try(script, claim) is None:
            self.done["commands cut short"] += 1
            # A run that had made all the objects leaves nothing for the next.
            script = (f"out=$({command} 2>&1) || "
                      '{ echo "$out" >&2; echo "$out" | grep "keeps nothing"; }')
        assert self.api.wait_bound("left", timeout=TIMEOUT)["spec"]["volumeName"] == volume
        self.api.wait_ready_to_use("undone", timeout=TIMEOUT)
