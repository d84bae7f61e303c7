"""Group snapshots, as their users see them."""

from . import objects
from .storage_node import SNAPSHOT
from .wait import DEFAULT_TIMEOUT

GROUP, GROUP_CONTENT = "VolumeGroupSnapshot", "VolumeGroupSnapshotContent"
APP = {"app": "db"}


def wait_ready(api, name, timeout=DEFAULT_TIMEOUT):
    return api.wait(GROUP, name, "be ready to use", lambda group: group["status"]["readyToUse"],
                    timeout=timeout)


def ready_group(api, name, match=APP, timeout=DEFAULT_TIMEOUT, **options):
    group = objects.group_snapshot(name, match, **options)
    api.request("POST", f"/apis/{group['apiVersion']}/namespaces/{api.namespace}"
                        "/volumegroupsnapshots", group)
    return wait_ready(api, name, timeout)


def wait_error(api, name, fragment):
    return api.wait(GROUP, name, f"fail with {fragment!r}",
                    lambda group: fragment in group["status"]["error"]["message"])


def content_name(group):
    return "groupsnapcontent-" + group["metadata"]["uid"]


def members(api, group):
    """The names of the group's VolumeSnapshots, by their claims."""
    return {each["spec"]["source"]["persistentVolumeClaimName"]: each["metadata"]["name"]
            for each in api.list(SNAPSHOT)
            if group["metadata"]["uid"] in [
                owner["uid"] for owner in each["metadata"].get("ownerReferences", [])]}
