# Switches off k3s's local-path provisioner, whose class is otherwise the default. Copy this to
# /etc/rancher/k3s/config.yaml.d/ on each server. k3s then removes the provisioner and its class.
# Their volumes keep working, and `orlop volume migrate --all` moves them.
# The "+" adds to what earlier files disable.
disable+:
  - local-storage
