"""Kubernetes' external storage suite against both classes, with a test for each of its specs."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

import external_suite
from harness import guest_store
from harness.paths import outside_programs
from harness.wait import wait_for
from suite_images import import_images
from suite_node import populator, suite_node

PROGRAMS = outside_programs("E2E_BIN", "e2e.test", "agnhost", "hello-populator")
pytestmark = pytest.mark.skipif(not PROGRAMS, reason="E2E_BIN is not set")
E2E_TEST = PROGRAMS and PROGRAMS / "e2e.test"
SPECS = external_suite.list_specs(E2E_TEST) if PROGRAMS else [None]
WORKERS = int(os.environ.get("SPEC_WORKERS", 6))
# Starting the program takes a few seconds, so one process runs several specs.
SPECS_IN_A_BATCH = 6


@pytest.fixture(scope="module")
def node():
    with suite_node() as node:
        node.guest.wait_orlop_healthy()
        guest_store.make_store(node.guest, os.environ.get("STORE_FILESYSTEM", "xfs"))
        images = external_suite.list_images(E2E_TEST)
        import_images(node.guest, images, PROGRAMS / "agnhost", PROGRAMS / "hello-populator")
        with populator(node, PROGRAMS / "hello-populator", images):
            yield node


def batches(specs):
    for _, group in itertools.groupby(specs, lambda spec: (spec.class_name, spec.runs_alone)):
        while batch := list(itertools.islice(group, SPECS_IN_A_BATCH)):
            yield batch


@pytest.fixture(scope="module")
def runs(request, node):
    """Starts all the specs that pytest has selected, and gives the future outcomes of each."""
    selected = [item.callspec.params["spec"] for item in request.session.items
                if item.originalname == "test_spec"]
    futures = {}

    def run(batch, earlier):
        wait(earlier)
        return external_suite.run_specs(E2E_TEST, node, batch)

    pool = ThreadPoolExecutor(WORKERS)
    for batch in batches(selected):
        earlier = set(futures.values()) if batch[0].runs_alone else ()
        futures |= dict.fromkeys(batch, pool.submit(run, batch, earlier))
    yield futures
    pool.shutdown(wait=False, cancel_futures=True)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec and spec.name)
def test_spec(spec, runs, node, diagnostics):
    outcome = runs[spec].result()[spec]
    diagnostics.append(("the spec's log", lambda: outcome.log[-20000:]))
    diagnostics.append(("Orlop", lambda: node.guest.journal("orlop", 40)))
    if outcome.state == "skipped":
        pytest.skip(outcome.message)
    assert outcome.state == "passed", outcome.message


def test_the_suite_leaves_nothing_behind(node):
    def is_clear():
        assert guest_store.leftovers(node.guest) == []
        return True

    wait_for("the node to be clear", is_clear, interval=2)
    node.guest.wait_orlop_healthy()
    assert node.guest.unit_properties("orlop", "NRestarts") == {"NRestarts": "0"}
