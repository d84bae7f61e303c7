"""Every Kubernetes call of the cloud drivers and their sidecars, by the upstream function that
makes it, and a check that an account may make exactly those.

Read from the versions in PINNED, with the flags that the bundles give. When a pin moves, read the
source again. The registrar, the liveness probe and Cinder's driver make no calls.
"""

from collections import namedtuple

from .applying import allowed
from .wait import wait_for

PINNED = {
    "csi-provisioner:v6.3.0", "csi-attacher:v4.12.0", "csi-resizer:v2.2.1",
    "csi-snapshotter:v8.6.0", "csi-node-driver-registrar:v2.17.0", "livenessprobe:v2.19.0",
    "aws-ebs-csi-driver:v1.59.0", "cinder-csi-plugin:v1.35.0",
    # This image names no commit. The calls are those of kubevirt/csi-driver 27b52aa2.
    "kubevirt-csi-driver@sha256:44c98353e6137455d6a393ad13e04f60e10ee49fdcd00cf078f7f7084714f409",
}

# `local` calls stay in one namespace.
Call = namedtuple("Call", "function verbs resource group local name", defaults=("", False, ""))
INFORM = "list watch"
STORAGE, SNAPSHOT = "storage.k8s.io", "snapshot.storage.k8s.io"
VIRT, VIRT_ACTIONS, CDI = "kubevirt.io", "subresources.kubevirt.io", "cdi.kubevirt.io"

SIDECARS = [
    Call("provisioner main", INFORM, "persistentvolumeclaims"),
    Call("provisioner main", INFORM, "storageclasses", STORAGE),
    Call("provisioner main", INFORM, "volumeattachments", STORAGE),
    Call("provisioner NewProvisionController", INFORM, "persistentvolumes"),
    Call("provisioner doSaveVolume", "create", "persistentvolumes"),
    Call("provisioner patchPersistentVolumeWithFinalizers", "patch", "persistentvolumes"),
    Call("provisioner deleteVolumeOperation", "delete", "persistentvolumes"),
    Call("provisioner getPVCSource", "get", "persistentvolumes"),
    Call("provisioner rescheduleProvisioning", "update", "persistentvolumeclaims"),
    Call("provisioner setCloneFinalizer", "update", "persistentvolumeclaims"),
    Call("provisioner setSnapshotFinalizer", "get update", "volumesnapshots", SNAPSHOT),
    Call("provisioner NewSnapshotFinalizerController", INFORM, "volumesnapshots", SNAPSHOT),
    Call("provisioner getSnapshotSource", "get", "volumesnapshotcontents", SNAPSHOT),
    Call("provisioner getCredentials", "get", "secrets", local=True),
    # A release payload may hold this older version.
    Call("provisioner v5.3.0 provisionClaimOperation", "get", "nodes"),
    Call("attacher main", INFORM, "persistentvolumes"),
    Call("attacher main", INFORM, "volumeattachments", STORAGE),
    Call("attacher main", INFORM, "csinodes", STORAGE),
    Call("attacher addPVFinalizer", "patch", "persistentvolumes"),
    Call("attacher patchVA", "patch", "volumeattachments", STORAGE),
    Call("attacher markAsAttached", "patch", "volumeattachments/status", STORAGE),
    Call("attacher getCredentialsFromPV", "get", "secrets", local=True),
    Call("resizer NewResizeController", INFORM, "persistentvolumes"),
    Call("resizer NewResizeController", INFORM, "persistentvolumeclaims"),
    Call("resizer PatchClaim", "patch", "persistentvolumeclaims/status"),
    Call("resizer patchPersistentVolume", "patch", "persistentvolumes"),
    Call("resizer getCredentials", "get", "secrets", local=True),
    Call("snapshotter main", INFORM, "volumesnapshotcontents", SNAPSHOT),
    Call("snapshotter main", INFORM, "volumesnapshotclasses", SNAPSHOT),
    Call("snapshotter updateSnapshotContentStatus", "get", "volumesnapshotcontents", SNAPSHOT),
    Call("snapshotter updateSnapshotContentStatus", "patch", "volumesnapshotcontents/status",
         SNAPSHOT),
    Call("snapshotter clearVolumeContentStatus", "update", "volumesnapshotcontents/status",
         SNAPSHOT),
    Call("snapshotter removeContentFinalizer", "patch", "volumesnapshotcontents", SNAPSHOT),
    Call("snapshotter GetCredentials", "get", "secrets", local=True),
    Call("client-go StartRecordingToSink", "create patch", "events"),
]
ELECTION = Call("client-go LeaseLock", "get create update", "leases", "coordination.k8s.io", True)
TOPOLOGY = Call("provisioner main", INFORM, "nodes")

