groups:
  - name: memd
    rules:
      - record: instance_workload:memd_loads:rate10m
        expr: sum by (job, instance, workload) (rate(memd_accesses_total{op="load"}[10m]))
      # A workload that has loads of neither kind has a share of 0, so that the first ones count as a rise.
      - record: instance_workload:memd_remote_loads:ratio_rate10m
        expr: |
          sum by (job, instance, workload) (rate(memd_accesses_total{op="load", hops=~"remote|node|socket|board"}[10m]))
            / instance_workload:memd_loads:rate10m
          or 0 * instance_workload:memd_loads:rate10m
      - record: instance_workload:memd_contended_loads:ratio_rate10m
        expr: |
          sum by (job, instance, workload) (rate(memd_snoops_total{result=~"hitm|peer"}[10m]))
            / instance_workload:memd_loads:rate10m
          or 0 * instance_workload:memd_loads:rate10m

      - alert: MemdBlind
        expr: memd_state{state=~"blind|broken"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "memd on {{ $labels.instance }} is {{ $labels.state }}; `memctl status` there says why"
      - alert: MemdLosingSamples
        expr: |
          sum without (reason) (rate(memd_samples_dropped_total{reason=~"lost|overrun"}[10m]))
            > 0.01 * rate(memd_samples_total[10m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "memd on {{ $labels.instance }} loses over 1% of its samples; lower --rate or raise --ring-budget"
      # Over 2% of loads, twice what it was an hour ago, and with ten samples a second behind it.
      - alert: MemdRemoteLoadsRose
        expr: |
          instance_workload:memd_remote_loads:ratio_rate10m > 0.02
            > 2 * instance_workload:memd_remote_loads:ratio_rate10m offset 1h
          and on (job, instance, workload) rate(memd_workload_samples_total[10m]) > 10
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }} on {{ $labels.instance }} loads more from other nodes; see `memctl numa`"
      - alert: MemdContendedLoadsRose
        expr: |
          instance_workload:memd_contended_loads:ratio_rate10m > 0.02
            > 2 * instance_workload:memd_contended_loads:ratio_rate10m offset 1h
          and on (job, instance, workload) rate(memd_workload_samples_total[10m]) > 10
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.workload }} on {{ $labels.instance }} contends more for cache lines; see `memctl sharing`"
      # Sharing is nearly always a mistake, so it is worth an alert even if it has always been there.
      - alert: MemdSharingCostly
        expr: |
          memd_finding_cost_ratio{kind=~"false-sharing|true-sharing"} > 0.1
          and memd_finding_host_cost_ratio > 0.01
        for: 15m
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.kind }} takes up to {{ $value | humanizePercentage }} of the cost of {{ $labels.workload }}
            on {{ $labels.instance }}; `memctl explain` there names the variable
      # Any kind that takes a fifth of a workload's cost, which is twice what it took an hour ago. The workload must have
      # been running then, or each new one that misses the caches would count.
      - alert: MemdFindingGrew
        expr: |
          (
            memd_finding_cost_ratio > 0.2
            unless memd_finding_cost_ratio < 2 * max_over_time(memd_finding_cost_ratio[15m] offset 1h)
          )
          and memd_finding_host_cost_ratio > 0.01
          and on (job, instance, workload) memd_workload_samples_total offset 1h
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} in {{ $labels.workload }} on {{ $labels.instance }} has grown to
            {{ $value | humanizePercentage }} of its cost; see `memctl explain --since 1h`
      - alert: MemdHistoryNotStored
        expr: memd_history_disk_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "memd on {{ $labels.instance }} cannot store its history, and collectors wait for that"
      - alert: MemdCertificateExpiring
        expr: memd_tls_expiry_time_seconds - time() < 3 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of memd on {{ $labels.instance }} is unusable, or expires within three days"
      - alert: MemdCollectorStalled
        expr: time() - memd_collector_last_success_time_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The collector {{ $labels.instance }} cannot reach ClickHouse; detail is lost after two hours"
