-- A replay names its source, and adds nothing to the totals of the investigation that it repeats.
CREATE OR REPLACE VIEW aer.runs AS
SELECT
    run_id, investigation_id, parent_run_id, task, agent, agent_version, model, prompt_version, status,
    started_at, ended_at, last_event_at, duration_ms,
    step_count, reasoned_step_count, tool_call_count, tool_error_count, plan_count, tools,
    tokens_input, tokens_output, cost,
    category, summary, confidence, evidence_count, alternatives_count,
    error, delegated_by, labels, origin, source, event_count, missing_events,
    if(origin = 'replay', nullIf(labels['aer.replay_of'], ''), NULL) AS replay_of
FROM aer_store.runs FINAL
SETTINGS do_not_merge_across_partitions_select_final = 1;

-- Running while any run is. After that, it has the status of its latest top-level run. Replays are left out.
CREATE OR REPLACE VIEW aer.investigations AS
SELECT
    r.investigation_id AS investigation_id,
    count() AS run_count,
    sum(r.step_count) AS step_count,
    if(countIf(r.status = 'running') > 0, 'running',
       argMax(r.status, (r.parent_run_id IS NULL, ifNull(toUnixTimestamp64Micro(r.started_at), 0), r.run_id))) AS status,
    min(r.started_at) AS started_at,
    max(r.last_event_at) AS last_event_at,
    arraySort(groupUniqArray(r.agent)) AS agents,
    sum(r.tool_call_count) AS tool_call_count,
    sum(r.tokens_input) AS tokens_input,
    sum(r.tokens_output) AS tokens_output,
    round(sum(r.cost), 9) AS cost
FROM aer.runs AS r
WHERE r.origin != 'replay'
GROUP BY r.investigation_id;
