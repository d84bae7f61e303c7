"""Claims, snapshots and groups in several pools, one of which may be absent."""

import time

import pytest

from harness import objects
from harness.groups import APP, GROUP, GROUP_CONTENT, members, ready_group, wait_ready
from harness.groups import content_name as group_content_name
from harness.health import conditions
from harness.objects import name_of
from harness.pools import (Disk, claim_in, configure, fingerprint, places, pool_class, pool_of,
                           settings, text_of, wait_state)
from harness.recovery import RECOVERY, adopt, lose, wait_held
from harness.schedules import annotate, plant, series
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT, content_name
from harness.stores import make_disk
from harness.undo import delete_claim, delete_snapshot, undelete
from harness.wait import stays_true, wait_for

pytestmark = pytest.mark.root

DAEMON = "system:serviceaccount:kube-system:orlop"


@pytest.fixture
def disk(make_filesystem):
    return Disk(make_disk(make_filesystem, "ext4", 256))


@pytest.fixture
def node(disk, make_node):
    return make_node(config=settings(big=disk.path))


def pull(node, disk):
    disk.fail()
    wait_state(node.orlop, "big", "Absent")


def is_pending(api, claim):
    found = api.get(CLAIM, claim)
    return found["status"]["phase"] == "Pending" and not api.find(
        PV, "pvc-" + found["metadata"]["uid"])


@pytest.mark.parametrize("loss", ["pulled", "dropped"])
def test_what_is_deleted_meanwhile_waits_for_the_pool(api, node, disk, loss):
    orlop = node.orlop
    volumes = {name: claim_in(node, "big", name, labels=APP if name == "wal" else {})
               for name in ("deleted", "stays", "wal")}
    claim_in(node, "default", "data", labels=APP)
    snapshot = node.ready_snapshot("deleted", "stays")
    node.ready_snapshot("stays", "stays")
    group = ready_group(api, "both")
    snapshots = places(orlop, "snapshot")
    pull(node, disk) if loss == "pulled" else configure(orlop)

    for kind, name in ((CLAIM, "deleted"), (SNAPSHOT, "deleted"), (GROUP, "both")):
        api.delete(kind, name)
    api.patch(CLAIM, "stays", {"spec": {"resources": {"requests": {"storage": "32Mi"}}}})
    api.create(objects.snapshot("new", "stays"))
    api.create(objects.group_snapshot("new", APP))
    api.create(objects.claim("restored", from_snapshot="stays", node=node.name))
    api.wait(PV, volumes["deleted"], "be released", lambda pv: pv["status"]["phase"] == "Released")
    for _ in range(2):
        # The other pool goes through all of it meanwhile.
        claim_in(node, "default", "witness")
        node.ready_snapshot("witness", "witness")
        delete_snapshot(api, "witness")
        delete_claim(api, "witness")
        assert api.find(PV, volumes["deleted"]) and api.find(CONTENT, content_name(snapshot))
        assert api.find(GROUP_CONTENT, group_content_name(group))
        assert is_pending(api, "restored") and api.get(SNAPSHOT, "stays")["status"]["readyToUse"]
        for kind in (SNAPSHOT, GROUP):
            assert not api.get(kind, "new").get("status", {}).get("readyToUse")
        assert not {"VolumeMissing", "SnapshotMissing"} & set(conditions(orlop, "Claims"))
        assert places(orlop, "snapshot").keys() <= snapshots.keys()
        orlop.restart()

    # Nobody asks for the status from here on, so the daemon has to notice by itself.
    disk.put_back() if loss == "pulled" else configure(orlop, big=disk.path)
    for kind, name in ((PV, volumes["deleted"]), (CONTENT, content_name(snapshot)),
                       (GROUP, "both")):
        api.wait_gone(kind, name)
    api.wait_ready_to_use("new")
    assert sorted(members(api, wait_ready(api, "new"))) == ["data", "wal"]
    api.wait(CLAIM, "stays", "grow", lambda claim: claim["status"]["capacity"]["storage"] == "32Mi")
    assert text_of(node, "restored") == "stays"
    assert places(orlop, "volume", "--deleted")[volumes["deleted"]] == "big"
    assert len(snapshots.keys() & places(orlop, "snapshot", "--deleted").keys()) == 3
    orlop.wait_healthy()


