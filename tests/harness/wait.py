"""Waiting for something to become true, and checking that it stays so."""

import pprint
import time

# Only a failing test waits this long, so it is sized for a heavily loaded machine.
DEFAULT_TIMEOUT = 90


class NotYet(Exception):
    """An error that time may cure, so wait_for() tries again."""


def wait_for(description, probe, timeout=DEFAULT_TIMEOUT, interval=0.25):
    """Calls probe() until it returns a true value, and returns that value.

    A false value, a failed assertion, a missing key, an API error or a refused connection
    means "not yet"; the last one is shown on timeout. A probe that asserts therefore gives
    the best failures. It must still return something true.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.01
    while True:
        cause = None
        try:
            value = probe()
            if value:
                return value
            last = f"returned {pprint.pformat(value)}"
        except (AssertionError, LookupError, NotYet, ConnectionError, FileNotFoundError) as error:
            cause, last = error, f"raised {type(error).__name__}: {error}"
        if time.monotonic() > deadline:
            raise AssertionError(
                f"waited {timeout} s for {description}; the last try {last}") from cause
        time.sleep(pause)
        pause = min(pause * 1.5, interval)


def stays_true(description, probe, seconds=2, interval=0.2):
    """Fails unless probe() is true at every look for that many seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while True:
        value = probe()
        if not value:
            raise AssertionError(f"expected {description}, but the probe returned {value!r}")
        if time.monotonic() > deadline:
            return
        time.sleep(interval)
