# docs/reference/operations.md says what to do about each alert. Name the scrape job "weir".
#
# increase() does not see what a counter held at its first scrape, and a worker
# finds what retention has taken as it starts. So the alerts on losses also fire
# for a counter that is new and above zero.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job=~"weir.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: WeirCollectorLosesFlows
        expr: |
          increase(weir_dropped_total{stage="collect", reason=~"socket_overflow|buffer_full|kafka_refused"}[5m]) > 0
          or (weir_dropped_total{stage="collect", reason=~"socket_overflow|buffer_full|kafka_refused"} > 0 unless weir_dropped_total offset 5m)
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} loses datagrams: {{ $labels.reason }}."}
      - alert: WeirKafkaLostData
        expr: |
          increase(weir_dropped_total{reason=~"retention|log_truncated|trimmed|history_expired"}[30m]) > 0
          or (weir_dropped_total{reason=~"retention|log_truncated|trimmed|history_expired"} > 0 unless weir_dropped_total offset 30m)
        labels: {severity: critical}
        annotations: {summary: "Kafka lost records before {{ $labels.stage }} read them: {{ $labels.reason }}."}
      - alert: WeirDropsInput
        expr: |
          increase(weir_dropped_total{reason!~"socket_overflow|buffer_full|kafka_refused|retention|log_truncated|trimmed|history_expired|rejected|rate_limit"}[15m]) > 0
          or (weir_dropped_total{reason!~"socket_overflow|buffer_full|kafka_refused|retention|log_truncated|trimmed|history_expired|rejected|rate_limit"} > 0 unless weir_dropped_total offset 15m)
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.stage }} on {{ $labels.instance }} drops input: {{ $labels.reason }}."}
      - alert: WeirExporterGaps
        expr: increase(weir_exporter_missed_total[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Flows of {{ $labels.exporter }} are lost before they reach Weir."}
      - alert: WeirExporterSilent
        expr: time() - max by (site, exporter) (weir_exporter_last_seen_timestamp_seconds) > 600
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Nothing has come from {{ $labels.exporter }} for 10 minutes."}
      - alert: WeirFlowsDifferFromCounters
        expr: max by (cause) (weir_interface_mismatches) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Flows differ from interface counters: {{ $labels.cause }}."}
      - alert: WeirBufferFilling
        expr: weir_collect_buffer_used_ratio > 0.25
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write {{ $labels.topic }} to Kafka."}
      - alert: WeirDiskFilling
        expr: weir_disk_pressure > 0
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} is short of room."}
      - alert: WeirDiskFull
        expr: weir_disk_pressure == 3
        labels: {severity: critical}
        annotations: {summary: "The disk of {{ $labels.instance }} is full, and its Kafka takes no datagrams."}
      - alert: WeirPartitionStalled
        expr: weir_worker_partition_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Partition {{ $labels.partition }} cannot go on."}
      - alert: WeirFlowLag
        expr: weir_worker_lag_records > 100000 and delta(weir_worker_lag_records[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Partition {{ $labels.partition }} falls behind."}
      - alert: WeirNoWorker
        expr: sum(rate(weir_collect_datagrams_total[5m])) > 0 unless sum(weir_worker_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Flows arrive, and no worker reads them."}
      - alert: WeirRouteLag
        expr: weir_rib_lag_records > 1000
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is behind on routes."}
      - alert: WeirRouterDown
        expr: min by (site, router) (weir_rib_router_up{router!="mrt"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The BMP session of {{ $labels.router }} is down."}
      - alert: WeirRouterIncomplete
        expr: max by (site, router) (weir_rib_router_incomplete) == 1
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Some routes of {{ $labels.router }} are missing."}
      - alert: WeirWrongRoutes
        expr: |
          increase(weir_enrich_flows_before_history_total[15m]) > 0
          or (weir_enrich_flows_before_history_total > 0 unless weir_enrich_flows_before_history_total offset 15m)
          or increase(weir_rib_wait_timeouts_total[15m]) > 0
          or (weir_rib_wait_timeouts_total > 0 unless weir_rib_wait_timeouts_total offset 15m)
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} may have given flows the routes of another time."}
      - alert: WeirDetectorBlind
        expr: max(weir_detect_active) == 0 or max(weir_detect_lag_seconds) > 15
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "No detector is active, or it reads old flows, so attacks go unseen."}
      - alert: WeirCannotMitigate
        expr: weir_mitigation_sessions_down > 0 or weir_mitigation_unsent_rules > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "Routers do not get the mitigation rules of {{ $labels.instance }}."}
      - alert: WeirCannotNotify
        expr: weir_notifications_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A webhook or the command of {{ $labels.instance }} fails."}
      - alert: WeirRPKISourceFails
        expr: weir_rpki_source_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The RPKI source {{ $labels.source }} gives no new data, so its VRPs will expire."}
      - alert: WeirRelayLag
        expr: weir_relay_lag_records > 100000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The relay on {{ $labels.instance }} falls behind."}
      - alert: WeirImportRefused
        expr: weir_relay_refused_imports > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A site's records do not reach {{ $labels.instance }}, because of relay.export_to or a certificate."}
      - alert: WeirLinkDown
        expr: weir_overlay_link_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The relay on {{ $labels.instance }} has no link to {{ $labels.peer }}."}
      # A relay forgets a lost site when it restarts, so this also looks back.
      - alert: WeirSiteUnreachable
        expr: max_over_time(weir_overlay_site_reachable[1d]) unless weir_overlay_site_reachable == 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The relay on {{ $labels.instance }} has no path to the site {{ $labels.site }}."}
      - alert: WeirCertificateExpires
        expr: weir_overlay_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The overlay certificate of {{ $labels.instance }} has less than 30 days left."}
      - alert: WeirConfigRefused
        expr: weir_config_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} refused its new config."}
