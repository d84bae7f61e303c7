"""The feature gate, and a driver of the same name that is not Orlop's."""

import pytest

from harness.csi import refused
from harness.orlop import run_orlop
from harness.shares import SHARE_DRIVER, Offer, ShareDriver, files, share_driver, wait_files
from harness.wait import stays_true, wait_for

FEATURE_GATES = {
    "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
    "metadata": {"name": "featuregates.config.openshift.io"},
    "spec": {"group": "config.openshift.io", "scope": "Cluster",
             "names": {"kind": "FeatureGate", "plural": "featuregates"},
             "versions": [{"name": "v1", "served": True, "storage": True, "schema": {
                 "openAPIV3Schema": {"type": "object",
                                     "x-kubernetes-preserve-unknown-fields": True}}}]}}


@pytest.fixture
def control_plane(make_control_plane):
    return make_control_plane(api_only=True)


def is_offered(orlop):
    return orlop.registration_socket(SHARE_DRIVER).exists()


def shared_crds(api):
    return [crd for crd in api.list("CustomResourceDefinition")
            if "sharedresource" in crd["metadata"]["name"]]


def condition(orlop, kind):
    return {each["type"]: each for each in orlop.status()["conditions"]}[kind]


def test_off_by_default_and_opened_by_the_clusters_feature_gate(control_plane, make_orlop, cleanup):
    api = control_plane.admin

    def set_features(feature_set):
        api.apply({"apiVersion": "config.openshift.io/v1", "kind": "FeatureGate",
                   "metadata": {"name": "cluster"}, "spec": {"featureSet": feature_set}})

    def asked_for(orlop):
        return [event["requestURI"] for event in control_plane.requests(orlop.user)]

    orlop = make_orlop(control_plane, config={"reserve": 0}).wait_healthy()
    stays_true("one look for the API", lambda: str(asked_for(orlop)).count("featuregates") <= 1)
    api.create(FEATURE_GATES)
    api.wait_served("FeatureGate")
    set_features("")
    orlop.restart().wait_healthy()
    assert not is_offered(orlop) and shared_crds(api) == []
    assert "sharedresource" not in str(asked_for(orlop))
    assert "off" in orlop.cli("share", "list").stdout

    set_features("TechPreviewNoUpgrade")
    driver = cleanup.enter_context(share_driver(orlop))
    api.wait_served("SharedSecret")
    offer = Offer(control_plane.new_namespace(), control_plane.new_namespace(), {"key": "one"})
    path = driver.publish(offer)
    csi_driver = api.get("CSIDriver", SHARE_DRIVER)
    assert csi_driver["metadata"]["annotations"]["csi.openshift.io/managed"] == "true"
    assert csi_driver["metadata"]["labels"][
        "security.openshift.io/csi-ephemeral-volume-profile"] == "restricted"

    orlop.restart()
    assert driver.wait_state(path, "Current") and files(path) == {"key": b"one"}

    # The configuration has the last word. What could no longer be revoked is emptied at once.
    orlop.config["sharedResource"] = False
    orlop.restart()
    wait_files(path, {})
    with refused("FAILED_PRECONDITION", "sharedResource: true"):
        driver.publish(offer)
    driver.unpublish(path)
    wait_for("the driver to be withdrawn", lambda: not is_offered(orlop))


def test_a_foreign_driver_is_left_alone(control_plane, make_orlop):
    api = control_plane.admin
    foreign = api.create({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
                          "metadata": {"name": SHARE_DRIVER}, "spec": {}})
    orlop = make_orlop(control_plane, config={"sharedResource": True, "reserve": 0})
    wait_for("both parts to be degraded", lambda: (
        condition(orlop, "SharedResourceDegraded")["level"] == "problem"
        and condition(orlop, "SharedResources")["reason"] == "Degraded"))
    assert "uninstall that driver" in condition(orlop, "SharedResources")["message"]
    assert api.get("CSIDriver", SHARE_DRIVER) == foreign and shared_crds(api) == []
    assert not is_offered(orlop) and not orlop.healthy()
    assert api.find("CSIDriver", "hostpath.csi.orlop")

    api.delete("CSIDriver", SHARE_DRIVER)
    orlop.wait_healthy()
    with ShareDriver(orlop) as driver:
        assert driver.Probe().ready.value and is_offered(orlop)


@pytest.mark.parametrize("setting, rendered", [("true", True), ("auto", False), ("false", False)])
def test_render_follows_the_configuration(tmp_path, setting, rendered):
    config = tmp_path / "config.yaml"
    config.write_text(f"sharedResource: {setting}\n")
    assert (SHARE_DRIVER in run_orlop("render", "--config", config).stdout) == rendered
