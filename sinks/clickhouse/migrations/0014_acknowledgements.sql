-- How much of each loss in `aer status` a person has seen. The latest row of a measure and source stands.
CREATE TABLE IF NOT EXISTS aer_store.acknowledgements
(
    measure LowCardinality(String),
    source String,
    total UInt64,
    acknowledged_at DateTime64(6, 'UTC') DEFAULT now64(6)
)
ENGINE = ReplacingMergeTree(acknowledged_at)
ORDER BY (measure, source)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
