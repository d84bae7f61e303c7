"""The cluster forgets volumes and snapshots; they wait as orphans, and are adopted."""

import os
import subprocess

import pytest

from harness import objects
from harness.objects import name_of
from harness.paths import orlop_binary
from harness.recovery import LOST_CLAIMS, RECOVERY, adopt, filled, lose, results, wait_held
from harness.storage_node import CLAIM, CONTENT, PV, SNAPSHOT, StorageNode, content_name, store_of
from harness.wait import stays_true, wait_for


def test_a_claim_made_again_waits_until_its_volume_is_adopted(api, node):
    pv = filled(node)
    lose(node, "data")
    volume = node.orlop.cli_json("volume", "show", f"{api.namespace}/data")
    assert (volume["orphan"], volume["lost"]) == (True, True)
    assert node.condition("Recovery")["reason"] == "LostVolumes"

    claim = api.create(objects.claim("data", node=node.name, access="ReadWriteOncePod"))
    assert f"orlop volume adopt {api.namespace}/data" in wait_held(api, claim)
    assert node.on_disk("volumes") == [name_of(pv)]

    # With the claim in place the daemon's own minimal credentials are enough.
    assert "Adopted" in node.orlop.cli("volume", "adopt", f"{api.namespace}/data").stdout
    assert node.read(node.pv_of("data")) == "in data"
    assert results(adopt(node, name_of(pv))) == [("volume", "Unchanged")]
    api.wait("Node", node.name, "list no claim",
             lambda obj: LOST_CLAIMS not in obj["metadata"].get("annotations", {}))

    api.delete(CLAIM, "data")
    node.wait_store_empty()


def test_snapshots_come_back_with_their_volume(api, node):
    pv = filled(node)
    snapshots = [node.ready_snapshot(name, "data") for name in ("first", "taken")]
    node.write(pv, "later")
    lose(node, "data", snapshots=snapshots)
    api.create(objects.snapshot("taken", content="unrelated"))

    assert results(adopt(node, name_of(pv))) == [
        ("volume", "Adopted"), ("snapshot", "Adopted"), ("snapshot", "Adopted")]
    assert node.read(node.pv_of("data")) == "later"
    api.wait_ready_to_use("first")
    renamed, = (name_of(each) for each in api.list(SNAPSHOT) if name_of(each).startswith("taken-"))
    assert node.read(node.bound_claim("restored", from_snapshot=renamed)) == "in data"
    wait_for("commands to know the new name", lambda: (
        node.orlop.cli("snapshot", "show", f"{api.namespace}/{renamed}")))
    assert node.orlop.cli("snapshot", "show", f"{api.namespace}/taken", check=False).returncode
    assert results(adopt(node, "--all")) == []
    api.delete(SNAPSHOT, "first")
    wait_for("the snapshot to be erased", lambda: len(node.on_disk("snapshots")) == 1)


def test_orphaned_snapshots_alone(api, node):
    filled(node)
    lose(node, snapshots=[node.ready_snapshot(name, "data") for name in ("kept", "unwanted")])
    assert results(adopt(node, f"{api.namespace}/kept", kind="snapshot")) == [
        ("snapshot", "Adopted")]
    api.wait_ready_to_use("kept")
    refused = node.orlop.cli("snapshot", "delete", f"{api.namespace}/kept", "--yes", check=False)
    assert refused.returncode == 1 and "orphan" in refused.stderr
    node.orlop.cli("snapshot", "delete", f"{api.namespace}/unwanted", "--yes")
    assert len(node.on_disk("snapshots")) == 1


def test_a_saved_content_is_replaced_and_erases_nothing(api, node):
    filled(node)
    snapshot = node.ready_snapshot("first", "data")
    saved = api.get(CONTENT, content_name(snapshot))
    lose(node, snapshots=[snapshot])
    api.create({**saved, "metadata": {"name": name_of(saved)}})
    api.wait(CONTENT, name_of(saved), "be ready", lambda obj: obj["status"]["readyToUse"])
    assert results(adopt(node, "--all")) == [("snapshot", "Adopted")]
    assert api.find(CONTENT, name_of(saved)) is None
    api.wait_ready_to_use("first")
    assert node.read(node.bound_claim("restored", from_snapshot="first")) == "in data"


