"""Whatever is asked of the store, the event loop makes no disk call for it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.csi import Driver, capability, pod_context
from harness.storage_node import CLAIM, SNAPSHOT
from harness.stores import MIB
from harness.tracing import hung, no_disk_call_on_the_loop
from harness.wait import wait_for

pytestmark = pytest.mark.root


def ask_everything(orlop, driver):
    assert driver.GetCapacity().available_capacity > 0
    orlop.status()
    for command in (["df"], ["metrics"], ["volume", "list"], ["snapshot", "list"]):
        orlop.cli(*command)


@pytest.mark.parametrize("storage_class", ["orlop", "orlop-image"])
def test_a_claim_from_creation_to_deletion(api, node, storage_class):
    orlop, name = node.orlop, f"{api.namespace}/data"
    with Driver(orlop) as driver, no_disk_call_on_the_loop(orlop):
        pv = node.bound_claim("data", storage_class=storage_class, size="20Mi")
        with node.mounted(pv) as folder:
            (folder / "file").write_text("text")
            ask_everything(orlop, driver)
        node.ready_snapshot("data", "data")
        node.bound_claim("copy", storage_class=storage_class, size="20Mi", from_snapshot="data")
        driver.ControllerExpandVolume(volume_id=objects.name_of(pv),
                                      capacity_range={"required_bytes": 30 * MIB})
        orlop.cli("volume", "rollback", name, name, "--yes")
        ask_everything(orlop, driver)
        for kind, each in ((SNAPSHOT, "data"), (CLAIM, "data"), (CLAIM, "copy")):
            api.delete(kind, each)
        node.wait_store_empty()


def test_an_inline_volume(node):
    with Driver(node.orlop) as driver, no_disk_call_on_the_loop(node.orlop):
        target = str(driver.target_path("csi-inline", "pod-uid"))
        driver.NodePublishVolume(
            volume_id="csi-inline", target_path=target, volume_capability=capability(),
            volume_context=pod_context(uid="pod-uid") | {"size": "16Mi"})
        ask_everything(node.orlop, driver)
        assert node.orlop.cli("volume", "delete", "csi-inline", "--yes", check=False).returncode
        driver.NodeUnpublishVolume(volume_id="csi-inline", target_path=target)


def test_an_export_and_an_import(api, node, tmp_path):
    node.write(node.bound_claim("data"), "text")
    with no_disk_call_on_the_loop(node.orlop):
        node.orlop.cli("volume", "export", f"{api.namespace}/data", "-o", tmp_path / "archive")
        node.orlop.cli("volume", "import", tmp_path / "archive", f"{api.namespace}/copy",
                       "--kubeconfig", api.kubeconfig)


def test_the_import_of_a_hung_folder_holds_up_no_other_claim(api, node, tmp_path):
    (tmp_path / "file").write_text("text")
    with ThreadPoolExecutor() as pool:
        with hung(node.orlop, tmp_path) as is_waited_for:
            importing = pool.submit(node.orlop.cli, "volume", "import", tmp_path,
                                    f"{api.namespace}/copy", "--kubeconfig", api.kubeconfig)
            wait_for("a look at the folder", is_waited_for)
            node.bound_claim("other")
        importing.result()
    assert node.read(node.pv_of("copy")) == "text"
