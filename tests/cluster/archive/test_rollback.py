"""orlop volume rollback."""

import json
import os
import pty

import pytest

from harness.stores import IMAGE, MIB, fill, make_disk

pytestmark = pytest.mark.root


@pytest.mark.parametrize("form", [{}, {"parameters": IMAGE}, {"block": True}],
                         ids=["directory", "image", "block"])
def test_a_volume_returns_to_its_snapshot_and_keeps_its_size(offline, form):
    volume = offline.driver.create(size=32 * MIB, **form)
    access = {"block": "block" in form}

    def exchange(new):
        with offline.files(volume, **access) as path:
            descriptor = os.open(path if access["block"] else path / "file", os.O_RDWR | os.O_CREAT)
            with open(descriptor, "r+b", buffering=0) as file:
                old = file.read(3)
                os.pwrite(descriptor, new, 0)
        return old

    exchange(b"old")
    snapshot = offline.driver.snapshot(volume)
    exchange(b"new")
    record = offline.orlop.state_dir / "volumes" / volume / "record.json"
    before = json.loads(record.read_text()) | {"fromANewerOrlop": [1]}
    record.write_text(json.dumps(before))

    with offline.files(volume, **access):
        refused = offline.orlop.cli("volume", "rollback", volume, snapshot, "--yes", check=False)
        assert refused.returncode == 1 and "stop the pod" in refused.stderr
    for _ in range(2):
        offline.orlop.cli("volume", "rollback", volume, snapshot, "--yes")
        assert exchange(b"new") == b"old"
    after = json.loads(record.read_text())
    after.pop("sharedBytes", None)
    del after["exchangeId"]
    assert after == before and offline.volumes() == [volume]


@pytest.mark.parametrize("kind", ["ext4-quota", "xfs-quota", "btrfs-quota"])
def test_a_rolled_back_volume_keeps_its_newer_limit(make_offline_site, make_filesystem, kind):
    site = make_offline_site(state_dir=make_disk(make_filesystem, kind) / "state")
    volume = site.driver.create(size=4 * MIB)
    snapshot = site.driver.snapshot(volume)
    site.driver.ControllerExpandVolume(volume_id=volume, capacity_range={"required_bytes": 8 * MIB})
    site.orlop.cli("volume", "rollback", volume, snapshot, "--yes")
    site.volumes()
    with site.files(volume) as folder:
        if kind == "btrfs-quota":
            assert 4 * MIB < fill(folder / "file", 32 * MIB) < 9 * MIB
        else:
            status = os.statvfs(folder)
            assert status.f_blocks * status.f_frsize == 8 * MIB


def test_rollback_asks_first_and_takes_only_the_volumes_own_snapshot(offline):
    volume, other = offline.driver.create(), offline.driver.create()
    snapshot = offline.driver.snapshot(volume)
    file = offline.orlop.state_dir / "volumes" / volume / "data" / "file"
    file.touch()

    def roll_back(*args, **options):
        return offline.orlop.cli("volume", "rollback", *args, check=False, **options)

    assert "not one of volume" in roll_back(other, snapshot, "-y").stderr
    assert "no snapshot" in roll_back(volume, "default/missing", "-y").stderr
    assert roll_back(volume, snapshot).returncode == 2
    terminal, its_end = pty.openpty()
    for answer, status in ((b"\n", 1), (b"yesterday\n", 1), (b"y\n", 0)):
        assert file.exists()
        os.write(terminal, answer)
        result = roll_back(volume, snapshot, stdin=its_end)
        assert result.returncode == status and "will be lost" in result.stderr
    assert not file.exists()
    os.close(terminal)
    os.close(its_end)
