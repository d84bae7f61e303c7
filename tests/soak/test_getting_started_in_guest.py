"""docs/getting-started.md, on a node with a real kubelet that has just installed the .deb."""

import shlex

import yaml

from harness import objects
from harness.guest import TIMEOUT, Guest
from harness.wait import wait_for
from harness.walkthrough import Walkthrough


class InGuest(Walkthrough):
    def __init__(self, api, guest):
        super().__init__(api)
        self.guest = guest

    def as_root(self, argv):
        return self.guest.run(*argv).stdout

    def in_pod(self, name, argv):
        return self.guest.exec(self.api, name, shlex.join(argv)).stdout

    def kubectl(self, arguments, manifests):
        """The guest has neither a registry nor a pod network."""
        documents = list(yaml.safe_load_all(manifests))
        for pod in (each for each in documents if each["kind"] == "Pod"):
            pod["spec"] |= {"hostNetwork": True, "enableServiceLinks": False}
            pod["spec"]["containers"][0]["image"] = objects.IMAGE
        return super().kubectl(arguments, yaml.safe_dump_all(documents))


def test_the_walk_with_a_real_kubelet(make_control_plane, cleanup, diagnostics):
    plane = make_control_plane()
    guest = cleanup.enter_context(Guest(plane))
    diagnostics.append(("the guest", guest.report))

    InGuest(plane.api("default"), guest).run()

    wait_for("the store to be empty", lambda: not (
        guest.orlop_json("volume", "list")["volumes"]
        + guest.orlop_json("snapshot", "list")["snapshots"]), TIMEOUT)
