"""A pool's disk is lost, or the pool is dropped, as the kubelet and the commands meet it."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.csi import CsiError, Driver, capability, refused
from harness.health import conditions, expect_condition, samples
from harness.mounts import mounts_below
from harness.objects import DRIVER
from harness.pools import (OFFLINE, SMALLEST_FILE, Disk, configure, filled_volume, fingerprint,
                           in_pool, link_of, places, pool_conditions, pools, read, settings, states,
                           wait_condition, wait_state, wait_well)
from harness.process import run
from harness.stores import IMAGE, MIB, make_disk
from harness.tracing import hung
from harness.undo import kept_ids
from harness.wait import wait_for

pytestmark = pytest.mark.root


def answer_to(call):
    try:
        call()
    except CsiError as error:
        return str(error)
    return "OK"


class Site:
    """A volume with a snapshot in the pool `big`, and a volume in `default`."""

    def __init__(self, disk, driver):
        self.disk, self.driver, self.orlop = disk, driver, driver.orlop
        self.volume = filled_volume(driver, "big", claim="film")
        self.snapshot = driver.snapshot(self.volume)
        self.other = filled_volume(driver, "default", claim="db")

    def assert_unknown(self):
        """No call says that the items are gone, or acts as if they were."""
        driver, volume, snapshot = self.driver, self.volume, self.snapshot
        calls = {
            "mount": lambda: driver.mount(volume),
            "create": lambda: driver.create(parameters=in_pool("big")),
            "create under its name": lambda: driver.create(volume),
            "clone": lambda: driver.create(from_volume=volume),
            "restore": lambda: driver.create(from_snapshot=snapshot),
            "snapshot": lambda: driver.snapshot(volume),
            "snapshot under its name": lambda: driver.snapshot(self.other, snapshot.split(".")[0]),
            "group": lambda: driver.CreateVolumeGroupSnapshot(
                name="both", source_volume_ids=[self.other, volume]),
            "expand": lambda: driver.ControllerExpandVolume(
                volume_id=volume, capacity_range={"required_bytes": 32 * MIB}),
            "validate": lambda: driver.ValidateVolumeCapabilities(
                volume_id=volume, volume_capabilities=[capability()]),
            "delete": lambda: driver.DeleteVolume(volume_id=volume),
            "delete the snapshot": lambda: driver.DeleteSnapshot(snapshot_id=snapshot)}
        answers = {name: answer_to(call) for name, call in calls.items()}
        assert not {name: answer for name, answer in answers.items()
                    if not (answer.startswith("UNAVAILABLE") and "big" in answer)}
        assert places(self.orlop) == {self.other: "default"}
        assert places(self.orlop, "snapshot") == {}
        assert driver.GetCapacity(parameters=in_pool("big")).available_capacity == 0

    def assert_default_works(self):
        clone = self.driver.create(from_volume=self.other)
        assert read(self.driver, clone) == b"precious"
        self.driver.DeleteSnapshot(snapshot_id=self.driver.snapshot(clone))
        self.driver.DeleteVolume(volume_id=clone)

    def assert_whole(self, name="big"):
        assert places(self.orlop)[self.volume] == name
        assert places(self.orlop, "snapshot") == {self.snapshot: name}
        restored = self.driver.create(parameters=in_pool(name), from_snapshot=self.snapshot)
        assert read(self.driver, self.volume) == read(self.driver, restored) == b"precious"
        self.driver.DeleteVolume(volume_id=restored)


@pytest.fixture
def make_site(make_filesystem, make_orlop, cleanup):
    def make(kind="ext4", **options):
        disk = Disk(make_disk(make_filesystem, kind, 320))
        orlop = make_orlop(config=OFFLINE | settings(big=disk.path), **options)
        return Site(disk, cleanup.enter_context(Driver(orlop)))

    return make


@pytest.fixture
def site(make_site):
    return make_site()


@pytest.mark.parametrize("kind, loss", [("ext4", "unmounted"), ("ext4", "failed"),
                                        ("xfs", "failed"), ("ext4", "at start")])
def test_its_items_are_unknown_until_it_is_back(make_site, kind, loss):
    site = make_site(kind)
    orlop, disk = site.orlop, site.disk
    deleted = filled_volume(site.driver, "big", claim="old")
    site.driver.DeleteVolume(volume_id=deleted)
    if loss == "at start":
        # With no clean stop to note anything.
        orlop.kill()
    disk.fail() if loss == "failed" else disk.unmount()
    if loss == "at start":
        orlop.start()

    message = expect_condition(orlop, "Pool", "Absent")
    assert "big" in message and str(disk.path) in message
    assert states(orlop) == {"default": "Present", "big": "Absent"}
    site.assert_unknown()
    site.assert_default_works()
    assert conditions(orlop, "Volumes") == conditions(orlop, "Snapshots") == {}
    assert samples(orlop, "orlop_pool_present", pool="big") == [0]
    for command in (["df"], ["pool", "list"], ["volume", "list", "--deleted"]):
        orlop.cli(*command)
    for command in (["show"], ["export"], ["delete", "--yes"]):
        result = orlop.cli("volume", *command, site.volume, check=False)
        assert result.returncode == 1 and "big" in result.stderr
    if loss != "failed":
        disk.assert_nothing_in_its_place()

    pid = orlop.pid
    disk.put_back()
    wait_well(orlop, "big")
    site.assert_whole()
    assert kept_ids(orlop) == [deleted] and orlop.pid == pid and orlop.running


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_pods_that_ran_through_the_loss_can_stop_and_must(make_site, kind):
    site = make_site(kind)
    orlop, driver = site.orlop, site.driver
    options = {"directory": {}, "image": {"parameters": in_pool("big") | IMAGE},
               "block": {"parameters": in_pool("big") | IMAGE, "block": True}}
    pods = {}
    for when in ("meanwhile", "afterwards"):
        for name, each in options.items():
            volume = driver.create(**{"parameters": in_pool("big"), **each})
            pods[when, name] = volume, driver.mount(volume, block=name == "block")
    bystander = driver.mount(site.other)

    site.disk.fail()
    wait_state(orlop, "big", "Absent")
    for name in options:
        driver.unmount(*pods["meanwhile", name])
        assert not pods["meanwhile", name][1].exists()
    (bystander / "file").write_text("never noticed")
    site.disk.put_back()
    wait_state(orlop, "big", "Present")
    site.assert_whole()
    orlop.restart()
    for name in options:
        volume, target = pods["afterwards", name]
        assert volume in wait_condition(orlop, "big", "StaleMounts")
        driver.unmount(volume, target)
    wait_well(orlop, "big")
    assert mounts_below(orlop.kubelet_dir) == [bystander]
    for (_, name), (volume, _) in pods.items():
        with driver.mounted(volume, block=name == "block") as path:
            with open(path if name == "block" else path / "file", "wb", buffering=0) as file:
                file.write(b"again")
                os.fsync(file.fileno())


def test_a_pod_whose_filesystem_was_only_unmounted_is_not_stale(site):
    with site.driver.mounted(site.volume) as target:
        site.disk.unmount()
        wait_state(site.orlop, "big", "Absent")
        (target / "new").write_text("meanwhile")
        site.disk.put_back()
        wait_well(site.orlop, "big")
        with refused("FAILED_PRECONDITION"):
            site.driver.DeleteVolume(volume_id=site.volume)
    assert (link_of(site.orlop, "shop/film") / "new").read_text() == "meanwhile"


def test_another_disk_at_its_path_is_not_taken_for_it(site, make_filesystem):
    stranger = make_filesystem("ext4", 32)
    site.disk.unmount()
    Disk(stranger).unmount()
    site.disk.mount_point.with_name("image").rename(site.disk.mount_point.with_name("aside"))
    shutil.copy(stranger.with_name("image"), site.disk.mount_point.with_name("image"))
    site.disk.put_back()
    for _ in range(2):
        wait_state(site.orlop, "big", "Absent")
        site.assert_unknown()
        site.orlop.restart()
    assert os.listdir(site.disk.mount_point) == ["lost+found"]


def test_a_pool_that_hangs_holds_up_no_other(site):
    def problems(status):
        return {(each["type"], each.get("pool")) for each in status["conditions"]
                if each["level"] == "problem"}

    orlop = site.orlop
    before = problems(orlop.status())
    with ThreadPoolExecutor() as threads:
        with hung(orlop, site.disk.path) as is_waited_for:
            asking = threads.submit(wait_condition, orlop, "big", "NotResponding")
            wait_for("the look at the pool", is_waited_for)
            site.assert_default_works()
            assert "big" in asking.result()
            status = orlop.status()
            assert status["working"] and problems(status) - before == {("Pool", "big")}
    wait_well(orlop, "big")
    site.assert_whole()


def test_work_that_hangs_in_one_pool_takes_no_thread_from_another(site):
    driver = site.driver
    volumes = [driver.create(parameters=in_pool("big")) for _ in range(12)]
    with ThreadPoolExecutor(24) as threads:
        with hung(site.orlop, site.disk.path / "volumes") as is_waited_for:
            work = [threads.submit(call, volume) for call in (driver.mount, driver.snapshot)
                    for volume in volumes]
            wait_for("a call in the pool", is_waited_for)
            site.assert_default_works()
            assert not any(each.done() for each in work)
        for each in work:
            each.result()


def test_a_loss_in_the_middle_of_copies_leaves_nothing_half_made(site):
    orlop, driver = site.orlop, site.driver
    calls = [lambda: driver.create("outward", from_volume=site.volume),
             lambda: driver.create("inward", parameters=in_pool("big"), from_volume=site.other),
             lambda: driver.CreateVolumeGroupSnapshot(
                 name="both", source_volume_ids=[site.other, site.volume])]
    with ThreadPoolExecutor() as threads:
        with hung(orlop, site.disk.path / "volumes") as is_waited_for:
            answers = [threads.submit(answer_to, call) for call in calls]
            wait_for("the work to be in hand", lambda: is_waited_for() and samples(
                orlop, "orlop_operations_in_progress") == [len(calls)])
            site.disk.fail()
            wait_state(orlop, "big", "Absent")
        assert "OK" not in [each.result() for each in answers]
    wait_for("only the other pool's volume", lambda: list(places(orlop)) == [site.other])
    assert places(orlop, "snapshot") == {}
    site.disk.put_back()
    wait_well(orlop, "big")
    site.assert_whole()
    for call in calls:
        call()
    assert read(driver, "outward") == read(driver, "inward") == b"precious"
    wait_for("no draft to be left", lambda: not [
        path for root in (orlop.state_dir, site.disk.path)
        for name in ("incoming", "arriving", "trash") for path in root.glob(f"{name}/*")])


@pytest.mark.parametrize("state", ["running", "stopped", "absent"])
def test_before_a_reset_no_pools_volume_stays_in_reach(site, make_filesystem, state):
    orlop, driver = site.orlop, site.driver
    configure(orlop, big=site.disk.path,
              fast={"path": make_disk(make_filesystem, "ext4", 400), "size": SMALLEST_FILE})
    for pool in ("big", "fast"):
        for kind in ("directory", "image"):
            target = driver.mount(driver.create(parameters=in_pool(pool, type=kind)))
            target.with_name("vol_data.json").write_text(json.dumps({"driverName": DRIVER}))
    if state == "stopped":
        orlop.stop()
    elif state == "absent":
        site.disk.unmount()
        wait_state(orlop, "big", "Absent")
    result = orlop.cli("volume", "unmount", "--all", "--state-dir", orlop.state_dir,
                       "--kubelet-dir", orlop.kubelet_dir, check=state != "absent")
    if result.returncode:
        assert "do not reset" in result.stderr
    else:
        assert mounts_below(orlop.kubelet_dir) == []


def test_the_list_of_its_items_waits_for_a_read_only_default_pool(make_site, make_filesystem):
    root = make_disk(make_filesystem, "ext4", 64)
    site = make_site(state_dir=root / "state")
    run("mount", "-o", "remount,ro", root)
    late = filled_volume(site.driver, "big")
    wait_condition(site.orlop, "big", "NotNoted")
    run("mount", "-o", "remount,rw", root)
    wait_well(site.orlop, "big")
    site.orlop.kill()
    site.disk.unmount()
    site.orlop.start()
    with refused("UNAVAILABLE", "big"):
        site.driver.DeleteVolume(volume_id=late)


def test_a_pool_that_is_dropped_with_its_data_is_a_problem_and_no_loss(site):
    orlop = site.orlop
    orlop.stop()
    before = fingerprint(site.disk.path)
    for _ in range(2):
        configure(orlop)
        assert "big" in expect_condition(orlop, "Pool", "NotConfigured")
        assert states(orlop) == {"default": "Present", "big": "NotConfigured"}
    site.assert_unknown()
    site.assert_default_works()
    assert fingerprint(site.disk.path) == before
    configure(orlop, big=site.disk.path)
    site.assert_whole()


def test_a_pool_that_is_dropped_empty_is_forgotten_and_its_directory_stays(site):
    site.driver.DeleteSnapshot(snapshot_id=site.snapshot)
    site.driver.DeleteVolume(volume_id=site.volume)
    site.orlop.cli("volume", "delete", "--deleted", "--yes", site.volume)
    configure(site.orlop)
    assert list(pools(site.orlop)) == ["default"] and pool_conditions(site.orlop, "big") == {}
    assert (site.disk.path / "store.json").exists()
    with refused("NOT_FOUND"):
        site.driver.mount(site.volume)


def test_a_pool_is_known_by_its_id_under_any_name_and_path(site, tmp_path):
    orlop, moved = site.orlop, site.disk.mount_point / "moved"
    configure(orlop, large=site.disk.path)
    assert states(orlop) == {"default": "Present", "large": "Present"}
    site.assert_whole("large")
    orlop.stop()
    site.disk.path.rename(moved)
    configure(orlop, large=moved, small=tmp_path)
    site.assert_whole("large")
    little = filled_volume(site.driver, "small")
    # As when two disks are mounted in each other's places.
    configure(orlop, small=moved, large=tmp_path)
    for name in ("small", "large"):
        assert "another pool" in wait_condition(orlop, name, "Absent")
    configure(orlop, large=moved, small=tmp_path)
    assert read(site.driver, little) == b"precious"
    site.assert_whole("large")
    assert not site.disk.path.exists()


def test_a_new_name_for_an_absent_pool_makes_no_empty_one(site):
    site.orlop.stop()
    site.disk.unmount()
    configure(site.orlop, large=site.disk.path)
    assert states(site.orlop)["large"] == "Absent"
    site.disk.assert_nothing_in_its_place()
    site.disk.put_back()
    wait_for("the old name to go", lambda: states(site.orlop) == {"default": "Present",
                                                                  "large": "Present"})
    site.assert_whole("large")


def forget(orlop, name, **options):
    return orlop.cli("pool", "forget", name, "--yes", **options)


def test_forgetting_a_dead_pool_makes_a_new_one_and_erases_nothing(site):
    orlop, aside = site.orlop, site.disk.mount_point / "aside"
    for name in ("big", "default", "unheard-of"):
        result = forget(orlop, name, check=False)
        assert result.returncode == 1 and name in result.stderr
    site.assert_whole()

    orlop.stop()
    before = fingerprint(site.disk.path.rename(aside))
    wait_state(orlop.start(), "big", "Absent")
    assert orlop.cli("pool", "forget", "big", check=False).returncode != 0
    site.assert_unknown()
    forget(orlop, "big")
    for _ in range(2):
        wait_well(orlop, "big")
        assert pools(orlop)["big"]["volumes"] == 0
        with refused("NOT_FOUND"):
            site.driver.mount(site.volume)
        orlop.restart()
    assert fingerprint(aside) == before

    configure(orlop, big=site.disk.path, found=aside)
    site.assert_whole("found")
    configure(orlop, big=site.disk.path)
    forget(orlop, "found")
    assert states(orlop) == states(orlop.restart()) == {"default": "Present", "big": "Present"}
