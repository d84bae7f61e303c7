# OpenStack Cinder.
conditionPrefix: OpenStackCinder
platform: {name: openstack, infrastructure: OpenStack, providerID: "openstack://"}
requires: [snapshot]
include:
  - common/namespace.yaml
  - common/ca-bundle.yaml
  - common/controller-rbac.yaml
  - common/node-rbac.yaml
  - common/replicated-controller.yaml
constants: {app: openstack-cinder-csi-driver, electsLeader: true, nodeRules: []}
images:
  openstack-cinder-csi-driver: registry.k8s.io/provider-os/cinder-csi-plugin:v1.35.0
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
    default: service-network-admin-kubeconfig
  replicas:
    about: the number of controller pods
    type: count
    default: 2
  credentialsSecret:
    about: the Secret beside the controller that holds clouds.yaml or cloud.conf
    default: openstack-cloud-credentials
  cloud:
    about: the entry of clouds.yaml to use
    default: openstack
  privateCA:
    about: whether the Secret's key "cacert", or else caBundle, replaces the cloud's CA file
    type: boolean
    default: false
  extraCloudConfig:
    about: more sections for cloud.conf, such as [BlockStorage]
    default: ""
  topology:
    about: whether volumes are bound to the availability zone of their node
    type: boolean
    default: true
  clusterName:
    about: recorded in each volume's metadata
    from: [infrastructure.infrastructureName]
