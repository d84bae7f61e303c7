# These only tell an author early. The driver makes both checks again at every mount, so a policy
# that cannot be evaluated lets the request through.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: orlop-shared-resource-read-only
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchExpressions:
        - {key: csi.sharedresource.openshift.io/skip-validation, operator: NotIn, values: ["true"]}
        - {key: runlevel, operator: NotIn, values: ["0", "1"]}
        - {key: openshift.io/run-level, operator: NotIn, values: ["0", "1"]}
  variables:
    - name: writable
      expression: >-
        object.spec.?volumes.orValue([]).filter(v, has(v.csi)
        && v.csi.driver == 'csi.sharedresource.openshift.io' && !v.csi.?readOnly.orValue(false))
  validations:
    - expression: size(variables.writable) == 0
      messageExpression: >-
        'a share can only be read; set csi.readOnly: true on volume ' + variables.writable[0].name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: orlop-shared-resource-read-only
spec:
  policyName: orlop-shared-resource-read-only
  validationActions: [Deny]
---
# src/share/use.c has the same list of reserved names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: orlop-shared-resource-reserved-names
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [sharedresource.openshift.io]
        apiVersions: [v1alpha1]
        operations: [CREATE]
        resources: [sharedsecrets, sharedconfigmaps]
  validations:
    - expression: >-
        !object.metadata.name.startsWith('openshift')
        || (request.kind.kind == 'SharedSecret'
        && object.metadata.name == 'openshift-etc-pki-entitlement'
        && dyn(object.spec).secretRef.name == 'etc-pki-entitlement'
        && dyn(object.spec).secretRef['namespace'] == 'openshift-config-managed')
      message: names that start with "openshift" are reserved; choose another for this share
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: orlop-shared-resource-reserved-names
spec:
  policyName: orlop-shared-resource-reserved-names
  validationActions: [Deny]
