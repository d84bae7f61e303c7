# Switches off MicroShift's LVMS and its snapshot controller, whose work Orlop does. Copy this to
# /etc/microshift/config.d/ before MicroShift first starts: it removes nothing already deployed.
storage:
  driver: none
  # An empty list would mean the default components.
  optionalCsiComponents: [none]
