"""orlop volume migrate"""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.api import ApiError
from harness.archives import is_real_write
from harness.local_path import STATE, assert_migrated, local_path_claim, migrate
from harness.storage_node import CLAIM, PV
from harness.stores import MIB
from harness.trees import assert_same, describe
from harness.wait import wait_for

pytestmark = pytest.mark.root


def credentials_without(api, control_plane, left_out):
    user = objects.unique_name("operator")
    rules = [{"apiGroups": ["", "storage.k8s.io"], "resources": ["*"], "verbs": ["get", "list"]}]
    rules += [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}
              for resource in ("persistentvolumes", "persistentvolumeclaims")
              for verb in ("create", "patch", "delete") if f"{resource}:{verb}" != left_out]
    common = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": user}}
    api.create(common | {"kind": "ClusterRole", "rules": rules})
    api.create(common | {"kind": "ClusterRoleBinding", "subjects": [{"kind": "User", "name": user}],
                         "roleRef": {"kind": "ClusterRole", "name": user}})
    return control_plane.kubeconfig(user=user, groups=[])


def test_a_claim_moves_under_its_name_and_grows_to_fit(site, api, tmp_path):
    folder = tmp_path / "data"
    old_pv = local_path_claim(site, "db", folder)
    (folder / "more than the claim asked for").write_bytes(b"x" * 20 * MIB)
    before = describe(folder)
    result = json.loads(migrate(site, "db", "--yes", "--json").stdout)
    assert result["old"] == {"path": str(folder), "persistentVolume": old_pv}
    assert result["bytes"] > 20 * MIB
    assert_migrated(site, "db", old_pv, folder)
    assert_same(before, describe(folder))
    assert "is on Orlop" in migrate(site, "db").stdout
    assert site.volumes() == [result["id"]]
    record = site.orlop.state_dir / "volumes" / result["id"] / "record.json"
    wait_for("the binding to be noted", lambda: "released" not in json.loads(record.read_text()))


def test_refusals_change_nothing(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    local_path_claim(site, "far", tmp_path / "far", node="another-node")
    before = api.get(PV, old_pv), api.get(CLAIM, "db")

    def assert_refused(status, reason, *args):
        result = migrate(site, *args, check=False)
        assert result.returncode == status and reason in result.stderr, result.stderr

    assert_refused(2, "--yes", "db")
    assert_refused(1, "not on node", "far", "--yes")
    assert_refused(1, "no such claim", "missing", "--yes")
    assert_refused(1, "--size", "db", "--yes", "--size=1Ki")
    assert_refused(1, "not enough space", "db", "--yes", "--size=1Pi")
    api.create(objects.pod("user", ["db"]))
    assert_refused(1, "pod user uses it", "db", "--yes")
    assert (api.get(PV, old_pv), api.get(CLAIM, "db")) == before and site.volumes() == []


def test_what_is_written_until_the_old_claim_has_gone_is_migrated(site, api, tmp_path):
    folder = tmp_path / "data"
    old_pv = local_path_claim(site, "db", folder)
    (folder / "file").write_text("early")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    assert "holds up" in migrate(site, "db", "--yes", "--timeout=100ms", check=False).stderr
    # Only the bytes tell.
    times = (folder / "file").stat()
    (folder / "file").write_text("later")
    os.utime(folder / "file", ns=(times.st_atime_ns, times.st_mtime_ns))
    api.purge(CLAIM, "db")
    migrate(site, "db")
    assert_migrated(site, "db", old_pv, folder)
    assert len(site.volumes()) == 1


def assert_refused_before_any_change(site, old_pv, reason, kubeconfig=None):
    __tracebackhide__ = True
    api = site.api
    before = api.get(PV, old_pv), api.get(CLAIM, "db")
    result = site.orlop.cli("volume", "migrate", f"{api.namespace}/db", "--yes", "--kubeconfig",
                            kubeconfig or site.orlop.kubeconfig, check=False)
    assert result.returncode == 1 and reason in result.stderr, result.stderr
    assert (api.get(PV, old_pv), api.get(CLAIM, "db")) == before and site.volumes() == []


def wait_refusal(api, reason, claim):
    def is_refused():
        try:
            api.request("POST", api.path(CLAIM), claim, {"dryRun": "All"})
        except ApiError as error:
            return reason in error.message
        return False

    wait_for(f"a claim to be refused with {reason!r}", is_refused)


def test_a_limit_range_that_the_old_claim_is_below_refuses_it_at_once(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    api.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "least"},
                "spec": {"limits": [{"type": CLAIM, "min": {"storage": "1Gi"}}]}})
    wait_refusal(api, "minimum storage", objects.claim("probe"))
    assert_refused_before_any_change(site, old_pv, "minimum storage")


