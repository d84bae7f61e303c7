"""What the snapshot CRDs accept. If $UPSTREAM_CRDS names a folder with external-snapshotter's
definitions, those must give the same verdicts."""

import os
from pathlib import Path

import pytest
import yaml

from harness.api import ApiError
from harness.applying import Applier
from harness.control_plane import ControlPlane
from harness.objects import GROUP_SNAPSHOT_GROUP, SNAPSHOT_GROUP, unique_name

CLASS, SNAPSHOT, CONTENT = "VolumeSnapshotClass", "VolumeSnapshot", "VolumeSnapshotContent"
GROUP_CLASS, GROUP, GROUP_CONTENT = GROUP_KINDS = (
    "VolumeGroupSnapshotClass", "VolumeGroupSnapshot", "VolumeGroupSnapshotContent")
VALID = {
    CLASS: {"driver": "d", "deletionPolicy": "Delete"},
    SNAPSHOT: {"spec": {"source": {"persistentVolumeClaimName": "c"}}},
    CONTENT: {"spec": {"driver": "d", "deletionPolicy": "Retain", "source": {"volumeHandle": "v"},
                       "volumeSnapshotRef": {"name": "s", "namespace": "n"}}},
    GROUP_CLASS: {"driver": "d", "deletionPolicy": "Delete"},
    GROUP: {"spec": {"source": {"selector": {"matchLabels": {"a": "b"}}}}},
    GROUP_CONTENT: {"spec": {"driver": "d", "deletionPolicy": "Retain",
                             "source": {"volumeHandles": ["v", "w"]},
                             "volumeGroupSnapshotRef": {"name": "g", "namespace": "n"}}},
}
FROM_CONTENT = "spec: {source: {persistentVolumeClaimName: null, volumeSnapshotContentName: a}}"
FROM_HANDLE = "spec: {source: {volumeHandle: null, snapshotHandle: a}}"
BLOCK = "spec: {sourceVolumeMode: Block}"
FROM_GROUP_CONTENT = "spec: {source: {selector: null, volumeGroupSnapshotContentName: a}}"
HANDLES = "groupSnapshotHandles: {volumeGroupSnapshotHandle: g, volumeSnapshotHandles: [a]}"
FROM_HANDLES = f"spec: {{source: {{volumeHandles: null, {HANDLES}}}}}"
EXPRESSION = "spec: {source: {selector: {matchExpressions: [%s]}}}"
REFERENCE = "spec: {volumeGroupSnapshotRef: {%s}}"

