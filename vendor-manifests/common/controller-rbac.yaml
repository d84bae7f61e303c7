# What the four controller sidecars may do in the guest. A hosted controller acts as this account
# if its kubeconfig holds the account's token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ${app}-controller-sa
  namespace: ${namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ${app}-controller
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: {$if: topology, $then: [get, list, watch], $else: [get]}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, {$if: modifiesVolumes, $then: volumeattributesclasses}]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list, watch]
  # The provisioner holds a finalizer on a snapshot while it restores it.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, update]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [update, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ${app}-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${app}-controller"}
subjects:
  - {kind: ServiceAccount, name: "${app}-controller-sa", namespace: "${namespace}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ${app}-controller
  namespace: ${namespace}
rules:
  # A class may name Secrets, but only of this namespace.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
  - $if: electsLeader
    apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # The token minter reads the account, and then asks for its token.
  - &minter
    $if: [hosted, images.hypershift]
    apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: ["${app}-controller-sa"]
    verbs: [get]
  - {<<: *minter, resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ${app}-controller
  namespace: ${namespace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "${app}-controller"}
subjects:
  - {kind: ServiceAccount, name: "${app}-controller-sa", namespace: "${namespace}"}
