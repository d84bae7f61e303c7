"""A guest that runs MicroShift itself, with clients for its administrator and a normal user."""

import base64
import json
from pathlib import Path

import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from harness import guest_setup, shares
from harness.api import Api
from harness.kubeconfig import write_kubeconfig
from harness.machine import COUNTED_CPU, Machine
from harness.objects import unique_name
from harness.paths import outside_programs
from harness.pki import Certificate
from harness.process import free_port
from harness.wait import wait_for

_PROGRAM_NAMES = ("microshift", "microshift-etcd", "microshift-cleanup-data")
PROGRAMS = outside_programs("MICROSHIFT_BIN", *_PROGRAM_NAMES)
# The guest's clock runs several times slower than ours while it is busy.
TIMEOUT = 1800
USER = "developer"

_ADMIN_KUBECONFIG = "/var/lib/microshift/resources/kubeadmin/kubeconfig"
_STAGED = "/opt/microshift"
# All that would need a network or an image is off. Storage is left as MicroShift ships it.
_CONFIG = {
    "telemetry": {"status": "Disabled"},
    "network": {"cniPlugin": "none"},
    "ingress": {"status": "Removed"},
    "kubelet": {"makeIPTablesUtilChains": False, "runtimeRequestTimeout": "10m"},
}


class MicroShiftNode(Machine):
    """Boots as `localhost`, with Orlop's package and no distribution."""

    cpu_flags = COUNTED_CPU
    reported_units = {"containerd": 10, "microshift": 40, "orlop": 100}

    def __init__(self):
        self.port = free_port()
        super().__init__({
            **guest_setup.system_files("localhost"), **guest_setup.runtime_files(),
            **guest_setup.pod_network_files(), **guest_setup.crun_files(),
            **guest_setup.orlop_files(),
            **{f"{_STAGED}/{name}": PROGRAMS / name for name in _PROGRAM_NAMES},
        }, forwards=[f"hostfwd=tcp:127.0.0.1:{self.port}-:6443"], memory_mib=4096)

    def wait_ready(self):
        self.run("systemctl", "start", "install-deb.service", "import-image.service")

    def set_host_name(self, name):
        self.write("/etc/hosts", f"127.0.0.1 localhost\n10.0.2.15 {name}\n")
        self.write("/etc/hostname", f"{name}\n")
        self.run("hostname", name)

    def install_microshift(self):
        self.sh('chmod 755 "$1"/*; mv "$1"/* /usr/bin/', _STAGED)
        self.write("/etc/microshift/config.yaml", yaml.safe_dump(_CONFIG))
        self.write(f"{guest_setup.UNITS}/microshift.service",
                   Path(__file__).with_name("microshift.service").read_text())

    def start_microshift(self):
        """Returns once MicroShift is ready, and its node too. Sets self.admin."""
        self.run("systemctl", "enable", "--now", "microshift", timeout=TIMEOUT)
        config = yaml.safe_load(self.read(_ADMIN_KUBECONFIG))
        user = config["users"][0]["user"]
        self._ca = self._save(base64.b64decode(
            config["clusters"][0]["cluster"]["certificate-authority-data"]))
        self._admin_certificate = Certificate(*(
            self._save(base64.b64decode(user[f"client-{part}-data"]))
            for part in ("certificate", "key")))
        self.admin = self.admin_in("default")
        boot_id = self.read("/proc/sys/kernel/random/boot_id").decode().strip()
        wait_for("the node to be Ready", lambda: any(
            node["status"]["nodeInfo"]["bootID"] == boot_id
            and {"type": "Ready", "status": "True"}.items() <= condition.items()
            for node in self.admin.list("Node") for condition in node["status"]["conditions"]),
            TIMEOUT, interval=3)

    def stop_microshift(self):
        self.run("systemctl", "stop", "microshift", timeout=TIMEOUT)

    def clean_up_data(self):
        """MicroShift's own reset. Its script would end the pods with crictl, which the guest
        lacks; without CRI-O's socket it leaves that step out."""
        self.sh("""
            export CONTAINERD_NAMESPACE=k8s.io
            for task in $(ctr tasks list -q); do ctr tasks delete --force $task || :; done
            for container in $(ctr containers list -q); do ctr containers delete $container; done
            rm /run/crio/crio.sock
            systemctl restart containerd""")
        self.run("microshift-cleanup-data", "--all", input="yes\n")

    def wait_orlop_healthy(self):
        self.run("orlop", "status", "--wait", "5m", timeout=TIMEOUT)

    def admin_in(self, namespace):
        return self._api(self._admin_certificate, namespace)

    def new_project(self, namespace):
        """Makes a namespace, and returns the client of a user who may edit it and nothing else."""
        self.admin.create({"apiVersion": "v1", "kind": "Namespace",
                           "metadata": {"name": namespace}})
        binding = shares.binding("edit", {"kind": "User", "name": USER})
        binding["roleRef"]["kind"] = "ClusterRole"
        self.admin_in(namespace).create(binding)
        self.admin.wait("Namespace", namespace, "get its range of users", lambda obj: (
            obj["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"]), timeout=TIMEOUT)
        self.admin.wait("ServiceAccount", "default", "exist", bool, namespace, TIMEOUT)
        return self._api(self._user_certificate(), namespace)

    def _user_certificate(self):
        key = ec.generate_private_key(ec.SECP256R1())
        request = x509.CertificateSigningRequestBuilder().subject_name(
            x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, USER)])).sign(key, hashes.SHA256())
        made = self.admin.create({
            "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest",
            "metadata": {"name": unique_name(USER)},
            "spec": {"signerName": "kubernetes.io/kube-apiserver-client", "usages": ["client auth"],
                     "request": base64.b64encode(
                         request.public_bytes(serialization.Encoding.PEM)).decode()}})
        self.admin.replace(
            made | {"status": {"conditions": [{"type": "Approved", "status": "True"}]}}, "approval")
        signed = self.admin.wait(made["kind"], made["metadata"]["name"], "be signed",
                                 lambda obj: obj["status"]["certificate"], timeout=TIMEOUT)
        return Certificate(self._save(base64.b64decode(signed["status"]["certificate"])),
                           self._save(key.private_bytes(serialization.Encoding.PEM,
                                                        serialization.PrivateFormat.PKCS8,
                                                        serialization.NoEncryption())))

    def _api(self, certificate, namespace):
        kubeconfig = write_kubeconfig(
            self.directory / unique_name("kubeconfig"), f"https://127.0.0.1:{self.port}", self._ca,
            certificate, cluster_fields={"tls-server-name": "localhost"})
        return Api(self.port, self._ca, certificate, kubeconfig, namespace, "localhost")

    def _save(self, pem):
        path = self.directory / unique_name("pem")
        path.write_bytes(pem)
        return path

    def conditions(self):
        """Orlop's, from type to reason."""
        status = json.loads(self.run("orlop", "status", "--json", check=False).stdout)
        return {each["type"]: each["reason"] for each in status["conditions"]}
