# Added to every Deployment that goes to a management cluster, as HyperShift does to its own.
metadata:
  labels: {hypershift.openshift.io/managed-by: orlop}
spec:
  template:
    metadata:
      labels:
        hypershift.openshift.io/hosted-control-plane: ${managementNamespace}
        hypershift.openshift.io/control-plane-component: ${deployment}
    spec:
      tolerations:
        - {key: hypershift.openshift.io/control-plane, operator: Equal, value: "true", effect: NoSchedule}
        - {key: hypershift.openshift.io/cluster, operator: Equal, value: "${managementNamespace}", effect: NoSchedule}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              preference:
                matchExpressions:
                  - {key: hypershift.openshift.io/control-plane, operator: In, values: ["true"]}
            - weight: 100
              preference:
                matchExpressions:
                  - {key: hypershift.openshift.io/cluster, operator: In, values: ["${managementNamespace}"]}
        podAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    hypershift.openshift.io/hosted-control-plane: ${managementNamespace}
