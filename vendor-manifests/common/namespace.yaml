apiVersion: v1
kind: Namespace
metadata:
  name: ${namespace}
  labels:
    # Node pods mount volumes for the kubelet.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
