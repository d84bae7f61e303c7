"""A claim that a pod keeps writing to, and the check of its snapshots."""

import json
from pathlib import Path

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.guest_store import STATE_DIR
from harness.wait import wait_for

WORKLOADS = Path(__file__).with_name("workloads")
# Pods with programs=True see the guest's /usr.
WORKLOADS_IN_GUEST = "/usr/local/workloads"
CLASSES = {"directory": "orlop", "image": "orlop-image", "block": "orlop-image"}

CHECK_IMAGES = """
cd "$(mktemp -d)"
count=0
for image; do
    count=$((count + 1))
    mkdir $count
    mount -o loop "$image" $count || true
done
$check $(seq -f "$PWD/%g/data" $count)
umount ./* || true"""


def snapshot_class(api, **parameters):
    name = objects.unique_name("class")
    api.create(objects.snapshot_class(name, parameters=parameters))
    return name


def wait_snapshot_error(api, name):
    return api.wait("VolumeSnapshot", name, "fail", lambda obj: obj["status"]["error"]["message"],
                    timeout=TIMEOUT)["status"]["error"]["message"]


class BusyVolume:
    """Makes the claim "data" of a kind in CLASSES and the pod "writer", and returns once that
    is at work."""

    def __init__(self, guest, api, kind, size="32Mi", idle_files=0):
        self.guest, self.api, self.kind, self.size = guest, api, kind, size
        workload = "stripes.py" if kind == "block" else "ledger.py"
        guest.write(f"{WORKLOADS_IN_GUEST}/{workload}", (WORKLOADS / workload).read_bytes())
        self._program = f"python3 {WORKLOADS_IN_GUEST}/{workload}"
        self._claim("data")
        # containerd gives a device node to root, whatever the pod's fsGroup.
        volumes = ({"devices": {"/data": "data"}, "user": 0} if kind == "block"
                   else {"claims": ["data"]})
        crowd = f"for n in $(seq {idle_files}); do : >/data/idle-$n; done\n" if idle_files else ""
        self.uid = api.create(pod("writer", script=f"{crowd}exec {self._program} write /data",
                                  programs=True, **volumes))["metadata"]["uid"]
        self._container = guest.wait_running(api, "writer")
        self.path = guest.sh(
            "findmnt -rno TARGET | grep -E \"/publish/.*/$1$|/pods/$1/volumes/.*/mount$\"",
            self.uid).strip()
        self.wait_for_progress()

    def step(self):
        """How far the writer has come, or 0. Reading works while it is paused too."""
        script = ('dd if="$1" bs=4096 count=1 iflag=direct | od -An -N8 -tu8'
                  if self.kind == "block" else 'cat "$1/shelf-3/written"')
        return int(self.guest.sh(script, self.path, check=False).strip() or 0)

    def wait_for_progress(self):
        """Also checks that the writer has never been restarted."""
        before = self.step()
        wait_for("the writer to get on", lambda: self.step() > before + 1, TIMEOUT / 4)
        assert self.guest.wait_running(self.api, "writer") == self._container

    def check(self, snapshots):
        """Restores each snapshot into a claim, and returns the workload's verdict on each.

        The claims are read where they lie, since an emulated kubelet takes minutes to mount so
        many. An image that does not mount shows as a folder that lacks every file.
        """
        for name in snapshots:
            self._claim(name, from_snapshot=name, node=self.guest.node_name)
        paths = [self._data_of(name) for name in snapshots]
        script = CHECK_IMAGES if self.kind == "image" else '$check "$@"'
        output = self.guest.sh(f"check='{self._program} check'\n{script}", *paths)
        verdicts = [json.loads(line) for line in output.splitlines()]
        assert len(verdicts) == len(snapshots)
        return verdicts

    def _data_of(self, claim):
        name = self.api.wait_bound(claim, timeout=TIMEOUT)["spec"]["volumeName"]
        handle = self.api.get("PersistentVolume", name)["spec"]["csi"]["volumeHandle"]
        return f"{STATE_DIR}/volumes/{handle}/data"

    def _claim(self, name, **options):
        self.api.create(objects.claim(name, CLASSES[self.kind], self.size,
                                      mode="Block" if self.kind == "block" else None, **options))
