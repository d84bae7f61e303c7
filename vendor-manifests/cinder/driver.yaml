apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: cinder.csi.openstack.org
  annotations:
    csi.openshift.io/managed: "true"
spec:
  attachRequired: true
  podInfoOnMount: true
  fsGroupPolicy: File
  seLinuxMount: true
  volumeLifecycleModes: [Persistent]
---
# The name "standard" is left to the in-tree class.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard-csi
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: cinder.csi.openstack.org
reclaimPolicy: Delete
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard-csi
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: cinder.csi.openstack.org
parameters:
  force-create: "false"
deletionPolicy: Delete