def test_a_policy_against_the_new_claim_refuses_it_at_once(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    common = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": api.namespace}}
    api.create(common | {"kind": "ValidatingAdmissionPolicy", "spec": {
        "matchConstraints": {"resourceRules": [{
            "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
            "resources": ["persistentvolumeclaims"]}]},
        "validations": [{"message": "not that name", "expression": (
            f"request.namespace != '{api.namespace}' || object.metadata.name != 'db'")}]}})
    api.create(common | {"kind": "ValidatingAdmissionPolicyBinding",
                         "spec": {"policyName": api.namespace, "validationActions": ["Deny"]}})
    wait_refusal(api, "not that name", objects.claim("db"))
    assert_refused_before_any_change(site, old_pv, "not that name")


def test_credentials_that_lack_any_write_are_refused_at_once(site, api, control_plane, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    for left_out in ("persistentvolumes:patch", "persistentvolumeclaims:delete",
                     "persistentvolumes:create", "persistentvolumeclaims:create"):
        resource, verb = left_out.split(":")
        assert_refused_before_any_change(site, old_pv, f'cannot {verb} resource "{resource}"',
                                         credentials_without(api, control_plane, left_out))


def test_a_namespace_that_is_being_deleted_refuses_it_at_once(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    api.delete(CLAIM, "db")
    api.wait(CLAIM, "db", "be held by the test alone",
             lambda claim: claim["metadata"]["finalizers"] == ["example.com/hold"])
    api.delete("Namespace", api.namespace)
    wait_refusal(api, "being terminated", objects.claim("probe"))
    assert_refused_before_any_change(site, old_pv, "being terminated")
    api.purge(CLAIM, "db")


def test_quota_refuses_it_only_if_the_old_claims_share_is_not_enough(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    in_class = "orlop.storageclass.storage.k8s.io/requests.storage"
    used = {"persistentvolumeclaims": "1", "requests.storage": "16Mi", in_class: "0"}

    def set_quota(changes):
        hard = used | {in_class: "16Mi"} | changes
        api.apply({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "tight"},
                   "spec": {"hard": hard}})
        api.patch_status("ResourceQuota", "tight", {"hard": hard, "used": used})
        wait_refusal(api, "exceeded quota", objects.claim("probe"))

    for resource in (in_class, "requests.storage"):
        set_quota({resource: "8Mi"})
        assert_refused_before_any_change(site, old_pv, f"too little left of {resource}")
    set_quota({})
    with ThreadPoolExecutor() as pool:
        command = pool.submit(migrate, site, "db", "--yes")
        # No quota controller runs here, so the test gives the old claim's share back.
        api.wait(PV, old_pv, "be verified",
                 lambda pv: "migration.orlop/verified" in pv["metadata"]["annotations"])
        api.patch_status("ResourceQuota", "tight", {"used": dict.fromkeys(used, "0")})
        command.result()
    assert_migrated(site, "db", old_pv, tmp_path / "data")


def test_a_waiting_claim_gets_the_data_unless_it_asks_for_other_data(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    migrate(site, "db", "--yes", "--timeout=100ms", check=False)
    for reason, options in (
            ("dataSource", {"from_snapshot": "yesterday"}),
            ("recovery", {"annotations": {f"{objects.DRIVER}/recovery": "start-empty"}})):
        api.purge(CLAIM, "db")
        api.create(objects.claim("db", **options))
        result = migrate(site, "db", check=False)
        assert result.returncode == 1 and reason in result.stderr, result.stderr
        assert "volumeName" not in api.get(CLAIM, "db")["spec"]
        assert api.find(PV, *site.volumes()) is None
    api.purge(CLAIM, "db")
    api.create(objects.claim("db", labels={"app": "db"}, annotations={"note": "kept"}))
    migrate(site, "db")
    assert_migrated(site, "db", old_pv, tmp_path / "data")


@pytest.mark.parametrize("method, resource, left", [
    ("PATCH", "persistentvolumes", (None, "local-path")),
    ("DELETE", "persistentvolumeclaims", ("started", "local-path")),
    ("POST", "persistentvolumeclaims", ("started", None)),
    ("POST", "persistentvolumes", ("started", "orlop"))])
def test_it_carries_on_after_stopping_at_any_write(site, api, proxy, tmp_path, method, resource,
                                                   left):
    """The command undoes nothing, so a write that fails leaves what a crash there would."""
    folder = tmp_path / "data"
    old_pv = local_path_claim(site, "db", folder)
    proxy.choose = lambda request: "500" if is_real_write(request, method, resource) else None
    first = site.orlop.cli("volume", "migrate", f"{api.namespace}/db", "--yes", "--kubeconfig",
                           proxy.kubeconfig(), check=False)
    assert first.returncode == 1 and "answers 500" in first.stderr
    claim = api.find(CLAIM, "db")
    assert left == (api.get(PV, old_pv)["metadata"].get("labels", {}).get(STATE),
                    claim and claim["spec"]["storageClassName"])
    assert api.find(PV, *site.volumes()) is None
    if claim:
        (folder / "written meanwhile").touch()
    migrate(site, "db", "--yes")
    assert_migrated(site, "db", old_pv, folder)

    # The last write, which marks the old PersistentVolume.
    api.patch(PV, old_pv, {"metadata": {"labels": {STATE: "started"}}})
    with site.files(site.volume_of("db")) as files:
        (files / "new").write_text("on Orlop")
        migrate(site, "db")
        assert (files / "new").read_text() == "on Orlop"
    assert api.get(PV, old_pv)["metadata"]["labels"][STATE] == "done" and len(site.volumes()) == 1


def test_a_copy_that_was_adopted_before_its_last_comparison_is_not_called_done(site, api, tmp_path):
    old_pv = local_path_claim(site, "db", tmp_path / "data")
    api.patch(CLAIM, "db", {"metadata": {"finalizers": ["example.com/hold"]}})
    migrate(site, "db", "--yes", "--timeout=100ms", check=False)
    copy, = site.volumes()
    record = site.orlop.state_dir / "volumes" / copy / "record.json"
    assert json.loads(record.read_text())["released"]
    api.purge(CLAIM, "db")
    api.create(objects.persistent_volume(copy, copy))
    assert "may lack the last writes" in migrate(site, "db", check=False).stderr
    assert api.get(PV, old_pv)["metadata"]["labels"][STATE] == "started"
