"""A crowded disk: what is pruned for space and what is not, and what `status` and `df` say."""

import os
import re
import subprocess

import pytest

from harness import objects
from harness.objects import name_of
from harness.paths import orlop_binary
from harness.schedules import annotate, plant, series
from harness.storage_node import CLAIM
from harness.stores import MIB, free_bytes, make_disk, wait_swept
from harness.wait import stays_true, wait_for

RESERVE = 40 * MIB


@pytest.fixture
def make_crowded(make_node, make_filesystem):
    def make(kind="ext4", size_mib=400, reserve=RESERVE):
        disk = make_disk(make_filesystem, kind, size_mib)
        return make_node(state_dir=disk / "state", config={"reserve": str(reserve)})

    return make


def data_of(node, pv):
    return node.orlop.state_dir / "volumes" / name_of(pv) / "data"


def write(path, mib):
    """Replaces the file, as most programs do, so that it shares no block with its snapshots."""
    path.unlink(missing_ok=True)
    with open(path, "wb") as file:
        file.write(os.urandom(int(mib * MIB)))
        os.fsync(file.fileno())


def crowd(node, leave):
    """A file of the host's leaves that many bytes available, or short if that is negative."""
    store = node.orlop.cli_json("df")["store"]
    with open(node.orlop.state_dir.parent / objects.unique_name("filler"), "wb") as file:
        os.posix_fallocate(file.fileno(), 0, store["availableBytes"] - leave)


def history(node, count, mib, size="30Mi"):
    """A claim with that many scheduled snapshots, each of other data, and changed once more."""
    pv = node.bound_claim("data", size=size)
    for sequence in range(1, count + 1):
        write(data_of(node, pv) / "file", mib)
        plant(node.api, "data", f"2001-01-0{sequence}T00:00:00Z", sequence)
    write(data_of(node, pv) / "file", mib)
    return pv


def assert_keeps(node, sequences, seconds=5):
    node.api.wait_event(node.api.get(CLAIM, "data"), "SnapshotScheduleOverdue")
    stays_true("the history stays", lambda: series(node.api) == sequences, seconds)


@pytest.mark.parametrize("kind, mib, seconds", [("ext4", 0.02, 5), ("ext4", 10, 5), ("xfs", 5, 13)])
def test_another_file_past_the_reserve_costs_no_snapshot(api, make_crowded, kind, mib, seconds):
    node = make_crowded(kind)
    history(node, 7, mib)
    crowd(node, -2 * MIB)
    annotate(api, "data", interval="366d", keep_min="1")
    assert_keeps(node, [1, 2, 3, 4, 5, 6, 7], seconds)


def test_it_prunes_just_what_its_own_next_snapshot_needs(api, make_crowded):
    node = make_crowded()
    pv = history(node, 5, 8)
    write(data_of(node, pv) / "file", 20)
    crowd(node, 6 * MIB)
    claim = annotate(api, "data", interval="366d", keep="6", keep_min="1")
    api.wait_event(claim, "SnapshotPrunedForSpace")
    wait_for("the new one", lambda: 6 in series(api))
    assert series(api) == [3, 4, 5, 6]


def test_nothing_is_pruned_unless_that_closes_the_gap_above_keep_min(api, make_crowded):
    node = make_crowded()
    pv = history(node, 5, 8)
    write(data_of(node, pv) / "file", 28)
    crowd(node, 6 * MIB)
    annotate(api, "data", interval="366d", keep="6")
    assert_keeps(node, [1, 2, 3, 4, 5])
    annotate(api, "data", keep_min="2")
    wait_for("the new one", lambda: series(api) == [4, 5, 6])


def test_snapshots_that_share_their_files_with_a_kept_one_are_not_pruned(api, make_crowded):
    node = make_crowded()
    pv = node.bound_claim("data", size="40Mi")
    write(data_of(node, pv) / "file", 10)
    node.ready_snapshot("manual", "data")
    for sequence in (1, 2, 3):
        plant(api, "data", f"2001-01-0{sequence}T00:00:00Z", sequence)
    write(data_of(node, pv) / "file", 10)
    crowd(node, 6 * MIB)
    annotate(api, "data", interval="366d", keep_min="1")
    assert_keeps(node, [1, 2, 3])


def test_work_books_what_it_writes(api, make_crowded, cleanup):
    node = make_crowded(size_mib=512)
    big = node.bound_claim("big", size="110Mi")
    write(data_of(node, big) / "file", 105)
    node.ready_snapshot("first", "big")
    history(node, 5, 1)
    crowd(node, 91 * MIB)

    export = cleanup.enter_context(subprocess.Popen(
        [orlop_binary(), "volume", "export", name_of(big), "--socket", node.orlop.socket],
        stdout=subprocess.PIPE))
    assert export.stdout.read(1)
    assert node.orlop.status()["space"]["availableBytes"] > 90 * MIB
    annotate(api, "data", interval="366d", keep="6")
    wait_for("the other claim's snapshot", lambda: series(api) == [1, 2, 3, 4, 5, 6])
    node.ready_snapshot("second", "big")
    export.communicate()
    assert export.returncode == 0


