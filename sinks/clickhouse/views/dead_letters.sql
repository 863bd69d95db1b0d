-- One row for each message that could not be used, with its bytes and the reason.
CREATE OR REPLACE VIEW aer.dead_letters AS
SELECT dead_letter_id, source, position, reason, key, value, length(value) AS size, failed_at
FROM aer_store.dead_letters FINAL;
