apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/1337
spec:
  group: groupsnapshot.storage.k8s.io
  scope: Cluster
  names:
    kind: VolumeGroupSnapshotClass
    listKind: VolumeGroupSnapshotClassList
    plural: volumegroupsnapshotclasses
    singular: volumegroupsnapshotclass
    shortNames: [vgsclass, vgsclasses]
  versions:
    - &v1
      name: v1
      served: true
      storage: false
      additionalPrinterColumns:
        - {name: Driver, type: string, jsonPath: .driver}
        - {name: DeletionPolicy, type: string, jsonPath: .deletionPolicy}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A way of taking group snapshots that an administrator offers, with its driver.
          type: object
          required: [deletionPolicy, driver]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            driver:
              description: The CSI driver whose volumes this class can snapshot.
              type: string
              x-kubernetes-validations: &fixed
                - rule: self == oldSelf
                  message: cannot be changed
            deletionPolicy:
              description: Whether the data goes with the VolumeGroupSnapshot, or stays.
              type: string
              enum: [Delete, Retain]
              x-kubernetes-validations: *fixed
            parameters:
              description: Settings that only the driver interprets.
              type: object
              additionalProperties: {type: string}
              x-kubernetes-validations: *fixed
    - {<<: *v1, name: v1beta2, storage: true}
