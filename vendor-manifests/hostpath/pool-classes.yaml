$each: pools
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: orlop-${item}
  labels:
    # Not the bundle's name, or a node that lacks the pool would prune the class.
    apply.orlop/bundle: hostpath.pools
provisioner: hostpath.csi.orlop
parameters:
  type: directory
  pool: ${item}
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
$each: pools
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: orlop-${item}-image
  labels:
    apply.orlop/bundle: hostpath.pools
provisioner: hostpath.csi.orlop
parameters:
  type: image
  pool: ${item}
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
