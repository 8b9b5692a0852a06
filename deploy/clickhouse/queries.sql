-- Example queries. On a cluster, read memd.all_windows.

-- The fleet's top functions by DRAM latency, in the last hour.
SELECT latency_kind, f.dso AS dso, f.symbol AS symbol, sum(f.cycles) AS cycles,
    round(sum(f.weight) / sum(f.timed_samples)) AS mean_latency, uniq(host) AS hosts
FROM memd.windows FINAL
ARRAY JOIN functions AS f
WHERE start > now() - 3600 AND NOT replaced AND f.mem = 'RAM'
GROUP BY latency_kind, dso, symbol
ORDER BY cycles DESC
LIMIT 20;

-- Each workload's cycles per load, five minutes at a time.
SELECT toStartOfFiveMinute(start) AS time, latency_kind, t.workload AS workload,
    round(sum(t.cycles) / sum(t.accesses), 1) AS cycles_per_load
FROM memd.windows FINAL
ARRAY JOIN totals AS t
WHERE start > now() - 3600 AND NOT replaced AND t.op = 'load'
GROUP BY time, latency_kind, workload
ORDER BY time, workload;

-- The hosts whose loads are most often contended or remote.
SELECT host, round(100 * sumIf(t.accesses, t.snoop IN ('hitm', 'peer')) / sum(t.accesses), 2) AS contended_percent,
    round(100 * sumIf(t.accesses, t.hops IN ('remote', 'node', 'socket', 'board')) / sum(t.accesses), 2) AS remote_percent
FROM memd.windows FINAL
ARRAY JOIN totals AS t
WHERE start > now() - 3600 AND NOT replaced AND t.op = 'load'
GROUP BY host
ORDER BY contended_percent + remote_percent DESC
LIMIT 20;

-- How whole the last day is.
SELECT host, max(start) AS latest, sum(covered_seconds) AS seconds, sum(decoded) AS records, sum(lost) AS lost_records
FROM memd.windows FINAL
WHERE start > now() - 86400 AND NOT replaced
GROUP BY host
ORDER BY seconds
LIMIT 20;