def test_rollback_and_export_may_use_a_quarter_of_the_reserve(api, make_crowded, tmp_path):
    node = make_crowded()
    for name, mib in (("small", 7), ("large", 12)):
        pv = node.bound_claim(name)
        write(data_of(node, pv) / "file", mib)
        node.ready_snapshot(name, name)
        write(data_of(node, pv) / "file", mib)
    filler = node.orlop.state_dir.parent / "filler"
    with open(filler, "wb") as file:
        os.posix_fallocate(file.fileno(), 0, free_bytes(filler) - RESERVE + MIB)

    def roll_back(name):
        wait_swept(node.orlop)
        both = f"{api.namespace}/{name}"
        return node.orlop.cli("volume", "rollback", both, both, "--yes", check=False)

    with node.mounted(node.pv_of("small")):
        node.orlop.cli("volume", "export", f"{api.namespace}/small", "-o", tmp_path / "small.tgz")
    assert roll_back("small").returncode == 0
    refused = roll_back("large")
    assert refused.returncode == 1 and "space" in refused.stderr


@pytest.mark.parametrize("kind", ["xfs", "btrfs"])
def test_snapshots_that_hold_promised_space_are_named_in_time(api, make_crowded, kind):
    node = make_crowded(kind, 512, reserve=MIB)
    size = node.orlop.cli_json("df")["store"]["availableBytes"] // MIB * 45 // 100
    pv, _ = (node.bound_claim(name, size=f"{size}Mi") for name in ("data", "other"))
    write(data_of(node, pv) / "file", size * 0.7)
    node.orlop.cli("df")
    node.ready_snapshot("holder", "data")
    assert node.wait_condition("Space", "SnapshotsMayFillIt")["level"] == "notice"
    write(data_of(node, pv) / "file", size * 0.7)
    wait_for("the holder's name", lambda: (
        f"{api.namespace}/holder" in node.wait_problem("Space", "PromisesAtRisk")))


def test_a_shortage_points_at_the_oldest_of_snapshots_that_share_their_data(api, make_crowded):
    node = make_crowded()
    write(data_of(node, node.bound_claim("data", size="30Mi")) / "file", 8)
    for name in ("first", "second", "third"):
        node.ready_snapshot(name, "data")
    crowd(node, -RESERVE)
    ns = api.namespace
    wait_for("the oldest to be named", lambda: re.search(
        rf"those of {ns}/data \([\d.]+ MiB, oldest first: {ns}/first, {ns}/second and 1 more\)",
        node.wait_problem("Space", "BelowReserve")))


def test_a_claim_that_overdraws_gives_up_its_own_history(api, make_crowded):
    node = make_crowded("xfs")
    pv = history(node, 3, 20)
    crowd(node, 10 * MIB)
    annotate(api, "data", interval="366d", keep="4")
    wait_for("the fourth", lambda: series(api) == [1, 2, 3, 4])
    write(data_of(node, pv) / "file", 20)
    annotate(api, "data", keep="5")
    wait_for("the oldest to go", lambda: series(api) == [2, 3, 4])
    node.orlop.wait_healthy()
    assert series(api) == [2, 3, 4]


def test_writing_what_was_promised_raises_no_alarm_and_no_room_does(api, make_crowded):
    node = make_crowded()
    pv = node.bound_claim("data", size="100Mi")
    crowd(node, 5 * MIB)
    write(data_of(node, pv) / "file", 50)
    assert node.orlop.healthy()
    crowd(node, -MIB)
    assert "orlop df" in node.wait_problem("Space", "PromisesAtRisk")


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_df_tells_what_only_snapshots_hold_and_adds_up(api, make_crowded, kind):
    node = make_crowded(kind, 512)
    pv = node.bound_claim("data", size="64Mi")
    write(data_of(node, pv) / "steady", 16)
    for name in ("first", "second"):
        write(data_of(node, pv) / "busy", 8)
        node.ready_snapshot(name, "data")

    result = node.orlop.cli_json("df")
    volume, = result["volumes"]
    held = {each["name"]: round(each["heldBytes"] / MIB) for each in volume["snapshots"]}
    assert held == {"first": 8, "second": 24 if kind == "ext4" else 0}
    assert round(volume["usedBytes"] / MIB) == 24
    assert volume["usedBytes"] + volume["owedBytes"] == volume["bytes"] == 64 * MIB
    store = result["store"]
    assert store["snapshotOnlyBytes"] == volume["snapshotOnlyBytes"]
    assert store["owedBytes"] == volume["owedBytes"]
    assert store["totalBytes"] - store["usedBytes"] == store["freeBytes"] == (
        store["reserveBytes"] + store["owedBytes"] + store["availableBytes"])
    assert f"{api.namespace}/data" in node.orlop.cli("df").stdout
