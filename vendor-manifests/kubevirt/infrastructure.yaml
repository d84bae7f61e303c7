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
$if: infraIsManagement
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
  - apiGroups: [kubevirt.io]
    resources: [virtualmachines]
    verbs: [get]
  - apiGroups: [kubevirt.io]
    resources: [virtualmachineinstances]
    verbs: [get, list]
  - apiGroups: [subresources.kubevirt.io]
    resources:
      - virtualmachines/addvolume
      - virtualmachines/removevolume
      - virtualmachineinstances/removevolume
    verbs: [update]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, patch]
---
$if: infraIsManagement
$cluster: management
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubevirt-csi
  namespace: ${infraNamespace}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubevirt-csi}
subjects:
  - kind: ServiceAccount
    name: {$if: hosted, $then: kubevirt-csi, $else: kubevirt-csi-controller-sa}
    namespace: ${controllerNamespace}
---
# An expansion waits for the infrastructure's PersistentVolume to grow. Each guest has its own role
# and binding, since many share a management cluster.
$if: infraIsManagement
$cluster: management
$ifForbidden: volumes can be expanded only once an administrator has applied it
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubevirt-csi-infra-${controllerNamespace}
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get]
---
$if: infraIsManagement
$cluster: management
$ifForbidden: volumes can be expanded only once an administrator has applied it
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubevirt-csi-infra-${controllerNamespace}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubevirt-csi-infra-${controllerNamespace}
subjects:
  - kind: ServiceAccount
    name: {$if: hosted, $then: kubevirt-csi, $else: kubevirt-csi-controller-sa}
    namespace: ${controllerNamespace}
