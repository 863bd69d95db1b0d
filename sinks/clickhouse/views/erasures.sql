-- One row for each erased investigation, known only by the SHA-256 of its id.
CREATE OR REPLACE VIEW aer.erasures AS
SELECT
    investigation_digest,
    uniqExactIf(e.digest, e.kind = 'run') AS run_count,
    argMin(e.requested_by, e.erased_at) AS requested_by,
    argMin(e.reason, e.erased_at) AS reason,
    min(e.erased_at) AS erased_at
FROM aer_store.erasures AS e
GROUP BY investigation_digest;
