"""Upstream's programs, from the folder that PEER_BIN names. Tests skip without them."""

import os
from pathlib import Path

import pytest

from .process import Process


def peer_binary(name):
    path = Path(os.environ.get("PEER_BIN") or "/nonexistent") / name
    if not path.exists():
        pytest.skip(f"PEER_BIN has no {name}")
    return path


def start_peer(cleanup, name, flags, log_folder, env=None):
    """Runs until `cleanup`, an ExitStack, unwinds."""
    process = Process([peer_binary(name), *flags], log_folder / f"{name}.log", env or {})
    cleanup.callback(process.kill)
    return process
