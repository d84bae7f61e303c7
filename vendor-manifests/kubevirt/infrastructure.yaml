$cluster: management
apiVersion: v1
kind: ConfigMap
metadata:
  name: driver-config
  namespace: ${controllerNamespace}
data:
  infraClusterNamespace: ${infraNamespace}
  infraClusterLabels: hypershift.openshift.io/infra-id=${infraID}
  # Never empty: the driver would then let the guest use every class.
  infraStorageClassEnforcement:
    $json:
      $if: classMapping=manual
      $then:
        allowAll: false
        allowDefault: false
        allowList: ${classGroups.storageClasses.infra}
        storageSnapshotMapping:
          - $each: classGroups
            storageClasses: ${item.storageClasses.infra}
            volumeSnapshotClasses: ${item.snapshotClasses.infra}
      $else: {allowAll: false, allowDefault: true}
---
$if: hosted
$cluster: management
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubevirt-csi
  namespace: ${managementNamespace}
---
$if: [hosted, infraIsManagement]
$cluster: management
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubevirt-csi
  namespace: ${infraNamespace}
rules:
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes]
    verbs: [get, create, delete]
  # CDI asks for this before it fills a disk from a snapshot.
  - apiGroups: [cdi.kubevirt.io]
    resources: [datavolumes/source]
    verbs: [create]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines, virtualmachineinstances]
    verbs: [get, list]
  - apiGroups: [subresources.kubevirt.io]
    resources:
      - virtualmachines/addvolume
      - virtualmachines/removevolume
      - virtualmachineinstances/addvolume
      - virtualmachineinstances/removevolume
    verbs: [update]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, patch]
---
$if: [hosted, infraIsManagement]
$cluster: management
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubevirt-csi
  namespace: ${infraNamespace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubevirt-csi}
subjects:
  - {kind: ServiceAccount, name: kubevirt-csi, namespace: "${managementNamespace}"}
