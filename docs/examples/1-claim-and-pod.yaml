# A PVC, and a pod that writes to it. The volume is made on the node that the pod lands on.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: notes
spec:
  storageClassName: orlop
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 32Mi
---
apiVersion: v1
kind: Pod
metadata:
  name: writer
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000  # leave this out if MicroShift or OpenShift assigns the user
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: writer
      image: docker.io/library/busybox
      command: [sh, -c, "date >>/data/notes; sleep infinity"]
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
  volumes:
    - name: data
      persistentVolumeClaim: {claimName: notes}
