"""Shared Secrets and ConfigMaps: their objects, and a client that mounts them as a kubelet does."""

import base64
import contextlib
import os
from pathlib import Path

from .csi import Driver, capability, pod_context
from .objects import unique_name
from .wait import wait_for

SHARE_DRIVER = "csi.sharedresource.openshift.io"
GROUP = "sharedresource.openshift.io"
RBAC = "rbac.authorization.k8s.io"


def backing(kind, name, values):
    """A Secret or ConfigMap. In a ConfigMap, values that are bytes go into binaryData."""
    def encoded(wanted):
        return {key: base64.b64encode(os.fsencode(value)).decode()
                for key, value in values.items() if isinstance(value, wanted)}

    obj = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}
    if kind == "Secret":
        return obj | {"data": encoded((str, bytes))}
    return obj | {"data": {key: value for key, value in values.items() if isinstance(value, str)},
                  "binaryData": encoded(bytes)}


def share(kind, name, namespace, backing_name):
    """The SharedSecret or SharedConfigMap for a backing object of that kind."""
    return {"apiVersion": f"{GROUP}/v1alpha1", "kind": f"Shared{kind}", "metadata": {"name": name},
            "spec": {f"{kind[0].lower()}{kind[1:]}Ref": {"name": backing_name,
                                                         "namespace": namespace}}}


def role(name, rule, cluster=False):
    return {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole" if cluster else "Role",
            "metadata": {"name": name}, "rules": [rule]}


def use_rule(kind, share_name):
    return {"apiGroups": [GROUP], "resources": [f"shared{kind.lower()}s"],
            "resourceNames": [share_name], "verbs": ["use"]}


def binding(name, subject, cluster=False):
    """Binds the role of the same name."""
    kind = "ClusterRole" if cluster else "Role"
    return {"apiVersion": f"{RBAC}/v1", "kind": f"{kind}Binding", "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name}, "subjects": [subject]}


def account(namespace, name="default"):
    return {"kind": "ServiceAccount", "namespace": namespace, "name": name}


def wait_access(api, subject, rule, allowed=True):
    """Waits until the API server's authorizer has caught up with a change of RBAC."""
    spec = {"resourceAttributes": {
        "namespace": api.namespace, "group": rule["apiGroups"][0], "verb": rule["verbs"][0],
        "resource": rule["resources"][0], "name": rule.get("resourceNames", [""])[0]}}
    if subject["kind"] == "Group":
        spec["groups"] = [subject["name"]]
    elif subject["kind"] == "User":
        spec["user"] = subject["name"]
    else:
        spec["user"] = f"system:serviceaccount:{subject['namespace']}:{subject['name']}"
    wait_for("the authorizer", lambda: api.request(
        "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        {"spec": spec})["status"]["allowed"] == allowed)


def permit(api, name, subject, rule, cluster=False):
    """Applies a role and a binding of that name, and waits until they count."""
    api.apply(role(name, rule, cluster))
    api.apply(binding(name, subject, cluster))
    wait_access(api, subject, rule)


class Offer:
    """A backing object in the owner's namespace, its share, and permission for the default account
    of the consumer's namespace to use it. All have the same name."""

    def __init__(self, owner, consumer, values, kind="Secret", name=None, permitted=True):
        self.owner, self.consumer, self.kind = owner, consumer, kind
        self.name = name or unique_name("share")
        self.attributes = {f"shared{kind}": self.name}
        self.rule = use_rule(kind, self.name)
        self.role_name = f"{self.name}-{kind.lower()}"
        owner.create(backing(kind, self.name, values))
        self.point_at(self.name)
        if permitted:
            self.permit()

    def update(self, values):
        self.owner.replace(backing(self.kind, self.name, values))

    def point_at(self, backing_name):
        self.owner.apply(share(self.kind, self.name, self.owner.namespace, backing_name))

    def permit(self):
        permit(self.consumer, self.role_name, account(self.consumer.namespace), self.rule)

    def revoke(self):
        self.consumer.delete("RoleBinding", self.role_name)
        wait_access(self.consumer, account(self.consumer.namespace), self.rule, allowed=False)


def files(path):
    """What a pod sees in its volume, from key to bytes. It may fail while the files change."""
    return {entry.name: entry.read_bytes() for entry in path.iterdir()
            if not entry.name.startswith("..")}


def wait_files(path, values, **options):
    """With no values, waits until not even a hidden file is left."""
    __tracebackhide__ = True
    expected = {key: os.fsencode(value) for key, value in values.items()}

    def arrived():
        found = files(path)
        differing = [key for key in found | expected if found.get(key) != expected.get(key)]
        assert not differing
        return values or not any(path.iterdir())

    wait_for("the volume's files", arrived, **options)


class ShareDriver(Driver):
    def __init__(self, orlop):
        super().__init__(orlop, SHARE_DRIVER)

    def request(self, attributes, namespace, pod="pod", account="default"):
        """The fields of a NodePublishVolume call for a new pod."""
        uid = unique_name("uid")
        return {"volume_id": f"csi-{uid}", "target_path": str(self.target_path("share", uid)),
                "volume_capability": capability(), "readonly": True,
                "volume_context": pod_context(pod, namespace, uid, account) | attributes}

    def publish(self, offer, pod="pod", **attributes):
        """Returns the target's path."""
        request = self.request(offer.attributes | attributes, offer.consumer.namespace, pod)
        self.NodePublishVolume(**request)
        return Path(request["target_path"])

    def unpublish(self, path):
        self.NodeUnpublishVolume(volume_id="csi-any", target_path=str(path))

    def mounts(self):
        return self.orlop.cli_json("share", "list")["mounts"]

    def wait_state(self, path, state):
        """Returns the mount as `orlop share list` has it."""
        __tracebackhide__ = True

        def reached():
            [mount] = [each for each in self.mounts() if each["path"] == str(path)]
            assert mount["state"] == state
            return mount

        return wait_for(f"state {state}", reached)

    def counters(self):
        """The mount requests and the failures."""
        samples = dict(line.split() for line in self.orlop.cli("metrics").stdout.splitlines()
                       if line.startswith("openshift_csi_share_mount_"))
        return tuple(int(samples[f"openshift_csi_share_mount_{name}_total"])
                     for name in ("requests", "failures"))


@contextlib.contextmanager
def share_driver(orlop):
    """A ShareDriver, once the daemon serves one and the API server knows both kinds of share."""
    wait_for("the driver's socket", orlop.csi_socket(SHARE_DRIVER).exists)
    orlop.wait_healthy()
    with ShareDriver(orlop) as driver:
        yield driver
