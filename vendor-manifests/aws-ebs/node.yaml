apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: aws-ebs-csi-driver-node
  namespace: ${namespace}
spec:
  selector:
    matchLabels: {app: aws-ebs-csi-driver-node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: aws-ebs-csi-driver-node}
    spec:
      serviceAccountName: aws-ebs-csi-driver-node-sa
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: csi-driver
          image: ${images.aws-ebs-csi-driver}
          args:
            - node
            - --endpoint=unix:///csi/csi.sock
            - --reserved-volume-attachments=1
          env:
            - name: CSI_NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
            - {$if: region, name: AWS_REGION, value: "${region}"}
            - {$if: httpProxy, name: HTTP_PROXY, value: "${httpProxy}"}
            - {$if: httpsProxy, name: HTTPS_PROXY, value: "${httpsProxy}"}
            - {$if: noProxy, name: NO_PROXY, value: "${noProxy}"}
            - {$if: caBundle, name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/ca-bundle"}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: "${kubeletDir}", mountPropagation: Bidirectional}
            - {name: devices, mountPath: /dev}
            - {name: selinux, mountPath: /etc/selinux, readOnly: true}
            - {name: sys-fs, mountPath: /sys/fs}
            - {$if: caBundle, name: ca-bundle, mountPath: /etc/ca-bundle, readOnly: true}
          # On a node that is being drained, waits until its volumes are detached.
          lifecycle:
            preStop:
              exec: {command: [/bin/aws-ebs-csi-driver, pre-stop-hook]}
          livenessProbe:
            httpGet: {path: /healthz, port: 10300}
            initialDelaySeconds: 10
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 5
          resources:
            requests: {cpu: 10m, memory: 50Mi}
          securityContext: &privileged {privileged: true, runAsUser: 0}
        # Under SELinux, the sidecars too must be privileged to reach the driver's socket.
        - name: csi-node-driver-registrar
          image: ${images.csi-node-driver-registrar}
          args:
            - --csi-address=/csi/csi.sock
            - --kubelet-registration-path=${kubeletDir}/plugins/ebs.csi.aws.com/csi.sock
            - --http-endpoint=127.0.0.1:10309
          volumeMounts:
            - *socket
            - {name: registration, mountPath: /registration}
          # Registers the driver again if its registration socket is lost.
          livenessProbe:
            httpGet: {host: 127.0.0.1, path: /healthz, port: 10309}
            initialDelaySeconds: 30
            periodSeconds: 90
            timeoutSeconds: 15
          resources: &small
            requests: {cpu: 5m, memory: 20Mi}
          securityContext: *privileged
        - name: csi-liveness-probe
          image: ${images.csi-livenessprobe}
          args: [--csi-address=/csi/csi.sock, --health-port=10300]
          volumeMounts: [*socket]
          resources: *small
          securityContext: *privileged
      volumes:
        - name: socket
          hostPath: {path: "${kubeletDir}/plugins/ebs.csi.aws.com", type: DirectoryOrCreate}
        - name: registration
          hostPath: {path: "${kubeletDir}/plugins_registry", type: Directory}
        - name: kubelet
          hostPath: {path: "${kubeletDir}", type: Directory}
        - name: devices
          hostPath: {path: /dev, type: Directory}
        - name: selinux
          hostPath: {path: /etc/selinux, type: DirectoryOrCreate}
        - name: sys-fs
          hostPath: {path: /sys/fs, type: Directory}
        - {$if: caBundle, name: ca-bundle, configMap: {name: aws-ebs-csi-driver-ca-bundle}}
