"""Snapshots of volumes in use, which each filesystem of the store takes in its own way."""

import pytest

from claim_sets import (BUSY, KINDS, create_claims, expect, expect_copies_serve_other_pods,
                        start_writer, write)
from harness import guest_store, objects
from harness.guest import TIMEOUT
from harness.selinux import POD_FILE


@pytest.fixture(scope="module", params=["ext4", "xfs", "btrfs"])
def filesystem(request, guest):
    """A new data disk, with the label that restorecon gives it."""
    guest_store.make_store(guest, request.param,
                           before_start=f"chcon {POD_FILE}:s0 {guest_store.STATE_DIR}")


def test_snapshots_in_use_are_restored_for_other_pods(guest, filesystem, api):
    start_writer(guest, api, BUSY)
    for kind in KINDS:
        api.create(objects.snapshot(f"snapshot-{kind}", f"writer-{kind}"))
    for kind in KINDS:
        api.wait_ready_to_use(f"snapshot-{kind}", timeout=TIMEOUT)
    write(guest, api, "writer", "later")
    for name in ("user", "reader"):
        create_claims(api, name, "from_snapshot", of="snapshot")
    expect_copies_serve_other_pods(guest, api)
    expect(guest, api, "writer", "later")