def test_a_new_claim_with_the_name_of_one_of_its_claims_waits(api, node, disk, make_node):
    old = {name: claim_in(node, "big", name) for name in ("waits", "moves-on", "elsewhere")}
    neighbour = make_node()
    pull(node, disk)
    node.orlop.stop()
    for name, volume in old.items():
        api.purge(PV, volume)
        api.purge(CLAIM, name)
    node.orlop.start()
    waiting = [api.create(objects.claim(name, node=node.name)) for name in ("waits", "moves-on")]
    for claim in waiting:
        wait_for("an event that names the pool", lambda: [
            event for event in api.events(claim) if "big" in event["message"]])
    api.create(objects.claim("elsewhere", node=neighbour.name))
    result = adopt(node, f"{api.namespace}/waits", check=False)
    assert result.returncode == 1 and "big" in result.stdout + result.stderr

    api.patch(CLAIM, "moves-on", {"metadata": {"annotations": {RECOVERY: "start-empty"}}})
    assert pool_of(node, "moves-on") == "default"
    neighbour.bound_claim("witness")
    assert is_pending(api, "waits") and is_pending(api, "elsewhere")

    disk.put_back()
    wait_state(node.orlop, "big", "Present")
    wait_held(api, waiting[0])
    adopt(node, old["waits"])
    assert text_of(node, "waits") == "waits"
    assert (disk.path / "volumes" / old["moves-on"] / "data/file").read_text() == "moves-on"
    assert "VolumeReplaced" not in conditions(node.orlop, "Recovery")


def test_a_claim_that_is_deleted_and_made_again_meanwhile_waits_too(api, node, disk):
    old = claim_in(node, "big", "data")
    pull(node, disk)
    api.delete(CLAIM, "data")
    api.wait_gone(CLAIM, "data")
    api.create(objects.claim("data", node=node.name))
    api.create(objects.claim("new", pool_class(api, "big", "Immediate")))
    node.bound_claim("witness")
    stays_true("both wait", lambda: is_pending(api, "data") and is_pending(api, "new"), 0.5)
    disk.put_back()
    wait_state(node.orlop, "big", "Present")
    assert (pool_of(node, "data"), pool_of(node, "new")) == ("default", "big")
    api.wait_gone(PV, old)
    assert places(node.orlop, "volume", "--deleted") == {old: "big"}


def test_a_schedule_takes_nothing_and_deletes_nothing_meanwhile(api, node, disk):
    def snapshots_of(claim):
        return sorted(name_of(each) for each in api.list(SNAPSHOT)
                      if each["spec"]["source"]["persistentVolumeClaimName"] == claim)

    for claim, pool, first in (("film", "big", 1), ("witness", "default", 11)):
        claim_in(node, pool, claim)
        for day in (0, 1, 2):
            plant(api, claim, f"2001-01-0{day + 1}T00:00:00Z", first + day)
    claim_in(node, "big", "wal")
    claim_in(node, "default", "data")
    planted = snapshots_of("film")
    pull(node, disk)
    for claim in ("wal", "data"):
        annotate(api, claim, group="db")
    for claim in ("wal", "film", "witness"):
        annotate(api, claim, interval="366d", keep="1")
    wait_for("the other pool's schedule", lambda: series(api) == [1, 2, 3, 14])
    assert snapshots_of("film") == planted and list(places(node.orlop, "snapshot").values()) == [
        "default"]
    assert not any("deletionTimestamp" in api.get(SNAPSHOT, name)["metadata"] for name in planted)

    disk.put_back()
    wait_state(node.orlop, "big", "Present")
    wait_for("the schedules to catch up", lambda: (
        series(api) == [4, 14] and snapshots_of("wal") and snapshots_of("data")))


def test_after_forget_the_claims_are_missing_and_can_be_deleted(api, node, disk):
    volumes = [claim_in(node, "big", name) for name in ("deleted", "bound")]
    pull(node, disk)
    api.delete(CLAIM, "deleted")
    configure(node.orlop)
    node.orlop.cli("pool", "forget", "big", "--yes")
    api.wait_gone(PV, volumes[0])
    assert "bound" in node.wait_problem("Claims", "VolumeMissing")
    delete_claim(api, "bound")
    node.bound_claim("bound")
    node.orlop.wait_healthy()
    disk.put_back()
    assert sorted(path.name for path in (disk.path / "volumes").iterdir()) == sorted(volumes)


