# Switches off k3s's local-path provisioner, whose class is otherwise the default. Copy this to
# /etc/rancher/k3s/config.yaml.d/ on each server. k3s then removes the provisioner and its class, so
# first move any volumes that they made, with `orlop volume migrate`.
# The "+" adds to what earlier files disable.
disable+:
  - local-storage
