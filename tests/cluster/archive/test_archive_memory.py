"""No tree makes an export or an import hold its paths in memory."""

import os

import pytest

from harness.archives import FAITHFUL, gnu_tar
from harness.process import run
from harness.stores import MIB
from harness.trees import assert_same, describe, make_chain

pytestmark = [pytest.mark.root, pytest.mark.static]
CAP = ["prlimit", f"--data={32 * MIB}"]


def grow(root, depth, files, names):
    deepest = make_chain(root, depth, "d" * 250)
    for number in range(files):
        os.mknod(f"{number}-0", dir_fd=deepest)
        for name in range(1, names):
            os.link(f"{number}-0", f"{number}-{name}", src_dir_fd=deepest, dst_dir_fd=deepest)
    os.close(deepest)


def groups_of_names(root):
    found = {}
    for line in run("find", root, "-name", "*-?", "-printf", r"%i %d/%f\n").stdout.splitlines():
        inode, name = line.split()
        found.setdefault(inode, set()).add(name)
    return sorted(sorted(names) for names in found.values())


@pytest.mark.parametrize("names", [1, 2], ids=["shared-between-snapshots", "hard-links"])
def test_files_with_several_names_under_long_paths(make_site, names):
    site = make_site(wrapper=CAP)
    volume = site.driver.create(size=64 * MIB)
    with site.files(volume) as folder:
        grow(folder, 400, 2000 if names == 1 else 400, names)
        expected = groups_of_names(folder)
    site.driver.snapshot(volume)
    archive = site.export("snapshot", site.driver.snapshot(volume))
    with site.files(site.take_in(archive, "copy")["id"]) as folder:
        assert groups_of_names(folder) == expected


def test_gnu_tar_extracts_links_that_took_several_rounds(offline, tmp_path):
    volume = offline.driver.create(size=64 * MIB)
    with offline.files(volume) as folder:
        grow(folder, 14, 2600, 2)
        (folder / "later").mkdir()
        expected = describe(folder)
    archive = offline.export("volume", volume)
    assert gnu_tar("-tz", input=archive).splitlines().count(b"./later/") == 2
    gnu_tar("-xzp", *FAITHFUL, "-C", tmp_path, input=archive)
    assert_same(expected, describe(tmp_path))
