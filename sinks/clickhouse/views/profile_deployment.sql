-- The events with the built-in profile 'deployment', with a column for each of its fields.
CREATE OR REPLACE VIEW aer.profile_deployment AS
SELECT
    run_id, investigation_id, step_id, kind, version,
    JSONExtract(data, 'service', 'Nullable(String)') AS service,
    JSONExtract(data, 'environment', 'Nullable(String)') AS environment,
    JSONExtract(data, 'from_version', 'Nullable(String)') AS from_version,
    JSONExtract(data, 'to_version', 'Nullable(String)') AS to_version,
    JSONExtract(data, 'strategy', 'Nullable(String)') AS strategy,
    JSONExtract(data, 'traffic_percent', 'Nullable(Float64)') AS traffic_percent,
    JSONExtract(data, 'checks', 'Array(Tuple(name String, passed Bool))') AS checks,
    JSONExtract(data, 'decision', 'Nullable(String)') AS decision,
    JSONExtract(data, 'approved_by', 'Nullable(String)') AS approved_by,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer.profiles
WHERE profile = 'deployment';
