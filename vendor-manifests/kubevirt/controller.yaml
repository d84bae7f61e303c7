$cluster: management
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubevirt-csi-controller
  namespace: ${controllerNamespace}
spec:
  # Its sidecars elect no leader, so two must never run.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: kubevirt-csi-controller}
  template:
    metadata:
      labels:
        app: kubevirt-csi-controller
        # Without it, HyperShift's NetworkPolicy keeps the pod from the management API server.
        hypershift.openshift.io/need-management-kas-access: {$if: hosted, $then: "true"}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: {$if: hosted, $then: socket}
        # Makes a change of driver-config restart the pod.
        apply.orlop/settings:
          $json: ["${infraNamespace}", "${infraID}", "${classMapping}", "${classGroups}"]
    spec:
      serviceAccountName: {$if: hosted, $then: kubevirt-csi, $else: kubevirt-csi-controller-sa}
      priorityClassName: ${controllerPriorityClass}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        $if: "!hosted"
        $then:
          - {key: CriticalAddonsOnly, operator: Exists}
          - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
          - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: csi-driver
          image: ${images.kubevirt-csi-driver}
          args:
            - --endpoint=unix:/csi/csi.sock
            - --run-controller-service=true
            - --run-node-service=false
            - --infra-cluster-namespace=$(INFRA_NAMESPACE)
            - --infra-cluster-labels=$(INFRA_LABELS)
            - {$if: hosted, $then: --tenant-cluster-kubeconfig=/etc/guest/kubeconfig}
            - {$if: "!infraIsManagement", $then: --infra-cluster-kubeconfig=/etc/infra/kubeconfig}
          env:
            - name: INFRA_NAMESPACE
              valueFrom:
                configMapKeyRef: {name: driver-config, key: infraClusterNamespace}
            - name: INFRA_LABELS
              valueFrom:
                configMapKeyRef: {name: driver-config, key: infraClusterLabels}
            - name: INFRA_STORAGE_CLASS_ENFORCEMENT
              valueFrom:
                configMapKeyRef: {name: driver-config, key: infraStorageClassEnforcement}
            - {$if: httpProxy, name: HTTP_PROXY, value: "${httpProxy}"}
            - {$if: httpsProxy, name: HTTPS_PROXY, value: "${httpsProxy}"}
            - {$if: noProxy, name: NO_PROXY, value: "${noProxy}"}
            - {$if: caBundle, name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/ca-bundle"}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {$if: hosted, name: guest, mountPath: /etc/guest, readOnly: true}
            - {$if: "!infraIsManagement", name: infra, mountPath: /etc/infra, readOnly: true}
            - {$if: caBundle, name: ca-bundle, mountPath: /etc/ca-bundle, readOnly: true}
          livenessProbe:
            httpGet: &health {path: /healthz, port: 10301}
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          readinessProbe: {httpGet: *health, timeoutSeconds: 10}
          resources:
            requests: {cpu: 10m, memory: 50Mi}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
        - name: csi-provisioner
          image: ${images.csi-external-provisioner}
          args:
            - --csi-address=/csi/csi.sock
            - &guest {$if: hosted, $then: --kubeconfig=/etc/guest/kubeconfig}
            - --timeout=3m
            - --retry-interval-max=1m
            - --default-fstype=ext4
          <<: &sidecar
            volumeMounts:
              - *socket
              - {$if: hosted, name: guest, mountPath: /etc/guest, readOnly: true}
            resources: &small
              requests: {cpu: 10m, memory: 30Mi}
            securityContext: *confined
        - name: csi-attacher
          image: ${images.csi-external-attacher}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --timeout=3m
            - --retry-interval-max=1m
          <<: *sidecar
        - name: csi-resizer
          image: ${images.csi-external-resizer}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --timeout=3m
            - --handle-volume-inuse-error=false
          <<: *sidecar
        - name: csi-snapshotter
          image: ${images.csi-external-snapshotter}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --timeout=3m
          <<: *sidecar
        - name: csi-liveness-probe
          image: ${images.csi-livenessprobe}
          args: [--csi-address=/csi/csi.sock, --health-port=10301]
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
      volumes:
        - {name: socket, emptyDir: {}}
        - {$if: hosted, name: guest, secret: {secretName: "${guestKubeconfigSecret}"}}
        - {$if: "!infraIsManagement", name: infra, secret: {secretName: "${infraKubeconfigSecret}"}}
        - {$if: caBundle, name: ca-bundle, configMap: {name: kubevirt-csi-ca-bundle}}
