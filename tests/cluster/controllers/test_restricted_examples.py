"""Every pod and pod volume of the manual is admitted at the `restricted` Pod Security level."""

import re

import pytest
import yaml

from harness import objects
from harness.api import ApiError
from harness.applying import Applier
from harness.paths import ROOT
from harness.wait import wait_for

PROFILE = "security.openshift.io/csi-ephemeral-volume-profile"


def manual_documents(containing):
    texts = [path.read_text() for path in sorted(ROOT.glob("docs/examples/*.yaml"))]
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for pattern in (r"^```yaml\n(.*?)^```$", r"<<'EOF'\n(.*?)^EOF$"):
            texts += re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)
    return [each for text in texts if containing in text for each in yaml.safe_load_all(text)]


def test_the_manuals_pods_are_admitted(api):
    api.patch("Namespace", api.namespace,
              {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})

    def admit(spec):
        return api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "sample"},
                           "spec": spec}, dryRun="All")

    def refuses_a_plain_pod():
        try:
            admit({"containers": [{"name": "plain", "image": "none"}]})
        except ApiError as error:
            return "violates PodSecurity" in str(error)
        return False

    wait_for("the level to be enforced", refuses_a_plain_pod)
    pods = [each["spec"] for each in manual_documents("kind: Pod") if each["kind"] == "Pod"]
    volumes = [each["volumes"] for each in manual_documents("volumes:") if "volumes" in each]
    assert len(pods) >= 5 and len(volumes) >= 2
    for spec in pods:
        admit(spec)
    for more in volumes:
        admit(pods[0] | {"volumes": pods[0]["volumes"] + more})


@pytest.mark.parametrize("configured", [False, True])
def test_the_ephemeral_profile_is_a_setting(tmp_path, configured):
    applier = Applier(tmp_path)
    if configured:
        setting, = manual_documents("ephemeralProfile")
        applier.config |= setting
    driver, = (each for each in applier.render() if each["metadata"]["name"] == objects.DRIVER)
    assert driver["metadata"]["labels"].get(PROFILE) == ("restricted" if configured else None)
