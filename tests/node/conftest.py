"""Booting is slow, so the whole tier shares one guest. test_first_boot.py needs it unused."""

import pytest

from harness.control_plane import ControlPlane
from harness.guest import Guest


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.name != "test_first_boot")


@pytest.fixture(scope="session")
def guest():
    with ControlPlane() as control_plane, Guest(control_plane) as node:
        node.wait_orlop_healthy()
        yield node


@pytest.fixture(autouse=True)
def report_on_failure(guest, diagnostics):
    diagnostics.append(("the guest", guest.report))