# The kind, a merge patch that makes the sample from VALID, and whether it can be created.
CREATIONS = [
    (CLASS, "{}", True),
    (CLASS, "{deletionPolicy: Retain, parameters: {a: b}}", True),
    (CLASS, "deletionPolicy: delete", False),
    (CLASS, "deletionPolicy: null", False),
    (CLASS, "driver: null", False),
    (CLASS, "driver: ''", True),
    (CLASS, "parameters: {a: 1}", False),
    (CLASS, "spec: {}", False),
    (SNAPSHOT, "{}", True),
    (SNAPSHOT, FROM_CONTENT, True),
    (SNAPSHOT, "spec: null", False),
    (SNAPSHOT, "spec: {source: null}", False),
    (SNAPSHOT, "spec: {source: {persistentVolumeClaimName: null}}", False),
    (SNAPSHOT, "spec: {source: {persistentVolumeClaimName: ''}}", True),
    (SNAPSHOT, "spec: {source: {persistentVolumeClaimName: 1}}", False),
    (SNAPSHOT, "spec: {source: {volumeSnapshotContentName: a}}", False),
    (SNAPSHOT, "spec: {volumeSnapshotClassName: a}", True),
    (SNAPSHOT, "spec: {volumeSnapshotClassName: ''}", False),
    (SNAPSHOT, "spec: {snapshotClassName: a}", False),
    (CONTENT, "{}", True),
    (CONTENT, FROM_HANDLE, True),
    (CONTENT, "spec: null", False),
    (CONTENT, "spec: {source: {snapshotHandle: a}}", False),
    (CONTENT, "spec: {source: {volumeHandle: null}}", False),
    (CONTENT, "spec: {deletionPolicy: Recycle}", False),
    (CONTENT, "spec: {sourceVolumeMode: Anything, volumeSnapshotClassName: ''}", True),
    (CONTENT, "spec: {volumeSnapshotRef: {namespace: null}}", False),
    (CONTENT, "spec: {volumeSnapshotRef: {name: null}}", False),
    (CONTENT, "spec: {volumeSnapshotRef: {apiVersion: a, kind: b, uid: c, resourceVersion: d,"
              " fieldPath: e}}", True),
    *((CONTENT, f"spec: {{{field}: null}}", False)
      for field in ("driver", "deletionPolicy", "source", "volumeSnapshotRef")),
    (GROUP_CLASS, "{}", True),
    (GROUP_CLASS, "{deletionPolicy: Retain, parameters: {a: b}}", True),
    *((GROUP_CLASS, patch, False) for patch in (
        "deletionPolicy: delete", "deletionPolicy: null", "driver: null", "parameters: {a: 1}")),
    (GROUP, "{}", True),
    (GROUP, FROM_GROUP_CONTENT, True),
    (GROUP, "spec: null", False),
    (GROUP, "spec: {source: null}", False),
    (GROUP, "spec: {source: {selector: null}}", False),
    (GROUP, "spec: {source: {selector: {matchLabels: null}}}", True),
    (GROUP, "spec: {source: {selector: {matchLabels: {a: 1}}}}", False),
    (GROUP, "spec: {source: {volumeGroupSnapshotContentName: a}}", False),
    (GROUP, EXPRESSION % "{key: a, operator: In, values: [b]}", True),
    (GROUP, EXPRESSION % "{key: a, operator: Anything}", True),
    (GROUP, EXPRESSION % "{key: a}", False),
    (GROUP, EXPRESSION % "{operator: Exists}", False),
    (GROUP, "spec: {volumeGroupSnapshotClassName: a}", True),
    (GROUP, "spec: {volumeGroupSnapshotClassName: ''}", False),
    (GROUP_CONTENT, "{}", True),
    (GROUP_CONTENT, FROM_HANDLES, True),
    (GROUP_CONTENT, FROM_HANDLES.replace("[a]", "null"), False),
    (GROUP_CONTENT, FROM_HANDLES.replace(": g", ": null"), False),
    (GROUP_CONTENT, "spec: null", False),
    (GROUP_CONTENT, f"spec: {{source: {{{HANDLES}}}}}", False),
    (GROUP_CONTENT, "spec: {source: {volumeHandles: null}}", False),
    (GROUP_CONTENT, "spec: {source: {volumeHandles: []}}", True),
    (GROUP_CONTENT, "spec: {deletionPolicy: Recycle}", False),
    (GROUP_CONTENT, REFERENCE % "namespace: null", False),
    (GROUP_CONTENT, REFERENCE % "name: null", False),
    *((GROUP_CONTENT, f"spec: {{{field}: null}}", False)
      for field in ("driver", "deletionPolicy", "source", "volumeGroupSnapshotRef")),
]
# The same, with further patches, and whether the last one is accepted.
UPDATES = [
    (CLASS, "{}", "{driver: e, deletionPolicy: Retain}", True),
    (SNAPSHOT, "{}", "spec: {volumeSnapshotClassName: a}", True),
    (SNAPSHOT, "{}", "spec: {source: {persistentVolumeClaimName: other}}", False),
    (SNAPSHOT, "{}", FROM_CONTENT, False),
    (SNAPSHOT, FROM_CONTENT, "spec: {source: {volumeSnapshotContentName: b}}", False),
    (SNAPSHOT, FROM_CONTENT,
     "spec: {source: {volumeSnapshotContentName: null, persistentVolumeClaimName: c}}", False),
    (SNAPSHOT, "{}", "status: {boundVolumeSnapshotContentName: a, readyToUse: true,"
                     " creationTime: '2026-01-02T03:04:05Z', volumeGroupSnapshotName: g}", True),
    (SNAPSHOT, "{}", "status: {creationTime: 1}", False),
    (SNAPSHOT, "{}", "status: {readyToUse: 'true'}", False),
    (SNAPSHOT, "{}", "status: {error: {message: m, time: '2026-01-02T03:04:05Z'}}", True),
    (SNAPSHOT, "{}", "status: {error: {time: yesterday}}", False),
    *((SNAPSHOT, "{}", f"status: {{restoreSize: {size}}}", True)
      for size in ("1Gi", "'0'", "'1.5e3'", "'.5k'", "'-1.'", "'+2E'", "100m", "1024")),
    *((SNAPSHOT, "{}", f"status: {{restoreSize: {size}}}", False)
      for size in ("1GB", "1K", "Gi", "'.'", "''", "1 Gi", "1e", "1.5", "true")),
    (CONTENT, "{}", "spec: {deletionPolicy: Delete, volumeSnapshotRef: {uid: u}}", True),
    (CONTENT, "{}", "spec: {source: {volumeHandle: other}}", False),
    (CONTENT, "{}", FROM_HANDLE, False),
    (CONTENT, FROM_HANDLE, "spec: {source: {snapshotHandle: b}}", False),
    (CONTENT, FROM_HANDLE, "spec: {source: {snapshotHandle: null, volumeHandle: v}}", False),
    (CONTENT, "{}", BLOCK, True),
    (CONTENT, BLOCK, "spec: {sourceVolumeMode: Filesystem}", False),
    (CONTENT, BLOCK, "spec: {sourceVolumeMode: null}", False),
    (CONTENT, "{}", "status: {creationTime: 1767323045000000000, restoreSize: 0, readyToUse: false,"
                    " snapshotHandle: h, volumeGroupSnapshotHandle: g, error: {message: m}}", True),
    (CONTENT, "{}", "status: {creationTime: '2026-01-02T03:04:05Z'}", False),
    (CONTENT, "{}", "status: {restoreSize: -1}", False),
    (CONTENT, "{}", "status: {restoreSize: 1Gi}", False),
    (GROUP_CLASS, "{}", "driver: e", False),
    (GROUP_CLASS, "{}", "deletionPolicy: Retain", False),
    (GROUP_CLASS, "{}", "parameters: {a: b}", True),
    (GROUP_CLASS, "parameters: {a: b}", "parameters: {a: c}", False),
    (GROUP, "spec: {volumeGroupSnapshotClassName: a}", "spec: {volumeGroupSnapshotClassName: b}",
     True),
    (GROUP, "{}", "spec: {source: {selector: {matchLabels: {c: d}}}}", False),
    (GROUP, "{}", FROM_GROUP_CONTENT, False),
    (GROUP, FROM_GROUP_CONTENT, "spec: {source: {volumeGroupSnapshotContentName: b}}", False),
    (GROUP, FROM_GROUP_CONTENT,
     "spec: {source: {volumeGroupSnapshotContentName: null, selector: {}}}", False),
    (GROUP, "{}", "status: {boundVolumeGroupSnapshotContentName: a, readyToUse: false}",
     "status: {readyToUse: true, creationTime: '2026-01-02T03:04:05Z', error: {message: m}}", True),
    (GROUP, "{}", "status: {boundVolumeGroupSnapshotContentName: a}",
     "status: {boundVolumeGroupSnapshotContentName: b}", False),
    (GROUP, "{}", "status: {creationTime: 1}", False),
    (GROUP_CONTENT, "{}", "spec: {deletionPolicy: Delete, volumeGroupSnapshotClassName: a}", True),
    (GROUP_CONTENT, "spec: {volumeGroupSnapshotClassName: a}",
     "spec: {volumeGroupSnapshotClassName: b}", False),
    (GROUP_CONTENT, "{}", "spec: {driver: e}", False),
    (GROUP_CONTENT, "{}", "spec: {source: {volumeHandles: [w, v]}}", False),
    (GROUP_CONTENT, "{}", FROM_HANDLES, False),
    (GROUP_CONTENT, FROM_HANDLES, FROM_HANDLES.replace("[a]", "[b]"), False),
    (GROUP_CONTENT, FROM_HANDLES,
     "spec: {source: {groupSnapshotHandles: null, volumeHandles: [v]}}", False),
    (GROUP_CONTENT, "{}", REFERENCE % "uid: u", REFERENCE % "resourceVersion: '1'", True),
    *((GROUP_CONTENT, REFERENCE % "uid: u", REFERENCE % change, False)
      for change in ("uid: v", "uid: null", "name: other", "namespace: other")),
    (GROUP_CONTENT, "{}", "status: {volumeGroupSnapshotHandle: g}",
     "status: {creationTime: '2026-01-02T03:04:05Z', readyToUse: true, volumeSnapshotInfoList:"
     " [{volumeHandle: v, snapshotHandle: s, creationTime: 1767323045000000000, restoreSize: 1,"
     " readyToUse: true}]}", True),
    (GROUP_CONTENT, "{}", "status: {volumeGroupSnapshotHandle: g}",
     "status: {volumeGroupSnapshotHandle: h}", False),
    (GROUP_CONTENT, "{}", "status: {creationTime: 1767323045000000000}", False),
    (GROUP_CONTENT, "{}", "status: {volumeSnapshotInfoList: [{restoreSize: 1Gi}]}", False),
]


