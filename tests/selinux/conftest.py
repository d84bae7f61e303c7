"""One enforcing guest for the whole tier. A test fails on any denial that it has not expected."""

import pytest

from harness import guest_store, mounts, selinux
from harness.control_plane import ControlPlane


@pytest.fixture(scope="session")
def guest():
    if not selinux.policy_directory():
        pytest.skip("SELINUX_POLICY is not set")
    if not mounts.is_real_root():
        pytest.skip("needs root")
    files = {"/etc/orlop/config.d/shares.yaml": "sharedResource: true\n"}
    with ControlPlane() as control_plane, selinux.EnforcingGuest(control_plane, files,
                                                                 disks=[4096]) as node:
        node.wait_orlop_healthy()
        yield node


@pytest.fixture
def api(guest, diagnostics):
    """An administrator's Api in a fresh namespace, which is cleared afterwards."""
    diagnostics.append(("the guest", guest.report))
    client = guest.control_plane.new_namespace()
    yield client
    guest_store.delete_everything(guest, client)
    assert guest.take_denials() == []
    assert "cannot set the SELinux labels" not in guest.journal("orlop")
