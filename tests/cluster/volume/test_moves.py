"""`orlop volume move` takes a volume and its snapshots to another pool, while its pods run."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness.csi import Driver, capability, refused
from harness.paths import orlop_binary
from harness.pools import (OFFLINE, Disk, available, filled_volume, in_pool, places, read, settings,
                           take_space, wait_state, write)
from harness.stores import MIB, loop_devices, make_disk
from harness.trees import RandomTree, assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root


class Box:
    """A daemon with the pool default on one disk, and the pool big on another."""

    def __init__(self, driver, disk):
        self.driver, self.orlop, self.disk = driver, driver.orlop, disk
        self.roots = {"default": self.orlop.state_dir, "big": disk.path}

    def move(self, volume, pool):
        return self.orlop.cli_json("volume", "move", volume, pool)

    def refusal(self, *operands):
        result = self.orlop.cli("volume", "move", *operands, check=False)
        assert result.returncode == 1
        return result.stderr

    def start_move(self, cleanup, volume, pool):
        """Returns the command, once it waits for the volume's pods."""
        command = cleanup.enter_context(subprocess.Popen(
            [orlop_binary(), "volume", "move", volume, pool, "--json",
             "--socket", self.orlop.socket],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        cleanup.callback(command.kill)
        assert "The copy is ready" in command.stderr.readline()
        return command

    def assert_holds_only(self, pool, volumes=(), snapshots=()):
        def check():
            for name, root in self.roots.items():
                for directory in ("volumes", "snapshots", "incoming", "arriving", "trash"):
                    wanted = {"volumes": volumes, "snapshots": snapshots}.get(directory, ())
                    found = [path.name for path in root.glob(f"{directory}/*")]
                    expected = sorted(wanted) if name == pool else []
                    assert sorted(found) == expected, (name, directory)
            return True

        wait_for(f"all to be in pool {pool}", check)
        assert places(self.orlop) == dict.fromkeys(volumes, pool)
        assert places(self.orlop, "snapshot") == dict.fromkeys(snapshots, pool)

    def restored(self, snapshot, **parameters):
        volume = self.driver.create(size=32 * MIB, from_snapshot=snapshot, parameters=parameters)
        data = read(self.driver, volume)
        self.driver.DeleteVolume(volume_id=volume)
        return data


@pytest.fixture
def make_box(make_orlop, make_filesystem, cleanup):
    def make(source="ext4", target="ext4", target_mib=512):
        first = make_disk(make_filesystem, source)
        disk = Disk(make_disk(make_filesystem, target, target_mib))
        orlop = make_orlop(config=OFFLINE | settings(big=disk.path), state_dir=first / "state")
        return Box(cleanup.enter_context(Driver(orlop)), disk)

    return make


@pytest.fixture
def box(make_box):
    return make_box()


def succeeded(command):
    output, errors = command.communicate(timeout=60)
    assert command.returncode == 0, errors
    return json.loads(output)


@pytest.mark.parametrize("source, target", [("ext4", "xfs"), ("xfs", "btrfs"), ("btrfs", "ext4")])
def test_a_directory_that_changes_meanwhile_arrives_exactly(make_box, cleanup, source, target):
    box = make_box(source, target)
    volume = box.driver.create(size=128 * MIB, parameters=in_pool("default", "db"))
    pod = box.driver.mount(volume)
    tree = RandomTree(pod, seed=17)
    tree.grow(60)
    at_snapshot, first = describe(pod), box.driver.snapshot(volume)
    tree.change(30)
    command = box.start_move(cleanup, "shop/db", "big")
    tree.change(30)
    at_end = describe(pod)
    assert places(box.orlop) == {volume: "default"}
    box.driver.unmount(volume, pod)

    assert succeeded(command) == {"volume": volume, "from": "default", "pool": "big",
                                  "snapshots": 1, "snapshotsElsewhere": 0, "moved": True}
    box.assert_holds_only("big", [volume], [first])
    assert_same(at_snapshot, describe(box.disk.path / "snapshots" / first / "data"))
    box.orlop.restart()
    with box.driver.mounted(volume) as pod:
        assert_same(at_end, describe(pod))
    link = box.orlop.state_dir / "by-claim/shop/db"
    wait_for("the link", lambda: link.resolve() == box.disk.path / "volumes" / volume / "data")


@pytest.mark.parametrize("kind", ["directory", "image"])
def test_snapshots_may_come_and_go_while_it_waits_and_new_pods_are_held_back(box, cleanup, kind):
    driver = box.driver
    volume = filled_volume(driver, "default", b"one", type=kind)
    gone, stays = driver.snapshot(volume), driver.snapshot(volume)
    pod = driver.mount(volume)
    command = box.start_move(cleanup, volume, "big")

    with refused("FAILED_PRECONDITION", "is being moved"):
        driver.mount(volume)
    assert "is being moved already" in box.refusal(volume, "big")
    driver.DeleteSnapshot(snapshot_id=gone)
    with open(pod / "file", "wb", buffering=0) as file:
        file.write(b"two")
        os.fsync(file.fileno())
    later = driver.snapshot(volume, parameters={"consistency": "best-effort"})
    (pod / "file").write_bytes(b"three")
    # The kubelet leaves a volume staged for the pod that comes next.
    driver.NodeUnpublishVolume(volume_id=volume, target_path=str(pod))

    assert succeeded(command)["snapshots"] == 2
    box.assert_holds_only("big", [volume], [stays, later])
    pod = driver.target_path(volume)
    driver.NodePublishVolume(volume_id=volume, target_path=str(pod), volume_capability=capability(),
                             staging_target_path=str(driver.staging_path(volume)))
    assert (pod / "file").read_bytes() == b"three"
    driver.unmount(volume, pod)
    assert [box.restored(each) for each in (stays, later)] == [b"one", b"two"]
    wait_for("the loop devices to go", lambda: not loop_devices(box.orlop))


def test_raw_block_moves_there_and_back_with_its_record(box, cleanup):
    driver = box.driver
    volume = driver.create(block=True, parameters=in_pool("default", "disk"))
    record = box.orlop.state_dir / "volumes" / volume / "record.json"
    before = json.loads(record.read_text()) | {"ofANewerRelease": 7}
    record.write_text(json.dumps(before))
    device = driver.mount(volume, block=True)
    command = box.start_move(cleanup, volume, "big")
    with open(device, "r+b") as disk:
        disk.seek(5 * MIB)
        disk.write(b"late")
        os.fsync(disk.fileno())
    driver.unmount(volume, device)
    succeeded(command)
    assert box.move(volume, "big")["moved"] is False

    assert box.orlop.cli("volume", "move", volume, "default").stdout == (
        f"Volume {volume} is now in pool default.\n")
    box.assert_holds_only("default", [volume])
    assert json.loads(record.read_text()) == before
    with driver.mounted(volume, block=True) as device:
        assert Path(device).read_bytes()[5 * MIB:5 * MIB + 4] == b"late"


def test_snapshots_keep_sharing_their_unchanged_files(make_box):
    box = make_box(target="xfs")
    volume = filled_volume(box.driver, "default", os.urandom(20 * MIB), size=24 * MIB)
    snapshots = [box.driver.snapshot(volume) for _ in range(5)]
    before = available(box.orlop, "big")
    box.move(volume, "big")
    box.orlop.cli("df")
    assert before - available(box.orlop, "big") < 50 * MIB
    assert box.orlop.cli_json("volume", "show", volume)["snapshots"][-1]["id"] == snapshots[-1]


@pytest.mark.parametrize("ending", ["interrupt", "kill", "expand", "lose the target"])
def test_a_move_that_does_not_finish_leaves_all_as_it_was(box, cleanup, ending):
    volume = filled_volume(box.driver, "default")
    snapshot = box.driver.snapshot(volume)
    before = available(box.orlop, "big")
    pod = box.driver.mount(volume)
    command = box.start_move(cleanup, volume, "big")
    if ending == "interrupt":
        command.send_signal(signal.SIGINT)
    elif ending == "kill":
        box.orlop.kill()
        box.orlop.start()
    elif ending == "expand":
        box.driver.ControllerExpandVolume(volume_id=volume,
                                          capacity_range={"required_bytes": 32 * MIB})
    else:
        box.disk.fail()
        wait_state(box.orlop, "big", "Absent")
    errors = command.communicate(timeout=60)[1]
    assert command.returncode == 1
    assert {"interrupt": "cancelled", "kill": "", "expand": "move it again",
            "lose the target": "pool big"}[ending] in errors

    if ending == "lose the target":
        box.disk.unmount()
        box.disk.put_back()
        wait_state(box.orlop, "big", "Present")
    box.assert_holds_only("default", [volume], [snapshot])
    box.driver.unmount(volume, pod, box.driver.mount(volume))
    assert read(box.driver, volume) == b"precious"
    wait_for("the space to come back", lambda: available(box.orlop, "big") > before - MIB)


def test_refusals_name_the_cause_and_change_nothing(make_box):
    box = make_box(target_mib=128)
    volume = filled_volume(box.driver, "default", os.urandom(10 * MIB))
    snapshots = []
    for _ in range(3):
        snapshots.append(box.driver.snapshot(volume))
        write(box.driver, volume, os.urandom(10 * MIB))
    assert 'this node has no pool "bigg"; see `orlop pool list`' in box.refusal(volume, "bigg")
    assert 'no volume "shop/none"' in box.refusal("shop/none", "big")

    take_space(box.disk.mount_point / "first", available(box.orlop, "big") - 40 * MIB)
    assert "can be spared" in box.refusal(volume, "big")
    box.assert_holds_only("default", [volume], snapshots)
    take_space(box.disk.mount_point / "second", 32 * MIB)
    assert "not enough space in pool big" in box.refusal(volume, "big")
    box.assert_holds_only("default", [volume], snapshots)


def test_what_is_kept_stays_in_the_old_pool_and_still_serves(box):
    driver, orlop = box.driver, box.orlop
    volume = filled_volume(driver, "default", b"old", claim="db")
    snapshot = driver.snapshot(volume)
    write(driver, volume, b"new")
    orlop.cli("volume", "rollback", volume, snapshot, "--yes")
    box.move(volume, "big")

    refusal = orlop.cli("volume", "rollback", volume, "--undo", "--yes", check=False).stderr
    assert "kept in pool default; move the volume back there first" in refusal
    box.move(volume, "default")
    orlop.cli("volume", "rollback", volume, "--undo", "--yes")
    assert read(driver, volume) == b"new"
