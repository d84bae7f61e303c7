apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.kubevirt.io
  annotations:
    csi.openshift.io/managed: "true"
spec:
  attachRequired: true
  podInfoOnMount: true
  fsGroupPolicy: ReadWriteOnceWithFSType
  volumeLifecycleModes: [Persistent]
---
$if: classMapping=default
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: kubevirt-csi-infra-default
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: csi.kubevirt.io
parameters:
  bus: scsi
reclaimPolicy: Delete
allowVolumeExpansion: true
---
$if: classMapping=default
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: kubevirt-csi-snapshot
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: csi.kubevirt.io
deletionPolicy: Delete
---
$each: classGroups.storageClasses
$if: classMapping=manual
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ${item.guest}
provisioner: csi.kubevirt.io
parameters:
  bus: scsi
  infraStorageClassName: ${item.infra}
reclaimPolicy: Delete
allowVolumeExpansion: true
---
$each: classGroups.snapshotClasses
$if: classMapping=manual
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: ${item.guest}
driver: csi.kubevirt.io
parameters:
  infraSnapshotClassName: ${item.infra}
deletionPolicy: Delete
