"""Each pool has its own account, and pools on one filesystem share its free space."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.csi import CsiError, Driver, refused
from harness.health import samples
from harness.pools import (OFFLINE, available, filled_volume, in_pool, link_of, places,
                           pool_conditions, pools, read, settings, take_space, wait_condition)
from harness.process import run
from harness.stores import MIB, free_bytes, make_disk
from harness.undo import kept_ids
from harness.wait import wait_for

pytestmark = pytest.mark.root


@pytest.fixture
def make_driver(make_orlop, cleanup):
    return lambda config, **options: cleanup.enter_context(
        Driver(make_orlop(config=OFFLINE | config, **options)))


@pytest.fixture
def apart(make_driver, make_filesystem):
    """A driver with three filesystems, and those by their pools' names."""
    disks = {name: make_disk(make_filesystem, "ext4", size)
             for name, size in (("default", 128), ("big", 512), ("plain", 64))}
    return make_driver({"reserve": "20Mi"} | settings(
        big={"path": disks["big"] / "pool", "reserve": "25%"}, plain=disks["plain"] / "pool"),
        state_dir=disks["default"] / "state"), disks


def test_each_pool_has_its_own_reserve_and_account(apart):
    driver, disks = apart
    orlop = driver.orlop
    before = {name: each["space"] for name, each in pools(orlop).items()}
    for name, space in before.items():
        status = os.statvfs(disks[name])
        assert space["totalBytes"] == status.f_blocks * status.f_frsize
        reserve = space["totalBytes"] // 4 if name == "big" else 20 * MIB
        assert space["reserveBytes"] == pytest.approx(reserve, abs=100)
        assert space["availableBytes"] == pytest.approx(free_bytes(disks[name]) - reserve, abs=MIB)

    with refused("RESOURCE_EXHAUSTED"):
        driver.create(size=200 * MIB)
    volume = filled_volume(driver, "big", os.urandom(8 * MIB), 200 * MIB, claim="film")
    snapshot = driver.snapshot(volume)
    with refused("RESOURCE_EXHAUSTED", "big"):
        driver.create(size=200 * MIB, parameters=in_pool("big"))
    assert places(orlop) == {volume: "big"} and places(orlop, "snapshot") == {snapshot: "big"}
    assert link_of(orlop, "shop/film") == disks["big"] / "pool/volumes" / volume / "data"

    df = orlop.cli_json("df")
    accounts = {each["name"]: each for each in df["pools"]}
    assert df["store"]["path"] == str(orlop.state_dir)
    assert [(each["id"], each["pool"]) for each in df["volumes"]] == [(volume, "big")]
    listed = {each["name"]: each for each in orlop.cli_json("pool", "list")["pools"]}
    for name, promised, owed, taken in (("default", 0, 0, 0), ("plain", 0, 0, 0),
                                        ("big", 200, 192, 208)):
        account = accounts[name]
        assert account["freeBytes"] + account["keptBytes"] == (
            account["reserveBytes"] + account["owedBytes"] + account["availableBytes"])
        assert account["owedBytes"] == pytest.approx(owed * MIB, abs=MIB)
        left = pytest.approx(before[name]["availableBytes"] - taken * MIB, abs=MIB)
        assert account["availableBytes"] == left
        assert listed[name]["space"]["availableBytes"] == left
        assert driver.GetCapacity(parameters=in_pool(name)).available_capacity == left
        assert samples(orlop, "orlop_pool_available_bytes", pool=name) == [left]
        assert samples(orlop, "orlop_pool_promised_bytes", pool=name) == [promised * MIB]
        assert listed[name]["volumes"] == listed[name]["snapshots"] == (name == "big")
    # What a dashboard of one store adds up has not changed its meaning.
    assert samples(orlop, "orlop_store_size_bytes") == [before["default"]["totalBytes"]]

    header, *rows = (line.split() for line in orlop.cli("pool", "list").stdout.splitlines())
    assert header == "POOL STATE FILESYSTEM SIZE AVAILABLE VOLUMES SNAPSHOTS LIMITS PATH".split()
    assert rows[0][0] == "default" and sorted((*row[:3], row[-1]) for row in rows) == sorted(
        (name, "Present", "ext4", each["path"]) for name, each in listed.items())
    text = orlop.cli("df").stdout
    assert text.count("= Available") == 3 and all(each["path"] in text for each in listed.values())