def test_a_group_of_several_pools_is_one_instant_and_comes_back_in_place(api, node, disk):
    orlop, homes = node.orlop, {"data": "default", "index": "big", "wal": "big"}
    volumes = {claim: claim_in(node, pool, claim, labels=APP) for claim, pool in homes.items()}
    names = members(api, ready_group(api, "all"))
    listed = orlop.cli_json("snapshot", "list")["snapshots"]
    assert {each["volumeSnapshot"]["name"]: each["pool"] for each in listed} == {
        names[claim]: pool for claim, pool in homes.items()}
    assert len({(each["sequence"], each["createdAt"], each["group"]["id"], each["group"]["size"])
                for each in listed}) == 1
    for claim in homes:
        node.write(node.pv_of(claim), "later")

    def roll_back(claim, snapshot, *flags, **options):
        return orlop.cli("volume", "rollback", f"{api.namespace}/{claim}",
                         f"{api.namespace}/{snapshot}", "--yes", *flags, **options)

    refusal = roll_back("data", "all", check=False)
    assert refusal.returncode == 1 and "--alone" in refusal.stderr
    assert {text_of(node, claim) for claim in homes} == {"later"}
    for claim in homes:
        roll_back(claim, names[claim], "--alone")
        assert text_of(node, claim) == claim
    orlop.cli("volume", "rollback", "--undo", f"{api.namespace}/wal", "--yes")
    assert text_of(node, "wal") == "later"

    api.delete(GROUP, "all")
    wait_for("its members to go", lambda: not api.list(SNAPSHOT))
    for claim in homes:
        delete_claim(api, claim)
    orlop.config["defaultPool"] = "big"
    orlop.restart().wait_healthy()
    assert places(orlop) == {}
    undelete(node, "--namespace", api.namespace)
    assert places(orlop) == {volumes[claim]: pool for claim, pool in homes.items()}
    assert places(orlop, "snapshot") == {each["id"]: each["pool"] for each in listed}
    assert [text_of(node, claim) for claim in homes] == ["data", "index", "later"]


def test_a_group_that_does_not_fit_in_one_pool_leaves_nothing_in_the_other(api, node, disk):
    claim_in(node, "default", "data", labels=APP)
    claim_in(node, "big", "wal", labels=APP, size="200Mi")
    with node.mounted(node.pv_of("wal")) as directory:
        (directory / "large").write_bytes(b"x" * (60 << 20))
    api.create(objects.group_snapshot("both", APP))
    api.wait(GROUP, "both", "fail", lambda group: "big" in group["status"]["error"]["message"])
    assert node.on_disk("snapshots") == [] == list((disk.path / "snapshots").iterdir())


def test_lost_volumes_are_adopted_in_their_pools(api, node):
    volumes = {claim_in(node, pool, pool): pool for pool in ("default", "big")}
    snapshot = node.ready_snapshot("first", "big")
    lose(node, "default", "big", snapshots=[snapshot])
    wait_held(api, api.create(objects.claim("big", node=node.name)))
    adopt(node, "--all")
    assert places(node.orlop) == volumes
    assert [text_of(node, claim) for claim in ("default", "big")] == ["default", "big"]
    api.wait_ready_to_use("first")


def test_idle_means_no_write_with_a_pool_of_each_kind(control_plane, api, disk, make_node,
                                                      make_filesystem):
    host, gone = make_disk(make_filesystem, "ext4", 400), Disk(make_filesystem("ext4", 32))
    node = make_node(config=settings(big=disk.path, gone=gone.path,
                                     fast={"path": host / "fast", "size": "300Mi"}))
    for pool in ("default", "big", "fast", "gone"):
        claim_in(node, pool, pool)
        api.wait_event(node.ready_snapshot(pool, pool), "SnapshotReady")
    gone.unmount()
    wait_state(node.orlop, "gone", "Absent")

    def everything():
        node.orlop.status()
        node.orlop.cli("metrics")
        return (control_plane.writes(DAEMON, since), node.orlop.log(),
                [fingerprint(path) for path in (node.orlop.state_dir, disk.path,
                                                host / "fast/mnt", gone.mount_point)])

    def has_settled():
        before = everything()
        time.sleep(0.5)
        return before == everything() and before

    since = control_plane.now()
    settled = wait_for("the work to end", has_settled)
    stays_true("no write", lambda: everything() == settled, 2)
