"""`orlop apply` and `orlop render`, kept apart from this machine's own configuration."""

import json

import yaml

from .api import ignoring
from .orlop import run_orlop


class Applier:
    """`config` may change between calls. Without a control plane it can only render."""

    def __init__(self, directory, control_plane=None):
        self.directory = directory
        self.config = {"manifestDirs": []}
        self.user = f"applier-{directory.name}"
        self.kubeconfig = control_plane and control_plane.kubeconfig(user=self.user)

    def run(self, command, *args, **options):
        __tracebackhide__ = True
        config = self.directory / "config.yaml"
        config.write_text(yaml.safe_dump(self.config))
        if command == "apply":
            args = ("--kubeconfig", self.kubeconfig, *args)
        return run_orlop(command, "--config", config, *args, **options)

    def apply(self, *args, status=0):
        """Returns the Report, and requires the exit status."""
        __tracebackhide__ = True
        result = self.run("apply", "--json", *args, check=False)
        assert result.returncode == status, result.stderr or result.stdout
        return Report(result)

    def render(self, *args):
        return list(yaml.safe_load_all(self.run("render", *args).stdout))

    def write(self, name, *documents):
        """Writes a file of texts or objects, and returns its path."""
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("---\n".join(
            each if isinstance(each, str) else yaml.safe_dump(each) for each in documents))
        return path


class Report:
    def __init__(self, result):
        self.json = json.loads(result.stdout)
        self.stderr = result.stderr
        self.outcomes = {f"{each['kind']}/{each['name']}": each["outcome"]
                         for each in self.json["objects"]}
        self.conditions = {condition["type"]: condition for bundle in self.json["bundles"]
                           for condition in bundle["conditions"]}

    def having(self, outcome):
        return {name for name, each in self.outcomes.items() if each == outcome}

    def state(self, condition):
        return self.conditions[condition]["status"], self.conditions[condition]["reason"]


def plain_crd(group, kind, plural, scope="Namespaced", status=False, version="v1"):
    """A definition that takes any fields."""
    return {
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
                 "versions": [{
                     "name": version, "served": True, "storage": True,
                     **({"subresources": {"status": {}}} if status else {}),
                     "schema": {"openAPIV3Schema": {
                         "type": "object", "x-kubernetes-preserve-unknown-fields": True}}}]}}


def config_map(name, namespace=None, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "data": data,
            "metadata": {"name": name, **({"namespace": namespace} if namespace else {})}}


def allowed(api, user, verb, resource, group="", namespace="", name=""):
    """Asks for an access review; `resource` may be "plural/subresource"."""
    plural, _, subresource = resource.partition("/")
    return api.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": {
        "user": user, "resourceAttributes": {
            "verb": verb, "group": group, "resource": plural, "subresource": subresource,
            "namespace": namespace, "name": name}}})["status"]["allowed"]


def default_classes(api):
    return [each["metadata"]["name"] for each in api.list("StorageClass")
            if each["metadata"].get("annotations", {}).get(
                "storageclass.kubernetes.io/is-default-class") == "true"]


def remove_bundles(api):
    """Deletes what Orlop has applied, but for CRDs and namespaces, which are slow to return."""
    kinds = ("CSIDriver", "StorageClass", "VolumeSnapshotClass", "VolumeGroupSnapshotClass",
             "Deployment", "DaemonSet", "PodDisruptionBudget", "ConfigMap", "ServiceAccount",
             "RoleBinding", "Role", "ClusterRoleBinding", "ClusterRole")
    for kind in kinds:
        with ignoring(404):
            for each in api.list(kind, "*", labelSelector="apply.orlop/bundle"):
                api.delete(kind, each["metadata"]["name"], each["metadata"].get("namespace"))