def test_an_orphan_that_is_being_exported_is_not_queued_for_deletion(api, node, cleanup):
    pv = name_of(node.bound_claim("data"))
    (node.orlop.state_dir / "volumes" / pv / "data/file").write_bytes(os.urandom(4 << 20))
    snapshot = node.ready_snapshot("first", "data")
    lose(node, snapshots=[snapshot])
    name = f"{api.namespace}/first"
    export = cleanup.enter_context(subprocess.Popen(
        [orlop_binary(), "snapshot", "export", name, "--socket", node.orlop.socket],
        stdout=subprocess.PIPE))
    assert export.stdout.read(1)
    refused = node.orlop.cli("snapshot", "delete", name, "--yes", check=False)
    assert refused.returncode == 1 and "being read" in refused.stderr
    export.communicate()
    assert node.orlop.status()["work"] == [] and len(node.on_disk("snapshots")) == 1


def test_automatic_adoption_grows_the_volume_and_minds_its_mode(api, make_node):
    node = make_node(config={"autoAdopt": True})
    pv = filled(node)
    filled(node, "raw")
    lose(node, "data", "raw")
    api.create(objects.claim("data", size="24Mi"))
    adopted = node.pv_of("data")
    assert (name_of(adopted), adopted["spec"]["capacity"]) == (name_of(pv), {"storage": "24Mi"})
    assert node.read(adopted) == "in data"
    assert "volumeMode Filesystem" in wait_held(api, api.create(objects.claim("raw", mode="Block")))


def test_automatic_adoption_leaves_a_deliberate_restore_to_a_person(api, make_node):
    node = make_node(config={"autoAdopt": True})
    pv = filled(node)
    node.ready_snapshot("first", "data")
    node.write(pv, "later")
    lose(node, "data")
    wait_held(api, api.create(objects.claim("data", node=node.name, from_snapshot="first")))
    api.patch(CLAIM, "data", {"metadata": {"annotations": {RECOVERY: "start-empty"}}})
    assert node.read(node.pv_of("data")) == "in data"


