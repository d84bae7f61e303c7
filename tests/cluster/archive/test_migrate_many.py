"""orlop volume migrate, with --all, --namespace, --dry-run, --shrink and --keep-class."""

import json

import pytest

from harness import objects
from harness.local_path import assert_migrated, local_path_claim, migrate
from harness.storage_node import CLAIM, PV, StorageNode
from harness.stores import MIB

pytestmark = pytest.mark.root
CLASS = "StorageClass"


def migrate_namespace(site, *flags, status=0):
    __tracebackhide__ = True
    result = site.volume("migrate", "--namespace", site.api.namespace, "--json", *flags,
                         check=False)
    assert result.returncode == status, result
    return {item["claim"]["name"]: item for item in json.loads(result.stdout)["items"]}


def outcomes(items):
    return {name: item["result"] for name, item in items.items()}


@pytest.fixture
def small_site(make_site, make_filesystem):
    return make_site(state_dir=make_filesystem("ext4", 3072) / "store")


def test_all_that_can_move_does_and_the_rest_says_why(site, api, tmp_path):
    old = {name: local_path_claim(site, name, tmp_path / name) for name in ("a", "busy", "c")}
    local_path_claim(site, "far", tmp_path / "far", node="another-node")
    by_hand = local_path_claim(site, "logs", tmp_path / "logs")
    api.patch(PV, by_hand, {"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": None}}})
    api.patch(PV, local_path_claim(site, "disk", tmp_path / "disk"), {"metadata": {"annotations": {
        "pv.kubernetes.io/provisioned-by": "local-volume-provisioner-edge"}}})
    api.create(objects.pod("user", ["busy"]))
    rest = {"busy": "Failed", "far": "Skipped", "logs": "Skipped", "disk": "Skipped"}

    before = api.list(CLAIM), [api.get(PV, name) for name in old.values()]
    plan = migrate_namespace(site, "--dry-run", status=1)
    assert outcomes(plan) == rest | {"a": "WouldMigrate", "c": "WouldMigrate"}
    assert "pod user uses it" in plan["busy"]["message"] and plan["a"]["usedBytes"] > 0
    table = site.volume("migrate", "--all", "--dry-run", check=False).stdout
    assert f"{api.namespace}/a" in table and "another node" in table
    unasked = site.volume("migrate", "--namespace", api.namespace, check=False)
    assert unasked.returncode == 2 and f"{api.namespace}/a" in unasked.stderr
    assert (api.list(CLAIM), [api.get(PV, name) for name in old.values()]) == before
    assert site.volumes() == []

    assert outcomes(migrate_namespace(site, "--yes", status=1)) == rest | {
        "a": "Migrated", "c": "Migrated"}
    api.purge("Pod", "user")
    assert outcomes(migrate_namespace(site, "--yes")) == rest | {"busy": "Migrated"}
    for name, pv in old.items():
        assert_migrated(site, name, pv, tmp_path / name)


def test_a_volume_without_affinity_is_not_taken_for_this_nodes_among_several(site, api, tmp_path):
    for name in (site.orlop.node_name, objects.unique_name("node")):
        api.create(objects.node(name))
    local_path_claim(site, "db", tmp_path / "db", spec={"nodeAffinity": None})
    assert "which node" in migrate_namespace(site, "--yes")["db"]["message"]
    assert site.volumes() == []


def test_claims_that_ask_for_more_than_the_disk_has(small_site, api, tmp_path):
    site = small_site
    old = {name: local_path_claim(site, name, tmp_path / name, size="8Gi") for name in "abc"}
    (tmp_path / "a/rows").write_bytes(b"x" * 60 * 1000 * 1000)
    for flags in (["--dry-run"], ["--yes"]):
        for item in migrate_namespace(site, *flags, status=1).values():
            assert item["result"] == "Failed" and "--shrink" in item["message"]
    plan = migrate_namespace(site, "--shrink", "--dry-run", status=1)
    assert sorted(outcomes(plan).values()) == ["Failed", "WouldMigrate", "WouldMigrate"]

    migrate(site, "c", "--yes", "--size=200Mi")
    assert {item["bytes"] for item in migrate_namespace(site, "--shrink", "--yes").values()} == {
        1024 * MIB}
    for name, size in (("a", "1Gi"), ("b", "1Gi"), ("c", "200Mi")):
        assert_migrated(site, name, old[name], tmp_path / name)
        assert api.get(CLAIM, name)["spec"]["resources"]["requests"] == {"storage": size}


