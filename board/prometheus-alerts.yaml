# Alert rules for Orlop's metrics. Name this file under `rule_files` in prometheus.yml, or put its
# groups in the spec of a PrometheusRule.
groups:
- name: orlop
  rules:
  - alert: OrlopProblem
    expr: orlop_condition{level="problem"} == 1
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: "Orlop on {{ $labels.instance }} has a problem: {{ $labels.type }} {{ $labels.reason }}."
      description: Run `orlop doctor` on the node, which gives the cause and the remedy.

  - alert: OrlopDown
    expr: max_over_time(orlop_healthy[1d]) unless orlop_healthy
    for: 10m
    labels:
      severity: critical
    annotations:
      summary: "Orlop on {{ $labels.instance }} has stopped giving metrics."
      description: See `systemctl status orlop` on the node.

  - alert: OrlopConfigurationInvalid
    expr: orlop_condition{type="Configuration",reason="Invalid"} == 1
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: "Orlop on {{ $labels.instance }} will not start again with its configuration."
      description: Run `orlop status` on the node, which names the file and the line.

  - alert: OrlopVolumeFillingUp
    expr: orlop_volume_used_bytes / orlop_volume_usable_bytes >= 0.85
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: "PVC {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is {{ $value | humanizePercentage }} full."
      description: Expand the PVC, or delete files from it.

  - alert: OrlopVolumeInodesFillingUp
    expr: orlop_volume_used_inodes / (orlop_volume_used_inodes + orlop_volume_available_inodes) >= 0.85
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: "PVC {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has used {{ $value | humanizePercentage }} of its inodes."
      description: Delete files from it. Expanding the PVC adds inodes if it is an image.

  - alert: OrlopStoreFillingUp
    expr: orlop_store_free_bytes < orlop_store_reserve_bytes + 0.05 * orlop_store_size_bytes
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: "The store on {{ $labels.instance }} has less than 5% free beyond its reserve."
      description: Run `orlop df` on the node to see what takes the space.

  - alert: OrlopPoolFillingUp
    expr: orlop_pool_free_bytes{pool!="default"} < orlop_pool_reserve_bytes + 0.05 * orlop_pool_size_bytes
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: "Pool {{ $labels.pool }} on {{ $labels.instance }} has less than 5% free beyond its reserve."
      description: Run `orlop df` on the node to see what takes the space.

  # A snapshot that is dated in the future has a negative age, which must not hide a lack of new ones.
  - alert: OrlopSnapshotOld
    expr: abs(orlop_volume_last_snapshot_age_seconds) > 2 * 86400
    for: 1h
    labels:
      severity: warning
    annotations:
      summary: "PVC {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} has no snapshot from the last two days."
      description: Check its snapshot schedule, and the node's clock.

  - alert: OrlopOperationsFailing
    expr: increase(orlop_operation_errors_total{operation!="measure"}[15m]) > 0
    for: 30m
    labels:
      severity: warning
    annotations:
      summary: "Orlop on {{ $labels.instance }} keeps failing to {{ $labels.operation }} a {{ $labels.kind }}."
      description: See `journalctl -u orlop` on the node, and the events of its PVCs.
