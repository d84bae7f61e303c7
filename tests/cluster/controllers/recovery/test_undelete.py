"""What is kept of deleted claims and snapshots, and getting it back."""

import pytest

from harness import objects
from harness.clock import Clock
from harness.groups import APP, GROUP, members, ready_group
from harness.objects import name_of
from harness.storage_node import CLAIM, PV, SNAPSHOT
from harness.undo import delete_claim, delete_snapshot, kept, kept_ids, undelete
from harness.wait import stays_true, wait_for

LABELS, ANNOTATIONS = {"app": "db"}, {"example.com/note": "état \"1\"\n"}


def filled(node, name="data", text=None, **options):
    pv = node.bound_claim(name, **options)
    node.write(pv, text or name)
    return pv


def delete_namespace(api):
    api.delete("Namespace", api.namespace)
    api.wait_gone("Namespace", api.namespace, timeout=90)


def make_namespace(api):
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": api.namespace}})


def test_a_claim_comes_back_with_its_description_and_snapshots(api, node):
    pv = filled(node, access="ReadWriteOncePod")
    api.patch(CLAIM, "data", {"metadata": {"labels": LABELS, "annotations": ANNOTATIONS}})
    node.ready_snapshot("first", "data")
    node.write(pv, "later")
    delete_snapshot(api, "first")
    delete_claim(api, "data")
    assert not node.on_disk("volumes") and kept_ids(node.orlop) == [name_of(pv)]
    assert f"{api.namespace}/data" in node.orlop.cli("volume", "list", "--deleted").stdout
    node.orlop.restart().wait_healthy()

    assert "Undeleted" in undelete(node, f"{api.namespace}/data").stdout
    claim = api.wait_bound("data")
    assert claim["metadata"]["labels"] == LABELS
    assert claim["spec"]["accessModes"] == ["ReadWriteOncePod"]
    assert ANNOTATIONS.items() <= claim["metadata"]["annotations"].items()
    assert node.read(node.pv_of("data")) == "later"
    assert node.read(node.bound_claim("restored", from_snapshot="first")) == "data"
    assert not kept(node.orlop) and not kept(node.orlop, "snapshot") and node.orlop.healthy()

    delete_claim(api, "data")
    assert kept_ids(node.orlop) == [name_of(pv)]


