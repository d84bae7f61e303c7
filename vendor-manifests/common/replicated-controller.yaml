# For controllers that elect a leader among several replicas.
$if: hosted
$cluster: management
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ${app}-controller-sa
  namespace: ${managementNamespace}
automountServiceAccountToken: false
---
$cluster: management
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ${app}-controller
  namespace: ${controllerNamespace}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: ${app}-controller
