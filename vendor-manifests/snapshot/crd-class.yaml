apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: volumesnapshotclasses.snapshot.storage.k8s.io
  annotations:
    # The API server demands this of every group under k8s.io. It names the review of the API.
    api-approved.kubernetes.io: https://github.com/kubernetes-csi/external-snapshotter/pull/814
spec:
  group: snapshot.storage.k8s.io
  scope: Cluster
  names:
    kind: VolumeSnapshotClass
    listKind: VolumeSnapshotClassList
    plural: volumesnapshotclasses
    singular: volumesnapshotclass
    shortNames: [vsclass, vsclasses]
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Driver, type: string, jsonPath: .driver}
        - {name: DeletionPolicy, type: string, jsonPath: .deletionPolicy}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: A way of taking snapshots that an administrator offers, with its driver.
          type: object
          required: [deletionPolicy, driver]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            driver:
              description: The CSI driver whose volumes this class can snapshot.
              type: string
            deletionPolicy:
              description: Whether a snapshot's data goes with its VolumeSnapshot, or stays.
              type: string
              enum: [Delete, Retain]
            parameters:
              description: Settings that only the driver interprets.
              type: object
              additionalProperties: {type: string}