def test_what_was_set_to_retain_is_adopted_as_retain(api, node):
    names = ("by-command", "by-annotation")
    for name in names:
        api.patch(PV, name_of(node.bound_claim(name)),
                  {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    snapshot = node.ready_snapshot("first", names[0])
    api.patch(CONTENT, content_name(snapshot), {"spec": {"deletionPolicy": "Retain"}})
    wait_for("the policies to be noted", lambda: all(
        "retained" in record.read_text()
        for record in node.orlop.state_dir.glob("*/*/record.json")))
    lose(node, *names, snapshots=[snapshot])

    adopt(node, f"{api.namespace}/{names[0]}")
    api.create(objects.claim(names[1], annotations={RECOVERY: "adopt"}))
    for name in names:
        assert node.pv_of(name)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    content = api.wait_ready_to_use("first")["status"]["boundVolumeSnapshotContentName"]
    assert api.get(CONTENT, content)["spec"]["deletionPolicy"] == "Retain"


def test_adopting_for_a_claim_that_asks_for_more(api, node):
    filled(node)
    lose(node, "data")
    api.create(objects.claim("data", size="24Mi"))
    assert results(adopt(node, "--all")) == [("volume", "Adopted")]
    assert node.read(node.pv_of("data")) == "in data"


def test_starting_empty_keeps_the_old_data(api, node):
    old, unwanted = (name_of(filled(node, claim)) for claim in ("data", "unwanted"))
    lose(node, "data", "unwanted")
    wait_held(api, api.create(objects.claim("data", node=node.name)))
    api.patch(CLAIM, "data", {"metadata": {"annotations": {RECOVERY: "start-empty"}}})
    new = name_of(node.pv_of("data"))
    assert new != old
    wait_for("the old volume to be released",
             lambda: not node.orlop.cli_json("volume", "show", old)["lost"])

    refused = node.orlop.cli("volume", "delete", f"{api.namespace}/data", "--yes", check=False)
    assert refused.returncode == 1 and "an orphan that had the same name" in refused.stderr
    refused = adopt(node, old, check=False)
    assert refused.returncode == 1 and "--claim" in refused.stderr
    adopt(node, old, "--claim", f"{api.namespace}/earlier")
    assert node.read(node.pv_of("earlier")) == "in data"
    links = node.orlop.state_dir / "by-claim" / api.namespace
    wait_for("the links to follow", lambda: (
        (links / "earlier").resolve().parent.name, (links / "data").resolve().parent.name
    ) == (old, new))

    assert node.orlop.cli("volume", "delete", unwanted, check=False).returncode != 0
    assert node.orlop.cli("volume", "delete", new, "--yes", check=False).returncode == 1
    assert unwanted in node.on_disk("volumes")
    node.orlop.cli("volume", "delete", unwanted, "--yes")
    assert node.on_disk("volumes") == sorted([old, new])


def test_a_claim_that_was_deleted_on_purpose_is_no_loss(api, node, make_class):
    retaining = make_class(reclaim="Retain")
    old = name_of(filled(node, storage_class=retaining))
    api.delete(PV, old)
    api.delete(CLAIM, "data")
    api.wait_gone(PV, old)
    wait_for("an orphan", lambda: node.orlop.cli_json("volume", "show", old)["orphan"])
    node.orlop.restart()
    assert name_of(node.bound_claim("data", storage_class=retaining)) != old
    assert results(adopt(node, "--all")) == []


def test_a_retained_volume_that_is_bound_again_can_be_lost_again(api, node, make_class):
    pv = name_of(filled(node, storage_class=make_class(reclaim="Retain")))
    api.delete(CLAIM, "data")
    api.wait(PV, pv, "be released", lambda obj: obj["status"]["phase"] == "Released")
    adopt(node, pv, "--claim", f"{api.namespace}/second")
    wait_for("the record to follow",
             lambda: node.orlop.cli_json("volume", "show", pv)["claim"]["name"] == "second")
    lose(node, "second")
    wait_held(api, api.create(objects.claim("second", node=node.name)))


@pytest.mark.parametrize("how", ["command", "annotation"])
def test_a_saved_persistent_volume_erases_nothing_and_hides_no_loss(api, node, how):
    saved = filled(node)
    lose(node, "data")
    api.create({**saved, "metadata": {"name": name_of(saved)}})
    api.wait(PV, name_of(saved), "be released", lambda pv: pv["status"]["phase"] == "Released")
    wait_held(api, api.create(objects.claim("data", node=node.name)))
    if how == "command":
        adopt(node, "--all")
    else:
        api.patch(CLAIM, "data", {"metadata": {"annotations": {RECOVERY: "adopt"}}})
    assert node.read(node.pv_of("data")) == "in data"


def test_another_node_does_not_provision_it_either(api, make_node):
    home, away = make_node(), make_node()
    filled(home)
    lose(home, "data")
    api.wait("Node", home.name, "list the claim",
             lambda obj: obj["metadata"]["annotations"][LOST_CLAIMS] == f"{api.namespace}/data")
    home.orlop.stop()
    api.patch_status("Node", home.name, {"conditions": [{"type": "Ready", "status": "False"}]})
    claim = api.create(objects.claim("data", node=away.name))
    assert f"node {home.name} has the data" in wait_held(api, claim)
    away.bound_claim("dat")
    stays_true("no second volume", lambda: len(away.on_disk("volumes")) == 1, seconds=1)

    home.orlop.start()
    adopt(home, "--all")
    assert store_of(home.pv_of("data")) == home.store


def test_a_wiped_database_and_then_uninstalling(make_control_plane, make_orlop):
    plane = make_control_plane()
    api = plane.new_namespace()
    node = StorageNode(api, make_orlop(plane))
    orlop = node.orlop
    filled(node)
    node.ready_snapshot("first", "data")

    plane.wipe_etcd()
    api = plane.api(api.namespace)
    node = StorageNode(api, orlop)
    assert results(orlop.cli("volume", "adopt", "--all", "--json")) == [
        ("volume", "Adopted"), ("snapshot", "Adopted")]
    assert node.read(node.pv_of("data")) == "in data"
    api.wait_ready_to_use("first")

    def stored():
        return node.on_disk("volumes") + node.on_disk("snapshots")

    before = stored()
    api.create(objects.storage_class("copied", labels=api.get("StorageClass", "orlop")[
        "metadata"]["labels"]))
    since = plane.now()
    assert orlop.cli("uninstall", check=False).returncode != 0
    planned = orlop.cli_json("uninstall", "--dry-run")["changes"]
    assert {"action": "Deleted", "kind": "CSIDriver", "name": objects.DRIVER} in planned
    assert [line for line in plane.writes(orlop.user, since) if "DELETE" in line.upper()] == []

    assert orlop.cli_json("uninstall", "--yes")["complete"]
    assert [name_of(each) for each in api.list("StorageClass")] == ["copied"]
    assert api.list("CSIDriver") == api.list("CSIStorageCapacity", "kube-system") == []
    assert [each for each in api.list("ClusterRole") if "orlop" in name_of(each)] == []
    assert node.condition("Provisioner")["reason"] == "Uninstalled"
    assert orlop.cli_json("uninstall", "--yes")["changes"] == []

    # Nothing holds the remaining objects, and a daemon at work erases nothing as they go.
    api.kubectl("delete", "volumesnapshots", "--all", "--timeout=60s")
    orlop.restart().wait_healthy()
    api.kubectl("delete", "pvc,pv,volumesnapshotcontents", "--all", "--timeout=60s")
    wait_for("two orphans", lambda: orlop.status()["store"]["orphans"] == 2)
    assert stored() == before
    assert (orlop.state_dir / "by-claim" / api.namespace / "data/file").read_text() == "in data"
