# What the daemon's account needs for its own volumes, beyond the snapshot bundle's roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: orlop-hostpath
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [patch]
  # To see a pod that has bypassed the scheduler, and so waits for its claim forever.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # To note the UID of a claim's namespace.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To correct the store's label.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: orlop-hostpath
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: orlop-hostpath}
subjects:
  - {kind: ServiceAccount, name: orlop, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: orlop-hostpath
  namespace: kube-system
rules:
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: orlop-hostpath
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: orlop-hostpath}
subjects:
  - {kind: ServiceAccount, name: orlop, namespace: kube-system}
