"""The daemon catches up with claims that were made while it could not see the API server."""

import signal

import pytest

from harness import objects
from harness.control_plane import ControlPlane
from harness.relay import Relay


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(api_flags=["--watch-cache=false"]) as own:
        own.admin.create(objects.storage_class("late", binding="WaitForFirstConsumer"))
        yield own


@pytest.fixture
def relay(plane, cleanup):
    return cleanup.enter_context(Relay(plane.port))


@pytest.fixture
def orlop(plane, relay, make_orlop):
    """A daemon that has bound a claim, so its watches are running."""
    daemon = make_orlop(kubeconfig=plane.kubeconfig(server=relay.url), config={"apply": False},
                        args=["--log-level", "debug"])
    plane.admin.create(objects.node(daemon.node_name))
    plane.admin.wait_bound(make_claim(plane, daemon))
    return daemon


def make_claim(plane, orlop):
    name = objects.unique_name("claim")
    plane.admin.create(objects.claim(name, "late", node=orlop.node_name))
    return name


def test_an_expired_watch(plane, relay, orlop):
    relay.silence()
    missed = make_claim(plane, orlop)
    plane.compact_etcd()
    relay.cut()
    plane.admin.wait_bound(missed)
    assert "cannot read persistentvolumeclaims: The resourceVersion" in orlop.log()
    plane.admin.wait_bound(make_claim(plane, orlop))


def test_a_restart_of_the_api_server(plane, orlop):
    plane.stop_api_server()
    orlop.wait_log("waiting for the API server")
    assert orlop.status()["api"]["state"] == "Unreachable"
    orlop.process.signal(signal.SIGSTOP)
    plane.start_api_server()
    missed = make_claim(plane, orlop)
    orlop.process.signal(signal.SIGCONT)
    plane.admin.wait_bound(missed)
    plane.admin.wait_bound(make_claim(plane, orlop))
