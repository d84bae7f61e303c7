"""A client that reads slowly holds up nobody, and still gets a whole archive or a failure."""

import contextlib
import io
import os
import socket
import subprocess
import tarfile

import pytest

from harness.csi import capability, pod_context
from harness.paths import orlop_binary
from harness.process import run
from harness.stores import IMAGE, MIB, fill, loop_devices, make_disk, wait_swept
from harness.wait import wait_for

pytestmark = pytest.mark.root

MOST_TRANSFERS = 32
FORMS = pytest.mark.parametrize("parameters", [None, IMAGE], ids=["directory", "image"])


class Export:
    """An export whose output nobody reads until `finish`."""

    def __init__(self, cleanup, site, kind, name, *args):
        self.process = cleanup.enter_context(subprocess.Popen(
            [orlop_binary(), kind, "export", name, *args, "--socket", site.orlop.socket],
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0))
        cleanup.callback(self.process.kill)
        self.head = b""

    def stall(self):
        self.head = self.process.stdout.read(1)
        assert self.head, self.process.stderr.read()
        return self

    def finish(self):
        """Requires success, and returns the archive's files by name."""
        rest, errors = self.process.communicate(timeout=120)
        assert self.process.returncode == 0, errors
        with tarfile.open(fileobj=io.BytesIO(self.head + rest)) as tar:
            return {os.path.basename(entry.name): tar.extractfile(entry).read()
                    for entry in tar if entry.isfile()}


def write_files(folder, count=16, size=MIB // 8):
    """By default, more than the pipes to a reader hold."""
    files = {f"file-{i}": os.urandom(size) for i in range(count)}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return files


def filled_volume(site, **options):
    volume = site.driver.create(**options)
    with site.files(volume) as folder:
        return volume, write_files(folder)


def publish_inline(site):
    target = site.driver.target_path("csi-inline", "uid")
    site.driver.NodePublishVolume(volume_id="csi-inline", target_path=str(target),
                                  volume_capability=capability(),
                                  volume_context=pod_context(uid="uid") | {"size": "64Mi"})
    return target


def expand(site, volume):
    site.driver.ControllerExpandVolume(volume_id=volume,
                                       capacity_range={"required_bytes": 24 * MIB})


def test_an_inline_volume_that_is_unpublished_during_its_copy_is_exported_whole(offline, cleanup):
    target = publish_inline(offline)
    files = write_files(target, 6000, 300)
    export = Export(cleanup, offline, "volume", "csi-inline", "--best-effort")
    wait_for("the copy to begin",
             lambda: any((offline.orlop.state_dir / "incoming").glob("*/data/*")))
    offline.driver.NodeUnpublishVolume(volume_id="csi-inline", target_path=str(target))
    assert not (offline.orlop.state_dir / "volumes/csi-inline").exists()
    assert export.process.poll() is None
    exported = export.finish()
    assert len(exported) == len(files)
    assert exported == files
    assert offline.volumes() == []


@FORMS
def test_a_snapshot_is_deleted_under_its_export(offline, cleanup, parameters):
    volume, files = filled_volume(offline, parameters=parameters)
    snapshot, other = offline.driver.snapshot(volume), offline.driver.snapshot(volume)
    first, second = (Export(cleanup, offline, "snapshot", snapshot).stall() for _ in range(2))
    offline.driver.DeleteSnapshot(snapshot_id=snapshot)
    assert not offline.driver.ListSnapshots(snapshot_id=snapshot).entries
    assert first.finish() == files

    offline.driver.DeleteSnapshot(snapshot_id=other)
    trash = offline.orlop.state_dir / "trash"
    wait_for("the trash to keep only what is read", lambda: len(os.listdir(trash)) == 1)
    assert second.finish() == files
    wait_swept(offline.orlop)
    wait_for("the loop devices to go", lambda: loop_devices(offline.orlop) == [])


@FORMS
def test_a_volume_that_is_exported_serves_kubernetes_as_ever(offline, cleanup, parameters):
    driver = offline.driver
    volume, files = filled_volume(offline, parameters=parameters)
    previous = driver.snapshot(volume)
    export = Export(cleanup, offline, "volume", volume).stall()
    driver.DeleteSnapshot(snapshot_id=previous)
    expand(offline, volume)
    driver.snapshot(volume)
    driver.create(size=24 * MIB, parameters=parameters, from_volume=volume)
    with offline.files(volume) as folder:
        write_files(folder)
    driver.DeleteVolume(volume_id=volume)
    assert export.finish() == files
    wait_swept(offline.orlop)


@pytest.fixture
def export_in_place(make_offline_site, make_filesystem, cleanup):
    """Starts it on a full disk, which then has room again."""
    def start(parameters):
        disk = make_disk(make_filesystem, "ext4", 128)
        site = make_offline_site(state_dir=disk / "state")
        volume, files = filled_volume(site, parameters=parameters)
        fill(disk / "filler")
        export = Export(cleanup, site, "volume", volume).stall()
        wait_swept(site.orlop)
        (disk / "filler").unlink()
        run("sync", "-f", disk)
        return site, volume, files, export

    return start


@FORMS
def test_an_export_in_place_outlasts_all_but_a_mount(export_in_place, parameters):
    site, volume, files, export = export_in_place(parameters)
    expand(site, volume)
    site.driver.snapshot(volume)
    site.driver.DeleteVolume(volume_id=volume)
    assert export.finish() == files
    assert site.volumes() == []
    wait_for("the loop devices to go", lambda: loop_devices(site.orlop) == [])


@FORMS
def test_an_export_in_place_gives_way_to_a_pod(export_in_place, parameters):
    site, volume, _, export = export_in_place(parameters)
    with site.files(volume) as folder:
        write_files(folder)
    _, errors = export.process.communicate(timeout=120)
    assert export.process.returncode == 1
    assert b"a pod needs the volume" in errors


def test_open_exports_and_idle_clients_do_not_lock_out_quick_calls(offline, cleanup):
    volume, files = filled_volume(offline)
    snapshot = offline.driver.snapshot(volume)
    exports = [Export(cleanup, offline, "snapshot", snapshot) for _ in range(MOST_TRANSFERS)]
    wait_for("all exports to be open", lambda: len(offline.orlop.status()["work"]) == len(exports))
    for export in exports:
        export.stall()
    with contextlib.ExitStack() as idle:
        for _ in range(100):
            idle.enter_context(socket.socket(socket.AF_UNIX)).connect(str(offline.orlop.socket))
        assert offline.orlop.status()["storeId"]

    refused = offline.orlop.cli("volume", "export", volume, check=False)
    assert refused.returncode == 1 and "32 exports, imports and rollbacks" in refused.stderr
    assert exports[0].finish() == files
    assert Export(cleanup, offline, "volume", volume).finish() == files
