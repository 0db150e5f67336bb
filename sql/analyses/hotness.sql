-- Hotness and heatmaps
-- Needs: model/counts

-- One row per layer and expert that was ever chosen, each layer's hottest first.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER: the expert.
-- - token_count BIGINT: the tokens that chose it.
-- - token_share DOUBLE: of the counted tokens; NULL for counts that don't tell how many those were.
-- - access_count BIGINT: the reads of its slices, usually three a pass. An input without ops is taken to have three.
-- - experts_complete BOOLEAN: false where the layer logged fewer experts than it used, so that the counts are lower
--   bounds.
-- Example: FROM tt.expert_hotness('tensor_trace.bin') ORDER BY token_share DESC LIMIT 10
CREATE MACRO tt.main.expert_hotness(trace, passes := NULL) AS TABLE
WITH _tt_hot AS MATERIALIZED (
    SELECT run, layer_id, expert_id, token_count, token_count / token_total AS token_share, access_count, experts_complete
    FROM tt.main._counts(trace, passes)
)
SELECT * REPLACE (bool_and(experts_complete) OVER (PARTITION BY run, layer_id) AS experts_complete)
FROM _tt_hot
ORDER BY run ASC, layer_id ASC, token_count DESC, expert_id ASC;

-- One row per expert id over all layers, the most chosen first. The same id in two layers is two
-- different experts, so this shows a bias of ids and not what to cache.
-- - run VARCHAR, expert_id INTEGER: the id.
-- - selections BIGINT: the times that a layer chose it.
-- - token_count BIGINT: the tokens for which any layer did; NULL for counts.
-- - layer_count BIGINT: the layers that ever did.
-- - experts_complete BOOLEAN: false where the counts are lower bounds.
-- Example: FROM tt.expert_totals('tensor_trace.bin')
CREATE MACRO tt.main.expert_totals(trace, passes := NULL) AS TABLE
WITH _tt_chosen AS MATERIALIZED (SELECT run, layer_id, expert_id, token_count, id_tokens, experts_complete FROM tt.main._counts(trace, passes))
SELECT
    run, expert_id,
    sum(c.token_count)::BIGINT AS selections,
    max(id_tokens) AS token_count,
    count(layer_id) AS layer_count,
    bool_and(bool_and(c.experts_complete)) OVER (PARTITION BY run) AS experts_complete
FROM _tt_chosen AS c
GROUP BY run, expert_id
ORDER BY run ASC, selections DESC, expert_id ASC;
