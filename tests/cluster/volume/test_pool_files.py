"""A pool in a file. The guest shows that it enforces sizes, which takes a kernel's XFS quotas."""

import os

import pytest

from harness.csi import Driver, refused
from harness.mounts import mounts_below
from harness.pools import (OFFLINE, SMALLEST_FILE, Disk, available, configure, filled_volume,
                           fingerprint, in_pool, loops_over, places, pool_conditions, pools, read,
                           shut_down, states, take_space, wait_condition, wait_state, wait_well)
from harness.process import run
from harness.stores import MIB, free_bytes, make_disk
from harness.wait import wait_for

pytestmark = pytest.mark.root

RESERVE = 100 * MIB


class Host:
    """A node on an ext4 of 1 GiB, where the pool `fast` is to lie."""

    def __init__(self, disk, driver):
        self.disk, self.driver, self.orlop = disk, driver, driver.orlop
        self.path = disk / "fast"
        self.file, self.mount_point = self.path / "pool.img", self.path / "mnt"

    def start(self, size=SMALLEST_FILE, **keys):
        configure(self.orlop, fast={"path": self.path, "size": size, **keys})

    def expect_absent(self, cause):
        message = wait_condition(self.orlop, "fast", "Absent")
        assert str(self.path) in message and cause in message

    def assert_attached_once(self):
        assert mounts_below(self.path) == [self.mount_point] and len(loops_over(self.file)) == 1

    def wait_let_go(self):
        assert mounts_below(self.path) == []
        wait_for("the loop device to go", lambda: not loops_over(self.file))

    def assert_size(self, size):
        status = self.file.stat()
        assert status.st_size == size <= status.st_blocks * 512
        assert pools(self.orlop)["fast"]["file"]["bytes"] == size
        # The log takes 64 MiB.
        assert size - 70 * MIB < pools(self.orlop)["fast"]["space"]["totalBytes"] < size


@pytest.fixture
def host(make_filesystem, make_orlop, cleanup):
    disk = make_disk(make_filesystem, "ext4", 1024)
    orlop = make_orlop(state_dir=disk / "state", config=OFFLINE | {"reserve": str(RESERVE)})
    return Host(disk, cleanup.enter_context(Driver(orlop)))


def test_it_is_a_preallocated_xfs_on_direct_io_without_discard(host):
    room = available(host.orlop, "default")
    host.start()
    host.assert_attached_once()
    host.assert_size(SMALLEST_FILE)
    assert sorted(os.listdir(host.path)) == ["mnt", "pool.img"]
    assert host.file.stat().st_mode & 0o777 == 0o600
    pool = pools(host.orlop)["fast"]
    assert (pool["state"], pool["filesystem"], pool["path"]) == ("Present", "xfs", str(host.path))
    assert pool["space"]["reserveBytes"] == pytest.approx(pool["space"]["totalBytes"] / 20, abs=100)
    assert available(host.orlop, "default") == pytest.approx(room - SMALLEST_FILE, abs=MIB)
    device, = loops_over(host.file)
    assert pool["file"]["directIO"] and (device / "loop/dio").read_text() == "1\n"
    assert (device / "queue/logical_block_size").read_text() == "4096\n"
    options = run("findmnt", "-no", "OPTIONS", host.mount_point).stdout.strip().split(",")
    assert "discard" not in options and pool["limitsEnforced"] == ("prjquota" in options)

    data = os.urandom(32 * MIB)
    volume = filled_volume(host.driver, "fast", data, 40 * MIB)
    free = free_bytes(host.mount_point)
    snapshot = host.driver.snapshot(volume)
    assert free - free_bytes(host.mount_point) < 4 * MIB
    restored = host.driver.create(size=40 * MIB, parameters=in_pool("fast"), from_snapshot=snapshot)
    assert read(host.driver, restored) == data
    assert read(host.driver, filled_volume(host.driver, "fast", type="image")) == b"precious"
    # What is owed inside the file is paid for.
    assert available(host.orlop, "default") == pytest.approx(room - SMALLEST_FILE, abs=MIB)

    run("fstrim", host.mount_point, check=False)
    host.assert_size(SMALLEST_FILE)
    host.start(reserve="30Mi")
    assert pools(host.orlop)["fast"]["space"]["reserveBytes"] == 30 * MIB


