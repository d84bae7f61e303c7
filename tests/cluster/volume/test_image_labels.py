"""SELinux labels inside images. Where SELinux is off, root may set any label and remove it."""

import contextlib
import os
from pathlib import Path

import pytest

from harness.csi import Driver
from harness.stores import IMAGE, MIB

pytestmark = [pytest.mark.root, pytest.mark.skipif(Path("/sys/fs/selinux/enforce").exists(),
                                                   reason="SELinux is running")]

LABEL = "security.selinux"
OF_A_POD = b"system_u:object_r:container_file_t:s0:c1,c2\0"
MISSING = b"system_u:object_r:unlabeled_t:s0\0"
NAMES = (".", "directory", "directory/file", "link")


@pytest.fixture
def driver(make_orlop, cleanup):
    return cleanup.enter_context(Driver(make_orlop(config={"apply": False})))


def fill(path, label):
    (path / "directory").mkdir(exist_ok=True)
    (path / "directory/file").touch()
    if not (path / "link").is_symlink():
        (path / "link").symlink_to("nowhere")
    for name in NAMES:
        os.setxattr(path / name, LABEL, label, follow_symlinks=False)


def labels(path):
    return {os.getxattr(path / name, LABEL, follow_symlinks=False)
            if LABEL in os.listxattr(path / name, follow_symlinks=False) else None
            for name in NAMES}


@pytest.mark.parametrize("fs_type", ["ext4", "xfs"])
def test_a_copy_loses_the_labels_of_the_sources_pod_and_keeps_its_own(driver, fs_type):
    def create(**source):
        return driver.create(size=16 * MIB, parameters=IMAGE, fs_type=fs_type, **source)

    def expect(volume, label):
        with driver.mounted(volume, readonly=True) as path:
            assert labels(path) == {label}

    volume = create()
    with driver.mounted(volume) as path:
        fill(path, OF_A_POD)
    expect(volume, OF_A_POD)
    for copy in (create(from_volume=volume), create(from_snapshot=driver.snapshot(volume))):
        expect(copy, None)
        with driver.mounted(copy) as path:
            fill(path, OF_A_POD)
        expect(copy, OF_A_POD)
    expect(volume, OF_A_POD)


def test_missing_labels_are_made_good_but_never_under_a_pod(driver):
    volume = driver.create(parameters=IMAGE)
    first = driver.mount(volume)
    fill(first, MISSING)
    second = driver.mount(volume)
    assert labels(second) == {MISSING}
    driver.unmount(volume, first, second)
    with driver.mounted(volume) as path:
        assert labels(path) == {None}


def test_a_full_image_gets_its_labels(driver):
    volume = driver.create(parameters=IMAGE)
    with driver.mounted(volume) as path:
        fill(path, MISSING)
        # With a label, the root's inode has no room left for Orlop's note.
        os.setxattr(driver.staging_path(volume), LABEL, MISSING)
        with open(path / "filler", "wb", buffering=0) as file:
            for size in (MIB, 4096):
                with contextlib.suppress(OSError):
                    while file.write(b"x" * size):
                        pass
                os.fsync(file.fileno())
    with driver.mounted(volume) as path:
        assert labels(path) == {None}
