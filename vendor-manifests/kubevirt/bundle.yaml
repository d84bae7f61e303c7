# Disks of a KubeVirt infrastructure cluster, for a guest whose nodes are its virtual machines.
conditionPrefix: KubeVirt
platform: {name: kubevirt, infrastructure: KubeVirt, providerID: "kubevirt://"}
requires: [snapshot]
include:
  - common/namespace.yaml
  - common/ca-bundle.yaml
  - common/controller-rbac.yaml
  - common/node-rbac.yaml
constants:
  app: kubevirt-csi
  nodeRules:
    - {group: "", resource: nodes, verbs: [get]}
emptyIf: classMapping=none
images:
  # Upstream tags no releases and drops old digests, so mirror this one.
  kubevirt-csi-driver: quay.io/kubevirt/kubevirt-csi-driver@sha256:44c98353e6137455d6a393ad13e04f60e10ee49fdcd00cf078f7f7084714f409
  csi-external-provisioner: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
  csi-external-attacher: registry.k8s.io/sig-storage/csi-attacher:v4.12.0
  csi-external-resizer: registry.k8s.io/sig-storage/csi-resizer:v2.2.1
  csi-external-snapshotter: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
  csi-node-driver-registrar: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
  csi-livenessprobe: registry.k8s.io/sig-storage/livenessprobe:v2.19.0
values:
  namespace:
    about: the guest's namespace for the driver
    default: openshift-cluster-csi-drivers
  controllerNamespace:
    about: where the controller runs
    from: [managementNamespace, namespace]
    derived: true
  kubeletDir:
    about: the kubelet's directory on the nodes
    from: [nodeKubeletDir]
    default: /var/lib/kubelet
  controllerPriorityClass:
    about: the PriorityClass of the controller's pods
    from: [managementPriorityClass]
    default: system-cluster-critical
  guestKubeconfigSecret:
    about: if hosted, the management cluster's Secret whose key "kubeconfig" reaches the guest
    default: kubevirt-csi-controller-service-account-kubeconfig
  infraNamespace:
    about: the infrastructure cluster's namespace that holds the virtual machines
    from: [managementNamespace]
    required: true
  infraID:
    about: labels this guest's disks and snapshots in the infrastructure cluster
    from: [infrastructure.infrastructureName, infraNamespace]
  infraIsManagement:
    about: whether the virtual machines run in the same cluster as the controller
    type: boolean
    from: [hosted]
    default: false
  infraKubeconfigSecret:
    about: otherwise, the Secret beside the controller whose key "kubeconfig" reaches them
    default: kubevirt-infra-credentials
  classMapping:
    about: which of the infrastructure's classes the guest gets
    oneOf: [default, manual, none]
    default: default
  classGroups:
    about: the classes of a manual mapping, in groups whose snapshot and storage classes go together
    type:
      - storageClasses: [{guest: text, infra: text}]
        snapshotClasses: [{guest: text, infra: text}]
    required: classMapping=manual
