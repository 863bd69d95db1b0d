-- What arrived under an erased id, and was not stored: one row for each run, assessment, preference or pin.
CREATE TABLE IF NOT EXISTS aer_store.discarded
(
    kind LowCardinality(String),  -- 'run', or the kind of an event outside a run's chain
    digest String,
    arrived_at DateTime64(6, 'UTC')
)
ENGINE = ReplacingMergeTree(arrived_at)
ORDER BY (kind, digest)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1, old_parts_lifetime = 10;
