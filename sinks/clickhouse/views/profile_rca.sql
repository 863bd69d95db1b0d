-- The events with the built-in profile 'rca', with a column for each of its fields.
CREATE OR REPLACE VIEW aer.profile_rca AS
SELECT
    run_id, investigation_id, step_id, kind, version,
    JSONExtract(data, 'service', 'Nullable(String)') AS service,
    JSONExtract(data, 'severity', 'Nullable(String)') AS severity,
    JSONExtract(data, 'hypothesis', 'Nullable(String)') AS hypothesis,
    JSONExtract(data, 'hypothesis_status', 'Nullable(String)') AS hypothesis_status,
    JSONExtract(data, 'signals', 'Array(String)') AS signals,
    JSONExtract(data, 'root_cause_category', 'Nullable(String)') AS root_cause_category,
    JSONExtract(data, 'root_cause_summary', 'Nullable(String)') AS root_cause_summary,
    JSONExtract(data, 'suspected_change', 'Nullable(String)') AS suspected_change,
    JSONExtract(data, 'contributing_factors', 'Array(String)') AS contributing_factors,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer.profiles
WHERE profile = 'rca';
