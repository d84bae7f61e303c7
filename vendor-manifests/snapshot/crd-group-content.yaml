apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
spec:
  group: groupsnapshot.storage.k8s.io
  scope: Cluster
  names:
    kind: VolumeGroupSnapshotContent
    listKind: VolumeGroupSnapshotContentList
    plural: volumegroupsnapshotcontents
    singular: volumegroupsnapshotcontent
    shortNames: [vgsc, vgscs]
  versions:
    - &v1
      name: v1
      served: true
      storage: false
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
        - {name: DeletionPolicy, type: string, jsonPath: .spec.deletionPolicy}
        - {name: Driver, type: string, jsonPath: .spec.driver}
        - {name: VolumeGroupSnapshotClass, type: string, jsonPath: .spec.volumeGroupSnapshotClassName}
        - {name: VolumeGroupSnapshotNamespace, type: string, jsonPath: .spec.volumeGroupSnapshotRef.namespace}
        - {name: VolumeGroupSnapshot, type: string, jsonPath: .spec.volumeGroupSnapshotRef.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: One group snapshot in a driver's storage.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [deletionPolicy, driver, source, volumeGroupSnapshotRef]
              properties:
                driver:
                  description: The CSI driver that keeps the data.
                  type: string
                  x-kubernetes-validations: &fixed
                    - rule: self == oldSelf
                      message: cannot be changed
                deletionPolicy:
                  description: Whether the data goes with the VolumeGroupSnapshot, or stays.
                  type: string
                  enum: [Delete, Retain]
                source:
                  description: Where the data comes from. Give one of the two; it is then fixed.
                  type: object
                  properties:
                    volumeHandles:
                      description: The driver's ids of volumes, to take a new snapshot of.
                      type: array
                      items: {type: string}
                      x-kubernetes-validations: *fixed
                    groupSnapshotHandles:
                      description: The driver's ids of a group that it already has, and of its members.
                      type: object
                      required: [volumeGroupSnapshotHandle, volumeSnapshotHandles]
                      properties:
                        volumeGroupSnapshotHandle: {type: string}
                        volumeSnapshotHandles: {type: array, items: {type: string}}
                      x-kubernetes-validations: *fixed
                  x-kubernetes-validations:
                    - rule: has(self.volumeHandles) != has(self.groupSnapshotHandles)
                      message: give either volumeHandles or groupSnapshotHandles
                    - rule: has(self.volumeHandles) == has(oldSelf.volumeHandles)
                      message: the kind of source cannot be changed
                volumeGroupSnapshotClassName:
                  description: The class that it was taken with, which may since have gone.
                  type: string
                  x-kubernetes-validations: *fixed
                volumeGroupSnapshotRef:
                  description: The only VolumeGroupSnapshot that may use it. Binding fills in the uid.
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: has(self.__namespace__) && has(self.name)
                      message: volumeGroupSnapshotRef needs a namespace and a name
                    - rule: self.__namespace__ == oldSelf.__namespace__ && self.name == oldSelf.name
                      message: the namespace and the name cannot be changed
                    - rule: '!has(oldSelf.uid) || has(self.uid) && self.uid == oldSelf.uid'
                      message: the uid cannot be changed
                  properties:
                    apiVersion: {type: string}
                    kind: {type: string}
                    namespace: {type: string}
                    name: {type: string}
                    uid: {type: string}
                    resourceVersion: {type: string}
                    fieldPath: {type: string}
            status:
              description: Written on the driver's behalf.
              type: object
              properties:
                volumeGroupSnapshotHandle:
                  description: The driver's id of the group snapshot.
                  type: string
                  x-kubernetes-validations: *fixed
                creationTime:
                  description: The moment that the data is from.
                  type: string
                  format: date-time
                readyToUse:
                  description: True once every member can be restored.
                  type: boolean
                error:
                  description: Why the latest attempt failed. It is cleared when one succeeds.
                  type: object
                  properties:
                    message: {type: string}
                    time: {type: string, format: date-time}
                volumeSnapshotInfoList:
                  description: The members. Times are in nanoseconds since 1970, and sizes in bytes.
                  type: array
                  items:
                    type: object
                    properties:
                      volumeHandle: {type: string}
                      snapshotHandle: {type: string}
                      creationTime: {type: integer, format: int64}
                      readyToUse: {type: boolean}
                      restoreSize: {type: integer, format: int64}
    - {<<: *v1, name: v1beta2, storage: true}