# In the guest cluster.
CONTROLLER = {
    "aws-ebs": [
        *SIDECARS, ELECTION, TOPOLOGY,
        Call("provisioner prepareProvision", "get", "volumeattributesclasses", STORAGE),
        Call("resizer NewModifyController", INFORM, "volumeattributesclasses", STORAGE),
        Call("driver KubernetesAPIInstanceInfo", "get", "nodes"),
    ],
    "cinder": [*SIDECARS, ELECTION, TOPOLOGY],
    "kubevirt": [
        *SIDECARS,
        Call("driver buildStorageClassSnapshotClassMapping", "list", "volumesnapshotclasses",
             SNAPSHOT),
    ],
}
# It would also create the account, which the bundle has done.
TOKEN_MINTER = [
    Call("hypershift mintToken", verb, resource, "", True, "aws-ebs-csi-driver-controller-sa")
    for verb, resource in (("get", "serviceaccounts"), ("create", "serviceaccounts/token"))]
PRIVILEGED = Call("OpenShift's admission", "use", "securitycontextconstraints",
                  "security.openshift.io", name="privileged")
NODE = {
    "aws-ebs": [
        PRIVILEGED,
        Call("driver KubernetesAPIInstanceInfo", "get", "nodes"),
        Call("driver startNotReadyTaintWatcher", f"get {INFORM}", "nodes"),
        Call("driver removeNotReadyTaint", "patch", "nodes"),
        Call("driver checkAllocatable", "get", "csinodes", STORAGE),
        Call("hook fetchNode", "get", "nodes"),
        Call("hook waitForVolumeAttachments", INFORM, "volumeattachments", STORAGE),
    ],
    "cinder": [PRIVILEGED],
    "kubevirt": [PRIVILEGED, Call("driver configureNodeService", "get", "nodes")],
}
# KubeVirt's controller, in the cluster of the virtual machines.
INFRASTRUCTURE = [
    Call("driver CreateDataVolume", "create", "datavolumes", CDI, True),
    Call("driver GetDataVolume", "get", "datavolumes", CDI, True),
    Call("driver DeleteDataVolume", "delete", "datavolumes", CDI, True),
    Call("driver GetWorkloadManagingVirtualMachine", "get", "virtualmachines", VIRT, True),
    Call("driver GetVirtualMachine", "get", "virtualmachineinstances", VIRT, True),
    Call("driver ListVirtualMachines", "list", "virtualmachineinstances", VIRT, True),
    Call("driver AddVolumeToVM", "update", "virtualmachines/addvolume", VIRT_ACTIONS, True),
    Call("driver RemoveVolumeFromVM", "update", "virtualmachines/removevolume", VIRT_ACTIONS, True),
    Call("driver RemoveVolumeFromVMI", "update", "virtualmachineinstances/removevolume",
         VIRT_ACTIONS, True),
    Call("driver GetPersistentVolumeClaim", "get", "persistentvolumeclaims", local=True),
    Call("driver ExpandPersistentVolumeClaim", "patch", "persistentvolumeclaims", local=True),
    Call("driver EnsureControllerResize", "get", "persistentvolumes"),
    Call("driver CreateVolumeSnapshot", "create", "volumesnapshots", SNAPSHOT, True),
    Call("driver GetVolumeSnapshot", "get", "volumesnapshots", SNAPSHOT, True),
    Call("driver ListVolumeSnapshots", "list", "volumesnapshots", SNAPSHOT, True),
    Call("driver DeleteVolumeSnapshot", "delete", "volumesnapshots", SNAPSHOT, True),
]


def _granted(api, user, namespace):
    status = api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews",
                         {"spec": {"namespace": namespace}},
                         headers={"Impersonate-User": user})["status"]
    return {(verb, group, resource, name) for rule in status["resourceRules"]
            for verb in rule["verbs"] for group in rule["apiGroups"]
            for resource in rule["resources"] for name in rule.get("resourceNames", [""])}


def _used(calls):
    rights = {(verb, call.group, call.resource, call.name)
              for call in calls for verb in call.verbs.split()}
    # Whoever may list may get: that shows nothing more, and other versions of a sidecar do it.
    return rights | {("get", *rest) for verb, *rest in rights if verb == "list"}


def require_exact_rights(api, user, calls, namespace):
    """The user may make the calls, the local ones only in that namespace, and nothing else."""
    questions = {(verb, call.resource, call.group, namespace if call.local else "", call.name):
                 call.function for call in calls for verb in call.verbs.split()}

    def check():
        assert [(function, question) for question, function in questions.items()
                if not allowed(api, user, *question)] == []
        everyones = _granted(api, "system:serviceaccount:default:nobody", namespace)
        assert _granted(api, user, namespace) - everyones - _used(calls) == set()
        assert _granted(api, user, "default") - everyones - _used(
            call for call in calls if not call.local) == set()
        return True

    wait_for(f"the rights of {user}", check)
