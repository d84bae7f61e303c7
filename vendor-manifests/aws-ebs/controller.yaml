$cluster: management
apiVersion: apps/v1
kind: Deployment
metadata:
  name: aws-ebs-csi-driver-controller
  namespace: ${controllerNamespace}
spec:
  replicas: ${replicas}
  selector:
    matchLabels: {app: aws-ebs-csi-driver-controller}
  template:
    metadata:
      labels: {app: aws-ebs-csi-driver-controller}
      annotations:
        $if: hosted
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: socket,token
    spec:
      serviceAccountName: aws-ebs-csi-driver-controller-sa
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
            matchLabels: {app: aws-ebs-csi-driver-controller}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: csi-driver
          image: ${images.aws-ebs-csi-driver}
          args:
            - controller
            - --endpoint=unix:///csi/csi.sock
            - --batching=true
            - --k8s-tag-cluster-id=${clusterName}
            - --extra-tags=${extraTags}
          env:
            - name: CSI_NODE_NAME
              valueFrom: {fieldRef: {apiVersion: v1, fieldPath: spec.nodeName}}
            - {$if: region, name: AWS_REGION, value: "${region}"}
            - {$if: ec2Endpoint, name: AWS_EC2_ENDPOINT, value: "${ec2Endpoint}"}
            # The Secret holds either these two keys, or a whole file as "credentials".
            - name: AWS_ACCESS_KEY_ID
              valueFrom:
                secretKeyRef: {name: "${credentialsSecret}", key: aws_access_key_id, optional: true}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom:
                secretKeyRef: {name: "${credentialsSecret}", key: aws_secret_access_key, optional: true}
            - {name: AWS_CONFIG_FILE, value: /var/run/secrets/aws/credentials}
            - {name: AWS_SDK_LOAD_CONFIG, value: "1"}
            - {$if: httpProxy, name: HTTP_PROXY, value: "${httpProxy}"}
            - {$if: httpsProxy, name: HTTPS_PROXY, value: "${httpsProxy}"}
            - {$if: noProxy, name: NO_PROXY, value: "${noProxy}"}
            - {$if: caBundle, name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/ca-bundle"}
          volumeMounts:
            - &socket {name: socket, mountPath: /csi}
            - {name: credentials, mountPath: /var/run/secrets/aws, readOnly: true}
            - &token {name: token, mountPath: /var/run/secrets/openshift/serviceaccount}
            - {$if: caBundle, name: ca-bundle, mountPath: /etc/ca-bundle, readOnly: true}
          # The driver answers a probe with a dry run of an EC2 call, which tests its credentials.
          livenessProbe:
            httpGet: &health {path: /healthz, port: 10301}
            initialDelaySeconds: 10
            periodSeconds: 10
            timeoutSeconds: 60
            failureThreshold: 10
          readinessProbe: {httpGet: *health, timeoutSeconds: 60, failureThreshold: 5}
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
            - --timeout=60s
            - --default-fstype=ext4
            - --extra-create-metadata
            - --kube-api-qps=20
            - --kube-api-burst=100
            - --retry-interval-max=30m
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
            - --timeout=6m
            - --kube-api-qps=20
            - --kube-api-burst=100
            - --worker-threads=100
          <<: *sidecar
        - name: csi-resizer
          image: ${images.csi-external-resizer}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --timeout=60s
            - --handle-volume-inuse-error=false
            - --extra-modify-metadata
            - --kube-api-qps=20
            - --kube-api-burst=100
            - --workers=100
            - --retry-interval-max=30m
          <<: *sidecar
        - name: csi-snapshotter
          image: ${images.csi-external-snapshotter}
          args:
            - --csi-address=/csi/csi.sock
            - *guest
            - --leader-election
            - --leader-election-namespace=${namespace}
            - --extra-create-metadata
            - --kube-api-qps=20
            - --kube-api-burst=100
            - --worker-threads=100
            - --retry-interval-max=30m
          <<: *sidecar
        - name: csi-liveness-probe
          image: ${images.csi-livenessprobe}
          args: [--csi-address=/csi/csi.sock, --health-port=10301, --probe-timeout=60s]
          volumeMounts: [*socket]
          resources: *small
          securityContext: *confined
        - $if: [hosted, images.hypershift]
          name: token-minter
          image: ${images.hypershift}
          command: [/usr/bin/control-plane-operator, token-minter]
          args:
            - *guest
            - --service-account-namespace=${namespace}
            - --service-account-name=aws-ebs-csi-driver-controller-sa
            - --token-audience=openshift
            - --token-file=/var/run/secrets/openshift/serviceaccount/token
          volumeMounts:
            - *token
            - {name: guest, mountPath: /etc/guest, readOnly: true}
          resources: *small
          securityContext: *confined
      volumes:
        - {name: socket, emptyDir: {}}
        - {$if: hosted, name: guest, secret: {secretName: "${guestKubeconfigSecret}"}}
        # Without the Secret, the driver uses its node's instance profile. That is never meant by
        # someone who names a Secret, nor on a management cluster's node.
        - name: credentials
          secret:
            secretName: ${credentialsSecret}
            optional: {$if: ["!hosted", credentialsSecret=ebs-cloud-credentials], $then: true}
        # For credentials that assume a role by web identity.
        - $if: hosted
          $then: {name: token, emptyDir: {medium: Memory}}
          $else:
            name: token
            projected:
              sources:
                - serviceAccountToken: {path: token, audience: openshift, expirationSeconds: 3600}
        - {$if: caBundle, name: ca-bundle, configMap: {name: aws-ebs-csi-driver-ca-bundle}}
