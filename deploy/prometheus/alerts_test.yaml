# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy deployment raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 1x40}
      - {series: 'weir_dropped_total{stage="collect",reason="buffer_full"}', values: 7x40}
      - {series: 'weir_dropped_total{stage="enrich",reason="retention"}', values: 0x40}
      - {series: 'weir_dropped_total{stage="decode",reason="malformed"}', values: 7x40}
      - {series: 'weir_dropped_total{stage="enrich",reason="rejected"}', values: 0+9x40}
      - {series: 'weir_dropped_total{stage="enrich",reason="rate_limit"}', values: 0+9x40}
      - {series: 'weir_exporter_missed_total', values: 7x40}
      - {series: 'weir_exporter_last_seen_timestamp_seconds', values: 0+60x40}
      - {series: 'weir_interface_mismatches', values: 0x40}
      - {series: 'weir_collect_buffer_used_ratio', values: 0.01x40}
      - {series: 'weir_disk_pressure', values: 0x40}
      - {series: 'weir_worker_partition_stalled', values: 0x40}
      - {series: 'weir_worker_lag_records', values: 900000-1000x40}
      - {series: 'weir_collect_datagrams_total', values: 0+9x40}
      - {series: 'weir_worker_partitions', values: 4x40}
      - {series: 'weir_rib_lag_records', values: 3x40}
      - {series: 'weir_rib_router_up{router="192.0.2.1"}', values: 1x40}
      - {series: 'weir_rib_router_incomplete', values: 0x40}
      - {series: 'weir_enrich_flows_before_history_total', values: 7x40}
      - {series: 'weir_relay_lag_records', values: 3x40}
      - {series: 'weir_relay_refused_imports', values: 0x40}
      - {series: 'weir_overlay_link_up{peer="ams"}', values: 1x32 0x1 1x6}
      - {series: 'weir_overlay_site_reachable{site="ams"}', values: 1x32 0x2 1x5}
      - {series: 'weir_overlay_certificate_expiry_timestamp_seconds', values: 2678400x40}
      - {series: 'weir_detect_active', values: 1x40}
      - {series: 'weir_detect_lag_seconds', values: 0.1x40}
      - {series: 'weir_mitigation_sessions_down', values: 0x40}
      - {series: 'weir_notifications_failing', values: 0x40}
      - {series: 'weir_config_refused', values: 0x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: []
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="weir"}', values: 0x40}
      - {series: 'weir_dropped_total{stage="collect",reason="buffer_full"}', values: 0+1x40}
      - {series: 'weir_dropped_total{stage="enrich",reason="retention"}', values: 0+1x40}
      - {series: 'weir_dropped_total{stage="decode",reason="malformed"}', values: 0+1x40}
      - {series: 'weir_exporter_missed_total', values: 0+1x40}
      - {series: 'weir_exporter_last_seen_timestamp_seconds', values: 0x40}
      - {series: 'weir_interface_mismatches', values: 2x40}
      - {series: 'weir_collect_buffer_used_ratio', values: 0.5x40}
      - {series: 'weir_disk_pressure', values: 3x40}
      - {series: 'weir_worker_partition_stalled', values: 1x40}
      - {series: 'weir_worker_lag_records', values: 200000+1000x40}
      - {series: 'weir_collect_datagrams_total', values: 0+9x40}
      - {series: 'weir_worker_partitions', values: 0x40}
      - {series: 'weir_rib_lag_records', values: 5000x40}
      - {series: 'weir_rib_router_up{router="192.0.2.1"}', values: 0x40}
      - {series: 'weir_rib_router_incomplete', values: 1x40}
      - {series: 'weir_enrich_flows_before_history_total', values: 0+1x40}
      - {series: 'weir_relay_lag_records', values: 200000x40}
      - {series: 'weir_relay_refused_imports', values: 1x40}
      - {series: 'weir_overlay_link_up{peer="ams"}', values: 1x20 0x19}
      - {series: 'weir_overlay_site_reachable{site="ams"}', values: 1x20 0x19}
      - {series: 'weir_overlay_certificate_expiry_timestamp_seconds', values: 2505600x40}
      - {series: 'weir_detect_active', values: 0x40}
      - {series: 'weir_mitigation_sessions_down', values: 1x40}
      - {series: 'weir_notifications_failing', values: 1x40}
      - {series: 'weir_config_refused', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="WeirDown"}', value: 1}
          - {labels: '{alertname="WeirCollectorLosesFlows"}', value: 1}
          - {labels: '{alertname="WeirKafkaLostData"}', value: 1}
          - {labels: '{alertname="WeirDropsInput"}', value: 1}
          - {labels: '{alertname="WeirExporterGaps"}', value: 1}
          - {labels: '{alertname="WeirExporterSilent"}', value: 1}
          - {labels: '{alertname="WeirFlowsDifferFromCounters"}', value: 1}
          - {labels: '{alertname="WeirBufferFilling"}', value: 1}
          - {labels: '{alertname="WeirDiskFilling"}', value: 1}
          - {labels: '{alertname="WeirDiskFull"}', value: 1}
          - {labels: '{alertname="WeirPartitionStalled"}', value: 1}
          - {labels: '{alertname="WeirFlowLag"}', value: 1}
          - {labels: '{alertname="WeirNoWorker"}', value: 1}
          - {labels: '{alertname="WeirRouteLag"}', value: 1}
          - {labels: '{alertname="WeirRouterDown"}', value: 1}
          - {labels: '{alertname="WeirRouterIncomplete"}', value: 1}
          - {labels: '{alertname="WeirWrongRoutes"}', value: 1}
          - {labels: '{alertname="WeirDetectorBlind"}', value: 1}
          - {labels: '{alertname="WeirCannotMitigate"}', value: 1}
          - {labels: '{alertname="WeirCannotNotify"}', value: 1}
          - {labels: '{alertname="WeirRelayLag"}', value: 1}
          - {labels: '{alertname="WeirImportRefused"}', value: 1}
          - {labels: '{alertname="WeirLinkDown"}', value: 1}
          - {labels: '{alertname="WeirSiteUnreachable"}', value: 1}
          - {labels: '{alertname="WeirCertificateExpires"}', value: 1}
          - {labels: '{alertname="WeirConfigRefused"}', value: 1}
  - name: a loss before a process's first scrape raises its alert
    interval: 1m
    input_series:
      - {series: 'weir_dropped_total{stage="collect",reason="socket_overflow"}', values: _x33 7x6}
      - {series: 'weir_dropped_total{stage="enrich",reason="retention"}', values: _x33 7x6}
      - {series: 'weir_dropped_total{stage="enrich",reason="log_truncated"}', values: _x33 0x6}
      - {series: 'weir_dropped_total{stage="store",reason="past_retention"}', values: _x33 7x6}
      - {series: 'weir_enrich_flows_before_history_total', values: _x33 7x6}
      - {series: 'weir_rib_wait_timeouts_total', values: _x33 7x6}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="WeirCollectorLosesFlows"}', value: 1}
          - {labels: '{alertname="WeirKafkaLostData"}', value: 1}
          - {labels: '{alertname="WeirDropsInput"}', value: 1}
          - {labels: '{alertname="WeirWrongRoutes"}', value: 1}
  - name: a lost site stays lost when the relay restarts and forgets it
    interval: 1m
    input_series:
      - {series: 'weir_overlay_site_reachable{site="ams"}', values: 1x5 0x2 stale}
      - {series: 'weir_overlay_site_reachable{site="fra"}', values: 1x8 stale _ 1x30}
    promql_expr_test:
      - expr: count by (alertname, site) (ALERTS{alertstate="firing", alertname="WeirSiteUnreachable"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="WeirSiteUnreachable", site="ams"}', value: 1}
  - name: an RPKI source raises its alert only if it goes on failing
    interval: 1m
    input_series:
      - {series: 'weir_rpki_source_failing{source="down"}', values: 1x30}
      - {series: 'weir_rpki_source_failing{source="restarted"}', values: 0x20 1x9}
    promql_expr_test:
      - expr: count by (source) (ALERTS{alertstate="firing", alertname="WeirRPKISourceFails"})
        eval_time: 30m
        exp_samples:
          - {labels: '{source="down"}', value: 1}
