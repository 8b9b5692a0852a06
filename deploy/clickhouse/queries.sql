-- Example queries. On a cluster, read memd.all_windows. A table that was made for memd 0.3 needs upgrade.sql first.

-- The fleet's top functions by DRAM latency in the last hour, with the 95% margin of that sum. Rows that were stored
-- before the upgrade have no `timed_accesses`, and nothing for the margin.
SELECT latency_kind, f.dso AS dso, f.symbol AS symbol, sum(f.cycles) AS cycles,
    round(2 * sqrt(sum(f.cycles_variance))) AS cycles_error,
    round(cycles / sum(if(f.kept_samples > 0, f.timed_accesses, f.accesses * f.timed_samples / f.samples))) AS mean_latency,
    uniq(host) AS hosts
FROM memd.windows FINAL
ARRAY JOIN functions AS f
WHERE start > now() - 3600 AND NOT replaced AND f.mem = 'RAM'
GROUP BY latency_kind, dso, symbol
ORDER BY cycles DESC
LIMIT 20;

-- On hosts without a PMU: the CPU time that each workload spends in loads and stores, which is a ceiling on what a fix
-- can save, and the part of it in instructions that range over more than 2 MiB.
SELECT t.workload AS workload, round(sum(t.accesses) / 1e9, 1) AS cpu_seconds,
    round(100 * sumIf(t.accesses, t.op IN ('load', 'store', 'prefetch')) / sum(t.accesses)) AS in_accesses_percent,
    round(100 * sumIf(t.accesses, t.footprint IN ('16MiB', '128MiB', '1GiB', '8GiB')) / sum(t.accesses)) AS large_percent
FROM memd.windows FINAL
ARRAY JOIN totals AS t
WHERE start > now() - 3600 AND NOT replaced AND source = 'timer'
GROUP BY workload
ORDER BY cpu_seconds * in_accesses_percent DESC
LIMIT 20;

-- Each workload's cycles per load, five minutes at a time.
SELECT toStartOfFiveMinute(start) AS time, latency_kind, t.workload AS workload,
    round(sum(t.cycles) / sum(t.accesses), 1) AS cycles_per_load
FROM memd.windows FINAL
ARRAY JOIN totals AS t
WHERE start > now() - 3600 AND NOT replaced AND latency_kind != '' AND t.op = 'load'
GROUP BY time, latency_kind, workload
ORDER BY time, workload;

-- The hosts whose loads are most often contended or remote.
SELECT host, round(100 * sumIf(t.accesses, t.snoop IN ('hitm', 'peer')) / sum(t.accesses), 2) AS contended_percent,
    round(100 * sumIf(t.accesses, t.hops IN ('remote', 'node', 'socket', 'board')) / sum(t.accesses), 2) AS remote_percent
FROM memd.windows FINAL
ARRAY JOIN totals AS t
WHERE start > now() - 3600 AND NOT replaced AND latency_kind != '' AND t.op = 'load'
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
