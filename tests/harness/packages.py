"""Building, installing and packaging through the Makefile, as a user does."""

import os
import tempfile
from pathlib import Path

from .paths import CACHE, ROOT
from .process import run


def make(*args, checkout=ROOT, cache=CACHE, env=None, **options):
    """Runs make on its own, even when make has started the tests."""
    __tracebackhide__ = True
    inherited = {key: value for key, value in os.environ.items()
                 if key not in ("MAKEFLAGS", "MFLAGS", "MAKELEVEL")}
    return run("make", *args, cwd=checkout, timeout=3600,
               env=inherited | {"ORLOP_CACHE": str(cache)} | (env or {}), **options)


def deb_of(binary, *settings, checkout=ROOT):
    """The bytes of a .deb around that binary."""
    with tempfile.TemporaryDirectory() as folder:
        make("deb", f"BINARY={os.path.relpath(binary, checkout)}", f"PACKAGE_DIR={folder}",
             *settings, checkout=checkout)
        package, = Path(folder).iterdir()
        return package.read_bytes()


def files_below(folder):
    """The mode and content of each file, by relative path."""
    return {str(path.relative_to(folder)): (path.stat().st_mode & 0o7777, path.read_bytes())
            for path in folder.rglob("*") if path.is_file()}