def test_a_stop_lets_go_of_it_unless_a_pod_uses_it(host):
    orlop, driver = host.orlop, host.driver
    host.start()
    volume = filled_volume(driver, "fast")
    orlop.stop()
    host.wait_let_go()
    # It fails if the log still has to be replayed.
    run("xfs_repair", "-n", "-f", host.file)

    orlop.start()
    host.assert_attached_once()
    target = driver.mount(volume)
    with open(target / "file", "ab", buffering=0) as file:
        for end in (orlop.stop, orlop.kill):
            end()
            host.assert_attached_once()
            file.write(b"!")
            os.fsync(file.fileno())
            orlop.start()
            host.assert_attached_once()
            assert list(pool_conditions(orlop, "fast")) == ["Present"]
            with refused("FAILED_PRECONDITION"):
                driver.DeleteVolume(volume_id=volume)
    assert (driver.mount(volume, target) / "file").read_bytes() == b"precious!!"
    driver.unmount(volume, target)
    orlop.stop()
    host.wait_let_go()


def test_a_pod_that_outlives_the_mount_gets_no_second_filesystem_under_it(host):
    host.start()
    volume = filled_volume(host.driver, "fast")
    target = host.driver.mount(volume)
    host.orlop.kill()
    run("umount", "--lazy", host.mount_point)
    host.orlop.start()
    host.assert_attached_once()
    assert (host.mount_point / "volumes" / volume / "data/file").samefile(target / "file")


def test_it_grows_under_a_pod_and_never_shrinks(host):
    orlop, driver = host.orlop, host.driver
    host.start()
    volume = filled_volume(driver, "fast")
    with refused("RESOURCE_EXHAUSTED"):
        driver.create(size=250 * MIB, parameters=in_pool("fast"))
    with driver.mounted(volume) as target:
        host.start(400 * MIB)
        wait_well(orlop, "fast")
        host.assert_size(400 * MIB)
        assert (target / "file").read_bytes() == b"precious"
    driver.create(size=250 * MIB, parameters=in_pool("fast"))

    host.start()
    assert "400" in wait_condition(orlop, "fast", "NotShrunk", level="notice")
    host.assert_size(400 * MIB)

    owed = driver.create(size=available(orlop, "default") - 50 * MIB)
    host.start(500 * MIB)
    wait_condition(orlop, "fast", "NotGrown")
    host.assert_size(400 * MIB)
    assert read(driver, volume) == b"precious"
    driver.DeleteVolume(volume_id=owed)
    wait_well(orlop, "fast")
    host.assert_size(500 * MIB)


def test_a_growth_that_was_cut_short_is_finished(host):
    host.start()
    host.orlop.stop()
    os.truncate(host.file, 400 * MIB)
    host.start(400 * MIB)
    wait_well(host.orlop, "fast")
    host.assert_size(400 * MIB)


@pytest.mark.parametrize("obstacle", ["reserve", "owed"])
def test_it_is_made_only_above_the_reserve_and_what_is_owed(host, obstacle):
    orlop, driver = host.orlop, host.driver
    too_much = available(orlop, "default") - SMALLEST_FILE + 8 * MIB
    if obstacle == "owed":
        volume = driver.create(size=too_much)
    else:
        filler = take_space(host.disk / "filler", too_much)
    free = free_bytes(host.disk)
    host.start()
    assert "300 MiB" in wait_condition(orlop, "fast", "Absent")
    assert not host.file.exists() and free_bytes(host.disk) > free - MIB
    if obstacle == "owed":
        driver.DeleteVolume(volume_id=volume)
    else:
        filler.unlink()
    wait_state(orlop, "fast", "Present")
    host.assert_size(SMALLEST_FILE)


