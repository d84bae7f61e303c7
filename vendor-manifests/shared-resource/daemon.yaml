# What the daemon's account needs for sharing. It may read no Secret or ConfigMap: the owner of each
# backing object grants that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: orlop-shared-resource
rules:
  - apiGroups: [sharedresource.openshift.io]
    resources: [sharedsecrets, sharedconfigmaps]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # A denial counts only once the server is ready.
  - nonResourceURLs: [/readyz]
    verbs: [get]
  # To review access again as soon as any of these changes.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles, rolebindings, clusterroles, clusterrolebindings]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers]
    resourceNames: [csi.sharedresource.openshift.io]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: orlop-shared-resource
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: orlop-shared-resource}
subjects:
  - {kind: ServiceAccount, name: orlop, namespace: kube-system}
