"""An OS rollback to the last release, which knows neither groups nor undo, and the way back.

The release's `apply` changes the daemon's role, so these tests have a control plane of their own.
"""

import os
from pathlib import Path

import pytest

from harness import objects
from harness.api_proxy import ApiProxy
from harness.applying import allowed
from harness.control_plane import ControlPlane
from harness.csi import Driver, refused
from harness.groups import APP, GROUP, GROUP_CONTENT, content_name, members, ready_group, wait_ready
from harness.interruptions import Interrupter
from harness.objects import GROUP_SNAPSHOT_GROUP, name_of
from harness.orlop import run_orlop
from harness.paths import orlop_binary
from harness.process import run
from harness.schedules import OWN, annotate, schedule
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT
from harness.undo import delete_claim, delete_snapshot, kept, kept_ids, undelete
from harness.wait import wait_for

RELEASED = Path(os.environ.get("LAST_RELEASE_TREE", "/nonexistent")) / "build/orlop"
pytestmark = pytest.mark.skipif(not RELEASED.exists(),
                                reason="needs `make test-cluster`, in a clone with history")
DAEMON = "system:serviceaccount:kube-system:orlop"
CRD = "CustomResourceDefinition"
GROUP_CRDS = [f"volumegroupsnapshot{suffix}.{GROUP_SNAPSHOT_GROUP}"
              for suffix in ("s", "contents", "classes")]


@pytest.fixture(scope="module")
def control_plane():
    with ControlPlane() as own:
        yield own


def apply(api, binary):
    run(binary, "apply", "--config", os.devnull, "--kubeconfig", api.kubeconfig,
        "--bundle", "snapshot", "--bundle", "hostpath")
    wait_for("the role", lambda: {binary != RELEASED} == {
        allowed(api, DAEMON, "list", "volumegroupsnapshots", GROUP_SNAPSHOT_GROUP),
        allowed(api, DAEMON, "list", "namespaces")})


@pytest.fixture
def worker_kubeconfig(api, tmp_path):
    apply(api, orlop_binary())
    run_orlop("kubeconfig", "--kubeconfig", api.kubeconfig, "-o", tmp_path / "worker")
    return tmp_path / "worker"


@pytest.fixture
def switch(api, node, worker_kubeconfig):
    def to(binary):
        if node.orlop.running:
            node.orlop.stop()
        apply(api, binary)
        api.purge("Lease", "orlop-snapshot-controller", "kube-system")
        node.orlop.binary, node.orlop.kubeconfig = binary, worker_kubeconfig
        node.orlop.start().wait_healthy()

    return to


def filled(node, name, **options):
    pv = node.bound_claim(name, **options)
    node.write(pv, name)
    return pv


def restored(node, snapshot):
    return node.read(node.bound_claim(objects.unique_name("restored"), from_snapshot=snapshot))


def assert_restores(node, group):
    """Each claim held its own name when the group was taken."""
    found = members(node.api, wait_ready(node.api, group))
    assert found and {claim: restored(node, member) for claim, member in found.items()} == {
        claim: claim for claim in found}


