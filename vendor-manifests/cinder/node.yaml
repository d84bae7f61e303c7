apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: openstack-cinder-csi-driver-node
  namespace: ${namespace}
spec:
  selector:
    matchLabels: {app: openstack-cinder-csi-driver-node}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {app: openstack-cinder-csi-driver-node}
      annotations:
        # Makes a change of cloud.conf restart the pods.
        apply.orlop/settings: {$json: ["${extraCloudConfig}"]}
    spec:
      serviceAccountName: openstack-cinder-csi-driver-node-sa
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        - operator: Exists
      containers:
        - name: csi-driver
          image: ${images.openstack-cinder-csi-driver}
          command: [cinder-csi-plugin]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --provide-controller-service=false
            - --provide-node-service=true
            - --cloud-config=/etc/kubernetes/config/cloud.conf
            - --with-topology=${topology}
          env:
            - {$if: httpProxy, name: HTTP_PROXY, value: "${httpProxy}"}
            - {$if: httpsProxy, name: HTTPS_PROXY, value: "${httpsProxy}"}
            - {$if: noProxy, name: NO_PROXY, value: "${noProxy}"}
            - {$if: caBundle, name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/ca-bundle"}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: kubelet, mountPath: "${kubeletDir}", mountPropagation: Bidirectional}
            - {name: devices, mountPath: /dev, mountPropagation: HostToContainer}
            - {name: selinux, mountPath: /etc/selinux, readOnly: true}
            - {name: sys-fs, mountPath: /sys/fs}
            - {name: cloud-conf, mountPath: /etc/kubernetes/config, readOnly: true}
            - {$if: caBundle, name: ca-bundle, mountPath: /etc/ca-bundle, readOnly: true}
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
            - --kubelet-registration-path=${kubeletDir}/plugins/cinder.csi.openstack.org/csi.sock
          volumeMounts:
            - *socket
            - {name: registration, mountPath: /registration}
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
          hostPath: {path: "${kubeletDir}/plugins/cinder.csi.openstack.org", type: DirectoryOrCreate}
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
        - {name: cloud-conf, configMap: {name: cloud-conf-node}}
        - {$if: caBundle, name: ca-bundle, configMap: {name: openstack-cinder-csi-driver-ca-bundle}}
