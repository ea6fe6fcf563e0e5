global:
  scrape_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: mpiflow
    static_configs:
      - targets: ["127.0.0.1:8081"]
