"""A real kubelet mounts shares, through an update, a revocation and a restart of Orlop."""

import hashlib
import os

from harness import guest as guests
from harness.csi import MIB
from harness.guest import TIMEOUT
from harness.shares import SHARE_DRIVER, Offer
from harness.wait import wait_for


def pod_with(name, offers):
    """Mounts each offer at /KIND."""
    pod = guests.pod(name)
    for offer in offers:
        pod["spec"]["volumes"].append({"name": offer.name, "csi": {
            "driver": SHARE_DRIVER, "readOnly": True, "volumeAttributes": offer.attributes}})
        pod["spec"]["containers"][0]["volumeMounts"].append(
            {"name": offer.name, "mountPath": f"/{offer.kind}"})
    return pod


def random_values():
    """For the Secret and for the ConfigMap. The API server allows 1 MiB in all."""
    return [{"binary": os.urandom(MIB)},
            {"text": os.urandom(20).hex(), "binary": os.urandom(MIB - 40)}]


def test_a_pod_in_another_namespace_follows_its_shares(guest, api):
    guest.write("/etc/orlop/config.d/shares.yaml", "sharedResource: true\n")
    guest.run("systemctl", "restart", "orlop")
    api.wait("CSINode", guest.node_name, "have the driver", lambda node: SHARE_DRIVER in [
        driver["name"] for driver in node["spec"]["drivers"] or []], timeout=TIMEOUT)
    guest.wait_orlop_healthy()

    owner = guest.control_plane.new_namespace("owner")
    values = random_values()
    offers = [Offer(owner, api, values[0]), Offer(owner, api, values[1], kind="ConfigMap")]
    api.create(pod_with("reader", offers))
    container = guest.wait_running(api, "reader")

    def wait_pod_sees(*expected):
        wanted = {f"/{offer.kind}/{key}": hashlib.md5(os.fsencode(value)).hexdigest()
                  for offer, each in zip(offers, expected) for key, value in each.items()}

        def sees():
            lines = guest.exec(api, "reader", "find /Secret /ConfigMap -maxdepth 1 -mindepth 1 "
                               "! -name '..*' -exec md5sum {} +").stdout.splitlines()
            assert dict(line.split()[::-1] for line in lines) == wanted
            return True

        wait_for("the pod's files", sees, TIMEOUT, interval=1)

    def update_revoke_and_restore():
        values[:] = random_values()
        for offer, each in zip(offers, values):
            offer.update(each)
        wait_pod_sees(*values)
        offers[0].revoke()
        wait_pod_sees({}, values[1])
        offers[1].revoke()
        wait_pod_sees({}, {})
        assert guest.exec(api, "reader", "find /Secret /ConfigMap -mindepth 1").stdout == ""
        for offer in offers:
            offer.permit()
        wait_pod_sees(*values)

    wait_pod_sees(*values)
    assert "Read-only" in guest.exec(api, "reader", "touch /Secret/new", check=False).stderr
    update_revoke_and_restore()
    guest.run("systemctl", "restart", "orlop")
    update_revoke_and_restore()
    assert guest.wait_running(api, "reader") == container
    assert [(mount["pod"], mount["state"]) for mount in guest.orlop_json("share", "list")["mounts"]
            ] == [("reader", "Current")] * 2

    # The author of a pod that is denied learns why from its events.
    denied = api.create(pod_with("denied", [Offer(owner, api, {"key": "x"}, permitted=False)]))
    wait_for("the reason", lambda: "verb use" in str(api.events(denied, "FailedMount")), TIMEOUT)

    for name in ("reader", "denied"):
        api.delete("Pod", name)
        api.wait_gone("Pod", name, timeout=TIMEOUT)
    wait_for("the mounts to go", lambda: b"orlop-share" not in guest.read("/proc/mounts"), TIMEOUT)
