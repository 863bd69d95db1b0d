-- Each stored event once, in its latest revision, unless it was retracted. Views of events read through this one.
--
-- A row never changes partition, so FINAL need not look across them. Under FINAL, ClickHouse also widens what a skip
-- index found to every granule with overlapping keys, in all partitions, lest it miss a newer version. A granule where
-- one kind ends and the next begins overlaps every earlier month, so one day's steps could read them all. Only rows
-- made from spans have versions that differ, and their key_day is 0, so the others are read without that widening.
CREATE OR REPLACE VIEW aer_store.current_events AS
SELECT * FROM
(
    SELECT * FROM aer_store.events FINAL WHERE key_day > toDate(0)
    SETTINGS do_not_merge_across_partitions_select_final = 1, use_skip_indexes_if_final_exact_mode = 0
)
UNION ALL
SELECT * FROM
(
    SELECT * FROM aer_store.events FINAL WHERE key_day = toDate(0) AND NOT retracted
    SETTINGS do_not_merge_across_partitions_select_final = 1
);
