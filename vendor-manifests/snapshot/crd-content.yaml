apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotcontents.snapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/955
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names:
    kind: VolumeSnapshotContent
    listKind: VolumeSnapshotContentList
    plural: volumesnapshotcontents
    singular: volumesnapshotcontent
    shortNames: [vsc, vscs]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
        - {name: RestoreSize, type: integer, jsonPath: .status.restoreSize}
        - {name: DeletionPolicy, type: string, jsonPath: .spec.deletionPolicy}
        - {name: Driver, type: string, jsonPath: .spec.driver}
        - {name: VolumeSnapshotClass, type: string, jsonPath: .spec.volumeSnapshotClassName}
        - {name: VolumeSnapshot, type: string, jsonPath: .spec.volumeSnapshotRef.name}
        - {name: VolumeSnapshotNamespace, type: string, jsonPath: .spec.volumeSnapshotRef.namespace}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            One snapshot in a driver's storage. It is to a VolumeSnapshot what a PersistentVolume
            is to a claim.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [deletionPolicy, driver, source, volumeSnapshotRef]
              x-kubernetes-validations:
                - rule: has(self.sourceVolumeMode) || !has(oldSelf.sourceVolumeMode)
                  message: sourceVolumeMode cannot be removed
              properties:
                driver:
                  description: The CSI driver that keeps the data.
                  type: string
                deletionPolicy:
                  description: Whether the data goes with the VolumeSnapshot, or stays.
                  type: string
                  enum: [Delete, Retain]
                source:
                  description: Where the data comes from. Give one of the two; it is then fixed.
                  type: object
                  properties:
                    volumeHandle:
                      description: The driver's id of a volume, to take a new snapshot of.
                      type: string
                      x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: volumeHandle cannot be changed
                    snapshotHandle:
                      description: The driver's id of a snapshot that it already has.
                      type: string
                      x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: snapshotHandle cannot be changed
                  x-kubernetes-validations:
                    - rule: has(self.volumeHandle) != has(self.snapshotHandle)
                      message: give either volumeHandle or snapshotHandle
                    - rule: has(self.volumeHandle) == has(oldSelf.volumeHandle)
                      message: the kind of source cannot be changed
                sourceVolumeMode:
                  description: Filesystem or Block, as the original volume was, if that is known.
                  type: string
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: sourceVolumeMode cannot be changed
                volumeSnapshotClassName:
                  description: The class that it was taken with, which may since have gone.
                  type: string
                volumeSnapshotRef:
                  description: The only VolumeSnapshot that may use it. Binding fills in the uid.
                  type: object
                  x-kubernetes-map-type: atomic
                  x-kubernetes-validations:
                    - rule: has(self.__namespace__) && has(self.name)
                      message: volumeSnapshotRef needs a namespace and a name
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
                snapshotHandle:
                  description: The driver's id of the snapshot.
                  type: string
                creationTime:
                  description: The moment that the data is from, in nanoseconds since 1970.
                  type: integer
                  format: int64
                readyToUse:
                  description: True once a volume can be restored from it.
                  type: boolean
                restoreSize:
                  description: The least number of bytes that a restored volume must have.
                  type: integer
                  format: int64
                  minimum: 0
                error:
                  description: Why the latest attempt failed. It is cleared when one succeeds.
                  type: object
                  properties:
                    message: {type: string}
                    time: {type: string, format: date-time}
                volumeGroupSnapshotHandle:
                  description: The driver's id of the group snapshot that this one belongs to.
                  type: string
