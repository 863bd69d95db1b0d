-- The events with the built-in profile 'coding', with a column for each of its fields.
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
