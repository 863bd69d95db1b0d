-- The events with the built-in profile 'security', with a column for each of its fields.
CREATE OR REPLACE VIEW aer.profile_security AS
SELECT
    run_id, investigation_id, step_id, kind, version,
    JSONExtract(data, 'techniques', 'Array(String)') AS techniques,
    JSONExtract(data, 'tactics', 'Array(String)') AS tactics,
    JSONExtract(data, 'cves', 'Array(String)') AS cves,
    JSONExtract(data, 'indicators', 'Array(Tuple(type String, value String))') AS indicators,
    JSONExtract(data, 'assets', 'Array(String)') AS assets,
    JSONExtract(data, 'severity', 'Nullable(String)') AS severity,
    JSONExtract(data, 'disposition', 'Nullable(String)') AS disposition,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer.profiles
WHERE profile = 'security';
