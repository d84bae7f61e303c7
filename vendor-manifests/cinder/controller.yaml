$cluster: management
apiVersion: apps/v1
kind: Deployment
metadata:
  name: openstack-cinder-csi-driver-controller
  namespace: ${controllerNamespace}
spec:
  replicas: ${replicas}
  selector:
    matchLabels: {app: openstack-cinder-csi-driver-controller}
  template:
    metadata:
      labels: {app: openstack-cinder-csi-driver-controller}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: {$if: hosted, $then: socket}
        # Makes a change of cloud.conf restart the pods.
        apply.orlop/settings: {$json: ["${cloud}", "${privateCA}", "${extraCloudConfig}"]}
    spec:
      serviceAccountName: openstack-cinder-csi-driver-controller-sa
      priorityClassName: ${controllerPriorityClass}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
        $if: "!hosted"
        $then:
          - {key: CriticalAddonsOnly, operator: Exists}
          - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
          - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: openstack-cinder-csi-driver-controller}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: csi-driver
          image: ${images.openstack-cinder-csi-driver}
          command: [cinder-csi-plugin]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --provide-controller-service=true
            - --provide-node-service=false
            - --cloud-config=/etc/kubernetes/config/cloud.conf
            - --cloud-config=/etc/kubernetes/config/overrides.conf
            - --with-topology=${topology}
            - --cluster=${clusterName}
          env:
            - {$if: httpProxy, name: HTTP_PROXY, value: "${httpProxy}"}
            - {$if: httpsProxy, name: HTTPS_PROXY, value: "${httpsProxy}"}
            - {$if: noProxy, name: NO_PROXY, value: "${noProxy}"}
            - {$if: caBundle, name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/ca-bundle"}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: cloud-conf, mountPath: /etc/kubernetes/config, readOnly: true}
            # Where the cacert of OpenShift's clouds.yaml points.
            - name: cloud-conf
              mountPath: /etc/kubernetes/static-pod-resources/configmaps/cloud-config
              readOnly: true
            - {name: credentials, mountPath: /etc/kubernetes/secret, readOnly: true}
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
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --timeout=3m
            - --default-fstype=ext4
            - --extra-create-metadata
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
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --timeout=3m
            - --default-fstype=ext4
          <<: *sidecar
        - name: csi-resizer
          image: ${images.csi-external-resizer}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --timeout=3m
            - --handle-volume-inuse-error=false
          <<: *sidecar
        - name: csi-snapshotter
          image: ${images.csi-external-snapshotter}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --timeout=3m
            - --extra-create-metadata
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
        # Of two files with one path, the kubelet keeps the later.
        - name: cloud-conf
          projected:
            sources:
              - configMap: {name: cloud-conf}
              - secret:
                  name: ${credentialsSecret}
                  optional: true
                  items:
                    - {key: cloud.conf, path: cloud.conf}
                    - {key: cacert, path: ca-bundle.pem}
        - {name: credentials, secret: {secretName: "${credentialsSecret}"}}
        - {$if: caBundle, name: ca-bundle, configMap: {name: openstack-cinder-csi-driver-ca-bundle}}
