"""A node that the suite can reach into: by the kubelet's port, and over SSH."""

import contextlib
import dataclasses
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from harness import guest_setup
from harness.control_plane import ControlPlane
from harness.guest import Guest
from harness.machine import COUNTED_CPU
from harness.process import Process, free_port

# The API server dials the node by its name, and so arrives at the port that QEMU forwards.
_NODE_NAME = "localhost"
_DISK_MIB = 64 << 10  # sparse; image volumes reserve gigabytes, but write little
_SSH_UNIT = """[Service]
ExecStartPre=mkdir -p /etc/dropbear
ExecStartPre=sed -i /^root:/s,/bin/sh,/bin/bash, /etc/passwd
ExecStart=dropbear -F -R -s
"""


class _BusyGuest(Guest):
    cpu_flags = COUNTED_CPU


@dataclasses.dataclass
class SuiteNode:
    guest: Guest
    kubeconfig: Path
    environment: dict


def _ssh_key(path):
    """Writes a new private key, and returns the public one."""
    key = ed25519.Ed25519PrivateKey.generate()
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM,
                                       serialization.PrivateFormat.OpenSSH,
                                       serialization.NoEncryption()))
    return key.public_key().public_bytes(serialization.Encoding.OpenSSH,
                                         serialization.PublicFormat.OpenSSH) + b"\n"


@contextlib.contextmanager
def suite_node():
    kubelet_port, ssh_port = free_port(), free_port()
    control_plane = ControlPlane(controllers=["statefulset-controller"], reaches_kubelets=True)
    ssh_key = control_plane.directory / "ssh-key"
    files = {
        **guest_setup.pod_network_files(), **guest_setup.crun_files(),
        "/root/.ssh/authorized_keys": _ssh_key(ssh_key),
        "/etc/shells": "/bin/bash\n",
        f"{guest_setup.UNITS}/ssh.service": _SSH_UNIT, **guest_setup.enabled("ssh.service"),
        "/etc/kubernetes/ca.crt": control_plane.ca.cert,
        "/etc/containerd/config.toml": (guest_setup.FILES / "containerd.toml").read_text().replace(
            "SystemdCgroup = true", "SystemdCgroup = false"),
    }
    # The other tiers use systemd's cgroup driver, which costs an emulated CPU more for each pod.
    kubelet_config = {"cgroupDriver": "cgroupfs", "address": "0.0.0.0", "port": kubelet_port,
                      "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}}}
    forwards = [f"hostfwd=tcp:127.0.0.1:{kubelet_port}-:{kubelet_port}",
                f"hostfwd=tcp:127.0.0.1:{ssh_port}-:22"]
    with control_plane, _BusyGuest(control_plane, disks=[_DISK_MIB], files=files, memory_mib=4096,
                                   kubelet_config=kubelet_config, node_name=_NODE_NAME,
                                   forwards=forwards) as guest:
        # With a bastion, only the guest itself dials the node's address.
        yield SuiteNode(guest, control_plane.admin.kubeconfig, {
            "HOME": str(control_plane.directory), "KUBE_SSH_KEY_PATH": str(ssh_key),
            "KUBE_SSH_USER": "root", "KUBE_SSH_BASTION": f"127.0.0.1:{ssh_port}"})


@contextlib.contextmanager
def populator(node, program, image_names):
    """The suite deploys this controller as a pod, but the guest's pods cannot reach the API server.
    So it runs outside, and only the pods that fill volumes run in the guest."""
    control_plane = node.guest.control_plane
    image, = (name for name in image_names if "/hello-populator:" in name)
    process = Process([program, "--mode=controller", f"--kubeconfig={node.kubeconfig}",
                       f"--namespace={control_plane.new_namespace().namespace}",
                       f"--image-name={image}"], control_plane.directory / "populator.log")
    try:
        yield
    finally:
        process.kill()
