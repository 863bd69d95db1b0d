-- One row for each event, with its hashes. details is the payload, less what steps, tool_calls and spans show.
CREATE OR REPLACE VIEW aer.events AS
SELECT
    e.event_id AS event_id,
    e.kind AS kind,
    e.run_id AS run_id,
    e.investigation_id AS investigation_id,
    nullIf(e.seq, -1) AS seq,
    e.time AS time,
    e.step_id AS step_id,
    e.body AS details,
    JSONExtract(e.envelope, 'cuts', 'Array(Tuple(path String, size UInt64, sha256 String))') AS cuts,
    agent, agent_version, model, prompt_version, run_started_at, origin, prev_hash, hash, ingested_at
FROM aer_store.current_events AS e;
