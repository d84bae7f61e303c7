"""An image that is cut short is never copied or grown, which would hide the damage."""

import os

import pytest

from harness.csi import Driver, refused
from harness.stores import IMAGE, MIB


@pytest.mark.parametrize("block", [False, True], ids=["filesystem", "block"])
def test_no_copy_of_it_is_called_a_success(make_orlop, tmp_path, block):
    orlop = make_orlop()
    with Driver(orlop) as driver:
        volume = driver.create(parameters=IMAGE, block=block)
        good, bad = (driver.snapshot(volume) for _ in range(2))
        for item in (f"volumes/{volume}", f"snapshots/{bad}"):
            os.truncate(orlop.state_dir / item / "data", 8 * MIB)

        for attempt in (
                lambda: driver.snapshot(volume),
                lambda: driver.create(parameters=IMAGE, block=block, from_snapshot=bad),
                lambda: driver.ControllerExpandVolume(
                    volume_id=volume, capacity_range={"required_bytes": 32 * MIB})):
            with refused("INTERNAL", "cut short"):
                attempt()
        for command in (["volume", "export", volume, "-o", tmp_path / "archive"],
                        ["snapshot", "export", bad, "-o", tmp_path / "archive"],
                        ["volume", "rollback", volume, bad, "--yes"]):
            assert "cut short" in orlop.cli(*command, check=False).stderr

        orlop.cli("volume", "rollback", volume, good, "--yes")
        driver.snapshot(volume)
