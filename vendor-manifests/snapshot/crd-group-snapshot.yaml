apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumegroupsnapshots.groupsnapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
spec:
  group: groupsnapshot.storage.k8s.io
  scope: Namespaced
  names:
    kind: VolumeGroupSnapshot
    listKind: VolumeGroupSnapshotList
    plural: volumegroupsnapshots
    singular: volumegroupsnapshot
    shortNames: [vgs]
  versions:
    - &v1
      name: v1
      served: true
      storage: false
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: ReadyToUse, type: boolean, jsonPath: .status.readyToUse}
        - {name: VolumeGroupSnapshotClass, type: string, jsonPath: .spec.volumeGroupSnapshotClassName}
        - {name: VolumeGroupSnapshotContent, type: string, jsonPath: .status.boundVolumeGroupSnapshotContentName}
        - {name: CreationTime, type: date, jsonPath: .status.creationTime}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: >-
            Asks for copies of several claims as of one instant, or lays claim to a group that
            exists. Each member is a VolumeSnapshot, and is restored like any other.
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
                    selector:
                      description: The labels of the claims of this namespace, to take a new snapshot of.
                      type: object
                      x-kubernetes-map-type: atomic
                      x-kubernetes-validations: &fixed
                        - rule: self == oldSelf
                          message: cannot be changed
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: {type: string}
                        matchExpressions:
                          type: array
                          x-kubernetes-list-type: atomic
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: {type: string}
                              operator: {type: string}
                              values: {type: array, items: {type: string}, x-kubernetes-list-type: atomic}
                    volumeGroupSnapshotContentName:
                      description: A content that already exists and refers back to this object.
                      type: string
                      x-kubernetes-validations: *fixed
                  x-kubernetes-validations:
                    - rule: has(self.selector) != has(self.volumeGroupSnapshotContentName)
                      message: give either selector or volumeGroupSnapshotContentName
                    - rule: has(self.selector) == has(oldSelf.selector)
                      message: the kind of source cannot be changed
                volumeGroupSnapshotClassName:
                  description: The class to use. Without it, the default of the claims' driver is.
                  type: string
                  x-kubernetes-validations:
                    - rule: self != ''
                      message: leave volumeGroupSnapshotClassName out instead of empty
            status:
              description: Written by the snapshot controller.
              type: object
              properties:
                boundVolumeGroupSnapshotContentName:
                  description: The content that holds the data. Trust it only if it refers back.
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
    - {<<: *v1, name: v1beta2, storage: true}
