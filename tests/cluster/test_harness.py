"""The harness itself, where a fault would let other tests pass without checking anything."""

import os
import sys
from pathlib import Path

import pytest

from harness import objects
from harness.mounts import loop_filesystem, mounts_below
from harness.paths import ROOT
from harness.process import run
from harness.wait import wait_for


def test_wait_for_fails_with_the_last_error():
    with pytest.raises(AssertionError, match="for the moon; the last try raised KeyError: 'moon'"):
        wait_for("the moon", lambda: {}["moon"], timeout=0.05)


def test_a_failed_comparison_is_explained_briefly_under_ci(tmp_path):
    test = tmp_path / "test_fails.py"
    test.write_text("def test_fails():\n    assert {'key': 'one'} == {'key': 'two'}\n")
    result = run(sys.executable, "-m", "pytest", "-p", "conftest", test, cwd=tmp_path, check=False,
                 env=os.environ | {"CI": "true", "PYTHONPATH": str(ROOT / "tests")})
    assert "Differing items" in result.stdout and "Full diff" not in result.stdout


def test_mounts_are_private():
    assert "shared:" not in Path("/proc/thread-self/mountinfo").read_text()


@pytest.mark.root
@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs"])
def test_loop_filesystem_leaves_nothing(kind):
    with loop_filesystem(kind) as path:
        assert os.path.ismount(path)
    assert not mounts_below(path.parent) and not path.parent.exists()


def test_scheduler_selects_a_fake_node_for_a_claim(api):
    node, waiting = objects.unique_name("node"), objects.unique_name("waiting")
    api.create(objects.node(node))
    api.create(objects.storage_class(waiting, "WaitForFirstConsumer", provisioner="nobody.test"))
    api.create(objects.claim("data", waiting))
    api.create(objects.pod("user", ["data"], {"nodeSelector": {"kubernetes.io/hostname": node}}))
    api.wait("PersistentVolumeClaim", "data", "get a node",
             lambda claim: claim["metadata"]["annotations"][objects.SELECTED_NODE] == node)


def test_audit_log_counts_a_users_writes(control_plane, namespace):
    user = objects.unique_name("writer")
    client = control_plane.api(namespace, user)
    client.create(objects.claim("early", ""))
    since = control_plane.now()
    client.create(objects.claim("late", ""))
    client.list("PersistentVolumeClaim")
    wait_for("the audit log", lambda: any(
        event["verb"] == "list" for event in control_plane.requests(user, since)))
    assert control_plane.writes(user, since) == [
        f"create /api/v1/namespaces/{namespace}/persistentvolumeclaims 201"]
