# A snapshot of the PVC from the first example, under the default VolumeSnapshotClass.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: notes-before-upgrade
spec:
  source:
    persistentVolumeClaimName: notes
