"""Kubernetes' own conformance suite for CSI drivers. Set CSI_SANITY to its binary."""

import json
import os
import re

import pytest
import yaml

from harness.csi import MIB, Driver
from harness.mounts import mounts_below
from harness.process import run


@pytest.mark.skipif(not os.environ.get("CSI_SANITY"), reason="CSI_SANITY is not set")
@pytest.mark.parametrize("volume_type, access", [
    ("directory", "mount"),
    pytest.param("image", "mount", marks=pytest.mark.root),
    pytest.param("image", "block", marks=pytest.mark.root),
])
def test_csi_sanity(make_orlop, volume_type, access):
    orlop = make_orlop(config={"reserve": 0})
    parameters = orlop.directory / "parameters.yaml"
    report = orlop.directory / "report.json"
    parameters.write_text(yaml.safe_dump({"type": volume_type}))
    # The suite snapshots and clones only volumes that it has not mounted, so nothing is frozen.
    output = run(
        os.environ["CSI_SANITY"], f"-csi.endpoint=unix://{orlop.csi_socket()}",
        f"-csi.mountdir={orlop.kubelet_dir}/target", f"-csi.stagingdir={orlop.kubelet_dir}/staging",
        f"-csi.testvolumesize={16 * MIB}", f"-csi.testvolumeexpandsize={32 * MIB}",
        f"-csi.testvolumeparameters={parameters}", f"-csi.testvolumeaccesstype={access}",
        f"-ginkgo.json-report={report}", "-ginkgo.no-color", timeout=600).stdout
    of_groups = [spec["State"] for spec in json.loads(report.read_text())[0]["SpecReports"]
                 if "GroupController" in " ".join(spec["ContainerHierarchyTexts"] or [])]
    print(len(of_groups), "specs are about groups")
    assert of_groups and set(of_groups) == {"passed"}
    summary = re.search(r"(\d+) Passed \| 0 Failed.*", output)
    print(summary[0])
    assert int(summary[1]) >= 60, "the driver advertises less than it did"

    with Driver(orlop) as driver:
        assert not driver.ListVolumes().entries and not driver.ListSnapshots().entries
    assert mounts_below(orlop.kubelet_dir) == []
