"""Whatever names a tenant writes into claims and snapshots, another's data stays out of reach."""

from harness import objects
from harness.storage_node import CLAIM, CONTENT, SNAPSHOT, content_name
from harness.wait import wait_for


def test_a_tenant_can_neither_copy_nor_delete_anothers_data(control_plane, api, node):
    pv = node.bound_claim("data")
    node.write(pv, "private")
    content = content_name(node.ready_snapshot("backup", "data"))
    before = node.on_disk("volumes"), node.on_disk("snapshots")

    tenant = control_plane.new_namespace("tenant")
    snapshots = [objects.snapshot("of-their-content", content=content),
                 objects.snapshot("backup", content=content),
                 objects.snapshot("of-their-claim", "data"),
                 objects.snapshot("by-path", f"{api.namespace}/data"),
                 objects.snapshot("of-their-volume", "pinned")]
    sources = [{"from_snapshot": each["metadata"]["name"]} for each in snapshots] + [
        {"from_snapshot": f"{api.namespace}/backup"}, {"from_claim": "data"},
        {"from_claim": f"{api.namespace}/data"}, {"from_claim": "pinned"}]
    tenant.create(objects.claim("pinned", spec={"volumeName": pv["metadata"]["name"]}))
    try:
        for snapshot in map(tenant.create, snapshots):
            wait_for(f"a warning on {snapshot['metadata']['name']}", lambda: any(
                event["type"] == "Warning" for event in tenant.events(snapshot)))
        for number, source in enumerate(sources):
            claim = tenant.create(objects.claim(f"copy-{number}", node=node.name, **source))
            wait_for(f"the copy of {source} to be refused", lambda: any(
                "cannot copy" in event["message"] for event in tenant.events(claim)))
        for snapshot in snapshots:
            tenant.delete(SNAPSHOT, snapshot["metadata"]["name"])
        for claim in tenant.list(CLAIM):
            assert claim["status"]["phase"] == "Pending"
            tenant.delete(CLAIM, claim["metadata"]["name"])
        for snapshot in snapshots:
            tenant.wait_gone(SNAPSHOT, snapshot["metadata"]["name"])
    finally:
        for kind, name, namespace in tenant.created:
            tenant.purge(kind, name, namespace)

    assert (node.on_disk("volumes"), node.on_disk("snapshots")) == before
    assert "deletionTimestamp" not in api.get(CONTENT, content)["metadata"]
    assert node.read(node.bound_claim("restored", from_snapshot="backup")) == "private"
