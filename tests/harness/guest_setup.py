"""The files that turn the cached guest image into a Kubernetes node at its first boot."""

import io
import json
import tarfile
import time
from pathlib import Path

import yaml

from . import packages
from .control_plane import ADDRESS_IN_GUEST
from .paths import orlop_binary

# The user of /etc/kubernetes/admin.conf, and so Orlop's name in the audit log.
ADMIN_USER = "kubernetes-admin"
API_PORT_IN_GUEST = 6443
ORLOP_DEB = "/var/cache/orlop.deb"

FILES = Path(__file__).with_name("guest_files")
UNITS = "/etc/systemd/system"
_NEEDLESS_UNITS = """
    dev-hugepages.mount dev-mqueue.mount getty.target getty-static.service ldconfig.service
    modprobe@.service proc-sys-fs-binfmt_misc.automount serial-getty@.service
    sys-fs-fuse-connections.mount sys-kernel-config.mount sys-kernel-debug.mount
    sys-kernel-tracing.mount systemd-binfmt.service systemd-firstboot.service
    systemd-journal-catalog-update.service systemd-logind.service systemd-pstore.service
    systemd-random-seed.service systemd-sysusers.service systemd-tmpfiles-clean.timer
    systemd-update-utmp.service systemd-update-utmp-runlevel.service
    systemd-user-sessions.service""".split()


class Link(str):
    """As a file's content: make a symbolic link to this path."""


def enabled(unit, folder=UNITS, target="multi-user.target"):
    return {f"{UNITS}/{target}.wants/{unit}": Link(f"{folder}/{unit}")}


def system_files(host_name):
    return {
        "/etc/hostname": f"{host_name}\n",
        "/etc/hosts": f"127.0.0.1 localhost\n10.0.2.15 {host_name}\n",
        "/etc/machine-id": "0123456789abcdef0123456789abcdef\n",
        "/etc/systemd/system.conf.d/test.conf":
            "[Manager]\nDefaultTimeoutStartSec=10min\nDefaultTimeoutStopSec=30s\n",
        # Replaying every device's events takes long under emulation; only disks matter.
        f"{UNITS}/systemd-udev-trigger.service.d/disks.conf":
            "[Service]\nExecStart=\nExecStart=udevadm trigger --action=add -s block\n",
        "/usr/local/lib/agent.py": FILES / "agent.py",
        f"{UNITS}/agent.service": FILES / "agent.service",
        **enabled("agent.service", target="sysinit.target"),
        **{f"{UNITS}/{unit}": Link("/dev/null") for unit in _NEEDLESS_UNITS},
    }


def _kubelet_config(overrides):
    return yaml.safe_dump({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "runtimeRequestTimeout": "10m",
        # No evictions and no image collection, however full a test makes the disk.
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": False,
        "resolvConf": "",
        # Statistics are on port 10255 of the guest's loopback.
        "address": "127.0.0.1",
        "readOnlyPort": 10255,
        "tlsCertFile": "/etc/kubernetes/kubelet.crt",
        "tlsPrivateKeyFile": "/etc/kubernetes/kubelet.key",
        **overrides,
    })


def runtime_files():
    return {
        "/etc/containerd/config.toml": FILES / "containerd.toml",
        f"{UNITS}/import-image.service": FILES / "import-image.service",
        **enabled("containerd.service", "/lib/systemd/system"),
        **enabled("import-image.service"),
    }


def pod_network_files():
    """Gives each pod an address of its own, so that it need not use the host's network."""
    return {
        "/opt/cni/bin": Link("/usr/lib/cni"),
        "/etc/cni/net.d/10-pods.conf": json.dumps({
            "cniVersion": "0.3.1", "name": "pods", "type": "ptp",
            "ipam": {"type": "host-local", "subnet": "10.42.0.0/16", "dataDir": "/run/cni"}}),
    }


def crun_files():
    """Has containerd run crun, which MicroShift uses, and which starts far faster when emulated."""
    return {"/usr/local/sbin/runc": Link("/usr/bin/crun")}


def _kubernetes_files(control_plane, node_name, kubelet_config):
    server = f"https://{ADDRESS_IN_GUEST}:{API_PORT_IN_GUEST}"
    serving = control_plane.ca.server([node_name])
    return {
        "/etc/kubernetes/admin.conf": control_plane.kubeconfig(user=ADMIN_USER, server=server),
        "/etc/kubernetes/kubelet.conf": control_plane.kubeconfig(
            user=f"system:node:{node_name}", groups=["system:nodes"], server=server),
        "/etc/kubernetes/kubelet.yaml": _kubelet_config(kubelet_config),
        "/etc/kubernetes/kubelet.crt": serving.cert,
        "/etc/kubernetes/kubelet.key": serving.key,
        # Pods use the host's network, but a node is NotReady without some CNI configuration.
        "/etc/cni/net.d/loopback.conf": json.dumps(
            {"cniVersion": "0.3.1", "name": "loopback", "type": "loopback"}),
        f"{UNITS}/kubelet.service": FILES / "kubelet.service",
        **enabled("kubelet.service"),
    }


def node_files(control_plane, node_name, kubelet_config):
    return (system_files(node_name) | runtime_files()
            | _kubernetes_files(control_plane, node_name, kubelet_config))


def orlop_files():
    """The .deb, and a unit that gives it to dpkg at first boot."""
    return {
        ORLOP_DEB: packages.deb_of(orlop_binary()),
        f"{UNITS}/install-deb.service": FILES / "install-deb.service",
        **enabled("install-deb.service"),
    }


def tar_of(files, mode=0o644):
    """files is as for initrd_supplement(). A Path keeps its own mode."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(path.lstrip("/"))
            entry.mtime, entry.mode = int(time.time()), mode
            if isinstance(content, Link):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), b""
            elif isinstance(content, Path):
                entry.mode, content = content.stat().st_mode & 0o755, content.read_bytes()
            elif isinstance(content, str):
                content = content.encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def initrd_supplement(files):
    """A cpio archive to append to the initrd, whose init then unpacks these files on the disk.

    files maps a path in the guest to text, bytes, a Path to copy or a Link.
    """
    def member(name, data):
        fields = (0, 0o100644, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = b"070701" + b"".join(b"%08x" % field for field in fields) + name + b"\0"
        return b"".join(part + bytes(-len(part) % 4) for part in (header, data))

    return member(b"files.tar", tar_of(files)) + member(b"TRAILER!!!", b"")
