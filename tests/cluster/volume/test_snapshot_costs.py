"""What snapshots write, and the instant that they show, through the daemon.

Nothing here is a pod and no image is mounted, so nothing is paused or frozen.
"""

import os
import threading
import time
from pathlib import Path

import pytest

from harness.csi import Driver, refused
from harness.process import run
from harness.stores import MIB, fill, make_disk, wait_swept
from harness.wait import wait_for


@pytest.fixture
def start(make_filesystem, make_orlop, cleanup):
    def start(size_mib=256):
        disk = make_disk(make_filesystem, "ext4", size_mib)
        orlop = make_orlop(state_dir=disk / "orlop",
                           config={"apply": False, "reserve": "0", "overcommit": True})
        reserve_file = orlop.state_dir / "ballast"
        wait_for("the reserve file",
                 lambda: reserve_file.exists() and reserve_file.stat().st_size == 4 * MIB)
        return cleanup.enter_context(Driver(orlop))

    return start


def data_of(driver, item, kind="volumes"):
    return driver.orlop.state_dir / kind / item / "data"


def written_to_disk(driver):
    wait_swept(driver.orlop)
    run("sync", "-f", driver.orlop.state_dir)
    device = driver.orlop.state_dir.stat().st_dev
    counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
    return int(counters.split()[6]) * 512


def assert_refused_cheaply(driver, volume, *failure):
    before = written_to_disk(driver)
    for _ in range(2):
        with refused(*failure):
            driver.snapshot(volume)
    assert written_to_disk(driver) - before < 4 * MIB


def test_a_file_that_the_host_has_open_is_found_before_the_copy(start):
    driver = start()
    volume = driver.create()
    fill(data_of(driver, volume) / "large", 40 * MIB)
    with open(data_of(driver, volume) / "open", "wb"):
        assert_refused_cheaply(driver, volume, "ABORTED", "open for writing")
    driver.snapshot(volume)


@pytest.mark.parametrize("block", [False, True], ids=["directory", "raw"])
def test_a_lack_of_space_is_found_before_the_copy(start, block):
    driver = start(size_mib=96)
    volume = driver.create(size=50 * MIB, block=block)
    data = data_of(driver, volume)
    with open(data if block else data / "file", "r+b" if block else "wb") as file:
        file.write(os.urandom(50 * MIB))
    assert_refused_cheaply(driver, volume, "RESOURCE_EXHAUSTED")


def test_reading_a_raw_volume_adds_nothing_to_its_copies(start):
    driver = start()
    volume = driver.create(size=64 * MIB, block=True)
    with driver.mounted(volume, block=True) as path:
        assert path.read_bytes() == bytes(64 * MIB)
    assert data_of(driver, volume).read_bytes() == bytes(64 * MIB)
    clone = driver.create(size=64 * MIB, block=True, from_volume=volume)
    for source in (volume, clone):
        assert data_of(driver, driver.snapshot(source), "snapshots").stat().st_blocks == 0


def test_a_snapshot_is_not_older_than_what_it_holds(start):
    driver = start()
    volume = driver.create()
    with open(data_of(driver, volume) / "file", "w") as file:
        closed_ns = []

        def finish_once_the_snapshot_has_begun():
            wait_for("a draft", lambda: any((driver.orlop.state_dir / "incoming").iterdir()))
            file.write("late")
            closed_ns.append(time.time_ns())
            file.close()

        writer = threading.Thread(target=finish_once_the_snapshot_has_begun)
        writer.start()
        snapshot = driver.CreateSnapshot(name="s", source_volume_id=volume).snapshot
        writer.join()
    assert (data_of(driver, snapshot.snapshot_id, "snapshots") / "file").read_text() == "late"
    assert snapshot.creation_time.seconds * 10**9 + snapshot.creation_time.nanos > closed_ns[0]
