# A StorageClass whose volumes have a hard size limit, outlive their PVCs, and get a snapshot at once and
# then every night; and a PVC of it, which is bound without waiting for a pod.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: orlop-nightly
  annotations:
    schedule.orlop/at: "02:30"
    schedule.orlop/keep: "14"
provisioner: hostpath.csi.orlop
parameters:
  type: image
reclaimPolicy: Retain
volumeBindingMode: Immediate
allowVolumeExpansion: true
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: ledger
spec:
  storageClassName: orlop-nightly
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 32Mi