def upstream_definitions():
    folder = os.environ.get("UPSTREAM_CRDS")
    if not folder:
        pytest.skip("UPSTREAM_CRDS does not name a folder with upstream's CRDs")
    found = [yaml.safe_load(path.read_text()) for path in Path(folder).glob("*.yaml")]
    return [each for each in found
            if each.get("spec", {}).get("group") in (SNAPSHOT_GROUP, GROUP_SNAPSHOT_GROUP)]


@pytest.fixture(scope="module", params=["ours", "upstream"])
def server(request, tmp_path_factory):
    definitions = upstream_definitions() if request.param == "upstream" else []
    with ControlPlane(api_only=True) as plane:
        for definition in definitions:
            plane.admin.create(definition)
        report = Applier(tmp_path_factory.mktemp("crds"), plane).apply("--bundle", "snapshot")
        assert len(report.having("foreign")) == (6 if request.param == "upstream" else 0)
        for kind in VALID:
            plane.admin.wait_served(kind)
        yield plane.admin


def merged(base, patch):
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return {key: merged(base.get(key), patch[key]) if key in patch else base[key]
            for key in base | patch if patch.get(key, True) is not None}


def versions(kind):
    if kind in GROUP_KINDS:
        return [f"{GROUP_SNAPSHOT_GROUP}/v1", f"{GROUP_SNAPSHOT_GROUP}/v1beta2"]
    return [f"{SNAPSHOT_GROUP}/v1"]


