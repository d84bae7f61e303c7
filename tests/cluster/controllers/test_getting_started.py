"""docs/getting-started.md, on a new cluster. This tier has no kubelet, so the test plays its part;
tests/soak/test_getting_started_in_guest.py runs the same page with a real one."""

import contextlib
import re

import pytest

from harness.process import run
from harness.storage_node import CONTENT, PV, StorageNode
from harness.wait import wait_for
from harness.walkthrough import Walkthrough


class WithoutKubelet(Walkthrough):
    def __init__(self, node, directory):
        super().__init__(node.api)
        self.node, self.directory = node, directory

    def as_root(self, argv):
        if argv[0] == "orlop":
            return self.node.orlop.cli(*argv[1:], cwd=self.directory).stdout
        return run(*argv, cwd=self.directory).stdout

    def in_pod(self, name, argv):
        """Runs here, with the paths of the pod's mounts replaced. They are mounted only meanwhile,
        so no snapshot finds a pod to pause."""
        spec = self.api.get("Pod", name)["spec"]
        claims = {volume["name"]: volume["persistentVolumeClaim"]["claimName"]
                  for volume in spec["volumes"] if "persistentVolumeClaim" in volume}
        with contextlib.ExitStack() as mounts:
            paths = {mount["mountPath"]: mounts.enter_context(
                self.node.mounted(self.node.pv_of(claims[mount["name"]])))
                for mount in spec["containers"][0]["volumeMounts"] if mount["name"] in claims}
            # A path outside the pod's volumes is a KeyError, and never reaches this machine.
            argv = [re.sub(r"(?<!\S)/\w*", lambda top: str(paths[top[0]]), word) for word in argv]
            return run(*argv, cwd=self.directory).stdout

    def kubectl(self, arguments, manifests):
        match arguments:
            case ["wait", _, target, *_] if target.startswith("pod/"):
                self.start(target.removeprefix("pod/"))
            case ["delete", "pod", *_]:
                arguments = [*arguments, "--force"]
        return super().kubectl(arguments, manifests)

    def start(self, name):
        self.api.wait("Pod", name, "be scheduled", lambda pod: pod["spec"].get("nodeName"))
        self.api.patch_status("Pod", name, {
            "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})


@pytest.mark.root
def test_the_walk_from_install_to_a_restored_file(make_control_plane, make_orlop, tmp_path):
    plane = make_control_plane()
    api = plane.api("default")
    node = StorageNode(api, make_orlop(plane))

    WithoutKubelet(node, tmp_path).run()

    node.wait_store_empty()
    wait_for("the PVs and contents to go", lambda: api.list(PV) + api.list(CONTENT) == [])
