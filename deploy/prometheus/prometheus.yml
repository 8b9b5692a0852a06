# For daemons that run with `--http :7640`.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: memd
    scrape_interval: 15s
    static_configs:
      - targets: ["db-17:7640", "db-18:7640"]
