-- Evaluators' scores, in the windows of the metrics view. A failure to score is counted under the evaluator's own name.
CREATE OR REPLACE VIEW aer.quality AS
WITH
    JSONExtractString(series, 2) = 'scoring_failed' AS is_failure,
    m.scored_runs[series] AS counted
SELECT
    window_size, window_start, agent, agent_version, model, prompt_version,
    JSONExtractString(series, 1) AS evaluator,
    nullIf(JSONExtractString(series, 3), '') AS evaluator_version,
    if(is_failure, evaluator, JSONExtractString(series, 2)) AS name,
    sumIf(counted, NOT is_failure) AS scored_runs,
    sumIf(toFloat64(m.score_millionths[series]), NOT is_failure) / 1e6 / nullIf(scored_runs, 0) AS mean_score,
    sumIf(counted, is_failure) AS failures
FROM aer_store.metrics AS m FINAL
ARRAY JOIN mapKeys(m.scored_runs) AS series
GROUP BY window_size, window_start, agent, agent_version, model, prompt_version, evaluator, evaluator_version, name
HAVING scored_runs > 0 OR failures > 0;
