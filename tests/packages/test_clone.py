"""A clone of the last commit, which shares nothing built with the checkout."""

import os
import shutil

import pytest

from harness import packages
from harness.paths import CACHE, ROOT
from harness.process import run


@pytest.fixture(scope="module")
def clone(tmp_path_factory, package, tls):
    """Has built its packages, with another time zone, locale, umask and folder of sources. Beside
    it, `root` holds its `make install`. A build from given sources installs no compiler, so
    `package` has to come first."""
    folder = tmp_path_factory.mktemp("second")
    checkout, sources = folder / "orlop", folder / "other-sources"
    shutil.copytree(CACHE / "sources", sources, symlinks=True, copy_function=shutil.copy)
    usual_umask = os.umask(0o077)
    try:
        run("git", "clone", "--quiet", ROOT.as_uri(), checkout)
        for goal in (["packages"], ["install", f"DESTDIR={folder}/root"]):
            packages.make(*goal, tls, f"SOURCES={sources}", checkout=checkout,
                          cache=folder / "cache", env={"TZ": "XYZ-13", "LC_ALL": "C.UTF-8"})
    finally:
        os.umask(usual_umask)
    return checkout


def test_its_packages_have_the_same_bytes(clone, package):
    sums = package("SHA256SUMS")
    ours = sums.read_text()
    assert (clone / sums.relative_to(ROOT)).read_text() == ours, (
        "not reproducible, or the checkout has uncommitted changes")
    assert len(ours.splitlines()) == 6


def test_its_installation_binds_a_claim(clone, start_node):
    node = start_node(clone.parent / "root")
    assert [node.bound_claim("data")["metadata"]["name"]] == node.on_disk("volumes")