def files_below(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_groups_in_every_state_come_through(api, control_plane, node, switch, cleanup):
    pvs = [filled(node, name, labels=APP) for name in ("data", "wal")]
    deleted, with_deleted_member = (ready_group(api, name) for name in ("deleted", "member"))
    proxy = cleanup.enter_context(ApiProxy(control_plane))
    interrupter = Interrupter(api, proxy, list(map(name_of, pvs)))
    node.orlop.kubeconfig = proxy.kubeconfig()
    node.orlop.restart().wait_healthy()
    names = interrupter.create_groups()
    node.orlop.kill()
    snapshots = node.orlop.state_dir / "snapshots"
    before, stored = files_below(snapshots), node.on_disk("snapshots")

    switch(RELEASED)
    for pv in pvs:
        node.write(pv, "later")
    assert_restores(node, names[0])
    api.delete(GROUP, "deleted")
    api.delete(SNAPSHOT, members(api, with_deleted_member)["wal"])
    api.create(objects.group_snapshot("new", APP))
    node.ready_snapshot("single", "data")
    assert restored(node, "single") == "later"
    delete_snapshot(api, "single")
    assert "status" not in api.get(GROUP, "new")
    assert api.find(GROUP, "deleted") and len(members(api, deleted)) == 2
    assert len(members(api, with_deleted_member)) == 2
    assert node.on_disk("snapshots") == stored and files_below(snapshots) == before

    switch(orlop_binary())
    api.wait_gone(GROUP, "deleted")
    for name in (*names, "new"):
        wait_ready(api, name)
    texts = {}
    for each in node.orlop.cli_json("snapshot", "list")["snapshots"]:
        assert not each["orphan"]
        texts.setdefault(each["group"]["name"], []).append(
            (each["id"] in stored, (snapshots / each["id"] / "data/file").read_text()))
    assert sorted(texts) == sorted([*names, "new", "member"])
    assert {tuple(sorted(each)) for each in texts.values()} == {
        ((True, "data"), (True, "wal")), ((False, "later"), (False, "later"))}
    assert len(api.list(SNAPSHOT)) == 2 * len(texts)
    assert_restores(node, names[len(names) // 2])
    assert len(kept(node.orlop, "snapshot")) == 2
    for name in texts:
        api.delete(GROUP, name)
    wait_for("everything to go", lambda: not (
        api.list(GROUP) or api.list(SNAPSHOT) or node.on_disk("snapshots")))


def test_a_member_that_it_took_afresh_gets_its_groups_instant_back(api, node, switch):
    """Upstream's controller gives a member's content its UID before its handle."""
    pvs = [filled(node, name, labels=APP) for name in ("data", "wal")]
    member = members(api, ready_group(api, "both"))["wal"]
    node.write(pvs[1], "later")
    node.orlop.stop()
    content = api.get(SNAPSHOT, member)["status"]["boundVolumeSnapshotContentName"]
    api.patch_status(GROUP, "both", {"readyToUse": False})
    api.patch_status(SNAPSHOT, member, {"readyToUse": False, "creationTime": None})
    api.patch_status(CONTENT, content, None)

    switch(RELEASED)
    api.wait(CONTENT, content, "be taken afresh", lambda obj: obj["status"]["readyToUse"])
    assert len(node.on_disk("snapshots")) == 3

    switch(orlop_binary())
    assert_restores(node, "both")
    assert sum(each["orphan"] for each in node.orlop.cli_json("snapshot", "list")["snapshots"]) == 1


def test_members_that_a_backup_tool_has_detached_come_through(api, node, switch):
    pvs = [filled(node, name, labels=APP) for name in ("data", "wal")]
    group = ready_group(api, "both")
    names = members(api, group)
    for member in names.values():
        api.patch(SNAPSHOT, member, {"metadata": {"ownerReferences": None, "finalizers": None}})
    api.patch(GROUP_CONTENT, content_name(group), {"spec": {"deletionPolicy": "Retain"}})
    for kind, name in ((GROUP, "both"), (GROUP_CONTENT, content_name(group))):
        api.delete(kind, name)
        api.wait_gone(kind, name)
    stored = node.on_disk("snapshots")
    left_behind = api.get(SNAPSHOT, names["wal"])["status"]["boundVolumeSnapshotContentName"]

    switch(RELEASED)
    node.write(pvs[0], "later")
    for member in names.values():
        api.wait(SNAPSHOT, member, "miss its content", lambda obj: (
            "does not exist" in obj["status"]["error"]["message"]))
    delete_snapshot(api, names["wal"])
    assert node.on_disk("snapshots") == stored

    switch(orlop_binary())
    api.wait_ready_to_use(names["data"])
    assert restored(node, names["data"]) == "data"
    # The release did not find the content of the member that was deleted.
    api.delete(CONTENT, left_behind)
    wait_for("its data to go", lambda: len(node.on_disk("snapshots")) == 1)


def test_a_namespace_that_is_deleted_meanwhile_waits_with_its_groups(api, node, switch):
    for name in ("data", "wal"):
        filled(node, name, labels=APP)
    ready_group(api, "both")

    switch(RELEASED)
    api.delete("Namespace", api.namespace)
    wait_for("it to erase the volumes", lambda: not node.on_disk("volumes"))
    assert api.find(GROUP, "both") and len(node.on_disk("snapshots")) == 2

    switch(orlop_binary())
    api.wait_gone("Namespace", api.namespace, timeout=90)
    assert len(kept(node.orlop, "snapshot")) == 2


def test_it_prunes_no_scheduled_group(api, node, switch):
    def groups():
        return {name_of(each): sorted(members(api, each)) for each in api.list(GROUP)
                if each.get("status", {}).get("readyToUse")}

    def singles():
        return set(map(name_of, api.list(SNAPSHOT, labelSelector=OWN)))

    data = filled(node, "data", annotations=schedule(group="db"))
    filled(node, "wal")
    annotate(api, "data", interval="366d", keep=2)
    wait_for("a group", groups)
    annotate(api, "wal", group="db")
    before = wait_for("another", lambda: len(found := groups()) == 2 and found)

    switch(RELEASED)
    node.write(data, "later")
    first = wait_for("it to take the claim that states the schedule alone", singles)
    annotate(api, "data", interval="5s", keep=1)
    wait_for("it to prune", lambda: not first & singles())
    annotate(api, "data", interval="366d", keep=2)
    assert {each["spec"]["source"]["persistentVolumeClaimName"]
            for each in api.list(SNAPSHOT, labelSelector=OWN)} == {"data"}

    switch(orlop_binary())
    assert groups() == before
    for name in before:
        assert_restores(node, name)
    annotate(api, "data", interval="5s", keep=1)
    wait_for("the group's schedule to go on", lambda: not set(before) & set(groups()))


def test_what_is_kept_for_an_undo_comes_through(api, node, switch):
    def rollback(*arguments):
        node.orlop.cli("volume", "rollback", *arguments, "--yes")

    gone = filled(node, "gone")
    node.ready_snapshot("of-gone", "gone")
    node.write(gone, "gone, later")
    delete_snapshot(api, "of-gone")
    delete_claim(api, "gone")
    for name in ("rolled", "erased"):
        pv = filled(node, name)
        node.ready_snapshot(name, name)
        node.write(pv, "before the rollback")
        rollback(*[f"{api.namespace}/{name}"] * 2)

    node.orlop.stop()
    before = files_below(node.orlop.state_dir / "deleted")
    switch(RELEASED)
    assert node.read(node.pv_of("rolled")) == "rolled"
    node.write(node.pv_of("rolled"), "under the release")
    delete_claim(api, "erased")
    delete_snapshot(api, "erased")
    assert files_below(node.orlop.state_dir / "deleted") == before

    switch(orlop_binary())
    assert name_of(gone) in kept_ids(node.orlop)
    undelete(node, f"{api.namespace}/gone")
    assert node.read(node.pv_of("gone")) == "gone, later" and restored(node, "of-gone") == "gone"
    for expected in ("before the rollback", "under the release"):
        rollback("--undo", f"{api.namespace}/rolled")
        assert node.read(node.pv_of("rolled")) == expected
    node.orlop.wait_healthy()


@pytest.mark.parametrize("storage_type",
                         ["directory", pytest.param("image", marks=pytest.mark.root)])
def test_what_it_cannot_serve_it_leaves_as_it_is(api, node, switch, make_class, storage_type):
    """The kubelet asks for the first access mode of the PersistentVolume."""
    def read(pv, mode):
        with Driver(node.orlop) as driver, driver.mounted(name_of(pv), mode=mode) as directory:
            return (directory / "file").read_text()

    plain, keeping = (make_class(parameters={"type": storage_type, **more})
                      for more in ({}, {"keepDeleted": "1h"}))
    own_time = filled(node, "data", storage_class=keeping)
    node.ready_snapshot("first", "data")
    options = {"storage_class": plain, "from_snapshot": "first", "size": "32Mi"}
    many = {"MULTI_NODE_MULTI_WRITER": node.bound_claim("rwx", access="ReadWriteMany", **options),
            "MULTI_NODE_READER_ONLY": node.bound_claim("rox", access="ReadOnlyMany", **options)}
    both = node.bound_claim("both", spec={"accessModes": ["ReadWriteMany", "ReadWriteOnce"]},
                            **options)

    switch(RELEASED)
    for mode, pv in many.items():
        with refused("INVALID_ARGUMENT", "ReadWriteOnce"):
            read(pv, mode)
    assert both["spec"]["accessModes"][0] == "ReadWriteOnce"
    assert node.read(both) == node.read(own_time) == "data"
    node.ready_snapshot("of-rwx", "rwx")
    node.ready_snapshot("second", "data")
    assert node.read(node.bound_claim("rescued", storage_class=plain, size="32Mi",
                                      from_snapshot="of-rwx")) == "data"
    for name, fragment, more in [
            ("new-keeping", "keepDeleted", {"storage_class": keeping}),
            ("new-rwx", "ReadWriteOnce", {"storage_class": plain, "access": "ReadWriteMany"})]:
        claim = api.create(objects.claim(name, **more))
        assert fragment in api.wait_event(claim, "ProvisioningFailed")["message"]
    if storage_type == "directory":
        for name in ("data", "rwx"):
            size = {"storage": "48Mi"}
            api.patch(CLAIM, name, {"spec": {"resources": {"requests": size}}})
            api.wait(CLAIM, name, "grow", lambda obj: obj["status"]["capacity"] == size)

    switch(orlop_binary())
    assert [read(pv, mode) for mode, pv in many.items()] == ["data", "data"]
    for name in ("new-keeping", "new-rwx"):
        api.wait_bound(name)
    delete_claim(api, "data")
    assert 3500 < kept(node.orlop)[0]["keptForSeconds"] <= 3600


@pytest.mark.parametrize("lacking", ["rights", "definitions"])
def test_a_worker_that_cannot_see_groups_does_all_else(api, make_node, worker_kubeconfig, lacking):
    if lacking == "rights":
        apply(api, RELEASED)
    else:
        for name in GROUP_CRDS:
            api.delete(CRD, name)
        for name in GROUP_CRDS:
            api.wait_gone(CRD, name)
    node = make_node()
    filled(node, "data", annotations=schedule(interval="366d"))
    wait_for("a scheduled snapshot", lambda: api.list(SNAPSHOT, labelSelector=OWN))
    node.ready_snapshot("first", "data")
    assert restored(node, "first") == "data"
    delete_snapshot(api, "first")
    delete_claim(api, "data")
    if lacking == "rights":
        asked = undelete(node, f"{api.namespace}/data", check=False)
        assert "may have been made again" in asked.stderr
    undelete(node, f"{api.namespace}/data", *["--yes"] * (lacking == "rights"))
    assert node.read(node.pv_of("data")) == "data" and api.wait_ready_to_use("first")
    node.orlop.wait_healthy()
    annotate(api, "data", group="db")
    assert "orlop apply" in node.wait_problem("Schedules", "Overdue")
