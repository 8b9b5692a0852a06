-- The table that `memctl collect` fills: one row for each window of each host. Read it with FINAL and `NOT replaced`.
--
--   clickhouse-client --multiquery <schema.sql
--
-- ClickHouse 18, which Debian 12 has, cannot expire rows. There, leave out the lines that say TTL:
--
--   grep -vi ttl schema.sql | clickhouse-client --multiquery

CREATE DATABASE IF NOT EXISTS memd;

CREATE TABLE IF NOT EXISTS memd.windows
(
    -- These five tell windows apart. `history` names the daemon's state directory.
    host String,
    history String,
    start DateTime,
    length_seconds UInt32,
    first_sequence UInt64,
    -- 1 if a longer window has taken over its samples.
    replaced UInt8,

    target String,
    covered_seconds UInt32,
    source String,
    processor String,
    -- Latencies of different kinds do not add up.
    latency_kind String,
    simulated UInt8,
    decoded UInt64,
    lost UInt64,

    -- `weight` is the latency of the `timed_samples`. `accesses`, `timed_accesses` and `cycles` are samples, timed samples
    -- and latency, each scaled by period. A busy daemon estimates all of them from its `kept_samples`. Variances add up
    -- as the sums do, and a sum's 95% margin is twice the root of its variance.
    --
    -- Where `source` is 'timer', `accesses` is nanoseconds of CPU time, and the totals have all CPU time: what is not in a
    -- load, store or prefetch has the op 'other', 'branch' or 'unknown'.
    totals Nested(workload String, op String, mem String, hops String, snoop String, tlb String,
        samples UInt64, timed_samples UInt64, weight UInt64, accesses Float64, cycles Float64,
        footprint String, kept_samples UInt64, timed_accesses Float64, accesses_variance Float64, cycles_variance Float64),
    -- The costliest rows of memory accesses, and one of 'other' for the rest.
    functions Nested(workload String, dso String, symbol String, op String, mem String, hops String,
        samples UInt64, timed_samples UInt64, weight UInt64, accesses Float64, cycles Float64,
        footprint String, kept_samples UInt64, timed_accesses Float64, accesses_variance Float64, cycles_variance Float64)
)
ENGINE = ReplacingMergeTree(replaced)
PARTITION BY toDate(start, 'UTC')
ORDER BY (host, history, start, length_seconds, first_sequence)
-- A day's parts are dropped whole once they are this old. Keep it above the 7 days that a daemon can give again.
TTL start + INTERVAL 90 DAY
SETTINGS
    ttl_only_drop_parts = 1,
    index_granularity = 256;
