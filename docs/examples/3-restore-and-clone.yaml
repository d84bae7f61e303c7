# One PVC restored from that snapshot, one cloned from the live PVC, and a pod that reads both.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes-restored
spec:
  storageClassName: orlop
  accessModes: [ReadWriteOnce]
  dataSource: {apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: notes-before-upgrade}
  resources:
    requests:
      storage: 32Mi
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes-clone
spec:
  storageClassName: orlop
  accessModes: [ReadWriteOnce]
  dataSource: {kind: PersistentVolumeClaim, name: notes}
  resources:
    requests:
      storage: 32Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: reader
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000  # leave this out if MicroShift or OpenShift assigns the user
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: reader
      image: docker.io/library/busybox
      command: [cat, /restored/notes, /clone/notes]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: restored, mountPath: /restored}
        - {name: clone, mountPath: /clone}
  volumes:
    - name: restored
      persistentVolumeClaim: {claimName: notes-restored}
    - name: clone
      persistentVolumeClaim: {claimName: notes-clone}