def test_a_rerun_without_flags_keeps_the_size_class_and_policy(small_site, api, tmp_path, cleanup):
    site, name = small_site, objects.unique_name("local-path")
    cleanup.callback(api.purge, CLASS, name)
    local_path_claim(site, "db", tmp_path / "db", size="8Gi", storage_class=name, reclaim="Retain")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    assert "holds up" in migrate(site, "db", "--yes", "--timeout=100ms", "--shrink", "--keep-class",
                                 check=False).stderr
    api.purge(CLAIM, "db")
    assert outcomes(migrate_namespace(site, "--yes")) == {"db": "Migrated"}
    claim = api.get(CLAIM, "db")["spec"]
    assert (claim["storageClassName"], claim["resources"]["requests"]["storage"]) == (name, "1Gi")
    assert api.get(PV, claim["volumeName"])["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert api.get(CLASS, name)["reclaimPolicy"] == "Retain"


def test_a_claim_that_is_left_unbound_stops_the_rest(site, api, tmp_path):
    for name in "ab":
        local_path_claim(site, name, tmp_path / name)
        api.patch(CLAIM, name, {"metadata": {"finalizers": ["example.com/hold"]}})
    items = migrate_namespace(site, "--yes", "--timeout=100ms", status=1)
    assert sorted(outcomes(items).values()) == ["Failed", "Skipped"]
    assert sum("deletionTimestamp" in each["metadata"] for each in api.list(CLAIM)) == 1
    for name in "ab":
        api.purge(CLAIM, name)


def test_shrinking_replaces_the_larger_copy_of_an_earlier_run(small_site, api, tmp_path):
    site = small_site
    old_pv = local_path_claim(site, "db", tmp_path / "db", size="2Gi")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    migrate_namespace(site, "--yes", "--timeout=100ms", status=1)
    assert outcomes(migrate_namespace(site, "--dry-run")) == {"db": "WouldMigrate"}
    migrate_namespace(site, "--yes", "--timeout=100ms", "--shrink", status=1)
    api.purge(CLAIM, "db")
    assert migrate_namespace(site, "--yes")["db"]["bytes"] == 1024 * MIB
    assert_migrated(site, "db", old_pv, tmp_path / "db")


def test_a_volume_that_was_retained_stays_so(site, api, tmp_path):
    local_path_claim(site, "db", tmp_path / "db", reclaim="Retain")
    migrate(site, "db", "--yes")
    assert api.get(PV, site.volume_of("db"))["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_the_class_keeps_its_name_and_serves_the_next_replica(site, api, tmp_path, cleanup):
    node, name = StorageNode(api, site.orlop), objects.unique_name("local-path")
    cleanup.callback(api.purge, CLASS, name)
    api.create(objects.storage_class(name) | {"provisioner": "rancher.io/local-path"})
    old_pv = local_path_claim(site, "data-db-0", tmp_path / "db", storage_class=name)
    refused = migrate_namespace(site, "--keep-class", "--yes", status=1)["data-db-0"]
    assert f"kubectl delete storageclass {name}" in refused["message"]

    api.delete(CLASS, name)
    assert migrate_namespace(site, "--keep-class", "--dry-run")["data-db-0"]["class"] == name
    migrate(site, "data-db-0", "--keep-class", "--yes", "--size=1Pi", check=False)
    assert api.find(CLASS, name) is None
    migrate_namespace(site, "--keep-class", "--yes")
    assert_migrated(site, "data-db-0", old_pv, tmp_path / "db", storage_class=name)
    local_path_claim(site, "other", tmp_path / "other", storage_class=name)
    assert "not like orlop-image" in migrate(site, "other", "--keep-class", "--yes",
                                             "--class=orlop-image", check=False).stderr
    made = api.get(CLASS, name)
    assert made["reclaimPolicy"] == "Delete" and made["allowVolumeExpansion"]
    assert not made["metadata"].keys() & {"labels", "annotations"}
    assert node.bound_claim("data-db-1", storage_class=name)["spec"]["csi"]["driver"] == (
        objects.DRIVER)


@pytest.mark.parametrize("arguments", [[], ["--all", "a/b"], ["--all", "--namespace=a"],
                                       ["--all", "--size=1Gi"], ["a/b", "--size=1Gi", "--shrink"],
                                       ["--namespace=a/b"]], ids=" ".join)
def test_wrong_usage(site, arguments):
    assert site.volume("migrate", "--yes", *arguments, check=False).returncode == 2
