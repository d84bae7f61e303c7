# Amazon Elastic Block Store.
conditionPrefix: AWSEBS
platform: {name: aws, infrastructure: AWS, providerID: "aws://"}
requires: [snapshot]
include:
  - common/namespace.yaml
  - common/ca-bundle.yaml
  - common/controller-rbac.yaml
  - common/node-rbac.yaml
  - common/replicated-controller.yaml
constants:
  app: aws-ebs-csi-driver
  electsLeader: true
  topology: true
  modifiesVolumes: true
  nodeRules:
    # It lifts the taint ebs.csi.aws.com/agent-not-ready once its CSINode has a volume limit.
    - {group: "", resource: nodes, verbs: [get, list, watch, patch]}
    - {group: storage.k8s.io, resource: csinodes, verbs: [get]}
    # For the preStop hook.
    - {group: storage.k8s.io, resource: volumeattachments, verbs: [get, list, watch]}
images:
  aws-ebs-csi-driver: public.ecr.aws/ebs-csi-driver/aws-ebs-csi-driver:v1.59.0
  csi-external-provisioner: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
  csi-external-attacher: registry.k8s.io/sig-storage/csi-attacher:v4.12.0
  csi-external-resizer: registry.k8s.io/sig-storage/csi-resizer:v2.2.1
  csi-external-snapshotter: registry.k8s.io/sig-storage/csi-snapshotter:v8.6.0
  csi-node-driver-registrar: registry.k8s.io/sig-storage/csi-node-driver-registrar:v2.17.0
  csi-livenessprobe: registry.k8s.io/sig-storage/livenessprobe:v2.19.0
  # Only a release payload has this one. It mints a hosted controller's web identity token.
  hypershift: null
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
  region:
    about: the AWS region of the guest's nodes
    from: [infrastructure.platformStatus.aws.region, node.region]
    required: hosted
  credentialsSecret:
    about: the Secret beside the controller that holds its AWS credentials
    default: ebs-cloud-credentials
  clusterName:
    about: marks volumes with the tag kubernetes.io/cluster/NAME
    from: [infrastructure.infrastructureName]
  extraTags:
    about: more tags for volumes and snapshots, as KEY=VALUE,KEY=VALUE
  ec2Endpoint:
    about: the URL of EC2, if it is not the region's usual one
