"""Fixtures for the tests of the controllers."""

import pytest

from harness import objects
from harness.orlop import run_orlop
from harness.other_driver import OtherDriver
from harness.storage_node import StorageNode


@pytest.fixture(scope="session")
def worker_kubeconfig(control_plane):
    """Installs the bundles, and returns credentials with the daemon's minimal role."""
    admin = control_plane.kubeconfig(user="installer")
    path = control_plane.directory / "worker.kubeconfig"
    no_config = control_plane.directory / "empty.yaml"
    no_config.touch()
    run_orlop("apply", "--config", no_config, "--kubeconfig", admin, "--bundle", "snapshot",
              "--bundle", "hostpath")
    run_orlop("kubeconfig", "--kubeconfig", admin, "-o", path)
    return path


@pytest.fixture
def make_worker(make_orlop, worker_kubeconfig, api):
    """Starts an Orlop under the minimal role, so every test here also proves that role."""
    def make(config=None, **options):
        config = {"apply": False, "reserve": "1Mi", **(config or {})}
        return make_orlop(kubeconfig=worker_kubeconfig, config=config, **options)

    return make


@pytest.fixture
def make_node(make_worker, api):
    return lambda **options: StorageNode(api, make_worker(**options))


@pytest.fixture
def node(make_node):
    return make_node()


@pytest.fixture
def controller(make_worker):
    """A snapshot controller alone."""
    return make_worker({"hostpath": False}).wait_healthy()


@pytest.fixture
def other(api, worker_kubeconfig):
    return OtherDriver(api)


@pytest.fixture
def make_class(api):
    def make(**options):
        return api.create(objects.storage_class(objects.unique_name("class"), **options))[
            "metadata"]["name"]

    return make


@pytest.fixture
def worker_writes(control_plane):
    """The workers' writes since a control_plane.now(), without events and capacity."""
    return lambda since: [
        line for line in control_plane.writes("system:serviceaccount:kube-system:orlop", since)
        if "/events/" not in line and "/csistoragecapacities/" not in line]


@pytest.fixture(autouse=True)
def free_lease(api):
    """An earlier test's daemon was killed, perhaps with the Lease; do not wait for its expiry."""
    api.purge("Lease", "orlop-snapshot-controller", "kube-system")
