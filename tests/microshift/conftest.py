"""Each module is one story on one guest, so its tests run in order and build on each other."""

import pytest

from microshift_node import PROGRAMS, MicroShiftNode


@pytest.fixture(scope="module")
def node():
    if not PROGRAMS:
        pytest.skip("MICROSHIFT_BIN is not set")
    with MicroShiftNode() as machine:
        yield machine


@pytest.fixture(autouse=True)
def report_of_the_node(node, diagnostics):
    diagnostics.append(("the guest", node.report))
