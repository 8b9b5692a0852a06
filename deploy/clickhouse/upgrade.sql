-- Adds to a table that was made for memd 0.3 the columns for errors and footprints. Until then the collector leaves them
-- out. Run it once, and restart the collectors. Earlier rows have 0 and '' in the new columns.
--
-- On a cluster, run it on every server, and then once more with memd.all_windows in place of memd.windows.

ALTER TABLE memd.windows
    ADD COLUMN `totals.footprint` Array(String),
    ADD COLUMN `totals.kept_samples` Array(UInt64),
    ADD COLUMN `totals.timed_accesses` Array(Float64),
    ADD COLUMN `totals.accesses_variance` Array(Float64),
    ADD COLUMN `totals.cycles_variance` Array(Float64),
    ADD COLUMN `functions.footprint` Array(String),
    ADD COLUMN `functions.kept_samples` Array(UInt64),
    ADD COLUMN `functions.timed_accesses` Array(Float64),
    ADD COLUMN `functions.accesses_variance` Array(Float64),
    ADD COLUMN `functions.cycles_variance` Array(Float64);
