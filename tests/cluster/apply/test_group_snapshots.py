"""What applying, pruning and uninstalling do to the objects of group snapshots. No controller has
a part: the groups are made by hand."""

import json
import os
from pathlib import Path

import pytest

from harness import objects
from harness.applying import Applier, allowed, config_map, plain_crd, remove_bundles
from harness.control_plane import ControlPlane
from harness.objects import GROUP_SNAPSHOT_GROUP as API_GROUP, name_of
from harness.orlop import run_orlop
from harness.process import run
from harness.shares import permit
from harness.wait import wait_for

CRD = "CustomResourceDefinition"
CLASS, GROUP, CONTENT = (
    "VolumeGroupSnapshotClass", "VolumeGroupSnapshot", "VolumeGroupSnapshotContent")
PLURALS = {CLASS: "volumegroupsnapshotclasses", GROUP: "volumegroupsnapshots",
           CONTENT: "volumegroupsnapshotcontents"}
DEFAULT = "groupsnapshot.storage.kubernetes.io/is-default-class"
FINALIZERS = {
    GROUP: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-bound-protection",
    CONTENT: "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection",
    "VolumeSnapshot": "snapshot.storage.kubernetes.io/volumesnapshot-in-group-protection"}
RELEASED = Path(os.environ.get("LAST_RELEASE_TREE", "/nonexistent")) / "build/orlop"


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane(api_only=True) as plane:
        yield plane


@pytest.fixture
def api(cluster):
    client = cluster.new_namespace()
    yield client
    for kind, name, namespace in reversed(client.created):
        client.purge(kind, name, namespace)


@pytest.fixture
def applier(cluster, tmp_path):
    applier = Applier(tmp_path, cluster)
    applier.apply()
    yield applier
    remove_bundles(cluster.admin)


def new(kind, name, metadata=None, version="v1", **fields):
    return {"apiVersion": f"{API_GROUP}/{version}", "kind": kind,
            "metadata": {"name": name, **(metadata or {})}, **fields}


def group_class(name, driver=objects.DRIVER):
    return new(CLASS, name, {"annotations": {DEFAULT: "true"}}, driver=driver,
               deletionPolicy="Delete")


def group(name, version="v1", **metadata):
    return new(GROUP, name, metadata, version, spec={"source": {"selector": {}}})


def content(name, namespace, driver=objects.DRIVER, **metadata):
    return new(CONTENT, name, metadata, spec={
        "driver": driver, "deletionPolicy": "Delete", "source": {"volumeHandles": ["v"]},
        "volumeGroupSnapshotRef": {"name": name, "namespace": namespace}})


def owned_by(obj):
    return {"ownerReferences": [{"apiVersion": obj["apiVersion"], "kind": obj["kind"],
                                 "name": name_of(obj), "uid": obj["metadata"]["uid"]}]}


def defaults(api):
    return [name_of(each) for each in api.list(CLASS)
            if each["metadata"].get("annotations", {}).get(DEFAULT) == "true"]


def test_the_driver_has_one_default_class(api, applier):
    assert api.get(CLASS, "orlop").items() >= {
        "driver": objects.DRIVER, "deletionPolicy": "Delete"}.items()
    api.create(group_class("elsewhere", "example.com"))
    assert not applier.apply().having("changed")
    api.create(group_class("theirs"))
    applier.apply()
    assert defaults(api) == ["elsewhere", "theirs"]
    api.delete(CLASS, "theirs")
    applier.apply()
    assert defaults(api) == ["elsewhere", "orlop"]

    applier.config["manifestDirs"] = [str(applier.write("d/a.yaml", group_class("mine")).parent)]
    applier.apply()
    assert defaults(api) == ["elsewhere", "mine"]


def test_a_kustomizations_namespace_does_not_stop_a_class(api, applier):
    applier.apply()
    applier.write("app/all.yaml", group_class("moved"))
    path = applier.write("app/kustomization.yaml", {"namespace": "app", "resources": ["all.yaml"]})
    assert applier.render("-f", path)[0]["metadata"]["namespace"] == "app"  # as in kustomize
    for outcome in ("created", "unchanged"):
        assert applier.apply("-f", path, "--prune").outcomes == {f"{CLASS}/moved": outcome}


