-- Expert and cache research
-- Needs: base/parameters, model/routing, model/counts

-- The experts that are chosen for at least `min_share` of the tokens, the steadiest first.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER, token_count BIGINT, token_share DOUBLE: as in
--   `tt.expert_hotness`.
-- - longest_streak BIGINT: the most tokens in a row that chose it.
-- - experts_complete BOOLEAN: false where the counts are lower bounds.
-- Example: FROM tt.expert_stability('tensor_trace.bin', min_share := 0.5)
CREATE MACRO tt.main.expert_stability(trace, min_share := 0.8, passes := NULL) AS TABLE
WITH _tt_chosen AS MATERIALIZED (
    SELECT run, layer_id, expert_id, token_count, token_count / token_total AS token_share, longest_streak, experts_complete
    FROM tt.main._view(trace, 'counts', passes)
    WHERE CASE WHEN longest_streak IS NULL THEN tt.main._needs_text(run) ELSE token_count > 0 END AND tt.main._require(TRY_CAST(min_share AS DOUBLE) BETWEEN 0 AND 1,
        'min_share must be from 0 to 1' || if(TRY_CAST(min_share AS DOUBLE) IS NULL, '. This macro takes no map', ''))
)
SELECT * REPLACE (bool_and(experts_complete) OVER (PARTITION BY run, layer_id) AS experts_complete)
FROM _tt_chosen
QUALIFY token_share >= min_share::DOUBLE
ORDER BY run ASC, token_count DESC, layer_id ASC, expert_id ASC;

-- One row per layer: how concentrated and how repetitive its routing is. What needs the order or
-- the number of tokens is NULL for counts that lack it.
-- - run VARCHAR, layer_id SMALLINT: the layer.
-- - token_count BIGINT, selections BIGINT: the tokens that reached it, and the experts that they chose.
-- - experts_seen BIGINT: the distinct experts among those.
-- - entropy_bits DOUBLE: of the selections over experts; log2 of the number of experts if they are even.
-- - top1_share DOUBLE, topk_share DOUBLE: of selections that go to the hottest expert, and to the hottest k, where k is
--   the number that a token chooses.
-- - previous_overlap DOUBLE: the share of a token's experts that the token before chose too.
-- - experts_complete BOOLEAN: false where some selections weren't logged.
-- Example: FROM tt.routing_summary('tensor_trace.bin')
CREATE MACRO tt.main.routing_summary(trace, passes := NULL) AS TABLE
WITH _tt_experts AS (SELECT * RENAME (token_count AS chosen, experts_complete AS is_complete) FROM tt.main._counts(trace, passes))
SELECT
    run, layer_id,
    max(layer_tokens) AS token_count,
    sum(chosen)::BIGINT AS selections,
    count(*) AS experts_seen,
    round(log2(sum(chosen)) - sum(chosen * log2(chosen)) / sum(chosen), 12) AS entropy_bits,
    max(chosen) / selections AS top1_share,
    list_sum(list_sort(list(chosen), 'DESC')[:round(selections / token_count)::BIGINT]) / selections AS topk_share,
    sum(repeated) / nullif(sum(repeatable), 0) AS previous_overlap,
    bool_and(is_complete) AS experts_complete
FROM _tt_experts
GROUP BY run, layer_id
ORDER BY run ASC, layer_id ASC;

-- One row per pair of experts that a layer chose for one token and the next, the likeliest first.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER: the expert chosen now.
-- - next_expert_id INTEGER: one chosen for the next counted token.
-- - transitions BIGINT: the times that this happened.
-- - probability DOUBLE: of that, given the expert now. An expert's rows add up to the number that a token chooses.
-- - experts_complete BOOLEAN: false where some selections weren't logged.
-- Example: FROM tt.expert_transitions('tensor_trace.bin') WHERE layer_id = 0 AND probability > 0.5
CREATE MACRO tt.main.expert_transitions(trace, passes := NULL) AS TABLE
WITH _tt_routed AS MATERIALIZED (
    SELECT run, layer_id, token_number, expert_ids, experts_complete FROM tt.main._routing(trace, passes) WHERE is_choice
),
_tt_steps AS (
    SELECT
        run, layer_id, expert_ids AS chosen,
        if(lead(token_number) OVER in_order = token_number + 1, lead(expert_ids) OVER in_order, NULL) AS chosen_next,
        bool_and(experts_complete) OVER (PARTITION BY run, layer_id) AS is_complete
    FROM _tt_routed
    WINDOW in_order AS (PARTITION BY run, layer_id ORDER BY token_number ASC)
),
_tt_followers AS (
    SELECT run, layer_id, expert_id, is_complete, count(*) AS chances, unnest(flatten(list(chosen_next))) AS next_expert_id
    FROM (SELECT *, unnest(chosen) AS expert_id FROM _tt_steps WHERE chosen_next IS NOT NULL)
    GROUP BY run, layer_id, expert_id, is_complete
)
SELECT
    run, layer_id, expert_id, next_expert_id,
    count(*) AS transitions,
    count(*) / chances AS probability,
    is_complete AS experts_complete
FROM _tt_followers
GROUP BY run, layer_id, expert_id, next_expert_id, chances, is_complete
ORDER BY run ASC, layer_id ASC, expert_id ASC, transitions DESC, next_expert_id ASC;

-- How soon a layer chooses the same expert again. First choices in a sequence are left out.
-- - run VARCHAR, distance BIGINT: the counted tokens between two choices; 1 is the very next.
-- - reuses BIGINT: the choices at that distance.
-- - cumulative_share DOUBLE: of all reuses, at that distance or less.
-- - experts_complete BOOLEAN: false where some selections weren't logged.
-- Example: FROM tt.reuse_distances('tensor_trace.bin') LIMIT 10
CREATE MACRO tt.main.reuse_distances(trace, passes := NULL) AS TABLE
WITH _tt_distances AS MATERIALIZED (FROM tt.main._view(trace, 'reuses', passes) WHERE CASE WHEN distance IS NULL THEN tt.main._needs_text(run) ELSE true END)
SELECT
    run, distance, reuses,
    sum(reuses) OVER (PARTITION BY run ORDER BY distance ASC) / sum(reuses) OVER (PARTITION BY run) AS cumulative_share,
    experts_complete
FROM _tt_distances
ORDER BY run ASC, distance ASC;
