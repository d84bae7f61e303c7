apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud-conf
  namespace: ${namespace}
data:
  cloud.conf: |
    [Global]
    use-clouds = true
    clouds-file = /etc/kubernetes/secret/clouds.yaml
    cloud = ${cloud}
    ${extraCloudConfig}
---
$if: hosted
$cluster: management
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud-conf
  namespace: ${managementNamespace}
data:
  cloud.conf: |
    [Global]
    use-clouds = true
    clouds-file = /etc/kubernetes/secret/clouds.yaml
    cloud = ${cloud}
    ${extraCloudConfig}
