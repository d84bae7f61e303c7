# The API of shared Secrets and ConfigMaps. The daemon on each node is the whole driver, and applies
# this bundle when its feature gate opens.
conditionPrefix: SharedResource
automatic: sharedResource
requires: [snapshot] # for the daemon's account
