$cluster: management
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud-conf
  namespace: ${controllerNamespace}
data:
  # The Secret's cloud.conf and cacert, if it has them, take the place of these two.
  cloud.conf: |
    [Global]
    use-clouds = true
    clouds-file = /etc/kubernetes/secret/clouds.yaml
    cloud = ${cloud}
  ca-bundle.pem: ${caBundle}
  overrides.conf:
    $if: privateCA
    $then: |
      [Global]
      ca-file = /etc/kubernetes/config/ca-bundle.pem
      ${extraCloudConfig}
    $else: |
      [Global]
      ${extraCloudConfig}
---
# The node service reads only [BlockStorage] and [Metadata]. With use-clouds it would exit for want
# of clouds.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloud-conf-node
  namespace: ${namespace}
data:
  cloud.conf: |
    [Global]
    ${extraCloudConfig}
