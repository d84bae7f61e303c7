"""A guest that enforces Fedora's targeted policy, with the module from Orlop's package."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from . import guest_setup, mounts
from .guest import Guest
from .process import run

POD_FILE = "system_u:object_r:container_file_t"

_FILES = Path(__file__).with_name("guest_files")
_POLICY_DIR = "etc/selinux/targeted"
_MODULE = "usr/share/selinux/packages/orlop.cil"
# The newest that the guest's kernel and libselinux know.
_POLICY_VERSION = 33


def policy_directory():
    """$SELINUX_POLICY, with a .cil file for each module and the policy's contexts/; or None."""
    return Path(os.environ["SELINUX_POLICY"]) if os.environ.get("SELINUX_POLICY") else None


def at_level(pod_object, level):
    """The pod, with these categories in place of the container runtime's random ones."""
    pod_object["spec"]["securityContext"]["seLinuxOptions"] = {"level": level}
    return pod_object


def _settings():
    containerd = (_FILES / "containerd.toml").read_text()
    section = '[plugins."io.containerd.grpc.v1.cri"]\n'
    return {
        "/etc/selinux/config": "SELINUX=enforcing\nSELINUXTYPE=targeted\n",
        "/etc/containerd/config.toml":
            containerd.replace(section, f"{section}enable_selinux = true\n"),
        # Commands run as from root's login shell, and so not in the daemon's domain.
        "/etc/systemd/system/agent.service.d/selinux.conf":
            "[Service]\nSELinuxContext=unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023\n",
        # Denials reach the journal once, through the kernel's log.
        "/etc/systemd/system/systemd-journald-audit.socket": guest_setup.Link("/dev/null"),
    }


class EnforcingGuest(Guest):
    """The policy is compiled and the root disk labelled before the first boot, as when an OS image
    is built; the emulated CPU would take many minutes over either. That needs root."""

    kernel_options = (Guest.kernel_options.replace("audit=0", "audit=1")
                      + " security=selinux enforcing=1 audit_backlog_limit=8192 log_buf_len=4M"
                      + " sysctl.kernel.printk_ratelimit=0")

    def __init__(self, control_plane, files=None, **options):
        super().__init__(control_plane, files=_settings() | (files or {}), **options)
        self._denials_taken = 0

    def label(self, path):
        return self.run("stat", "-c", "%C", path).stdout.strip()

    def domain(self, unit):
        """The type of a service's main process."""
        pid = self.unit_properties(unit, "MainPID")["MainPID"]
        return self.read(f"/proc/{pid}/attr/current").decode().split(":")[2]

    def pod_context(self, api, pod_name):
        """The context of the first process in the pod's container."""
        return self.exec(api, pod_name, "cat /proc/1/attr/current").stdout.rstrip("\0\n")

    def take_denials(self):
        """The denials since the last call, or since the first boot."""
        new = self.denials()[self._denials_taken:]
        self._denials_taken += len(new)
        return new

    def denials(self):
        """What the policy has refused in all boots, oldest first."""
        self.run("journalctl", "--sync")
        log = self.run("journalctl", "--output=cat", "--lines=all", "_TRANSPORT=kernel").stdout
        assert not re.search("audit_lost=|kauditd_printk_skb", log), "the kernel dropped records"
        return re.findall(r"(?:avc: +denied|op=security_).*", log)

    def report(self):
        report = super().report()
        if self._qemu.running and self._channel and self._channel.ready:
            report += "\n".join(["--- denials", *self.denials()[-40:]])
        return report

    def _make_disks(self):
        super()._make_disks()
        mounts.require_private_mount_namespace()
        image, root = self.directory / "labelled.img", self.directory / "root"
        run("cp", "--sparse=always", self._image / "root.img", image, timeout=600)
        root.mkdir()
        run("mount", "-o", "loop", image, root)
        try:
            self._put_files(root)
            self._compile_policy(root / _POLICY_DIR)
            run("setfiles", "-F", "-r", root,
                "-c", root / _POLICY_DIR / f"policy/policy.{_POLICY_VERSION}",
                root / _POLICY_DIR / "contexts/files/file_contexts", root, timeout=1800)
        finally:
            run("umount", root, timeout=600)
        run("qemu-img", "rebase", "-u", "-F", "raw", "-b", image, self.directory / "root.qcow2")

    def _put_files(self, root):
        """The initrd would unpack them before there is a policy, and leave them unlabelled."""
        subprocess.run(["tar", "-x", "--keep-directory-symlink", "-C", root], check=True,
                       input=guest_setup.tar_of(self._files))
        run("dpkg-deb", "--extract", root / guest_setup.ORLOP_DEB.lstrip("/"),
            self.directory / "package")
        self._files = None

    def _compile_policy(self, target):
        shutil.copytree(policy_directory() / "contexts", target / "contexts")
        (target / "policy").mkdir()
        # Like semodule on Fedora, this leaves the neverallow rules unchecked.
        run("secilc", "--disable-neverallow", "--policyvers", _POLICY_VERSION,
            "-o", target / f"policy/policy.{_POLICY_VERSION}",
            "-f", target / "contexts/files/file_contexts",
            *sorted(policy_directory().glob("*.cil")), _FILES / "dpkg.cil",
            self.directory / "package" / _MODULE, timeout=1800)
