-- One row for each event that carries a domain profile. It serves every profile, so a new one needs no migration.
CREATE OR REPLACE VIEW aer.profiles AS
WITH JSONExtractRaw(JSONExtractString(body, 'attributes'), 'aer.profile') AS held
SELECT
    run_id,
    investigation_id,
    step_id,
    kind,
    JSONExtractString(held, 'profile') AS profile,
    JSONExtract(held, 'version', 'UInt32') AS version,
    JSONExtractRaw(held, 'data') AS data,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer_store.current_events
WHERE seq >= 0 AND position(body, 'aer.profile') > 0 AND profile != '';

-- The built-in profiles, with a column for each field.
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

CREATE OR REPLACE VIEW aer.profile_coding AS
SELECT
    run_id, investigation_id, step_id, kind, version,
    JSONExtract(data, 'repository', 'Nullable(String)') AS repository,
    JSONExtract(data, 'branch', 'Nullable(String)') AS branch,
    JSONExtract(data, 'commit', 'Nullable(String)') AS commit,
    JSONExtract(data, 'pull_request', 'Nullable(String)') AS pull_request,
    JSONExtract(data, 'files_read', 'Array(String)') AS files_read,
    JSONExtract(data, 'files_changed', 'Array(String)') AS files_changed,
    JSONExtract(data, 'lines_added', 'Nullable(UInt64)') AS lines_added,
    JSONExtract(data, 'lines_removed', 'Nullable(UInt64)') AS lines_removed,
    JSONExtract(data, 'tests_passed', 'Nullable(UInt64)') AS tests_passed,
    JSONExtract(data, 'tests_failed', 'Nullable(UInt64)') AS tests_failed,
    time, seq, agent, agent_version, model, prompt_version, run_started_at
FROM aer.profiles
WHERE profile = 'coding';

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

-- As before, and the OpenTelemetry span in which the run began.
CREATE OR REPLACE VIEW aer.contexts AS
SELECT
    run_id,
    investigation_id,
    JSONExtract(body, 'parent_run_id', 'Nullable(String)') AS parent_run_id,
    JSONExtract(body, 'parent_step_id', 'Nullable(String)') AS parent_step_id,
    JSONExtract(body, 'trigger', 'source', 'Nullable(String)') AS trigger_source,
    JSONExtract(body, 'trigger', 'reference', 'Nullable(String)') AS trigger_reference,
    JSONExtract(body, 'trigger', 'summary', 'Nullable(String)') AS trigger_summary,
    JSONExtract(body, 'trigger', 'severity', 'Nullable(String)') AS trigger_severity,
    JSONExtract(body, 'authority', 'delegated_by', 'Nullable(String)') AS delegated_by,
    JSONExtract(body, 'authority', 'delegation_mechanism', 'Nullable(String)') AS delegation_mechanism,
    JSONExtract(body, 'authority', 'permissions_scope', 'Array(String)') AS permissions_scope,
    JSONExtract(body, 'authority', 'authority_chain', 'Array(Tuple(principal String, type Nullable(String)))')
        AS authority_chain,
    JSONExtract(body, 'context_snapshot', 'retrieval_context', 'sources', 'Array(Tuple(type Nullable(String),
        query Nullable(String), chunks_retrieved Nullable(UInt64), chunk_ids Array(String), total_tokens Nullable(UInt64)))')
        AS retrieval_sources,
    JSONExtract(body, 'context_snapshot', 'system_context', 'Nullable(String)') AS system_context,
    JSONExtract(body, 'system_prompt', 'Nullable(String)') AS system_prompt,
    JSONExtract(body, 'tool_definitions', 'Nullable(String)') AS tool_definitions,
    JSONExtract(body, 'profile', 'Nullable(String)') AS profile,
    JSONExtract(body, 'attributes', 'Nullable(String)') AS attributes,
    agent, agent_version, model, prompt_version, run_started_at,
    JSONExtract(body, 'trace_id', 'Nullable(String)') AS trace_id,
    JSONExtract(body, 'span_id', 'Nullable(String)') AS span_id
FROM aer_store.current_events
WHERE kind = 'started';
