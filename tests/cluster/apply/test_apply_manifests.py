"""Own manifests against a real API server: reading, ordering, diffs and pruning."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import objects
from harness.applying import Applier, config_map, default_classes, plain_crd, remove_bundles
from harness.control_plane import ControlPlane
from harness.shares import permit

SCALARS = """yes No on OFF y n true ~ null 0755 089 0o17 0x1F 0b101 -0x10 +12 1_000 0 -0 1e3 1E+3
    1.0 1.50 .5 -.5 1. 1e-7 6.02e23 1e999 9223372036854775807 9223372036854775808 1:30 2001-12-14
    2001-12-14T21:59:43Z 1.2.3 0x 1e 100m 1Gi _1 1_ . + yEs nULL = 0b2 0X1f 00 1e+ 0x1p-2 inf NaN
    """.split()
# As people write them: comments, empty documents, anchors, merges, tags and a List.
UNTIDY = """# leading comment
---
---
# only a comment
---
apiVersion: test.example/v1   # trailing comment
kind: Sample
metadata: {name: scalars}
values:
""" + "".join(f"  - {scalar}\n" for scalar in SCALARS) + """\
quoted: ["yes", '0755', !!str 1e3, !!float 1, !!int "7", "tab\\t \\u00e9 \\U0001F600 \\u2028"]
keys: {yes: 1, 0755: 2, 1e3: 3, 1.5: 4, "on": 5, a.b/c: 6}
literal: |
  first

  --- not a separator
folded: >-
  one
  two
base: &base {a: 1, b: {c: 2}}
other: &other {a: 9, z: 26}
merged: {<<: *base, a: 2}
late: {a: 3, <<: *base}
many: {<<: [*base, *other]}
alias: *base
empty: {list: [], map: {}, text: ""}
...
--- # a List
apiVersion: v1
kind: List
items:
  - {apiVersion: test.example/v1, kind: Sample, metadata: {name: listed}, mode: 0644}
---
"""


@pytest.fixture(scope="module")
def cluster():
    with ControlPlane(api_only=True) as plane:
        plane.admin.create(plain_crd("test.example", "Sample", "samples"))
        plane.admin.wait_served("Sample")
        yield plane


@pytest.fixture
def applier(cluster, tmp_path):
    yield Applier(tmp_path, cluster)
    remove_bundles(cluster.admin)


def secret(name, **values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def owned_by(obj):
    return {"ownerReferences": [{"apiVersion": obj["apiVersion"], "kind": obj["kind"],
                                 "name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}]}


def take_samples(api):
    found = {each.pop("metadata")["name"]: each for each in api.list("Sample")}
    api.request("DELETE", api.path("Sample"))
    return found


@pytest.mark.parametrize("save", [
    lambda text: text.encode(),
    lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    lambda text: text.replace("\n", "\r\n").encode("utf-16"),
], ids=["plain", "bom-crlf", "utf-16"])
def test_files_give_the_objects_that_kubectl_gives(applier, cluster, save):
    api, path = cluster.admin, applier.directory / "untidy.yaml"
    path.write_bytes(save(UNTIDY))
    api.kubectl("apply", "--server-side", "-f", path)
    expected = take_samples(api)
    values = dict(zip(SCALARS, expected["scalars"]["values"]))
    assert (values["yes"], values["0755"], values["1e3"]) == (True, 493, 1000)

    applier.apply("-f", path)
    assert json.dumps(take_samples(api)) == json.dumps(expected)
    api.kubectl("apply", "--server-side", "-f", "-", input=applier.run("render", "-f", path).stdout)
    assert json.dumps(take_samples(api)) == json.dumps(expected)


def test_json_streams_and_standard_input(applier, cluster):
    text = "".join(json.dumps(config_map(name, text="\U0001F600 /"), indent="\t") + "\n"
                   for name in ("one", "two"))
    applier.run("apply", "-f", "-", input=text)
    assert cluster.admin.get("ConfigMap", "two")["data"] == {"text": "\U0001F600 /"}


def test_objects_wait_for_their_namespace_and_crd(applier, cluster):
    path = applier.write(
        "backwards.yaml",
        {"apiVersion": "order.example/v1", "kind": "Gadget",
         "metadata": {"name": "a-b", "namespace": "late"}},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
         "metadata": {"name": "odd:name ?#&", "namespace": "ignored"}},
        config_map("inside", "late"), plain_crd("order.example", "Gadget", "gadgets"),
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "late"}})
    assert len(applier.apply("-f", path, "--dry-run").having("created")) == 5
    assert not cluster.admin.find("Namespace", "late")
    assert len(applier.apply("-f", path).having("created")) == 5
    assert cluster.admin.get("Gadget", "a-b", "late")
    assert cluster.admin.get("ClusterRole", "odd:name ?#&")


def test_bad_documents_are_placed_and_the_rest_is_applied(applier, cluster):
    path = applier.write("app.yaml", config_map("stale"))
    applier.apply("-f", path)
    path.write_text("""\
{apiVersion: v1, kind: ConfigMap, metadata: {name: before}}
---
kind: ConfigMap
\tdata: tabbed
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: misspelt}, dta: {}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: Not_A_Name}}
---
{apiVersion: v1, kind: ConfigMop, metadata: {name: unknown}}
---
apiVersion: v1
kind: Secret
metadata: {name: numeric}
stringData:
  pin: 31415926
