# The least that Prometheus needs. List each process's http.listen. The alerts
# and the dashboard know Weir's processes by a job name that starts with "weir".
global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: weir
    # Where the console is protected, this must be Weir's http.metrics_token.
    authorization: {credentials: replace-with-the-metrics-token}
    static_configs:
      - targets: ["127.0.0.1:8080"]
