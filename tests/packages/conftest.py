"""Fixtures of the slow checks of `make packages`."""

import pytest

from harness import packages
from harness.control_plane import ControlPlane
from harness.paths import ROOT
from harness.storage_node import StorageNode


@pytest.fixture(scope="session", params=["bearssl", "mbedtls"])
def tls(request):
    """The argument of make that picks a TLS back end."""
    return f"TLS={request.param}"


@pytest.fixture(scope="session")
def package(tls):
    """Runs `make packages` in the checkout, and then finds a package by a pattern of its name."""
    packages.make("packages", tls)
    directory = "packages-mbedtls" if tls == "TLS=mbedtls" else "packages"

    def find(pattern):
        path, = (ROOT / "build" / directory).glob(pattern)
        return path

    return find


@pytest.fixture(scope="session")
def control_plane():
    with ControlPlane() as shared:
        yield shared


@pytest.fixture
def start_node(control_plane, make_orlop):
    """Starts the Orlop that is installed below a folder, and gives it a Node."""
    def start(root, wrapper=()):
        orlop = make_orlop(control_plane, start=False, wrapper=wrapper)
        orlop.binary = root / "usr/bin/orlop"
        return StorageNode(control_plane.new_namespace(), orlop.start())

    return start
