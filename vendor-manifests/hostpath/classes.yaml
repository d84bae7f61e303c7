apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: orlop
  annotations:
    # Left out where the cluster already has a default.
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: hostpath.csi.orlop
parameters:
  type: directory
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: orlop-image
provisioner: hostpath.csi.orlop
parameters:
  type: image
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: orlop
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: hostpath.csi.orlop
deletionPolicy: Delete
---
# Left out where somebody else's CRD does not serve v1.
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata:
  name: orlop
  labels:
    # Not the bundle's name, or a release that has no groups would prune it after an OS rollback.
    apply.orlop/bundle: hostpath.groups
  annotations:
    groupsnapshot.storage.kubernetes.io/is-default-class: "true"
driver: hostpath.csi.orlop
deletionPolicy: Delete
