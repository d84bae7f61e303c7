# A hosted cluster has no daemon, so the snapshot controller runs in the management cluster.
$if: [hosted, images.orlop]
$cluster: management
apiVersion: v1
kind: ServiceAccount
metadata:
  name: csi-snapshot-controller
  namespace: ${managementNamespace}
automountServiceAccountToken: false
---
$if: [hosted, images.orlop]
$cluster: management
apiVersion: v1
kind: ConfigMap
metadata:
  name: csi-snapshot-controller
  namespace: ${managementNamespace}
data:
  config.yaml: |
    hostpath: false
    apply: false
    metricsAddress: "[::]:${port}"
---
$if: [hosted, images.orlop]
$cluster: management
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: csi-snapshot-controller-pdb
  namespace: ${managementNamespace}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app: csi-snapshot-controller}
---
$if: [hosted, images.orlop]
$cluster: management
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-snapshot-controller
  namespace: ${managementNamespace}
spec:
  replicas: ${replicas}
  selector:
    matchLabels: {app: csi-snapshot-controller}
  template:
    metadata:
      labels: {app: csi-snapshot-controller}
      annotations:
        openshift.io/required-scc: restricted-v2
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: run
    spec:
      serviceAccountName: csi-snapshot-controller
      automountServiceAccountToken: false
      priorityClassName: ${controllerPriorityClass}
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: csi-snapshot-controller}
      # No runAsUser: OpenShift assigns one, and elsewhere the image's is used.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: orlop
          image: ${images.orlop}
          args:
            - run
            - --kubeconfig=/etc/guest/kubeconfig
            - --node-name=$(POD_NAME)
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}
          ports:
            - {name: metrics, containerPort: "${port}", protocol: TCP}
          # A restart would not bring the guest's API server back, so only readiness depends on it.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 10m, memory: 16Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/orlop, readOnly: true}
            - {name: guest-kubeconfig, mountPath: /etc/guest, readOnly: true}
            - {name: run, mountPath: /run/orlop}
      volumes:
        - {name: config, configMap: {name: csi-snapshot-controller}}
        - {name: guest-kubeconfig, secret: {secretName: "${guestKubeconfigSecret}"}}
        - {name: run, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
