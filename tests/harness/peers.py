"""Upstream's programs, from the folder that PEER_BIN names."""

import os
from pathlib import Path


def peer_binary(name):
    """None if there is no such program."""
    folder = os.environ.get("PEER_BIN")
    return Path(folder) / name if folder and (Path(folder) / name).exists() else None
