"""Fixtures for the tests that run upstream's programs."""

import pytest

from harness.peers import peer_binary
from harness.process import Process, read_log


@pytest.fixture
def start_peer(cleanup, diagnostics, tmp_path):
    def start(name, flags):
        log = tmp_path / f"{name}.log"
        process = Process([peer_binary(name), *flags], log, {"PATH": "/usr/bin:/bin"})
        cleanup.callback(process.kill)
        diagnostics.append((f"log of {name}", lambda: read_log(log, 20)))
        return process

    return start
