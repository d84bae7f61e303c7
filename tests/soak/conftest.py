"""Fixtures of the soaks that need a guest. A module boots one, which its tests share."""

import pytest

from harness import guest_pools, guest_store
from harness.control_plane import ControlPlane
from harness.guest import Guest

DATA_DISK_MIB = 6144


@pytest.fixture(scope="module")
def guest():
    """A Ready node with a healthy Orlop, and a blank disk that `filesystem` formats."""
    with ControlPlane() as control_plane, Guest(control_plane, disks=[DATA_DISK_MIB]) as node:
        node.wait_orlop_healthy()
        yield node


@pytest.fixture(scope="module", params=["ext4", "xfs", "btrfs"])
def filesystem(request, guest):
    """Runs the test with Orlop's store on each filesystem in turn, with quotas on.

    To choose among guest_store.FILESYSTEMS:
    @pytest.mark.parametrize("filesystem", ["ext4-noquota"], indirect=True)

    With "file-pool", the default classes lead to a pool in a file on the root filesystem.
    """
    if request.param == "file-pool":
        guest_store.make_store(guest, "ext4-noquota")
        guest_pools.configure(guest, defaultPool="fast",
                              pools={"fast": {"path": guest_store.FILE_POOL, "size": "4Gi"}})
    else:
        guest_store.make_store(guest, request.param)
    return request.param


@pytest.fixture
def api(guest, diagnostics):
    """An administrator's Api in a fresh namespace. Afterwards its pods, snapshots and claims are
    deleted, which must leave the store empty."""
    diagnostics.append(("the guest", guest.report))
    client = guest.control_plane.new_namespace()
    yield client
    guest_store.delete_everything(guest, client)
