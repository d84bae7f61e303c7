"""Makes the controller manager's own writes fail in one namespace, by an admission policy."""

import contextlib

from . import objects
from .api import ApiError, ignoring
from .storage_node import CLAIM, PV
from .wait import wait_for

# Binding writes the PV's status, then the claim's spec.volumeName, then the claim's status.
VOLUME_NAME, CLAIM_STATUS, PV_STATUS = "volume-name", "claim-status", "pv-status"

_NAME = "kubernetes-faults"
_POLICY = {
    "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
    "matchConstraints": {"resourceRules": [{
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
        "resources": ["persistentvolumeclaims", "persistentvolumeclaims/status",
                      "persistentvolumes/status"]}]},
    "matchConditions": [{"name": "manager-or-probe", "expression": (
        "request.userInfo.username == 'system:kube-controller-manager'"
        f" || object.metadata.name == '{_NAME}'")}],
    "variables": [
        {"name": "tenant", "expression": (
            f"request.kind.kind == '{CLAIM}' ? request.namespace"
            " : object.spec.?claimRef.?namespace.orValue('')")},
        {"name": "failing", "expression": "params.?data[?variables.tenant].orValue('')"},
        {"name": "write", "expression": (
            f"request.kind.kind == '{PV}' ? '{PV_STATUS}'"
            f" : request.?subResource.orValue('') == 'status' ? '{CLAIM_STATUS}'"
            " : oldObject != null && object.spec.?volumeName.orValue('')"
            f" != oldObject.spec.?volumeName.orValue('') ? '{VOLUME_NAME}' : 'other'")}],
    "validations": [{
        "expression": (f"object.metadata.name != '{_NAME}'"
                       " && !variables.failing.contains(variables.write)"),
        "messageExpression": "'a test fails the writes [' + variables.failing + ']'"}],
}
_BINDING = {"policyName": _NAME, "validationActions": ["Deny"], "paramRef": {
    "name": _NAME, "namespace": "kube-system", "parameterNotFoundAction": "Allow"}}


def _install(api):
    """The policy stays for good, and a ConfigMap switches it: a change of that takes hold at
    once, while a change of a policy takes a second."""
    with ignoring(409):
        api.request("POST", api.path("ConfigMap", namespace="kube-system"),
                    {"metadata": {"name": _NAME}})
    for kind, spec in (("ValidatingAdmissionPolicy", _POLICY),
                       ("ValidatingAdmissionPolicyBinding", _BINDING)):
        api.apply({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind,
                   "metadata": {"name": _NAME}, "spec": spec})


def set_failing_writes(api, *writes):
    """Returns once exactly these writes fail for the claims of api.namespace and their PVs."""
    if not api.find("ValidatingAdmissionPolicyBinding", _NAME):
        _install(api)
    listed = " ".join(writes)
    api.patch("ConfigMap", _NAME, {"data": {api.namespace: listed or None}}, "kube-system")

    def in_force():
        try:
            api.request("POST", api.path(CLAIM), objects.claim(_NAME), {"dryRun": "All"})
        except ApiError as error:
            assert f"[{listed}]" in error.message
            return True
        return False

    wait_for("the admission policy to be in force", in_force)


def nudge_binder(api):
    """The binder tries a failed write again only when the object changes, or at its next round."""
    nudge = {"metadata": {"annotations": {"test.orlop/nudge": objects.unique_name("at")}}}
    for kind in (CLAIM, PV):
        for each in api.list(kind):
            tenant = each["spec"].get("claimRef", each["metadata"]).get("namespace")
            if tenant == api.namespace and (kind == PV or each["status"]["phase"] != "Bound"):
                with ignoring(404):
                    api.patch(kind, objects.name_of(each), nudge)


@contextlib.contextmanager
def failing_writes(api, *writes):
    """Within the block Kubernetes fails these writes: `with failing_writes(api, VOLUME_NAME)`."""
    set_failing_writes(api, *writes)
    try:
        yield
    finally:
        set_failing_writes(api)
    nudge_binder(api)
