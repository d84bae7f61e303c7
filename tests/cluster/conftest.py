"""Fixtures of the cluster tier: one control plane for the whole run, a namespace for each test."""

import contextlib

import pytest

from harness.api import ignoring
from harness.cache_printer import CachePrinter
from harness.control_plane import ControlPlane
from harness.orlop import run_orlop
from harness.paths import mbedtls_binary, orlop_is_sanitized

NAMESPACED_KINDS = ("Pod", "VolumeGroupSnapshot", "VolumeSnapshot", "PersistentVolumeClaim")
# Cluster-wide objects that belong to a namespace, and the field of their spec that says to which.
BOUND_KINDS = {"PersistentVolume": "claimRef", "VolumeSnapshotContent": "volumeSnapshotRef",
               "VolumeGroupSnapshotContent": "volumeGroupSnapshotRef"}


def pytest_runtest_setup(item):
    if item.get_closest_marker("static") and orlop_is_sanitized():
        pytest.skip("needs the static binary: a sanitized one is larger, and maps terabytes")


@pytest.fixture(scope="session")
def control_plane():
    """Shared, so never restart it or change its CRDs: use make_control_plane for that."""
    with ControlPlane() as shared:
        yield shared


@pytest.fixture
def api(control_plane):
    """An administrator's Api in a fresh namespace. Afterwards its claims, snapshots and pods go,
    with their volumes and contents and everything that api.create() made."""
    client = control_plane.new_namespace()
    yield client
    for kind in NAMESPACED_KINDS:
        with ignoring(404):
            for obj in client.list(kind):
                client.purge(kind, obj["metadata"]["name"])
    for kind, reference in BOUND_KINDS.items():
        with ignoring(404):
            for obj in client.list(kind):
                if obj["spec"].get(reference, {}).get("namespace") == client.namespace:
                    client.purge(kind, obj["metadata"]["name"])
    for kind, name, namespace in reversed(client.created):
        client.purge(kind, name, namespace)


@pytest.fixture(params=["bearssl", "mbedtls"])
def tls_backend(request, monkeypatch):
    """Runs the test once with the binary of each TLS back end."""
    if request.param == "mbedtls":
        monkeypatch.setenv("ORLOP", str(mbedtls_binary()))
    return request.param


@pytest.fixture
def namespace(api):
    return api.namespace


@pytest.fixture
def cleanup(request):
    """As in the parent folder, but it unwinds before `api` clears up, so that no Orlop sees it."""
    if "api" in request.fixturenames:
        request.getfixturevalue("api")
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_printer(cleanup, diagnostics, tmp_path):
    """Starts the test's one CachePrinter."""
    def make(kubeconfig, namespace, **options):
        printer = CachePrinter(tmp_path / "printer.log", kubeconfig, namespace, **options)
        diagnostics.append(("cache_printer", lambda: printer.log(60)))
        return cleanup.enter_context(printer)

    return make


@pytest.fixture(scope="session")
def bundles(control_plane):
    no_config = control_plane.directory / "empty.yaml"
    no_config.touch()
    run_orlop("apply", "--config", no_config, "--kubeconfig",
              control_plane.kubeconfig(user="installer"), "--bundle", "snapshot",
              "--bundle", "hostpath")
