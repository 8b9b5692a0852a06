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
