"""Fixtures for every tier."""

import contextlib
import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import mounts  # noqa: E402
from harness.control_plane import ControlPlane  # noqa: E402
from harness.orlop import Orlop  # noqa: E402


def pytest_configure():
    # With either set, pytest explains each failed comparison by a full diff, even one that a
    # wait_for() will try again. For large values that takes hours.
    for name in ("CI", "BUILD_NUMBER"):
        os.environ.pop(name, None)
    # A shell's background job ignores SIGINT, and so would each command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    mounts.enter_private_mount_namespace()


def pytest_runtest_setup(item):
    needs_root = item.get_closest_marker("root") or "make_filesystem" in item.fixturenames
    if needs_root and not mounts.is_real_root():
        pytest.skip("needs root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for title, describe in (getattr(item, "funcargs", None) or {}).get("diagnostics", []):
            try:
                report.sections.append((title, describe()))
            except Exception as error:  # it must not hide the failure that it was to explain
                report.sections.append((title, f"not available: {error}"))


@pytest.fixture(autouse=True)
def diagnostics():
    """A list of (title, function). If the test fails, each function's text is shown."""
    return []


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds after the test. The factories share it, so what was made
    last goes first."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def make_control_plane(cleanup):
    """Starts a ControlPlane for this test alone, which may therefore restart or damage it."""
    return lambda **options: cleanup.enter_context(ControlPlane(**options))


@pytest.fixture
def make_orlop(cleanup, diagnostics):
    """Makes an Orlop and, unless start=False, starts it. A failing test shows its log."""
    def make(control_plane=None, start=True, **options):
        orlop = cleanup.enter_context(Orlop(control_plane, **options))
        diagnostics.append((f"log of Orlop on {orlop.node_name}", lambda: orlop.log(200)))
        return orlop.start() if start else orlop

    return make


@pytest.fixture
def make_filesystem(cleanup):
    """Mounts a new loop_filesystem() and returns its mount point."""
    return lambda *args, **options: cleanup.enter_context(mounts.loop_filesystem(*args, **options))
