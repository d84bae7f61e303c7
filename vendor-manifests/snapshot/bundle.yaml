# The snapshot API, which Orlop's snapshot controller serves for every CSI driver.
conditionPrefix: Snapshot
automatic: true
