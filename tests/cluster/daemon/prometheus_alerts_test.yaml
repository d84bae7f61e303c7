# For `promtool test rules`, beside a copy of board/prometheus-alerts.yaml. Node "bad" must raise
# every alert, and node "good" none.
rule_files: [prometheus-alerts.yaml]
tests:
- interval: 1m
  input_series:
  - {series: 'orlop_condition{instance="bad",type="Volumes",reason="CutShort",level="problem"}', values: 1x90}
  - {series: 'orlop_condition{instance="bad",type="Configuration",reason="Invalid",level="notice"}', values: 1x90}
  - {series: 'orlop_condition{instance="good",type="Limits",reason="NotEnforced",level="notice"}', values: 1x90}
  - {series: 'orlop_condition{instance="good",type="API",reason="Connecting",level="problem"}', values: _x80 1x3 stale}
  - {series: 'orlop_healthy{instance="bad"}', values: 0x30 stale}
  - {series: 'orlop_healthy{instance="good"}', values: 1x90}
  - {series: 'orlop_volume_used_bytes{instance="bad",namespace="shop",persistentvolumeclaim="db"}', values: 90x90}
  - {series: 'orlop_volume_usable_bytes{instance="bad",namespace="shop",persistentvolumeclaim="db"}', values: 100x90}
  - {series: 'orlop_volume_used_bytes{instance="good"}', values: 84x90}
  - {series: 'orlop_volume_usable_bytes{instance="good"}', values: 100x90}
  - {series: 'orlop_volume_used_inodes{instance="bad"}', values: 4084x90}
  - {series: 'orlop_volume_available_inodes{instance="bad"}', values: 0x90}
  - {series: 'orlop_volume_used_inodes{instance="good"}', values: 84x90}
  - {series: 'orlop_volume_available_inodes{instance="good"}', values: 16x90}
  - {series: 'orlop_store_size_bytes{instance="bad"}', values: 100x90}
  - {series: 'orlop_store_reserve_bytes{instance="bad"}', values: 20x90}
  - {series: 'orlop_store_free_bytes{instance="bad"}', values: 24x90}
  - {series: 'orlop_store_size_bytes{instance="good"}', values: 100x90}
  - {series: 'orlop_store_reserve_bytes{instance="good"}', values: 20x90}
  - {series: 'orlop_store_free_bytes{instance="good"}', values: 26x90}
  - {series: 'orlop_pool_size_bytes{instance="bad",pool="big"}', values: 100x90}
  - {series: 'orlop_pool_reserve_bytes{instance="bad",pool="big"}', values: 20x90}
  - {series: 'orlop_pool_free_bytes{instance="bad",pool="big"}', values: 24x90}
  - {series: 'orlop_pool_size_bytes{instance="good",pool="big"}', values: 100x90}
  - {series: 'orlop_pool_reserve_bytes{instance="good",pool="big"}', values: 20x90}
  - {series: 'orlop_pool_free_bytes{instance="good",pool="big"}', values: 26x90}
  - {series: 'orlop_volume_last_snapshot_age_seconds{instance="bad",volume="old"}', values: 200000+60x90}
  - {series: 'orlop_volume_last_snapshot_age_seconds{instance="bad",volume="ahead"}', values: -2000000000+60x90}
  - {series: 'orlop_volume_last_snapshot_age_seconds{instance="good"}', values: 86400+60x90}
  - {series: 'orlop_operation_errors_total{instance="bad",operation="create"}', values: 0+1x90}
  - {series: 'orlop_operation_errors_total{instance="good",operation="create"}', values: 0x70 1x20}
  promql_expr_test:
  - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
    eval_time: 83m
    exp_samples:
    - {labels: '{alertname="OrlopProblem",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopDown",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopConfigurationInvalid",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopVolumeFillingUp",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopVolumeInodesFillingUp",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopStoreFillingUp",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopPoolFillingUp",instance="bad"}', value: 1}
    - {labels: '{alertname="OrlopSnapshotOld",instance="bad"}', value: 2}
    - {labels: '{alertname="OrlopOperationsFailing",instance="bad"}', value: 1}
  alert_rule_test:
  - alertname: OrlopVolumeFillingUp
    eval_time: 83m
    exp_alerts:
    - exp_labels: {severity: warning, instance: bad, namespace: shop, persistentvolumeclaim: db}
      exp_annotations:
        summary: PVC shop/db is 90% full.
        description: Expand the PVC, or delete files from it.