def test_each_pool_has_its_own_conditions(apart):
    driver, disks = apart
    orlop = driver.orlop

    def reasons(kind):
        return {name: list(pool_conditions(orlop, name, kind)) for name in disks}

    filler = take_space(disks["big"] / "filler", free_bytes(disks["big"]) - 50 * MIB)
    assert "big" in wait_condition(orlop, "big", "BelowReserve", "Space")
    assert reasons("Space") == {"default": ["AboveReserve"], "big": ["BelowReserve"],
                                "plain": ["AboveReserve"]}
    assert samples(orlop, "orlop_condition", type="Space", level="problem", pool="big") == [1]
    assert len(samples(orlop, "orlop_condition", type="Space", level="ok")) == 2
    series = [line.rsplit(" ", 1)[0] for line in orlop.cli("metrics").stdout.splitlines()
              if not line.startswith("#")]
    assert len(series) == len(set(series))
    with refused("RESOURCE_EXHAUSTED"):
        driver.create(parameters=in_pool("big"))
    volume = filled_volume(driver, "plain")
    filler.unlink()
    wait_condition(orlop, "big", "AboveReserve", "Space", "ok")

    damaged = filled_volume(driver, "big")
    (disks["big"] / "pool/volumes" / damaged / "record.json").write_text("{")
    orlop.restart()
    assert f"{disks['big']}/pool/volumes/{damaged}" in wait_condition(orlop, "big", "Damaged",
                                                                      "Store")
    assert reasons("Store") == {"default": [], "big": ["Damaged"], "plain": []}

    run("mount", "-o", "remount,ro", disks["plain"])
    assert str(disks["plain"]) in wait_condition(orlop, "plain", "ReadOnly", "Disk")
    assert reasons("Disk") == {"default": [], "big": [], "plain": ["ReadOnly"]}
    assert read(driver, volume) == read(driver, filled_volume(driver, "default")) == b"precious"


def test_limits_hold_in_the_pool_that_can_enforce_them(make_driver, make_filesystem):
    strict = make_disk(make_filesystem, "btrfs-quota", 256)
    driver = make_driver(settings(strict=strict / "pool"),
                         state_dir=make_disk(make_filesystem, "ext4", 64) / "state")
    assert {name: (each["filesystem"], each["limitsEnforced"])
            for name, each in pools(driver.orlop).items()} == {
        "default": ("ext4", False), "strict": ("btrfs", True)}
    wait_condition(driver.orlop, "strict", "Enforced", "Limits", "ok")
    assert "pool" in wait_condition(driver.orlop, "default", "NotEnforced", "Limits", "notice")
    filled_volume(driver, "default", bytes(8 * MIB), 4 * MIB)
    with pytest.raises(OSError, match="quota"):
        filled_volume(driver, "strict", os.urandom(8 * MIB), 4 * MIB)


@pytest.fixture
def make_shared(make_driver, make_filesystem):
    """A driver whose pools `default`, `a` and `b` lie on one filesystem."""
    def make(layout="directories", **config):
        disk = make_disk(make_filesystem, "btrfs" if layout == "subvolumes" else "ext4", 384)
        for name in ("a", "b"):
            if layout == "subvolumes":
                run("btrfs", "subvolume", "create", disk / name)
            elif layout == "bind mounts":
                for path in (disk / name, disk / f"{name}-source"):
                    path.mkdir()
                run("mount", "--bind", disk / f"{name}-source", disk / name)
        return make_driver(config | settings(a={"path": disk / "a", "reserve": "40Mi"},
                                             b=disk / "b"), state_dir=disk / "state")

    return make


