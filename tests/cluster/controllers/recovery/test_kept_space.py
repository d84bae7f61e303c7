"""The space of kept items counts as available, and they give way when it is needed."""

import copy
import os

import pytest

from harness import objects
from harness.health import samples
from harness.objects import name_of
from harness.stores import MIB, free_bytes, make_disk
from harness.undo import delete_claim, delete_snapshot, kept, kept_ids, undelete
from harness.wait import stays_true, wait_for

pytestmark = pytest.mark.root

RESERVE = 60 * MIB


@pytest.fixture
def make_small(make_node, make_filesystem):
    def make(kind="ext4", size_mib=512):
        disk = make_disk(make_filesystem, kind, size_mib)
        return make_node(state_dir=disk / "state", config={"reserve": str(RESERVE)})

    return make


def write(node, pv, mib, name="file"):
    with node.mounted(pv) as directory, open(directory / name, "wb") as file:
        for _ in range(mib):
            file.write(os.urandom(MIB))
        os.fsync(file.fileno())


def deleted_claim(node, name, mib, **options):
    pv = node.bound_claim(name, size=f"{mib + 1}Mi", **options)
    write(node, pv, mib)
    delete_claim(node.api, name)
    return name_of(pv)


def store(node):
    return node.orlop.cli_json("df")["store"]


def take_from_the_host(node, size):
    with open(node.orlop.state_dir.parent / objects.unique_name("filler"), "wb") as file:
        os.posix_fallocate(file.fileno(), 0, size)


@pytest.mark.parametrize("kind, storage_class", [
    ("ext4", "orlop"), ("ext4", "orlop-image"), ("xfs", "orlop"), ("btrfs", "orlop")])