def test_what_the_daemons_account_may_do(api, applier):
    def verbs(resource, api_group=API_GROUP):
        return " ".join(
            verb for verb in ("get", "list", "watch", "create", "update", "patch", "delete")
            if allowed(api, "system:serviceaccount:kube-system:orlop", verb, resource, api_group))

    wait_for("the role", lambda: verbs("namespaces", "") == "list watch")
    api.delete("ClusterRoleBinding", "orlop-hostpath")
    wait_for("the other role alone", lambda: verbs("namespaces", "") == "")
    assert verbs(PLURALS[CLASS]) == "get list watch"
    for kind in (GROUP, CONTENT):
        assert verbs(PLURALS[kind]) == "get list watch create patch delete"
        assert verbs(f"{PLURALS[kind]}/status") == "patch"
    assert verbs("volumesnapshotcontents/status", objects.SNAPSHOT_GROUP) == "patch"


def test_prune_keeps_groups_and_their_owners(api, applier):
    stays = config_map("stays", api.namespace)
    path = applier.write("app.yaml", stays, config_map("owner", api.namespace), group_class("goes"),
                         objects.storage_class("owner"), content("shipped", api.namespace),
                         group("shipped", namespace=api.namespace))
    applier.apply("-f", path)
    api.created += [(kind, "shipped", None) for kind in (GROUP, CONTENT)]
    api.create(group("owned", **owned_by(api.get("ConfigMap", "owner"))))
    api.create(content("owned", api.namespace, **owned_by(api.get("StorageClass", "owner"))))
    applier.write("app.yaml", stays)
    report = applier.apply("-f", path, "--prune")
    assert report.having("pruned") == {f"{CLASS}/goes"}
    assert report.stderr.count("but is kept") == 4


def test_a_user_who_may_not_list_groups_prunes_until_one_has_members(api, applier, cluster):
    permit(api, "no-groups", {"kind": "User", "name": "limited"}, {
        "apiGroups": ["", "apiextensions.k8s.io", objects.SNAPSHOT_GROUP], "resources": ["*"],
        "verbs": ["*"]}, cluster=True)
    wait_for("the role", lambda: allowed(api, "limited", "get", "configmaps"))
    applier.kubeconfig = cluster.kubeconfig(user="limited", groups=())
    maps = [config_map(name, api.namespace) for name in ("stays", "owner", "goes")]
    applier.apply("-f", applier.write("app.yaml", *maps))
    assert applier.apply("-f", applier.write("app.yaml", *maps[:2]), "--prune").having(
        "pruned") == {"ConfigMap/goes"}

    owned = api.create(group("owned", **owned_by(api.get("ConfigMap", "owner"))))
    api.create(objects.snapshot("member", "data", **owned_by(owned)))
    applier.apply("-f", applier.write("app.yaml", maps[0]), "--prune", status=1)
    assert api.get("ConfigMap", "owner")


def test_the_class_comes_back_with_its_crd(api, applier, cluster, make_orlop):
    name = f"{PLURALS[CLASS]}.{API_GROUP}"
    api.delete(CLASS, "orlop")
    make_orlop(cluster).wait_healthy()
    before = api.get(CLASS, "orlop")
    definition, = (each for each in applier.render() if name_of(each) == name)
    api.delete(CRD, name)
    api.wait_gone(CRD, name)
    api.apply(definition)
    wait_for("the class", lambda: (
        api.get(CLASS, "orlop")["metadata"]["uid"] != before["metadata"]["uid"]))


