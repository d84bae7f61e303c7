# Orlop's own driver. The daemon on each node is the whole driver, so there is no workload.
conditionPrefix: Hostpath
automatic: [hostpath, "!hosted"]
requires: [snapshot]