def test_two_files_do_not_count_on_the_same_space(host):
    size = available(host.orlop, "default") // MIB // 2 * MIB + 20 * MIB
    configure(host.orlop, **{name: {"path": host.disk / name, "size": size} for name in "ab"})
    assert sorted(states(host.orlop).values()) == ["Absent", "Present", "Present"]
    assert free_bytes(host.disk) > RESERVE


@pytest.mark.parametrize("content", ["garbage", "nothing", "zeros", "ext4"])
def test_a_file_that_was_there_is_never_formatted(host, content):
    host.path.mkdir()
    host.file.write_bytes(os.urandom(MIB) if content == "garbage" else b"")
    if content in ("zeros", "ext4"):
        os.truncate(host.file, SMALLEST_FILE)
    if content == "ext4":
        run("mkfs.ext4", "-q", host.file)
    before = fingerprint(host.file)
    host.start()
    host.expect_absent("pool.img holds no whole XFS")
    host.wait_let_go()
    host.orlop.stop()
    assert fingerprint(host.file) == before


def test_a_file_that_is_damaged_or_gone_is_not_made_again(host):
    orlop = host.orlop
    host.start()
    volume = filled_volume(host.driver, "fast")
    orlop.stop()
    host.wait_let_go()
    with open(host.file, "r+b") as file:
        superblock = file.read(4096)
        os.pwrite(file.fileno(), bytes(4096), 0)
    before = fingerprint(host.file)
    host.start(400 * MIB)
    host.expect_absent("xfs_repair")
    assert fingerprint(host.file) == before

    orlop.stop()
    aside = host.file.rename(host.disk / "aside")
    host.start()
    host.expect_absent("pool.img is not there")
    assert [path for path in host.path.rglob("*") if path != host.mount_point] == []

    with open(aside, "r+b") as file:
        file.write(superblock)
    aside.rename(host.file)
    wait_state(orlop, "fast", "Present")
    assert read(host.driver, volume) == b"precious"


@pytest.mark.parametrize("first", ["file", "directory"])
def test_adding_or_dropping_size_hides_no_data_behind_an_empty_pool(host, first):
    forms = [{"path": host.path, "size": SMALLEST_FILE}, host.path][::1 if first == "file" else -1]
    configure(host.orlop, fast=forms[0])
    volume, before = filled_volume(host.driver, "fast"), sorted(os.listdir(host.path))
    configure(host.orlop, fast=forms[1])
    assert "size" in wait_condition(host.orlop, "fast", "Absent").replace(str(host.path), "")
    assert sorted(os.listdir(host.path)) == before
    configure(host.orlop, fast=forms[0])
    assert read(host.driver, volume) == b"precious"


def test_after_its_filesystem_has_stopped_it_is_mounted_again(host):
    orlop, driver = host.orlop, host.driver
    host.start()
    volume = filled_volume(driver, "fast")
    with driver.mounted(volume):
        shut_down(host.mount_point)
        wait_for("a problem", lambda: {"Absent", "StaleMounts"} & set(
            pool_conditions(orlop, "fast")))
    wait_well(orlop, "fast")
    assert read(driver, volume) == b"precious"
    wait_for("one device", lambda: host.assert_attached_once() is None)


def test_it_follows_the_disk_that_it_lies_on(make_filesystem, make_orlop, cleanup):
    disk = Disk(make_disk(make_filesystem, "ext4", 400))
    orlop = configure(make_orlop(start=False, config=OFFLINE),
                      fast={"path": disk.path, "size": SMALLEST_FILE})
    driver = cleanup.enter_context(Driver(orlop))
    volume = filled_volume(driver, "fast")
    orlop.stop()
    disk.unmount()
    wait_condition(orlop.start(), "fast", "Absent")
    disk.assert_nothing_in_its_place()
    disk.put_back()
    wait_state(orlop, "fast", "Present")
    assert places(orlop) == {volume: "fast"}

    disk.fail()
    wait_state(orlop, "fast", "Absent")
    disk.put_back()
    wait_well(orlop, "fast")
    assert read(driver, volume) == b"precious"
