"""The container image, a management cluster, and a pod of that image run without a runtime."""

import base64
import hashlib
import http.client
import io
import json
import re
import sys
import tarfile
from pathlib import Path

from .mounts import remove_scratch_directory, require_private_mount_namespace, scratch_directory
from .paths import ROOT, orlop_binary
from .process import Process, read_log, run

IMAGE = "registry.example/orlop:1.0"
CONTROLLER = "csi-snapshot-controller"
PRIORITY_CLASS = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
                  "metadata": {"name": "hypershift-control-plane"}, "value": 100000000}


def build_image(archive, *variables, binary=None, **options):
    """Runs `make image` on the binary under test, as it is."""
    binary = binary or orlop_binary()
    return run("make", "-C", ROOT, "image", f"--old-file={binary}", f"BINARY={binary}",
               f"IMAGE_ARCHIVE={archive}", f"IMAGE={IMAGE}", *variables, **options)


class Image:
    """Reads an OCI archive, and checks each blob's size and digest."""

    def __init__(self, path):
        with tarfile.open(path) as archive:
            self._files = {each.name: archive.extractfile(each).read() for each in archive}
        [self.descriptor] = json.loads(self._files["index.json"])["manifests"]
        manifest = json.loads(self._blob(self.descriptor))
        self.config = json.loads(self._blob(manifest["config"]))
        [self._layer] = map(self._blob, manifest["layers"])

    def _blob(self, descriptor):
        content = self._files["blobs/" + descriptor["digest"].replace(":", "/")]
        assert (descriptor["size"], descriptor["digest"]) == (
            len(content), "sha256:" + hashlib.sha256(content).hexdigest())
        return content

    def layer(self):
        return tarfile.open(fileobj=io.BytesIO(self._layer))


def hosting_namespace(management, name):
    """Makes a namespace that admits only restricted pods, and returns an admin's Api for it."""
    management.admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {
        "name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}})
    return management.api(name)


def kubeconfig_secret(text):
    return {"apiVersion": "v1", "kind": "Secret", "stringData": {"kubeconfig": text},
            "metadata": {"name": "service-network-admin-kubeconfig"}}


class ConfinedPod:
    """Runs a Pod's one container from the image, on this machine's network, with the volumes that
    `api` has for it and a read-only root. `uid` is one that the cluster assigned."""

    def __init__(self, api, pod, image, uid=None, ipv6=True):
        require_private_mount_namespace()
        self._directory = scratch_directory("orlop-pod")
        self.root = self._directory / "root"
        self._api, self._pod, self._ipv6, self._image = api, pod, ipv6, image
        [self._container] = pod["spec"]["containers"]
        self._config = image.config["config"]
        self.uid = uid or int(self._config["User"].partition(":")[0])
        self._environment = dict(each.split("=", 1) for each in self._config["Env"])
        for each in self._container["env"]:
            field = each["valueFrom"]["fieldRef"]["fieldPath"].removeprefix("metadata.")
            self._environment[each["name"]] = pod["metadata"][field]

    def __enter__(self):
        self._make_root()
        args = [re.sub(r"\$\((\w+)\)", lambda match: self._environment[match[1]], each)
                for each in self._container["args"]]
        self.process = Process(self._confined(*self._config["Entrypoint"], *args),
                               self._directory / "log", self._environment | {"PATH": "/usr/bin:/"})
        return self

    def __exit__(self, *_):
        self.process.kill()
        remove_scratch_directory(self._directory)

    def _confined(self, *argv):
        return [sys.executable, Path(__file__).with_name("confine.py"), self.root, self.uid,
                "ipv6" if self._ipv6 else "no-ipv6", *argv]

    def _make_root(self):
        with self._image.layer() as layer:
            layer.extractall(self.root)
        mounts = {each["name"]: self.root / each["mountPath"][1:]
                  for each in self._container["volumeMounts"]}
        for path in (*mounts.values(), self.root / "proc", self.root / "dev"):
            path.mkdir(parents=True)
        (self.root / "etc/hosts").write_text("127.0.0.1 kube-apiserver\n")
        (self.root / "dev/null").touch()
        for volume in self._pod["spec"]["volumes"]:
            if "emptyDir" not in volume:
                self._project(volume, mounts[volume["name"]])
        run("mount", "--bind", "-o", "ro", self.root, self.root)
        run("mount", "--bind", "/dev/null", self.root / "dev/null")
        run("mount", "-t", "proc", "-o", "ro", "proc", self.root / "proc")
        for volume in self._pod["spec"]["volumes"]:
            if "emptyDir" in volume:
                run("mount", "-t", "tmpfs", "-o", "mode=1777", "tmpfs", mounts[volume["name"]])

    def _project(self, volume, directory):
        """As the kubelet does: files of root, behind links."""
        if "secret" in volume:
            source = volume["secret"]
            files = {key: base64.b64decode(value).decode() for key, value
                     in self._api.get("Secret", source["secretName"])["data"].items()}
        else:
            source = volume["configMap"]
            files = self._api.get("ConfigMap", source["name"])["data"]
        (directory / "..now").mkdir()
        (directory / "..data").symlink_to("..now")
        for key, text in files.items():
            (directory / "..now" / key).write_text(text)
            (directory / "..now" / key).chmod(source["defaultMode"])
            (directory / key).symlink_to(f"..data/{key}")

    def probe(self, name):
        """The status and body that the container's livenessProbe or readinessProbe gets."""
        self.process.require_running()
        request = self._container[name]["httpGet"]
        ports = {each["name"]: each["containerPort"] for each in self._container["ports"]}
        connection = http.client.HTTPConnection("127.0.0.1", ports[request["port"]], timeout=60)
        try:
            connection.request("GET", request["path"])
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def exec(self, *args):
        return run(*self._confined(*self._config["Entrypoint"], *args), env=self._environment)

    def log(self):
        return read_log(self._directory / "log", 100)
