# Certificates that the drivers trust besides their images' own.
$if: caBundle
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${app}-ca-bundle
  namespace: ${namespace}
data:
  ca-bundle.crt: ${caBundle}
---
$if: [caBundle, hosted]
$cluster: management
apiVersion: v1
kind: ConfigMap
metadata:
  name: ${app}-ca-bundle
  namespace: ${managementNamespace}
data:
  ca-bundle.crt: ${caBundle}
