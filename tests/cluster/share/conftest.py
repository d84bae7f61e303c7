"""Sharing installs CRDs and admission policies, so its tests have a control plane of their own."""

import pytest

from harness.control_plane import ControlPlane
from harness.shares import Offer, share_driver

SHARING = {"sharedResource": True, "hostpath": False, "snapshotController": "off",
           "logLevel": "debug"}


@pytest.fixture(scope="session")
def sharing_plane():
    with ControlPlane(api_only=True) as control_plane:
        yield control_plane


@pytest.fixture
def owner(sharing_plane):
    return sharing_plane.new_namespace("owner")


@pytest.fixture
def consumer(sharing_plane):
    return sharing_plane.new_namespace("consumer")


@pytest.fixture
def make_driver(make_orlop, cleanup):
    """Starts a sharing Orlop, with more configuration if given, and returns its ShareDriver."""
    def make(control_plane=None, config=None, **options):
        orlop = make_orlop(control_plane, config=SHARING | (config or {}), **options)
        return cleanup.enter_context(share_driver(orlop))

    return make


@pytest.fixture
def driver(sharing_plane, make_driver):
    """Of an Orlop that is an administrator."""
    return make_driver(sharing_plane)


@pytest.fixture
def worker(sharing_plane, driver, make_driver):
    """Of an Orlop that has the bundles' roles alone; `driver` has applied them."""
    token = sharing_plane.token("orlop", cluster_role=None)
    return make_driver(config={"apply": False}, kubeconfig=sharing_plane.kubeconfig(token=token))


@pytest.fixture
def make_offer(driver, owner, consumer):
    return lambda values=None, **options: Offer(
        owner, consumer, {"key": "one"} if values is None else values, **options)


@pytest.fixture
def offer(make_offer):
    return make_offer()