@pytest.mark.parametrize("layout", ["directories", "bind mounts", "subvolumes"])
def test_pools_on_one_filesystem_promise_no_byte_twice(make_shared, layout):
    driver = make_shared(layout)
    orlop, names = driver.orlop, ("default", "a", "b")
    assert {each["space"]["reserveBytes"] for each in pools(orlop).values()} == {40 * MIB}
    size = available(orlop, "b") * 2 // 7 // MIB * MIB

    def attempt(name):
        try:
            return driver.create(size=size, parameters=in_pool(name))
        except CsiError as error:
            assert error.code == "RESOURCE_EXHAUSTED"
            return None

    with ThreadPoolExecutor(12) as threads:
        granted = list(filter(None, threads.map(attempt, names * 4)))
    assert len(granted) == 3
    for _ in range(2):
        for name in names:
            assert available(orlop, name) == pytest.approx(size // 2, abs=4 * MIB)
            assert attempt(name) is None
        orlop.restart()
    driver.DeleteVolume(volume_id=granted[0])
    assert attempt("b")


def test_no_work_in_one_pool_takes_what_is_owed_in_another(make_shared):
    driver = make_shared()
    small = filled_volume(driver, "b", os.urandom(24 * MIB), 25 * MIB)
    driver.orlop.cli("df")
    owed = driver.create(size=available(driver.orlop, "a") - 12 * MIB, parameters=in_pool("a"))
    work = [lambda: driver.snapshot(small),
            lambda: driver.create(size=25 * MIB, parameters=in_pool("b"), from_volume=small),
            lambda: driver.create(size=24 * MIB, parameters=in_pool("b", type="image")),
            lambda: driver.ControllerExpandVolume(
                volume_id=small, capacity_range={"required_bytes": 50 * MIB})]
    for each in work:
        with refused("RESOURCE_EXHAUSTED"):
            each()
    driver.DeleteVolume(volume_id=owed)
    for each in work:
        each()


def test_deleted_data_of_one_pool_gives_way_to_another(make_shared):
    driver = make_shared()
    orlop = driver.orlop
    empty = available(orlop, "b")
    old = filled_volume(driver, "a", bytes(60 * MIB), 61 * MIB, claim="old")
    driver.DeleteVolume(volume_id=old)
    wait_for("it to count as available", lambda: available(orlop, "b") > empty - 2 * MIB)
    with refused("RESOURCE_EXHAUSTED"):
        driver.create(size=empty + 8 * MIB, parameters=in_pool("b"))
    driver.create(size=empty - 80 * MIB, parameters=in_pool("b"))
    assert places(orlop, "volume", "--deleted") == {old: "a"}

    driver.create(size=70 * MIB, parameters=in_pool("b"))
    assert kept_ids(orlop) == [] and free_bytes(orlop.state_dir) > empty + 38 * MIB
    assert samples(orlop, "orlop_kept_items_given_up_total") == [1]


def test_deleted_data_on_another_filesystem_does_not(apart):
    driver, _ = apart
    old = filled_volume(driver, "big", bytes(30 * MIB), 31 * MIB, claim="old")
    driver.DeleteVolume(volume_id=old)
    room = available(driver.orlop, "plain")
    with refused("RESOURCE_EXHAUSTED"):
        driver.create(size=room + 8 * MIB, parameters=in_pool("plain"))
    driver.create(size=room - MIB, parameters=in_pool("plain"))
    assert kept_ids(driver.orlop) == [old]


def test_overcommit_and_keep_deleted_hold_in_every_pool(make_shared):
    driver = make_shared(overcommit=True, keepDeleted="0")
    for name in ("a", "b"):
        driver.DeleteVolume(volume_id=filled_volume(driver, name, size=1 << 40, claim=name))
    assert places(driver.orlop) == {} and kept_ids(driver.orlop) == []