def test_a_namespace_comes_back_with_one_command(api, node, make_class):
    filled(node, "data", labels=APP)
    filled(node, "wal", labels=APP)
    filled(node, "precious", storage_class=make_class(reclaim="Retain"))
    node.ready_snapshot("first", "data")
    ready_group(api, "both")
    api.delete("Namespace", api.namespace)

    # It waits for the deletion to end.
    undelete(node, "--namespace", api.namespace)
    for name in ("data", "wal", "precious"):
        assert node.read(node.pv_of(name)) == name
    assert len([api.wait_ready_to_use(name_of(each)) for each in api.list(SNAPSHOT)]) == 3
    assert node.pv_of("precious")["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    node.write(node.pv_of("wal"), "new")
    node.orlop.cli("volume", "rollback", f"{api.namespace}/data", f"{api.namespace}/both", "--yes")
    assert node.read(node.pv_of("wal")) == "wal"


def test_a_claim_that_was_made_again_hears_of_its_predecessor(api, node):
    old = filled(node, text="old")
    delete_claim(api, "data")
    new = filled(node, text="new")
    assert name_of(old) in api.wait_event(api.get(CLAIM, "data"), "DeletedVolumeKept")["message"]

    refused = undelete(node, f"{api.namespace}/data", check=False)
    assert refused.returncode == 1 and "made again" in refused.stderr
    assert "--claim" in refused.stderr
    assert kept_ids(node.orlop) == [name_of(old)]

    # Now either could be meant.
    delete_claim(api, "data")
    refused = undelete(node, f"{api.namespace}/data", check=False)
    assert refused.returncode == 1 and "undelete one by its id" in refused.stderr
    undelete(node, name_of(old), "--claim", f"{api.namespace}/earlier")
    undelete(node, name_of(new))
    assert [node.read(node.pv_of(name)) for name in ("earlier", "data")] == ["old", "new"]
    node.orlop.wait_healthy()


def test_a_namespace_that_was_made_again_is_another_tenant(api, node):
    pv = filled(node)
    delete_namespace(api)
    make_namespace(api)
    claim = api.create(objects.claim("data"))
    stays_true("it hears of no predecessor", lambda: not api.events(claim, "DeletedVolumeKept"), 4)
    refused = undelete(node, "--namespace", api.namespace, check=False)
    assert refused.returncode == 2 and "made again" in refused.stderr
    assert kept_ids(node.orlop) == [name_of(pv)]
    undelete(node, "--namespace", api.namespace, "--yes")
    assert node.read(node.pv_of("data")) == "data"


def undelete_against_a_quota(api, node):
    """Leaves the volume in the store, without objects."""
    quota = api.create({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"},
                        "spec": {"hard": {"persistentvolumeclaims": "0"}}})
    api.patch_status("ResourceQuota", "none", {**quota["spec"], "used": quota["spec"]["hard"]})
    failed = undelete(node, f"{api.namespace}/data", check=False)
    assert failed.returncode == 1 and "you can repeat" in failed.stderr
    node.wait_condition("Recovery", "LostVolumes")
    api.delete("ResourceQuota", "none")


def test_an_undelete_that_fails_halfway_can_be_repeated(api, node):
    filled(node)
    node.ready_snapshot("first", "data")
    delete_snapshot(api, "first")
    delete_claim(api, "data")
    undelete_against_a_quota(api, node)
    undelete(node, f"{api.namespace}/data")
    assert node.read(node.pv_of("data")) == "data" and api.wait_ready_to_use("first")


def test_a_snapshot_comes_back_alone(api, node):
    filled(node)
    node.ready_snapshot("first", "data")
    delete_snapshot(api, "first")
    undelete(node, f"{api.namespace}/first", kind="snapshot")
    assert node.read(node.bound_claim("restored", from_snapshot="first")) == "data"


def test_what_was_never_of_lasting_use_goes_at_once(api, node, make_class):
    source = filled(node, "source")
    node.ready_snapshot("first", "source")
    node.bound_claim("unwritten")
    node.bound_claim("read-only", from_snapshot="first", access="ReadOnlyMany")
    pod = api.create(objects.pod("owner"))
    owners = [{"apiVersion": "v1", "kind": "Pod", "name": "owner", "uid": pod["metadata"]["uid"],
               "controller": True}]
    filled(node, "owner-scratch", ownerReferences=owners)
    scaled_down = filled(node, "data-owner", ownerReferences=owners)
    filled(node, "secret", storage_class=make_class(parameters={"keepDeleted": "0"}))
    node.ready_snapshot("of-secret", "secret")
    delete_snapshot(api, "of-secret")
    for name in ("unwritten", "read-only", "owner-scratch", "data-owner", "secret", "source"):
        delete_claim(api, name)
    assert kept_ids(node.orlop) == [name_of(scaled_down), name_of(source)]
    assert not kept(node.orlop, "snapshot")


@pytest.mark.root
@pytest.mark.parametrize("mode", ["Filesystem", "Block"])
def test_an_image_is_kept_once_it_was_written(api, node, mode):
    node.bound_claim("unwritten", storage_class="orlop-image", mode=mode)
    pv = node.bound_claim("data", storage_class="orlop-image", mode=mode)
    if mode == "Block":
        with open(node.orlop.state_dir / "volumes" / name_of(pv) / "data", "r+b") as disk:
            disk.seek(8 << 20)
            disk.write(b"x")
    else:
        node.write(pv, "data")
    for name in ("unwritten", "data"):
        delete_claim(api, name)
    assert kept_ids(node.orlop) == [name_of(pv)]


def test_delete_erases_a_kept_volume_and_its_kept_snapshots_now(api, node):
    filled(node)
    node.ready_snapshot("first", "data")
    delete_snapshot(api, "first")
    delete_claim(api, "data")
    filled(node, text="new")
    arguments = ("volume", "delete", f"{api.namespace}/data")
    assert "--deleted" in node.orlop.cli(*arguments, "--yes", check=False).stderr
    assert "1 deleted snapshot." in node.orlop.cli(*arguments, "--deleted", check=False).stderr
    node.orlop.cli(*arguments, "--deleted", "--yes")
    assert not node.on_disk("deleted") and node.read(node.pv_of("data")) == "new"

    delete_claim(api, "data")
    node.orlop.cli(*arguments, "--yes")
    assert not node.on_disk("deleted")
    node.wait_store_empty()


def test_only_running_time_counts(api, make_node, make_class, tmp_path):
    clock = Clock(tmp_path / "clock")
    node = make_node(config={"keepDeleted": "6s"}, wrapper=clock.wrapper)
    long = filled(node, "long", storage_class=make_class(parameters={"keepDeleted": "1h"}))
    filled(node, "short")
    for name in ("long", "short"):
        delete_claim(api, name)
    node.orlop.stop()
    clock.step(400 * 86400)
    stays_true("it is stopped", lambda: len(node.on_disk("deleted")) == 2, 7)
    node.orlop.start()
    stays_true("both stay", lambda: len(kept(node.orlop)) == 2, 1)
    wait_for("the short one to expire", lambda: kept_ids(node.orlop) == [name_of(long)])
    node.orlop.restart()
    assert kept(node.orlop)[0]["keptForSeconds"] <= 3594


def test_an_earlier_tenants_retained_snapshot_is_not_handed_over_unasked(api, node):
    retaining = api.create(objects.snapshot_class(objects.unique_name("keep"), policy="Retain"))
    theirs = filled(node, "secret")
    node.ready_snapshot("theirs", "secret", snapshot_class=name_of(retaining))
    delete_namespace(api)
    wait_for("the volume to be kept", lambda: kept(node.orlop))
    node.orlop.cli("volume", "delete", "--deleted", name_of(theirs), "--yes")
    make_namespace(api)
    filled(node, "mine")
    delete_claim(api, "mine")

    asked = undelete(node, "--namespace", api.namespace, check=False)
    assert asked.returncode != 0 and "made again" in asked.stderr and not api.list(SNAPSHOT)
    undelete(node, f"{api.namespace}/mine")
    assert not api.list(SNAPSHOT)


def test_objects_from_a_backup_of_the_cluster_get_their_data_back(api, node):
    filled(node)
    pv, claim = node.pv_of("data"), api.get(CLAIM, "data")
    delete_claim(api, "data")
    pv["spec"]["claimRef"] = {"name": "data", "namespace": api.namespace}
    for saved in (pv, claim):
        api.create(saved | {"status": {}, "metadata": {"name": name_of(saved)}})
    api.wait_bound("data")
    wait_for("the remedy", lambda: "orlop volume undelete" in node.orlop.cli(
        "status", check=False).stdout)
    assert "Undeleted" in undelete(node, f"{api.namespace}/data").stdout
    assert node.read(pv) == "data"
    assert "is not deleted" in undelete(node, f"{api.namespace}/data", check=False).stderr


def test_an_undelete_whose_claim_never_bound_can_begin_again(api, node):
    pv = filled(node)
    saved = node.pv_of("data")
    delete_claim(api, "data")
    undelete_against_a_quota(api, node)
    api.create(saved | {"status": {}, "metadata": {"name": name_of(pv)}})
    wait_for("its release", lambda: api.get(PV, name_of(pv))["status"]["phase"] == "Released")
    undelete(node, f"{api.namespace}/data", "--timeout", "20s")
    assert node.read(node.pv_of("data")) == "data"


def test_a_deleted_group_comes_back_by_its_name(api, node):
    for name in ("data", "wal"):
        filled(node, name, labels=APP)
    names = members(api, ready_group(api, "both")).values()
    api.delete(GROUP, "both")
    api.wait_gone(GROUP, "both")
    assert node.orlop.cli("snapshot", "list", "--deleted").stdout.count(" both ") == 2
    undelete(node, f"{api.namespace}/both", kind="snapshot")
    assert all(api.wait_ready_to_use(name) for name in names)


def test_the_data_from_before_two_rollbacks_can_be_had(api, node):
    pv = node.bound_claim("data")
    for name in ("first", "second"):
        node.write(pv, name)
        node.ready_snapshot(name, "data")
    node.write(pv, "original")
    rollback = ("volume", "rollback", "--yes", name_of(pv))
    for name in ("first", "second"):
        node.orlop.cli(*rollback, f"{api.namespace}/{name}")
    assert "nothing is kept" in node.orlop.cli(*rollback, "--undo", "--steps", "3",
                                               check=False).stderr
    node.orlop.cli(*rollback, "--undo", "--steps", "2")
    assert node.read(pv) == "original"
    node.orlop.cli(*rollback, "--undo")
    assert node.read(pv) == "second"


def test_a_group_with_a_member_that_keeps_nothing_is_undone_only_alone(api, node, make_class):
    data = filled(node, labels=APP)
    filled(node, "wal", labels=APP, storage_class=make_class(parameters={"keepDeleted": "0"}))
    ready_group(api, "both")
    node.write(data, "later")
    rollback = ("volume", "rollback", name_of(data))
    group = f"{api.namespace}/both"
    assert "Do not count on --undo" in node.orlop.cli(*rollback, group, check=False).stderr
    node.orlop.cli(*rollback, group, "--yes")
    assert "--alone" in node.orlop.cli(*rollback, "--undo", "--yes", check=False).stderr
    node.orlop.cli(*rollback, "--undo", "--alone", "--yes")
    assert node.read(data) == "later"
