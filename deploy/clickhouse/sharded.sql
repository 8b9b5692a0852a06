-- For a cluster that the servers' <remote_servers> calls `memd`. Run schema.sql and then this on every server, and give
-- the collectors `--table memd.all_windows`. A host stays on one shard, where its repeated rows replace each other.

CREATE TABLE IF NOT EXISTS memd.all_windows AS memd.windows
ENGINE = Distributed(memd, memd, windows, cityHash64(host));