def path_in(api, version, kind, *rest):
    return api.path(kind, *rest).replace(versions(kind)[0], version)


def create(api, version, kind, patch):
    return api.request("POST", path_in(api, version, kind), {
        "apiVersion": version, "kind": kind, "metadata": {"name": unique_name("sample")},
        **merged(VALID[kind], yaml.safe_load(patch))}, {"fieldValidation": "Strict"})


def update(api, obj, patch):
    patch = yaml.safe_load(patch)
    path = path_in(api, obj["apiVersion"], obj["kind"], obj["metadata"]["name"], None,
                   "status" * ("status" in patch))
    api.request("PATCH", path, patch, {"fieldValidation": "Strict"},
                {"Content-Type": "application/merge-patch+json"})


def accepted(call, *args):
    try:
        call(*args)
    except ApiError as error:
        assert error.code in (400, 422), error
        return False
    return True


def test_creations(server):
    assert [(version, kind, patch, verdict) for kind, patch, verdict in CREATIONS
            for version in versions(kind)
            if accepted(create, server, version, kind, patch) != verdict] == []


def test_updates(server):
    def is_last_accepted(version, kind, first, *patches):
        obj = create(server, version, kind, first)
        for patch in patches[:-1]:
            update(server, obj, patch)
        return accepted(update, server, obj, patches[-1])

    assert [(version, kind, patches, verdict) for kind, *patches, verdict in UPDATES
            for version in versions(kind)
            if is_last_accepted(version, kind, *patches) != verdict] == []


def test_columns_and_short_names(server):
    for kind, short_name, columns in [
        (CLASS, "vsclass", "NAME DRIVER DELETIONPOLICY AGE"),
        (SNAPSHOT, "vs", "NAME READYTOUSE SOURCEPVC SOURCESNAPSHOTCONTENT RESTORESIZE "
                         "SNAPSHOTCLASS SNAPSHOTCONTENT CREATIONTIME AGE"),
        (CONTENT, "vsc", "NAME READYTOUSE RESTORESIZE DELETIONPOLICY DRIVER VOLUMESNAPSHOTCLASS "
                         "VOLUMESNAPSHOT VOLUMESNAPSHOTNAMESPACE AGE"),
        (GROUP_CLASS, "vgsclass", "NAME DRIVER DELETIONPOLICY AGE"),
        (GROUP, "vgs", "NAME READYTOUSE VOLUMEGROUPSNAPSHOTCLASS VOLUMEGROUPSNAPSHOTCONTENT "
                       "CREATIONTIME AGE"),
        (GROUP_CONTENT, "vgsc", "NAME READYTOUSE DELETIONPOLICY DRIVER VOLUMEGROUPSNAPSHOTCLASS "
                                "VOLUMEGROUPSNAPSHOTNAMESPACE VOLUMEGROUPSNAPSHOT AGE"),
    ]:
        create(server, versions(kind)[0], kind, "{}")
        assert server.kubectl("get", short_name).stdout.splitlines()[0].split() == columns.split()


def test_fields_are_upstreams(tmp_path):
    def shape(value):
        if isinstance(value, list):
            return [shape(each) for each in value]
        if not isinstance(value, dict):
            return value
        return {key: shape(each) for key, each in value.items()
                if key not in ("description", "x-kubernetes-validations", "pattern")}

    def shapes(definitions):
        return {each["metadata"]["name"]: shape([
            each["spec"]["names"], each["spec"]["scope"],
            *([version["name"], version["storage"], version.get("subresources") or {},
               version["schema"], version["additionalPrinterColumns"]]
              for version in each["spec"]["versions"]
              if version["served"] and not version.get("deprecated"))])
            for each in definitions if each["kind"] == "CustomResourceDefinition"}

    assert shapes(Applier(tmp_path).render()) == shapes(upstream_definitions())
