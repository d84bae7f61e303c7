apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshots.snapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/814
spec:
  group: snapshot.storage.k8s.io
  scope: Namespaced
  names:
    kind: VolumeSnapshot
    listKind: VolumeSnapshotList
    plural: volumesnapshots
    singular: volumesnapshot
    shortNames: [vs]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
        - {name: SourcePVC, type: string, jsonPath: .spec.source.persistentVolumeClaimName}
        - {name: SourceSnapshotContent, type: string, jsonPath: .spec.source.volumeSnapshotContentName}
        - {name: RestoreSize, type: string, jsonPath: .status.restoreSize}
        - {name: SnapshotClass, type: string, jsonPath: .spec.volumeSnapshotClassName}
        - {name: SnapshotContent, type: string, jsonPath: .status.boundVolumeSnapshotContentName}
        - {name: CreationTime, type: date, jsonPath: .status.creationTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Asks for a copy of a claim's data as it is now, or lays claim to a copy that exists.
            Name it as the dataSource of a new claim to restore it.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [source]
              properties:
                source:
                  description: Where the data comes from. Give one of the two; it is then fixed.
                  type: object
                  properties:
                    persistentVolumeClaimName:
                      description: A bound claim of this namespace, to take a new snapshot of.
                      type: string
                      x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: persistentVolumeClaimName cannot be changed
                    volumeSnapshotContentName:
                      description: A content that already exists and refers back to this object.
                      type: string
                      x-kubernetes-validations:
                        - rule: self == oldSelf
                          message: volumeSnapshotContentName cannot be changed
                  x-kubernetes-validations:
                    - rule: has(self.persistentVolumeClaimName) != has(self.volumeSnapshotContentName)
                      message: give either persistentVolumeClaimName or volumeSnapshotContentName
                    - rule: has(self.persistentVolumeClaimName) == has(oldSelf.persistentVolumeClaimName)
                      message: the kind of source cannot be changed
                volumeSnapshotClassName:
                  description: The class to use. Without it, the default of the claim's driver is.
                  type: string
                  x-kubernetes-validations:
                    - rule: self != ''
                      message: leave volumeSnapshotClassName out instead of empty
            status:
              description: Written by the snapshot controller.
              type: object
              properties:
                boundVolumeSnapshotContentName:
                  description: The content that holds the data. Trust it only if it refers back.
                  type: string
                creationTime:
                  description: The moment that the data is from.
                  type: string
                  format: date-time
                readyToUse:
                  description: True once a claim can be restored from it.
                  type: boolean
                restoreSize:
                  description: The least that a restored claim must request.
                  type: string
                  x-kubernetes-int-or-string: true
                  # A quantity: a signed decimal, then a unit or an exponent.
                  pattern: '^[-+]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?(\d+\.?\d*|\.\d+))?$'
                error:
                  description: Why the latest attempt failed. It is cleared when one succeeds.
                  type: object
                  properties:
                    message: {type: string}
                    time: {type: string, format: date-time}
                volumeGroupSnapshotName:
                  description: The group snapshot that this one belongs to, if any.
                  type: string
