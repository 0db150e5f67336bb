-- Which experts matter
-- Needs: base/parameters, model/routing

-- One row per pair of experts that a token chose together, the most frequent first. With
-- `next_layer := true` the second is from the next layer that has experts. A trace's batches don't
-- tell their tokens apart, and are left out.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER: one expert.
-- - other_layer_id SMALLINT, other_expert_id INTEGER: the other; in the same layer, the one with the higher id.
-- - token_count BIGINT: the tokens that chose both.
-- - expected_count DOUBLE: what chance would give, if each expert were as popular as it is. Within a layer, that is the
--   layer's pairs shared out by the product of the two experts' counts.
-- - lift DOUBLE: `token_count` over `expected_count`. It says little where both are small.
-- - experts_complete BOOLEAN: false where some choices weren't logged.
-- Example: FROM tt.expert_pairs('tensor_trace.bin') WHERE token_count >= 5 ORDER BY lift DESC LIMIT 10
CREATE MACRO tt.main.expert_pairs(trace, next_layer := false, passes := NULL) AS TABLE
WITH _tt_routed AS MATERIALIZED (
    SELECT run, step, layer_id, expert_ids, experts_complete
    FROM tt.main._routing(trace, passes)
    WHERE is_choice AND NOT is_batch
        AND tt.main._require(TRY_CAST(next_layer AS BOOLEAN) IS NOT NULL, 'next_layer must be true or false. This macro takes no map')
),
_tt_layers AS (
    SELECT *, if(next_layer, lead(layer_id) OVER (PARTITION BY run ORDER BY layer_id ASC), layer_id) AS other_layer_id
    FROM (SELECT DISTINCT run, layer_id FROM _tt_routed)
),
_tt_both AS MATERIALIZED (
    SELECT l.*, a.expert_ids, b.expert_ids AS other_ids, a.experts_complete AND b.experts_complete AS is_complete
    FROM _tt_routed AS a
    JOIN _tt_layers AS l USING (run, layer_id)
    JOIN _tt_routed AS b ON b.run = a.run AND b.step = a.step AND b.layer_id = l.other_layer_id
),
_tt_pairs AS MATERIALIZED (
    SELECT run, layer_id, expert_id, other_layer_id, other_expert_id, count(*) AS token_count
    FROM (SELECT *, unnest(other_ids) AS other_expert_id FROM (SELECT *, unnest(expert_ids) AS expert_id FROM _tt_both))
    GROUP BY ALL
),
_tt_sides AS MATERIALIZED (
    SELECT run, layer_id, is_other, expert_id, count(*)::DOUBLE AS chosen
    FROM (
        SELECT run, layer_id, false AS is_other, unnest(expert_ids) AS expert_id FROM _tt_both
        UNION ALL
        SELECT run, layer_id, true, unnest(other_ids) FROM _tt_both)
    GROUP BY ALL
),
_tt_chance AS (
    SELECT run, layer_id, experts_complete, if(next_layer, 1 / tokens, ordered_pairs / products) AS per_product
    FROM (
        SELECT run, layer_id, count(*) AS tokens, sum(len(expert_ids) * (len(expert_ids) - 1)) AS ordered_pairs, bool_and(is_complete) AS experts_complete
        FROM _tt_both
        GROUP BY ALL)
    JOIN (SELECT run, layer_id, sum(chosen) ** 2 - sum(chosen ** 2) AS products FROM _tt_sides WHERE is_other GROUP BY ALL)
        USING (run, layer_id)
)
SELECT p.*, a.chosen * b.chosen * per_product AS expected_count, token_count / expected_count AS lift, experts_complete
FROM _tt_pairs AS p
JOIN _tt_chance USING (run, layer_id)
JOIN _tt_sides AS a ON (a.run, a.layer_id, a.expert_id) = (p.run, p.layer_id, p.expert_id) AND NOT a.is_other
JOIN _tt_sides AS b ON (b.run, b.layer_id, b.expert_id) = (p.run, p.layer_id, p.other_expert_id) AND b.is_other
WHERE next_layer OR p.expert_id < p.other_expert_id
ORDER BY p.run ASC, p.layer_id ASC, token_count DESC, p.expert_id ASC, other_expert_id ASC;

-- One row per expert and distinct token that chose it, the most frequent first. It needs an input
-- that names its tokens: a recording's one-token passes, or a table with `token_text` or `vocab_id`.
-- - run VARCHAR, layer_id SMALLINT, expert_id INTEGER: the expert.
-- - vocab_id INTEGER, token_text VARCHAR: the token; NULL for whichever the input lacks.
-- - token_count BIGINT: the times that this token chose the expert.
-- - token_share DOUBLE: of the times that this token came up.
-- - lift DOUBLE: `token_share` over the share of all named tokens that chose the expert.
-- Example: FROM tt.expert_tokens('sample/granite.bin.zst') WHERE layer_id = 3 AND expert_id = 16
CREATE MACRO tt.main.expert_tokens(trace, passes := NULL) AS TABLE
WITH _tt_routed AS MATERIALIZED (
    -- "The" and "the" are two tokens under any default_collation.
    SELECT run, layer_id, vocab_id, r.token_text COLLATE "binary" AS token_text, expert_ids, vocab_id IS NOT NULL OR r.token_text IS NOT NULL AS is_named
    FROM tt.main._routing(trace, passes) AS r
    WHERE is_choice
),
_tt_tokens AS MATERIALIZED (
    SELECT
        run, layer_id, vocab_id, token_text, count(*) AS occurrences, flatten(list(expert_ids)) AS chosen,
        sum(count(*)) OVER (PARTITION BY run, layer_id) AS layer_tokens
    FROM _tt_routed
    JOIN (SELECT run, bool_or(is_named) AS has_names FROM _tt_routed GROUP BY run) USING (run)
    WHERE CASE WHEN has_names THEN is_named ELSE error(format(
        '"{}" doesn''t name its counted tokens; record it with tensor-trace record --text, '
        || 'or pass a table with token_text or vocab_id', run)) END
    GROUP BY run, layer_id, vocab_id, token_text
)
SELECT
    run, layer_id, expert_id, vocab_id, token_text,
    count(*) AS token_count,
    count(*) / occurrences AS token_share,
    token_share * layer_tokens / sum(count(*)) OVER (PARTITION BY run, layer_id, expert_id) AS lift
FROM (SELECT *, unnest(chosen) AS expert_id FROM _tt_tokens)
GROUP BY run, layer_id, expert_id, vocab_id, token_text, occurrences, layer_tokens
ORDER BY run ASC, layer_id ASC, expert_id ASC, token_count DESC, token_text ASC, vocab_id ASC;
