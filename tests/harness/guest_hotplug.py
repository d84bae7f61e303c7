"""A guest with a SCSI disk that a test can pull out with no warning, and plug in again."""

import json
import os
import socket

from .guest import TIMEOUT, Guest
from .wait import wait_for

_DEVICE = {"driver": "scsi-hd", "id": "removable", "drive": "medium", "serial": "removable"}


class HotplugGuest(Guest):
    """`plugged` says whether the disk is in, and so whether the next boot has it. Its name in the
    guest changes if it returns while anything still holds the dead one."""

    REMOVABLE = "/dev/disk/by-id/scsi-0QEMU_QEMU_HARDDISK_removable"

    def __init__(self, control_plane, removable_mib, files=None, **options):
        self.plugged = True
        self._removable_mib = removable_mib
        modules = {"/etc/modules-load.d/scsi.conf": "virtio_scsi\nsd_mod\n"}
        super().__init__(control_plane, files=modules | (files or {}), **options)

    def pull_disk(self):
        """Requests under way fail. Returns once the guest's kernel has dropped the disk."""
        self._qmp("device_del", id=_DEVICE["id"])
        self.plugged = False
        self._wait_disk()

    def plug_disk(self):
        self._qmp("device_add", **_DEVICE)
        self.plugged = True
        self._wait_disk()

    def _wait_disk(self):
        wait_for("the guest to notice the disk", lambda: self.plugged == (
            self.run("test", "-L", self.REMOVABLE, check=False).returncode == 0), TIMEOUT)

    def _qmp(self, command, **arguments):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(TIMEOUT)
            monitor.connect(str(self.directory / "qmp.sock"))
            with monitor.makefile("rb") as lines:
                messages = map(json.loads, lines)
                for request in ({"execute": "qmp_capabilities"},
                                {"execute": command, "arguments": arguments}):
                    monitor.sendall(json.dumps(request).encode())
                    reply = next(each for each in messages if each.keys() & {"return", "error"})
                    assert "return" in reply, reply

    def _make_disks(self):
        super()._make_disks()
        (self.directory / "removable").touch()
        os.truncate(self.directory / "removable", self._removable_mib << 20)

    def _qemu_command(self, disk_count):
        # Unlike a -drive, a -blockdev outlives the device that it is given to.
        return [
            *super()._qemu_command(disk_count),
            "-qmp", f"unix:{self.directory}/qmp.sock,server=on,wait=off",
            "-blockdev", f"file,node-name=medium,filename={self.directory}/removable,"
                         "cache.no-flush=on",
            "-device", "virtio-scsi-pci",
            *(["-device", json.dumps(_DEVICE)] if self.plugged else [])]
