# Orlop's own driver. The daemon on each node is the whole driver, so there is no workload.
conditionPrefix: Hostpath
automatic: [hostpath, "!hosted"]
requires: [snapshot]
values:
  # No default: inline volumes escape ResourceQuotas, so admitting tenants' is for the administrator.
  ephemeralProfile:
    about: the strictest Pod Security level at which MicroShift and OpenShift admit inline volumes
    oneOf: [restricted, baseline, privileged]
