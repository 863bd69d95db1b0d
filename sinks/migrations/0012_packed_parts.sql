-- A part is a dozen files, most of a few bytes, and each takes a block of the disk and a sync. A small part is now
-- one file. Parts that exist stay as they are until they are merged.

ALTER TABLE aer_store.events MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
ALTER TABLE aer_store.runs MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
ALTER TABLE aer_store.alerts MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
ALTER TABLE aer_store.metrics MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
ALTER TABLE aer_store.dead_letters MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
ALTER TABLE aer_store.erasures MODIFY SETTING min_bytes_for_full_part_storage = 10485760;
