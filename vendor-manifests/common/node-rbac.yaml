apiVersion: v1
kind: ServiceAccount
metadata:
  name: ${app}-node-sa
  namespace: ${namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ${app}-node
rules:
  # OpenShift's permission to run a privileged pod. Elsewhere it means nothing.
  - apiGroups: [security.openshift.io]
    resources: [securitycontextconstraints]
    resourceNames: [privileged]
    verbs: [use]
  - $each: nodeRules
    apiGroups: ["${item.group}"]
    resources: ["${item.resource}"]
    verbs: ${item.verbs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ${app}-node
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "${app}-node"}
subjects:
  - {kind: ServiceAccount, name: "${app}-node-sa", namespace: "${namespace}"}