---
{apiVersion: v1, kind: Secret, metadata: {name: unencoded}, data: {password: "hunter two!"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: homeless, namespace: nowhere}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: after}}
""")
    report = applier.apply("-f", path, "--prune", "--timeout", "1s", status=1)
    for line, cause in [(4, "tab"), (6, "dta"), (8, "RFC 1123"), (10, "does not serve this kind"),
                        (16, "stringData.pin must be text"), (18, "base64"), (20, "nowhere")]:
        assert any(f"{path}:{line}: " in each and cause in each
                   for each in report.stderr.splitlines()), (line, report.stderr)
    assert "31415926" not in report.stderr and "hunter" not in report.stderr
    assert report.having("created") == {"ConfigMap/before", "ConfigMap/after"}
    assert report.having("pending") == {"ConfigMop/unknown", "ConfigMap/homeless"}
    assert report.state("FilesDegraded") == ("True", "BadManifest")
    assert cluster.admin.get("ConfigMap", "stale")


def test_a_dry_run_hides_the_values_of_secrets(applier, cluster):
    path = applier.write("secret.yaml", secret("login", password="old-value", user="same-value"))
    shown = applier.run("apply", "-f", path, "--dry-run").stdout
    cluster.admin.kubectl("apply", "-f", path)  # copies the values into an annotation
    applier.apply("-f", path)
    before = cluster.admin.get("Secret", "login")
    assert applier.apply("-f", path).having("unchanged") == {"Secret/login"}
    assert cluster.admin.get("Secret", "login") == before

    applier.write("secret.yaml", secret("login", password="new-value", user="same-value"))
    changed = applier.run("apply", "-f", path, "--dry-run").stdout
    assert "- data.password: (hidden)\n    + data.password: (hidden)" in changed
    assert "data.user" not in changed
    shown += changed + applier.run("apply", "-f", path, "--dry-run", "--json").stdout
    for value in ("old-value", "new-value", "same-value"):
        assert value not in shown and base64.b64encode(value.encode()).decode() not in shown
    assert cluster.admin.get("Secret", "login") == before


@pytest.mark.parametrize("dependent", [
    {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "of-a-tenant"}},
    plain_crd("owned.example", "Owned", "owneds")], ids=lambda each: each["kind"])
def test_prune_keeps_the_owner_of_a_namespace_or_crd(applier, cluster, dependent):
    api = cluster.admin
    path = applier.write("app.yaml", config_map("stays"), objects.storage_class("tenant"))
    applier.apply("-f", path)
    owner = owned_by(api.get("StorageClass", "tenant"))
    api.create({**dependent, "metadata": dependent["metadata"] | owner})
    applier.write("app.yaml", config_map("stays"))
    report = applier.apply("-f", path, "--prune")
    assert "StorageClass tenant is no longer shipped, but is kept" in report.stderr
    assert api.get("StorageClass", "tenant")


def test_prune_stops_at_an_owner_of_data_that_it_may_not_read(applier, cluster):
    api = cluster.admin
    permit(api, "no-samples", {"kind": "User", "name": "limited"}, {
        "apiGroups": ["", "apiextensions.k8s.io", "snapshot.storage.k8s.io"], "resources": ["*"],
        "verbs": ["*"]}, cluster=True)
    applier.kubeconfig = cluster.kubeconfig(user="limited", groups=())
    path = applier.write("app.yaml", config_map("stays"), config_map("top"))
    applier.apply("-f", path)
    between = api.create({"apiVersion": "test.example/v1", "kind": "Sample", "metadata": {
        "name": "unreadable", **owned_by(api.get("ConfigMap", "top"))}})
    api.create(objects.claim("at-the-bottom", **owned_by(between)))
    applier.write("app.yaml", config_map("stays"))
    report = applier.apply("-f", path, "--prune", status=1)
    assert "find what owns data" in report.stderr and "unreadable" in report.stderr
    assert api.get("ConfigMap", "top")
    api.delete("Sample", "unreadable")


def test_prune_leaves_what_was_taken_from_a_bundle(applier, cluster):
    applier.apply("--bundle", "kubevirt", "--set", "kubevirt.infraNamespace=machines")
    cluster.admin.kubectl("label", "storageclass", "kubevirt-csi-infra-default",
                          "app.kubernetes.io/managed-by-")
    pruned = applier.apply("--bundle", "kubevirt", "--set", "kubevirt.classMapping=none",
                           "--prune").having("pruned")
    assert "CSIDriver/csi.kubevirt.io" in pruned
    assert cluster.admin.find("StorageClass", "kubevirt-csi-infra-default")


def test_a_bundle_leaves_a_namesake_that_came_from_a_file(applier, cluster):
    applier.apply("-f", applier.write("class.yaml", objects.storage_class("orlop")))
    before = cluster.admin.get("StorageClass", "orlop")
    assert applier.apply("--bundle", "hostpath").having("foreign") == {"StorageClass/orlop"}
    assert cluster.admin.get("StorageClass", "orlop") == before

    applier.apply("-f", applier.write("driver.yaml", {
        "apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver",
        "metadata": {"name": "cinder.csi.openstack.org"}, "spec": {}}))
    report = applier.apply("--bundle", "cinder", status=1)
    assert report.state("OpenStackCinderDegraded") == ("True", "ForeignDriver")
    assert "remove its label apply.orlop/bundle" in report.stderr and not report.having("created")


def test_a_drop_in_folder_that_leads_nowhere_prunes_nothing(applier, cluster):
    root = applier.directory
    applier.config["manifestDirs"] = [str(root / "usr"), str(root / "etc")]
    applier.write("usr/a.yaml", config_map("a"))
    applier.write("disk/b.yaml", config_map("b"))
    (root / "etc").symlink_to("disk")
    applier.apply()
    (root / "disk").rename(root / "unmounted")
    assert str(root / "etc") in applier.apply("--prune", status=1).stderr
    assert cluster.admin.get("ConfigMap", "b")


def test_joined_files_may_each_have_a_byte_order_mark(applier, cluster):
    path = applier.directory / "joined.yaml"
    path.write_bytes(b"---\r\n".join(
        f"apiVersion: v1\r\nkind: ConfigMap\r\nmetadata: {{name: {name}}}\r\n".encode("utf-8-sig")
        for name in ("one", "two", "3")))
    assert "configmap/two" in cluster.admin.kubectl("create", "--dry-run=client", "-f", "-", input=(
        path.read_bytes().decode().replace("name: 3", "name: three"))).stdout
    report = applier.apply("-f", path, status=1)
    assert report.having("created") == {"ConfigMap/one", "ConfigMap/two"}
    assert f"{path}:11: metadata.name must be text" in report.stderr


def test_prune_takes_only_its_own_and_never_data(applier, cluster):
    api = cluster.admin
    applier.apply("--bundle", "snapshot")
    sample = {"apiVersion": "test.example/v1", "kind": "Sample", "metadata": {"name": "dropped"}}
    owner = {**sample, "metadata": {"name": "database"}}
    data = [objects.claim("data"), objects.persistent_volume("data", "handle"),
            objects.snapshot("data", "data"), objects.snapshot_content("data", "h", "data", "ns"),
            plain_crd("prune.example", "Kept", "kepts"), owner,
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kept"}}]
    path = applier.write("app.yaml", config_map("stays"), config_map("dropped"), sample, *data)
    applier.apply("-f", path)
    applier.apply("-f", applier.write("other.yaml", config_map("of-another-path")))

    copied = api.get("ConfigMap", "dropped")["metadata"]
    api.create({**config_map("copy"), "metadata": {
        "name": "copy", "labels": copied["labels"], "annotations": copied["annotations"]}})

    between = api.create({**config_map("between"), "metadata": {
        "name": "between", **owned_by(api.get("Sample", "database"))}})
    api.create(objects.claim("owned", **owned_by(between)))

    applier.write("app.yaml", config_map("stays"))
    doomed = {"ConfigMap/dropped", "Sample/dropped"}
    assert not applier.apply("-f", path).having("pruned")
    assert applier.apply("-f", path, "--prune", "--dry-run").having("pruned") == doomed
    dropped = api.get("ConfigMap", "dropped")
    report = applier.apply("-f", path, "--prune")
    assert report.having("pruned") == doomed
    assert "Sample default/database is no longer shipped, but is kept" in report.stderr
    assert not api.find("ConfigMap", "dropped") and api.events(dropped, "ConfigMapDeleted")
    for each in [*data, config_map("copy"), config_map("of-another-path"), config_map("stays")]:
        assert "deletionTimestamp" not in api.get(each["kind"],
                                                  each["metadata"]["name"])["metadata"]
    assert api.get("ClusterRole", "orlop-snapshot-edit")
    api.delete("Sample", "database")


def test_drop_ins_override_by_name_and_are_pruned_when_removed(applier, cluster):
    api, root = cluster.admin, applier.directory
    applier.config["manifestDirs"] = [str(root / "usr"), str(root / "etc")]
    applier.write("usr/a.yaml", config_map("a", origin="usr"))
    applier.write("etc/a.yaml", config_map("a", origin="etc"))
    applier.write("usr/masked.yaml", config_map("masked"))
    (root / "etc/masked.yaml").symlink_to("/dev/null")
    applier.write("etc/a.yaml.rpmsave", "not: [yaml")
    nested = applier.write("usr/app/b.json", json.dumps(config_map("b")))
    applier.write("etc/class.yaml", objects.storage_class(
        "mine", annotations={"storageclass.kubernetes.io/is-default-class": "true"}))
    report = applier.apply()
    assert {name for name in report.outcomes if "ConfigMap" in name} == {
        "ConfigMap/a", "ConfigMap/b"}
    assert api.get("ConfigMap", "a")["data"] == {"origin": "etc"}
    assert default_classes(api) == ["mine"]

    nested.unlink()
    assert applier.apply("--prune").having("pruned") == {"ConfigMap/b"}
    applier.config["manifestDirs"] = [str(root / "absent")]
    assert not applier.apply("--prune").having("pruned")


def test_it_retries_until_the_server_is_back(applier, cluster):
    path = applier.write("late.yaml", config_map("patient"))
    cluster.stop_api_server()
    with ThreadPoolExecutor() as pool:
        try:
            report = applier.apply("-f", path, "--timeout", "0s", status=1)
            patient = pool.submit(applier.apply, "-f", path)
        finally:
            cluster.start_api_server()
        assert report.state("FilesDegraded") == ("True", "ClusterUnreachable")
        assert patient.result().having("created") == {"ConfigMap/patient"}
