apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sharedsecrets.sharedresource.openshift.io
spec:
  group: sharedresource.openshift.io
  scope: Cluster
  names:
    kind: SharedSecret
    listKind: SharedSecretList
    plural: sharedsecrets
    singular: sharedsecret
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Namespace, type: string, jsonPath: .spec.secretRef.namespace}
        - {name: Secret, type: string, jsonPath: .spec.secretRef.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: >-
            Offers one Secret to pods in other namespaces. A pod can mount it if its service
            account may "use" this object.
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [secretRef]
              properties:
                secretRef:
                  type: object
                  description: The Secret whose keys become the volume's files.
                  required: [name, namespace]
                  properties:
                    name: {type: string}
                    namespace: {type: string}
                description:
                  type: string
                  description: What the share holds, for those who might use it.
            status:
              type: object
              description: Orlop does not write this; see "orlop share list" on a node.
              properties:
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, minLength: 1, maxLength: 1024}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
