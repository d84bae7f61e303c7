# The snapshot API, which Orlop's snapshot controller serves for every CSI driver.
conditionPrefix: Snapshot
automatic: true
images:
  # No registry has it: `make image` builds it.
  orlop: null
notes:
  - $if: [hosted, "!images.orlop"]
    $then: >-
      this run deploys and checks no snapshot controller in ${managementNamespace}, because the
      image orlop is not set. Without one, the guest's VolumeSnapshots wait; build the image with
      `make image`, push it, and give --image orlop=REFERENCE
values:
  controllerPriorityClass:
    about: if hosted, the PriorityClass of the controller's pods
    from: [managementPriorityClass]
  guestKubeconfigSecret:
    about: if hosted, the management cluster's Secret whose key "kubeconfig" reaches the guest
    default: service-network-admin-kubeconfig
  replicas:
    about: if hosted, the number of controller pods
    type: count
    default: 1
  port:
    about: if hosted, the controller's port for probes and metrics
    type: count
    default: 9817