def test_a_claim_gets_all_that_is_available(api, make_small, kind, storage_class):
    node = make_small(kind)
    empty = store(node)["availableBytes"]
    for number in range(3):
        deleted_claim(node, f"old-{number}", empty // MIB // 4)
    figures = store(node)
    assert figures["keptBytes"] > 0.7 * empty and figures["availableBytes"] > 0.97 * empty
    assert figures["availableBytes"] == (figures["freeBytes"] + figures["keptBytes"]
                                         - figures["reserveBytes"] - figures["owedBytes"])
    assert "+ Deleted" in node.orlop.cli("df").stdout and node.orlop.healthy()

    mib = figures["availableBytes"] * (98 if storage_class == "orlop" else 80) // 100 // MIB
    pv = node.bound_claim("new", size=f"{mib}Mi", storage_class=storage_class)
    assert not kept(node.orlop)
    write(node, pv, mib - 1)
    assert free_bytes(node.orlop.state_dir) >= RESERVE
    assert samples(node.orlop, "orlop_kept_items_given_up_total") == [3]


def test_a_claim_that_cannot_fit_costs_no_kept_item(api, make_small):
    node = make_small()
    old = deleted_claim(node, "old", 100)
    too_large = store(node)["availableBytes"] + 8 * MIB
    claim = api.create(objects.claim("new", size=str(too_large), node=node.name))
    api.wait_event(claim, "ProvisioningFailed")
    assert kept_ids(node.orlop) == [old]


def test_the_oldest_of_the_namespace_that_keeps_most_goes_first(control_plane, make_small):
    node = make_small()
    modest = deleted_claim(node, "modest", 50)
    other = copy.copy(node)
    other.api = control_plane.new_namespace()
    _, *newer = [deleted_claim(other, f"greedy-{number}", 40) for number in range(3)]
    figures = store(node)
    take_from_the_host(node, figures["availableBytes"] - figures["keptBytes"] + 20 * MIB)
    wait_for("one to give way", lambda: kept_ids(node.orlop) == [modest, *newer])
    node.orlop.wait_healthy()
    assert kept_ids(node.orlop) == [modest, *newer] and free_bytes(node.orlop.state_dir) >= RESERVE


def test_a_pod_that_writes_what_it_was_promised_costs_no_kept_item(api, make_small):
    node = make_small()
    old = deleted_claim(node, "old", 100)
    figures = store(node)
    mib = (figures["availableBytes"] - figures["keptBytes"]) // MIB - 8
    pv = node.bound_claim("new", size=f"{mib}Mi")
    # Nothing tells Orlop of this write, so it counts as both used and owed.
    with open(node.orlop.state_dir / "volumes" / name_of(pv) / "data" / "file", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, (mib - 1) * MIB)
    stays_true("it is kept", lambda: kept_ids(node.orlop) == [old], 12, 1)


@pytest.mark.parametrize("kind, storage_class", [("ext4", "orlop"), ("xfs", "orlop-image")])
def test_a_snapshot_gets_its_space_too(api, make_small, kind, storage_class):
    node = make_small(kind)
    write(node, node.bound_claim("data", size="101Mi", storage_class=storage_class), 100)
    deleted_claim(node, "old", store(node)["availableBytes"] // MIB - 30)
    assert len(kept(node.orlop)) == 1
    snapshot = node.ready_snapshot("first", "data")
    assert not kept(node.orlop) and not api.events(snapshot, "SnapshotCreationFailed")


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_what_a_kept_snapshot_shares_does_not_count(api, make_small, kind):
    node = make_small(kind)
    write(node, node.bound_claim("data", size="41Mi"), 40)
    for name in ("first", "second"):
        node.ready_snapshot(name, "data")
    delete_snapshot(api, "first")
    assert store(node)["keptBytes"] < MIB
    delete_snapshot(api, "second")
    delete_claim(api, "data")
    copies = 2 if kind == "ext4" else 1
    assert 40 * copies <= store(node)["keptBytes"] // MIB <= 40 * copies + 1


def test_kept_items_give_way_when_inodes_run_short(api, make_small):
    node = make_small(size_mib=128)
    pv = node.bound_claim("old")
    with node.mounted(pv) as directory:
        status = os.statvfs(directory)
        for number in range(status.f_favail - status.f_files // 20):
            (directory / str(number)).touch()
    delete_claim(api, "old")
    node.orlop.wait_log("short of inodes")
    wait_for("inodes to be free", lambda: os.statvfs(node.orlop.state_dir).f_favail
             > status.f_files // 2)


def bystander(node, control_plane, mib):
    """A deleted volume of another namespace."""
    neighbour = copy.copy(node)
    neighbour.api = control_plane.new_namespace()
    return deleted_claim(neighbour, "bystander", mib)


def test_an_undelete_does_not_push_out_other_deleted_data_unasked(api, control_plane, make_small):
    node = make_small()
    other = bystander(node, control_plane, 100)
    logs = node.bound_claim("logs", size="200Mi")
    write(node, logs, 5)
    delete_claim(api, "logs")
    take_from_the_host(node, store(node)["availableBytes"] - 250 * MIB)

    refused = undelete(node, name_of(logs), check=False)
    assert refused.returncode == 1 and "--erase-others" in refused.stderr
    assert kept_ids(node.orlop) == [other, name_of(logs)]
    undelete(node, name_of(logs), "--erase-others")
    wait_for("the other to give way", lambda: not kept(node.orlop))


def test_the_snapshot_that_an_overwrite_has_made_large_gives_way_alone(
        api, control_plane, make_small):
    node = make_small("xfs")
    other = bystander(node, control_plane, 10)
    pv = node.bound_claim("data", size="101Mi")
    write(node, pv, 100)
    node.ready_snapshot("first", "data")
    delete_snapshot(api, "first")
    figures = store(node)
    take_from_the_host(node, figures["availableBytes"] - figures["keptBytes"] - 80 * MIB)
    with open(node.orlop.state_dir / "volumes" / name_of(pv) / "data/file", "r+b") as file:
        file.write(os.urandom(100 * MIB))
        os.fsync(file.fileno())
    wait_for("the snapshot to give way", lambda: not kept(node.orlop, "snapshot"))
    assert kept_ids(node.orlop) == [other]


def test_below_the_reserve_what_a_pod_wrote_does_not_count_twice(make_small):
    node = make_small()
    old = [deleted_claim(node, f"old-{number}", 20) for number in range(3)]
    pv = node.bound_claim("live", size="150Mi")
    store(node)
    with open(node.orlop.state_dir / "volumes" / name_of(pv) / "data/file", "wb") as file:
        os.posix_fallocate(file.fileno(), 0, 149 * MIB)
    take_from_the_host(node, free_bytes(node.orlop.state_dir) - RESERVE + 2 * MIB)
    wait_for("one to give way", lambda: len(kept(node.orlop)) < 3)
    stays_true("the others are kept", lambda: kept_ids(node.orlop) == old[1:], 2)


def test_a_lack_of_inodes_erases_only_what_frees_many(api, control_plane, make_small):
    node = make_small(size_mib=128)
    other = bystander(node, control_plane, 10)
    inodes = os.statvfs(node.orlop.state_dir).f_files
    with node.mounted(node.bound_claim("many", size="8Mi")) as directory:
        for number in range(inodes * 2 // 100):
            (directory / str(number)).touch()
    delete_claim(api, "many")
    for number in range(os.statvfs(node.orlop.state_dir).f_favail - inodes * 6 // 100):
        (node.orlop.state_dir.parent / str(number)).touch()
    wait_for("one to give way", lambda: len(kept(node.orlop)) < 2)
    stays_true("the other is kept", lambda: kept_ids(node.orlop) == [other], 2)


def test_blocks_that_a_copy_of_a_copy_shares_are_not_available(api, make_small):
    node = make_small("xfs")
    write(node, node.bound_claim("data", size="101Mi"), 100)
    node.ready_snapshot("first", "data")
    node.bound_claim("restored", size="101Mi", from_snapshot="first")
    delete_snapshot(api, "first")
    node.orlop.cli("snapshot", "delete", "--deleted", f"{api.namespace}/first", "--yes")
    delete_claim(api, "data")
    assert kept(node.orlop) and store(node)["keptBytes"] < MIB


def test_a_rollback_offers_no_undo_that_the_disk_cannot_keep(api, make_small):
    node = make_small()
    pv = node.bound_claim("data", size="81Mi")
    node.ready_snapshot("first", "data")
    write(node, pv, 80)

    def question():
        store(node)
        return node.orlop.cli("volume", "rollback", name_of(pv), f"{api.namespace}/first",
                              check=False).stderr

    assert "--undo brings it back" in question()
    take_from_the_host(node, store(node)["availableBytes"] - 70 * MIB)
    assert "Do not count on --undo" in question()
