# A part of Parca's configuration. It has not been run against Parca.
scrape_configs:
  - job_name: memd
    scrape_interval: 10s
    # Parca drops a sample's labels, so these come as the outermost frames.
    params: {frames: ["workload,level"], labels: [""]}
    static_configs:
      - targets: ["db-17:7640", "db-18:7640"]
    profiling_config:
      pprof_config:
        memaccess: {enabled: true, path: /debug/pprof/memaccess, delta: true}
        block: {enabled: false}
        goroutine: {enabled: false}
        memory: {enabled: false}
        mutex: {enabled: false}
        process_cpu: {enabled: false}
