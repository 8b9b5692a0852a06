# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'memd_state{instance="a", state="blind"}', values: 0x80 1x40}
      - {series: 'memd_samples_total{instance="a"}', values: 0+60000x120}
      - {series: 'memd_samples_dropped_total{instance="a", reason="lost"}', values: 0+60x80 4860+6000x40}
      - {series: 'memd_workload_samples_total{instance="a", workload="db"}', values: 0+6000x120}
      - {series: 'memd_accesses_total{instance="a", workload="db", op="load", hops="local"}', values: 0+1000x120}
      - {series: 'memd_accesses_total{instance="a", workload="db", op="load", hops="remote"}', values: _x80 0+100x40}
      - {series: 'memd_snoops_total{instance="a", workload="db", result="hitm"}', values: 0+30x80 2430+200x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 79m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="MemdBlind"}', value: 1}
          - {labels: '{alertname="MemdContendedLoadsRose"}', value: 1}
          - {labels: '{alertname="MemdLosingSamples"}', value: 1}
          - {labels: '{alertname="MemdRemoteLoadsRose"}', value: 1}
  - interval: 1m
    input_series:
      - {series: 'memd_workload_samples_total{workload="db"}', values: 0+100x120}
      - {series: 'memd_workload_samples_total{workload="new"}', values: _x80 0+100x40}
      # It has always been there, it is new, its workload is new, and it is new but costs the host nothing.
      - {series: 'memd_finding_cost_ratio{workload="db", kind="cache-misses"}', values: 0.4x120}
      - {series: 'memd_finding_cost_ratio{workload="db", kind="false-sharing"}', values: _x80 0.3x40}
      - {series: 'memd_finding_cost_ratio{workload="new", kind="cache-misses"}', values: _x80 0.5x40}
      - {series: 'memd_finding_cost_ratio{workload="db", kind="true-sharing"}', values: _x80 0.3x40}
      - {series: 'memd_finding_host_cost_ratio{workload="db", kind="cache-misses"}', values: 0.2x120}
      - {series: 'memd_finding_host_cost_ratio{workload="db", kind="false-sharing"}', values: _x80 0.15x40}
      - {series: 'memd_finding_host_cost_ratio{workload="new", kind="cache-misses"}', values: _x80 0.2x40}
      - {series: 'memd_finding_host_cost_ratio{workload="db", kind="true-sharing"}', values: _x80 0.005x40}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 79m, exp_samples: []}
      - expr: count by (alertname, workload, kind) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="MemdFindingGrew", workload="db", kind="false-sharing"}', value: 1}
          - {labels: '{alertname="MemdSharingCostly", workload="db", kind="false-sharing"}', value: 1}
