"""orlop share list, orlop share check and orlop metrics."""

import json
import re

import pytest

from harness.paths import ROOT
from harness.shares import backing, permit
from harness.wait import wait_for


def check(driver, offer, *flags, share=None):
    """The messages of the steps that failed."""
    result = driver.orlop.cli("share", "check", share or f"shared{offer.kind}/{offer.name}",
                              "-n", offer.consumer.namespace, "--json", *flags, check=False)
    answer = json.loads(result.stdout)
    assert result.returncode == (not answer["allowed"])
    return {step["step"]: step["message"] for step in answer["steps"] if not step["passed"]}


def test_list_shows_pod_share_and_state(driver, make_offer, consumer):
    secret, config_map = make_offer(), make_offer(kind="ConfigMap")
    paths = [driver.publish(secret, pod="web"), driver.publish(config_map, pod="api")]
    secret.owner.delete("Secret", secret.name)
    driver.wait_state(paths[0], "BackingMissing")
    rows = [line.split()[:5] for line in driver.orlop.cli("share", "list").stdout.splitlines()]
    assert rows == [
        ["POD", "ACCOUNT", "SHARE", "STATE", "FILES"],
        [f"{consumer.namespace}/api", "default", f"SharedConfigMap/{config_map.name}", "Current",
         "yes"],
        [f"{consumer.namespace}/web", "default", f"SharedSecret/{secret.name}", "BackingMissing",
         "no"]]
    assert ("# TYPE openshift_csi_share_mount_requests_total counter\n"
            "openshift_csi_share_mount_requests_total 2\n") in driver.orlop.cli("metrics").stdout


def test_check_explains_each_obstacle(driver, worker, make_offer, consumer):
    offer = make_offer(permitted=False)
    assert "no SharedSecret absent" in check(driver, offer, share="sharedsecrets/absent")["share"]
    assert "verb use" in check(driver, offer)["access"]
    assert "group" not in check(driver, offer)["access"]
    permit(consumer, "everyone", {"kind": "Group", "name": "system:authenticated"}, offer.rule)
    assert "only system:serviceaccounts counts" in check(driver, offer)["access"]

    offer.permit()
    assert check(driver, offer) == {}
    assert list(check(driver, offer, "--service-account", "other")) == ["access"]
    assert "must let Orlop" in check(worker, offer)["backing"]
    text = driver.orlop.cli("share", "check", f"sharedsecret/{offer.name}",
                            "--namespace", consumer.namespace).stdout
    assert f'RoleBinding "{offer.role_name}' in text and "can mount" in text
    offer.owner.delete("Secret", offer.name)
    assert "does not exist" in check(driver, offer)["backing"]


@pytest.mark.parametrize("arguments, status, fragment", [
    (["secret/a", "-n", "b"], 2, "sharedsecret/NAME"),
    (["sharedsecret", "-n", "b"], 2, "sharedsecret/NAME"),
    (["sharedsecret/a"], 2, "--namespace"),
    (["sharedsecret/../a", "-n", "b"], 2, "not a valid"),
    (["sharedsecret/a", "-n", "b"], 1, "cannot be read"),
])
def test_check_without_an_answer(make_orlop, arguments, status, fragment):
    result = make_orlop(config={"hostpath": False}).cli("share", "check", *arguments, check=False)
    assert result.returncode == status and fragment in result.stderr


def test_the_manuals_example_works(sharing_plane, driver):
    text = (ROOT / "docs/shared-resources.md").read_text()
    example = re.search(r"## Sharing an object\n.*?```yaml\n(.*?)```", text, re.DOTALL)[1]
    for name in ("pki", "shop"):
        sharing_plane.admin.create({"apiVersion": "v1", "kind": "Namespace",
                                    "metadata": {"name": name}})
    shop = sharing_plane.api("shop")
    shop.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})
    sharing_plane.api("pki").create(backing("ConfigMap", "ca-bundle", {"ca.crt": "PEM"}))
    shop.kubectl("apply", "-f", "-", input=example)
    wait_for("the check to pass", lambda: driver.orlop.cli(
        "share", "check", "sharedconfigmap/company-ca", "--namespace", "shop"))
