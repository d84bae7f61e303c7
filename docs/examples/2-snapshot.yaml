# A snapshot of the claim from the first example, under the default snapshot class.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshot
metadata:
  name: notes-before-upgrade
spec:
  source:
    persistentVolumeClaimName: notes
