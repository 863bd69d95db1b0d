-- One row for each alert, with its resolution if it has one.
CREATE OR REPLACE VIEW aer.alerts AS
SELECT
    alert_id, rule, severity, message, run_id, investigation_id, step_ids,
    agent, agent_version, model, prompt_version, raised_at, resolved_at, resolution, silent, ingested_at
FROM aer_store.alerts FINAL;
