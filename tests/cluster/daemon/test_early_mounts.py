"""While the records load, mounts and unmounts are served, and everything else waits."""

import contextlib
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.csi import CsiError, Driver, capability, pod_context, refused
from harness.wait import wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def driver(make_orlop):
    with Driver(make_orlop()) as client:
        yield client


@contextlib.contextmanager
def loading(orlop):
    """Starts the daemon again, and holds it in the last file that it reads while it loads."""
    orlop.stop()
    os.mkfifo(fifo := orlop.state_dir / "snapshot-order")
    orlop.start(wait=False)
    with open(fifo, "w"):
        fifo.unlink()
        yield
        assert "READY=1" not in orlop.notifications


@pytest.mark.parametrize("kind", ["directory", "image"])
def test_a_mount_needs_only_its_own_record(driver, kind):
    volume = driver.create(size=64 << 20, parameters={"type": kind})
    with driver.mounted(volume) as directory:
        (directory / "file").write_text("kept")
    with loading(driver.orlop), driver.mounted(volume) as directory:
        assert (directory / "file").read_text() == "kept"
    assert [each.volume.volume_id for each in driver.ListVolumes().entries] == [volume]
    assert "set aside" not in driver.orlop.log()


def test_what_an_early_mount_writes_to_the_record_is_not_undone_by_the_loading(driver):
    volume = driver.create()
    record = driver.orlop.state_dir / "volumes" / volume / "record.json"
    driver.orlop.stop()
    record.write_text(json.dumps(json.loads(record.read_text()) | {"provisional": True}))
    driver.orlop.start()
    with loading(driver.orlop):
        driver.mount(volume)
    driver.ControllerExpandVolume(volume_id=volume, capacity_range={"required_bytes": 32 << 20})
    assert "provisional" not in json.loads(record.read_text())


def test_other_calls_wait_and_then_see_every_record(driver):
    mounted, doomed, other = (driver.create() for _ in range(3))
    inline = {"volume_id": "inline", "target_path": str(driver.target_path("inline")),
              "volume_capability": capability(), "volume_context": pod_context()}
    with ThreadPoolExecutor(5) as callers:
        with loading(driver.orlop):
            driver.Probe()
            calls = [callers.submit(driver.ListVolumes),
                     callers.submit(driver.DeleteVolume, volume_id=doomed),
                     callers.submit(driver.NodePublishVolume, **inline),
                     callers.submit(driver.mount, "../snapshots"),
                     callers.submit(driver.orlop.cli, "volume", "list")]
            driver.unmount(mounted, driver.mount(mounted))
            with refused("DEADLINE_EXCEEDED"):
                driver.GetCapacity(timeout=0.3)
            assert not any(call.done() for call in calls)
        assert {each.volume.volume_id for each in calls[0].result().entries} >= {mounted, other}
        calls[1].result(), calls[2].result()
        assert other in calls[4].result().stdout
        with refused("NOT_FOUND"):
            calls[3].result()
    assert sorted(os.listdir(driver.orlop.state_dir / "volumes")) == sorted(
        [mounted, other, "inline"])


def test_a_stop_while_loading_answers_no_call_from_half_a_catalog(driver):
    orlop, volume = driver.orlop, driver.create()
    with ThreadPoolExecutor(1) as callers:
        with loading(orlop):
            driver.Probe()
            deleting = callers.submit(driver.DeleteVolume, timeout=2, volume_id=volume)
            driver.mount(volume)
            orlop.process.signal(signal.SIGTERM)
            wait_for("the stop", lambda: orlop.log().count("stopping on signal") == 2)
        assert orlop.process.wait() == 0
        with pytest.raises(CsiError):
            deleting.result()
    assert (orlop.state_dir / "volumes" / volume).exists()
