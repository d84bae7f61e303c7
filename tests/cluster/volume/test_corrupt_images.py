"""An ext4 that meets errors carries on, and only notes them."""

import pytest

from harness.csi import Driver
from harness.process import run
from harness.storage_node import condition_of
from harness.stores import IMAGE
from harness.wait import wait_for

pytestmark = pytest.mark.root


def test_it_is_a_problem_until_it_is_repaired_and_can_be_copied_meanwhile(make_orlop):
    orlop = make_orlop(config={"apply": False})
    with Driver(orlop) as driver:
        volume = driver.create(parameters=IMAGE)
        image = orlop.state_dir / "volumes" / volume / "data"
        with driver.mounted(volume) as path:
            (path / "broken").write_text("lost")
            (path / "whole").write_text("kept")
        wait_for("the loop device to go", lambda: not run("losetup", "-j", image).stdout)
        run("debugfs", "-w", "-R", "clri /data/broken", image)

        def needs_repair():
            return (condition_of(orlop, "Volumes") or {}).get("reason") == "NeedsRepair"

        with driver.mounted(volume) as path:
            with pytest.raises(OSError):
                (path / "broken").read_text()
            wait_for("the problem", needs_repair)
        wait_for("the loop device to go", lambda: not run("losetup", "-j", image).stdout)
        orlop.restart()
        wait_for("the problem, with the volume unmounted", needs_repair)
        driver.snapshot(volume)

        assert run("e2fsck", "-fy", image, check=False).returncode == 1
        wait_for("the problem to end", lambda: not condition_of(orlop, "Volumes"))
        assert not condition_of(orlop, "Snapshots")
        with driver.mounted(volume) as path:
            assert (path / "whole").read_text() == "kept"
