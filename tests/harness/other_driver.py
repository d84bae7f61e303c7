"""Plays, step by step and through the API alone, the part of another CSI driver's sidecars."""

import time

from . import groups, objects
from .applying import allowed
from .storage_node import CONTENT, content_name, finalizers
from .wait import wait_for

PREFIX = "snapshot.storage.kubernetes.io/"
BEING_DELETED = PREFIX + "volumesnapshot-being-deleted"
CONTENT_FINALIZER = PREFIX + "volumesnapshotcontent-bound-protection"
CLAIM_FINALIZER = PREFIX + "pvc-as-source-protection"
SOURCE_FINALIZER = PREFIX + "volumesnapshot-as-source-protection"
BOUND_FINALIZER = PREFIX + "volumesnapshot-bound-protection"
IN_GROUP_FINALIZER = PREFIX + "volumesnapshot-in-group-protection"
GROUP_PREFIX = "group" + PREFIX
GROUP_BEING_DELETED = GROUP_PREFIX + "volumegroupsnapshot-being-deleted"
GROUP_CONTENT_FINALIZER = GROUP_PREFIX + "volumegroupsnapshotcontent-bound-protection"
CUT_AT = "2026-01-02T03:04:05Z"
_CUT_AT_NS = 1767323045 * 10**9


class OtherDriver:
    def __init__(self, api):
        self.api = api
        self.name = objects.unique_name("disk") + ".example.com"

    def snapshot_class(self, **options):
        name = objects.unique_name("other")
        self.api.create(objects.snapshot_class(name, self.name, **options))
        return name

    def bound_claim(self, name, pv_spec=None, **options):
        pv = objects.unique_name("pv")
        self.api.create(objects.persistent_volume(pv, f"disk-{name}", self.name, spec=pv_spec))
        self.api.create(objects.claim(name, "", spec={"volumeName": pv}, **options))
        return self.api.wait_bound(name)

    def wait_content(self, snapshot):
        return wait_for("the content", lambda: self.api.get(CONTENT, content_name(snapshot)))

    def report(self, content, ready=True, error=None):
        status = {"readyToUse": ready, "error": None}
        if error:
            status["error"] = {"message": error,
                               "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
        else:
            status |= {"snapshotHandle": "snap-" + content["metadata"]["uid"],
                       "creationTime": _CUT_AT_NS, "restoreSize": 3 << 20}
        self.api.patch_status(CONTENT, content["metadata"]["name"], status)

    def ready_snapshot(self, name, claim, snapshot_class=None):
        self.report(self.wait_content(self.api.create(
            objects.snapshot(name, claim, snapshot_class))))
        return self.api.wait_ready_to_use(name)

    def release(self, name):
        """Waits for the sidecar's condition to delete, and then lets the content go."""
        content = self.api.wait(CONTENT, name, "be released", lambda obj: (
            obj["metadata"]["deletionTimestamp"] and obj["metadata"]["annotations"][BEING_DELETED]))
        assert finalizers(content) == [CONTENT_FINALIZER]
        self.api.patch(CONTENT, name, {"metadata": {"finalizers": None}})

    def group_class(self, default=False, **options):
        name = objects.unique_name("other")
        self.api.create(objects.group_class(name, self.name, **options, annotations={
            GROUP_PREFIX + "is-default-class": str(default).lower()}))
        return name

    def wait_group_content(self, group):
        return wait_for("the group's content",
                        lambda: self.api.get(groups.GROUP_CONTENT, groups.content_name(group)))

    def report_group(self, content, unready=(), error=None):
        """`unready` has the handles of the volumes whose snapshots are cut, but not ready yet."""
        status = {"readyToUse": not unready and not error, "error": None}
        if error:
            status["error"] = {"message": error, "time": CUT_AT}
        else:
            uid = content["metadata"]["uid"]
            status |= {"volumeGroupSnapshotHandle": f"group-{uid}", "creationTime": CUT_AT,
                       "volumeSnapshotInfoList": [
                           {"volumeHandle": handle, "snapshotHandle": f"snap-{uid}-{handle}",
                            "creationTime": _CUT_AT_NS, "restoreSize": 3 << 20,
                            "readyToUse": handle not in unready}
                           for handle in content["spec"]["source"]["volumeHandles"]]}
        self.api.patch_status(groups.GROUP_CONTENT, content["metadata"]["name"], status)

    def release_group(self, name):
        """As release(), for a group's content."""
        content = self.api.wait(groups.GROUP_CONTENT, name, "be released", lambda obj: (
            obj["metadata"]["deletionTimestamp"]
            and obj["metadata"]["annotations"][GROUP_BEING_DELETED]))
        assert finalizers(content) == [GROUP_CONTENT_FINALIZER]
        self.api.patch(groups.GROUP_CONTENT, name, {"metadata": {"finalizers": None}})


def permit_snapshot_controller(api, account="default"):
    """Gives an account of the namespace the right that makes its Deployment count."""
    name, rbac = objects.unique_name("snapshot-controller"), "rbac.authorization.k8s.io"
    api.create({"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "metadata": {"name": name},
                "rules": [{"apiGroups": [objects.SNAPSHOT_GROUP], "verbs": ["update"],
                           "resources": ["volumesnapshotcontents"]}]})
    api.create({"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding",
                "metadata": {"name": name},
                "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": account,
                              "namespace": api.namespace}]})
    wait_for("the binding", lambda: allowed(
        api, f"system:serviceaccount:{api.namespace}:{account}", "update",
        "volumesnapshotcontents", objects.SNAPSHOT_GROUP))
