-- One row for each pick by a policy, with the probability that it gave each option.
CREATE OR REPLACE VIEW aer.choices AS
SELECT
    run_id,
    investigation_id,
    JSONExtractString(body, 'artifact_id') AS choice_id,
    seq,
    JSONExtract(body, 'step_id', 'Nullable(String)') AS step_id,
    JSONExtract(body, 'branch', 'Nullable(String)') AS branch,
    JSONExtractString(body, 'choice', 'policy') AS policy,
    JSONExtract(body, 'choice', 'version', 'Nullable(String)') AS version,
    JSONExtractString(body, 'choice', 'option') AS option,
    JSONExtract(body, 'choice', 'probability', 'Nullable(Float64)') AS probability,
    JSONExtract(body, 'choice', 'probabilities', 'Map(String, Float64)') AS probabilities,
    JSONExtract(body, 'choice', 'context', 'Nullable(String)') AS context,
    agent,
    origin,
    time
FROM aer_store.current_events
WHERE kind = 'artifact' AND JSONHas(body, 'choice');
