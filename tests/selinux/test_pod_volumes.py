"""Volumes that need no claim: inline ones, and shares."""

from harness import objects
from harness.guest import TIMEOUT, pod
from harness.selinux import at_level
from harness.shares import SHARE_DRIVER, Offer
from harness.wait import wait_for


def with_csi_volumes(pod_object, driver, attributes_by_name, read_only=False):
    for name, attributes in attributes_by_name.items():
        pod_object["spec"]["volumes"].append({"name": name, "csi": {
            "driver": driver, "readOnly": read_only, "volumeAttributes": attributes}})
        pod_object["spec"]["containers"][0]["volumeMounts"].append(
            {"name": name, "mountPath": f"/{name}"})
    return pod_object


def test_inline_volumes(guest, api):
    volumes = {kind: {"type": kind, "size": "16Mi"} for kind in ("directory", "image")}
    api.create(with_csi_volumes(pod("writer"), objects.DRIVER, volumes))
    api.create(with_csi_volumes(pod("reader"), objects.DRIVER, volumes, read_only=True))
    for kind in volumes:
        assert guest.exec(api, "writer", f"echo text >/{kind}/file; cat /{kind}/file"
                          ).stdout == "text\n"
        assert guest.exec(api, "reader", f"ls -a /{kind}").stdout.split() == [".", ".."]


def test_pods_of_any_categories_follow_a_share(guest, api):
    owner = guest.control_plane.new_namespace("owner")
    offers = {kind.lower(): Offer(owner, api, {"key": "first"}, kind)
              for kind in ("Secret", "ConfigMap")}
    levels = {"one": "s0:c1,c2", "another": "s0:c3,c4"}
    for name, level in levels.items():
        api.create(at_level(with_csi_volumes(
            pod(name), SHARE_DRIVER, {kind: offer.attributes for kind, offer in offers.items()},
            read_only=True), level))

    def all_read(value):
        return all(guest.exec(api, name, "cat /secret/key /configmap/key").stdout == value * 2
                   for name in levels)

    def update(value):
        for offer in offers.values():
            offer.update({"key": value})
        wait_for(f"the {value} value", lambda: all_read(value), TIMEOUT, interval=1)

    assert all_read("first")
    update("second")
    guest.run("systemctl", "restart", "orlop")
    update("third")
    assert "Read-only" in guest.exec(api, "one", "touch /secret/new", check=False).stderr
