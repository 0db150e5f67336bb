-- Which experts matter
-- Needs: base/parameters, inputs/maps, model/counts

-- One row per expert, with each measure of its importance that the input has; the others are NULL.
-- How often an expert is chosen can mislead, since a rare one may do much when it is. With a map,
-- the experts that were never chosen are listed too, and the layers are the model's.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER, token_count BIGINT, token_share DOUBLE: as in
--   `tt.expert_hotness`.
-- - choice_share DOUBLE: of its layer's choices.
-- - mean_weight DOUBLE, weight_share DOUBLE: the router's mean weight for it, and its share of the layer's sum.
-- - mean_energy DOUBLE, energy_share DOUBLE: from an imatrix, the squared input of its down projection for a token, and
--   its share of the layer's sum.
-- - experts_complete BOOLEAN: false where the counts are lower bounds.
-- Example: FROM tt.expert_importance('imatrix.gguf') ORDER BY mean_energy DESC LIMIT 10
CREATE MACRO tt.main.expert_importance(trace, map := NULL, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true})),
_tt_chosen AS MATERIALIZED (
    SELECT run, layer_id, expert_id, token_count, token_total, pass_count, weight_sum, energy_sum, down_columns, experts_complete
    FROM tt.main._counts(trace, passes)
),
_tt_lined_up AS (
    -- The layers that these choices read in the map, which fails if that is another model's.
    SELECT
        run, list_sort(list(DISTINCT layer_id), 'ASC') AS given_layers, max(token_total) AS run_tokens,
        CASE WHEN map IS NULL THEN given_layers ELSE list_sort(list_distinct(list_transform(
            list_filter(_tt_expected_reads(
                (SELECT max(packed_map) FROM _tt_map), run, list(DISTINCT layer_id),
                list(struct_pack(layer_id, expert_id, pass_count, experts_complete, down_columns)), 1, 1
            ), lambda read: read.is_slice), lambda read: read.layer_id)), 'ASC') END AS layers
    FROM _tt_chosen
    GROUP BY run
),
_tt_experts AS MATERIALIZED (
    SELECT * EXCLUDE (c.run_tokens, m.run_tokens), coalesce(c.run_tokens, m.run_tokens) AS run_tokens
    FROM (
        SELECT c.* REPLACE (layers[list_position(given_layers, layer_id)] AS layer_id), run_tokens
        FROM _tt_chosen AS c
        JOIN _tt_lined_up USING (run)
    ) AS c
    FULL JOIN (
        SELECT DISTINCT run, layer_id, expert_id::INTEGER AS expert_id, run_tokens
        FROM _tt_lined_up, _tt_map
        WHERE part = 'experts' AND expert_id IS NOT NULL
    ) AS m USING (run, layer_id, expert_id)
)
SELECT
    run, layer_id, expert_id,
    coalesce(e.token_count, 0) AS token_count,
    coalesce(e.token_count, 0) / run_tokens AS token_share,
    coalesce(e.token_count, 0) / sum(e.token_count) OVER layer AS choice_share,
    weight_sum / e.token_count AS mean_weight,
    coalesce(weight_sum, 0) / nullif(sum(weight_sum) OVER layer, 0) AS weight_share,
    energy_sum / e.token_count AS mean_energy,
    coalesce(energy_sum, 0) / nullif(sum(energy_sum) OVER layer, 0) AS energy_share,
    coalesce(bool_and(e.experts_complete) OVER layer, false) AS experts_complete
FROM _tt_experts AS e
WINDOW layer AS (PARTITION BY run, layer_id)
ORDER BY run ASC, layer_id ASC, expert_id ASC;

-- One row per layer: the fewest experts that serve `share` of its choices. Ties go to the lower id.
-- - run VARCHAR, layer_id SMALLINT: the layer.
-- - expert_count BIGINT, expert_ids INTEGER[]: how many they are, and which, the hottest first.
-- - covered_share DOUBLE: of the layer's choices, what they serve.
-- - experts_seen BIGINT: the experts that were chosen at all.
-- - experts_complete BOOLEAN: false where some choices weren't logged.
-- Example: FROM tt.expert_coverage('tensor_trace.bin', share := 0.9)
CREATE MACRO tt.main.expert_coverage(trace, share := 0.9, passes := NULL) AS TABLE
WITH _tt_chosen AS MATERIALIZED (
    SELECT run, layer_id, expert_id, token_count, experts_complete
    FROM tt.main._counts(trace, passes)
    WHERE tt.main._require(TRY_CAST(share AS DOUBLE) > 0 AND TRY_CAST(share AS DOUBLE) <= 1,
        'share must be over 0 and at most 1' || if(TRY_CAST(share AS DOUBLE) IS NULL, '. This macro takes no map', ''))
),
_tt_ranked AS (
    SELECT
        *,
        sum(token_count) OVER (PARTITION BY run, layer_id) AS choices,
        (sum(token_count) OVER (PARTITION BY run, layer_id ORDER BY token_count DESC, expert_id ASC) - token_count) / choices
            < share::DOUBLE AS is_needed
    FROM _tt_chosen
)
SELECT
    run, layer_id,
    count(*) FILTER (is_needed) AS expert_count,
    list(expert_id ORDER BY token_count DESC, expert_id ASC) FILTER (is_needed) AS expert_ids,
    sum(token_count) FILTER (is_needed) / choices AS covered_share,
    count(*) AS experts_seen,
    bool_and(experts_complete) AS experts_complete
FROM _tt_ranked
GROUP BY run, layer_id, choices
ORDER BY run ASC, layer_id ASC;