def test_uninstalling_retains_and_releases_only_orlops_groups(api, applier, tmp_path):
    def held(kind):
        return {"finalizers": [FINALIZERS[kind], "example.com/other"]}

    for name, driver in (("ours", objects.DRIVER), ("theirs", "example.com")):
        made = api.create(group(name, **held(GROUP)))
        api.create(content(name, api.namespace, driver, **held(CONTENT)))
        api.create(objects.snapshot(name, "data", **owned_by(made), **held("VolumeSnapshot")))
        api.create(objects.snapshot_content(name, "handle", name, api.namespace, driver, "Delete"))
    api.create(new(CLASS, "mine", driver=objects.DRIVER, deletionPolicy="Delete"))

    def uninstall(flag):
        return json.loads(run_orlop("uninstall", flag, "--json", "--kubeconfig", applier.kubeconfig,
                                    "--socket", tmp_path / "none").stdout)["changes"]

    def state(name):
        return [api.get(kind, name) for kind in FINALIZERS]

    ours, theirs = state("ours"), state("theirs")
    planned = uninstall("--dry-run")
    assert state("ours") == ours
    assert uninstall("--yes") == planned
    assert planned[0] == {"action": "Retained", "kind": CONTENT, "name": "ours"}
    assert [each["metadata"]["finalizers"] for each in state("ours")] == [["example.com/other"]] * 3
    for kind in (CONTENT, "VolumeSnapshotContent"):
        assert api.get(kind, "ours")["spec"]["deletionPolicy"] == "Retain"
    assert state("theirs") == theirs
    assert [name_of(each) for each in api.list(CLASS)] == ["mine"]
    assert uninstall("--yes") == []


@pytest.mark.skipif(not RELEASED.exists(), reason="needs the last release")
def test_the_last_release_keeps_everything(api, applier, cluster, make_orlop):
    api.create(group("kept"))
    api.create(content("kept", api.namespace))

    def state():
        return [(api.get(CRD, f"{plural}.{API_GROUP}"), api.list(kind))
                for kind, plural in PLURALS.items()]

    before = state()
    run(RELEASED, "apply", "--prune", "--wait", "--config", applier.directory / "config.yaml",
        "--kubeconfig", applier.kubeconfig)
    orlop = make_orlop(cluster, start=False)
    orlop.binary = RELEASED
    orlop.start().wait_healthy()
    orlop.stop()
    assert state() == before
    assert applier.apply().outcomes[f"{CLASS}/orlop"] == "unchanged"


@pytest.mark.parametrize("version", ["v1beta1", "v1beta2"])
def test_older_crds_of_somebody_else_do_no_harm(make_control_plane, make_orlop, tmp_path, version):
    plane = make_control_plane(api_only=True)
    api, applier = plane.admin, Applier(tmp_path, plane)
    for kind, plural in PLURALS.items():
        crd = plain_crd(API_GROUP, kind, plural, "Namespaced" if kind == GROUP else "Cluster")
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved"}
        v1, = crd["spec"]["versions"]
        crd["spec"]["versions"] = [v1 | {"name": version}, v1 | {"served": False, "storage": False}]
        api.create(crd)
        api.wait_served(kind)
    names = [f"{plural}.{API_GROUP}" for plural in PLURALS.values()]
    theirs = [api.get(CRD, name)["spec"] for name in names]

    for flags in (["--dry-run"], ["--wait", "--prune"]):
        report = applier.apply("--timeout=20s", *flags)
        assert report.having("foreign") == {f"{CRD}/{name}" for name in names}
        assert f"{CLASS} orlop is left out" in report.stderr
    orlop = make_orlop(plane).wait_healthy()
    assert f"{CLASS} orlop is left out" in orlop.log()
    orlop.stop()
    assert [api.get(CRD, name)["spec"] for name in names] == theirs and api.list(CLASS) == []

    path = applier.write("app.yaml", config_map("stays"), config_map("owner"))
    applier.apply("-f", path)
    api.create(group("owned", version, **owned_by(api.get("ConfigMap", "owner"))))
    applier.write("app.yaml", config_map("stays"))
    assert "owner is no longer shipped, but is kept" in applier.apply("-f", path, "--prune").stderr
    run_orlop("uninstall", "--yes", "--kubeconfig", applier.kubeconfig, "--socket", orlop.socket)

    api.patch(CRD, names[0], [{"op": "replace", "path": "/spec/versions/1/served", "value": True}],
              style="json")
    assert applier.apply().outcomes[f"{CLASS}/orlop"] == "created"
