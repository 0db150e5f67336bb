-- The adapter for tables of counts
-- Needs: base/parameters

-- The rows of `_counts`. Without a count, a row is one choice. Only `token_share` can tell how many
-- tokens there were.
CREATE MACRO tt.main._counts_of_table(trace, passes) AS TABLE
WITH _tt_given AS MATERIALIZED (
    SELECT
        coalesce(run, _tt_origin) AS run, coalesce(lower(trim(pass_kind)), 'decode') AS pass_kind, sequence_id, layer_id,
        unnest(coalesce(expert_ids, [expert_id])) AS expert_id,
        coalesce(token_count, "count") AS given_count,
        round(given_count / nullif(token_share, 0))::BIGINT AS part_tokens,
        coalesce(experts_complete, true) AS experts_complete
    FROM query(_tt_source(trace, {
        form: 'counts',
        'passes': passes,
        required: ['layer_id', 'expert_ids or expert_id'],
        optional: ['run', 'pass_kind', 'sequence_id', 'token_count', 'count', 'token_share', 'experts_complete', '_tt_origin']
    }))
),
_tt_parts AS MATERIALIZED (
    SELECT run, pass_kind, sequence_id, max(part_tokens) AS part_tokens, count(given_count) > 0 AS has_counts
    FROM _tt_given
    WHERE expert_id >= 0
    GROUP BY ALL
),
_tt_runs AS (
    SELECT
        run, list(DISTINCT pass_kind) AS kinds, bool_or(has_counts) AS has_counts,
        if(count(part_tokens) = count(*), sum(part_tokens), NULL)::BIGINT AS token_total
    FROM (FROM _tt_parts QUALIFY tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run)))
    GROUP BY run
)
SELECT
    run, layer_id, expert_id,
    sum(CASE
        WHEN layer_id IS NULL OR given_count < 0 OR has_counts AND given_count IS NULL THEN error(format(
            'a row of "{}" has no layer_id, or a count that is missing or negative; filter such rows out', run))
        ELSE coalesce(given_count, 1)
    END)::BIGINT AS token_count,
    token_total, token_count AS pass_count, token_total AS pass_total,
    3 * token_count AS access_count,
    bool_and(experts_complete) AS experts_complete,
    NULL::INTEGER[] AS token_numbers, NULL::BIGINT AS opening_count, NULL::DOUBLE AS weight_sum
FROM _tt_given
JOIN _tt_runs USING (run)
WHERE expert_id >= 0 AND list_contains(kinds, pass_kind)
GROUP BY run, layer_id, expert_id, token_total
HAVING token_count > 0;
