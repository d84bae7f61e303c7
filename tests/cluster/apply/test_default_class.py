"""Who has the default StorageClass does not depend on who came first."""

import json

import pytest

from harness import objects
from harness.applying import default_classes
from harness.control_plane import ControlPlane
from harness.storage_node import condition_of
from harness.wait import stays_true, wait_for

DEFAULT = "storageclass.kubernetes.io/is-default-class"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(api_only=True) as control_plane:
        yield control_plane


def wait_default(api, name):
    wait_for(f"{name} to be the only default", lambda: default_classes(api) == [name])


@pytest.mark.parametrize("name, provisioner, annotations, remedy", [
    ("local-path", "rancher.io/local-path", {"objectset.rio.cattle.io/owner-name": "local-storage"},
     "/usr/share/orlop/k3s.yaml"),
    ("topolvm-provisioner", "topolvm.io", {}, "/usr/share/orlop/microshift.yaml"),
    ("theirs", "example.com/x", {}, f"or run `kubectl annotate storageclass theirs {DEFAULT}-`"),
], ids=["k3s", "MicroShift", "other"])
def test_a_default_that_comes_later_wins_until_it_goes(plane, make_orlop, cleanup, name,
                                                       provisioner, annotations, remedy):
    api = plane.admin
    cleanup.callback(api.purge, "StorageClass", name)
    orlop = make_orlop(plane).wait_healthy()
    wait_default(api, "orlop")
    assert condition_of(orlop, "DefaultClass") is None

    api.create(objects.storage_class(name, provisioner=provisioner,
                                     annotations={DEFAULT: "true", **annotations}))
    wait_default(api, name)
    wait_for("the notice", lambda: (
        f"will go to {name}" in condition_of(orlop, "DefaultClass")["message"]))
    notice = condition_of(orlop, "DefaultClass")
    assert notice["level"] == "notice" and remedy in notice["remedy"]
    findings = json.loads(orlop.cli("doctor", "--json", check=False).stdout)["findings"]
    assert [each["remedy"] for each in findings if f"go to {name}" in each["message"]] == [
        notice["remedy"]]

    for mark, default in ((None, "orlop"), ("true", name)):
        api.patch("StorageClass", name, {"metadata": {"annotations": {DEFAULT: mark}}})
        wait_default(api, default)
    api.delete("StorageClass", name)
    wait_default(api, "orlop")
    wait_for("the notice to go", lambda: condition_of(orlop, "DefaultClass") is None)


def test_two_defaults_that_a_person_insists_on_cause_only_one_apply(plane, make_orlop, cleanup):
    api = plane.admin
    cleanup.callback(api.purge, "StorageClass", "orlop")
    cleanup.callback(api.purge, "StorageClass", "theirs")
    api.create(objects.storage_class("theirs", provisioner="example.com/x",
                                     annotations={DEFAULT: "true"}))
    orlop = make_orlop(plane).wait_healthy()
    wait_default(api, "theirs")
    since = plane.now()
    api.patch("StorageClass", "orlop", {"metadata": {"annotations": {DEFAULT: "true"}}})

    def applies():
        return sum("/storageclasses/orlop?" in line for line in plane.writes(orlop.user, since))

    wait_for("one apply", applies)
    stays_true("no second apply", lambda: applies() == 1, 2)
    assert "may go to theirs" in condition_of(orlop, "DefaultClass")["message"]
