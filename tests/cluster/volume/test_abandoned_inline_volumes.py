"""An inline volume that the kubelet will never unpublish is an orphan, and can be deleted."""

import shutil
import uuid

import pytest

from harness.csi import Driver, capability, pod_context
from harness.process import run
from harness.stores import loop_devices
from harness.wait import wait_for


@pytest.mark.parametrize("kind", ["directory", "image"])
def test_it_goes_only_once_its_mount_and_its_pods_folder_have(make_orlop, kind):
    orlop, uid = make_orlop(), str(uuid.uuid4())
    with Driver(orlop) as driver:
        target = driver.target_path("csi-inline", uid)
        driver.NodePublishVolume(
            volume_id="csi-inline", target_path=str(target), volume_capability=capability(),
            volume_context=pod_context(uid=uid) | {"type": kind, "size": "16Mi"})

    def delete():
        return orlop.cli("volume", "delete", "csi-inline", "--yes", check=False).returncode

    assert delete() == 1
    run("umount", target)
    assert delete() == 1
    shutil.rmtree(orlop.kubelet_dir / "pods" / uid)
    assert orlop.cli_json("volume", "show", "csi-inline")["orphan"]
    assert delete() == 0
    assert orlop.cli_json("volume", "list")["volumes"] == []
    wait_for("its loop device to go", lambda: loop_devices(orlop) == [])
