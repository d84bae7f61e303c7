"""What the snapshot CRDs accept. If $UPSTREAM_CRDS names a folder with external-snapshotter's
definitions, those must give the same verdicts."""

import os
from pathlib import Path

import pytest
import yaml

from harness.api import ApiError
from harness.applying import Applier
from harness.control_plane import ControlPlane
from harness.objects import SNAPSHOT_GROUP, unique_name

CLASS, SNAPSHOT, CONTENT = "VolumeSnapshotClass", "VolumeSnapshot", "VolumeSnapshotContent"
VALID = {
    CLASS: {"driver": "d", "deletionPolicy": "Delete"},
    SNAPSHOT: {"spec": {"source": {"persistentVolumeClaimName": "c"}}},
    CONTENT: {"spec": {"driver": "d", "deletionPolicy": "Retain", "source": {"volumeHandle": "v"},
                       "volumeSnapshotRef": {"name": "s", "namespace": "n"}}},
}
FROM_CONTENT = "spec: {source: {persistentVolumeClaimName: null, volumeSnapshotContentName: a}}"
FROM_HANDLE = "spec: {source: {volumeHandle: null, snapshotHandle: a}}"
BLOCK = "spec: {sourceVolumeMode: Block}"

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
]
# The same, with a second patch, and whether that one is accepted.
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
]


def upstream_definitions():
    folder = os.environ.get("UPSTREAM_CRDS")
    if not folder:
        pytest.skip("UPSTREAM_CRDS does not name a folder with upstream's CRDs")
    found = [yaml.safe_load(path.read_text()) for path in Path(folder).glob("*.yaml")]
    return [each for each in found if each.get("spec", {}).get("group") == SNAPSHOT_GROUP]


@pytest.fixture(scope="module", params=["ours", "upstream"])
def server(request, tmp_path_factory):
    definitions = upstream_definitions() if request.param == "upstream" else []
    with ControlPlane(api_only=True) as plane:
        for definition in definitions:
            plane.admin.create(definition)
        report = Applier(tmp_path_factory.mktemp("crds"), plane).apply("--bundle", "snapshot")
        assert len(report.having("foreign")) == (3 if request.param == "upstream" else 0)
        for kind in VALID:
            plane.admin.wait_served(kind)
        yield plane.admin


def merged(base, patch):
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return {key: merged(base.get(key), patch[key]) if key in patch else base[key]
            for key in base | patch if patch.get(key, True) is not None}


def create(api, kind, patch):
    return api.create({"apiVersion": f"{SNAPSHOT_GROUP}/v1", "kind": kind,
                       "metadata": {"name": unique_name("sample")},
                       **merged(VALID[kind], yaml.safe_load(patch))}, fieldValidation="Strict")


def update(api, obj, patch):
    patch = yaml.safe_load(patch)
    path = api.path(obj["kind"], obj["metadata"]["name"], None, "status" * ("status" in patch))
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
    assert [(kind, patch, verdict) for kind, patch, verdict in CREATIONS
            if accepted(create, server, kind, patch) != verdict] == []


def test_updates(server):
    assert [(kind, first, second, verdict) for kind, first, second, verdict in UPDATES
            if accepted(update, server, create(server, kind, first), second) != verdict] == []


def test_columns_and_short_names(server):
    for kind, short_name, columns in [
        (CLASS, "vsclass", "NAME DRIVER DELETIONPOLICY AGE"),
        (SNAPSHOT, "vs", "NAME READYTOUSE SOURCEPVC SOURCESNAPSHOTCONTENT RESTORESIZE "
                         "SNAPSHOTCLASS SNAPSHOTCONTENT CREATIONTIME AGE"),
        (CONTENT, "vsc", "NAME READYTOUSE RESTORESIZE DELETIONPOLICY DRIVER VOLUMESNAPSHOTCLASS "
                         "VOLUMESNAPSHOT VOLUMESNAPSHOTNAMESPACE AGE"),
    ]:
        create(server, kind, "{}")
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
            *([version["schema"], version["additionalPrinterColumns"]]
              for version in each["spec"]["versions"] if version["served"])])
            for each in definitions if each["kind"] == "CustomResourceDefinition"}

    assert shapes(Applier(tmp_path).render()) == shapes(upstream_definitions())
