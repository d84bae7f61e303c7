"""Upstream's programs, from the folder that PEER_BIN names."""

import os
from pathlib import Path

import pytest


def peer_binary(name):
    """None if there is no such program."""
    folder = os.environ.get("PEER_BIN")
    return Path(folder) / name if folder and (Path(folder) / name).exists() else None


def needs_peers(*names):
    return pytest.mark.skipif(not all(map(peer_binary, names)),
                              reason=f"needs {', '.join(names)} in PEER_BIN")
