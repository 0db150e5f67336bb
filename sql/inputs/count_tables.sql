-- The adapter for counts: tables and imatrices
-- Needs: base/parameters

-- The rows of `_counts`. Without a count, a row is one choice. Only `token_share` can tell how many
-- tokens there were, and `sequence_id` tells the parts of a pooled run apart.
CREATE MACRO tt.main._counts_of_table(trace, passes) AS TABLE
WITH _tt_given AS (
    SELECT
        coalesce(run, _tt_origin) AS run, coalesce(lower(trim(pass_kind)), 'decode') AS pass_kind, sequence_id, tensor_name, layer_id,
        unnest(coalesce(expert_ids, [expert_id])) AS expert_id,
        coalesce(token_count, "count") AS given_count, token_share, weight, squared_activations, column_count, experts_complete
    FROM query(_tt_source(trace, {
        form: 'counts',
        'passes': passes,
        required: ['layer_id', 'expert_ids or expert_id'],
        optional: [
            'run', 'pass_kind', 'sequence_id', 'tensor_name', 'token_count', 'count', 'token_share', 'weight',
            'squared_activations', 'column_count', 'experts_complete', '_tt_origin'
        ]
    }))
),
_tt_summed AS MATERIALIZED (
    SELECT
        run, pass_kind, sequence_id, layer_id, expert_id,
        sum(coalesce(given_count, 1)) AS token_count,
        round(token_count / nullif(max(token_share), 0))::BIGINT AS part_tokens,
        sum(weight) AS weight_sum,
        sum(squared_activations) FILTER (tensor_component(tensor_name) = 'down') AS energy_sum,
        max(column_count) FILTER (tensor_component(tensor_name) = 'down') AS down_columns,
        max(token_share) AS top_share,
        bool_and(coalesce(experts_complete, true)) AS experts_complete,
        count(given_count) AS counted_rows, count(*) AS all_rows, min(given_count) AS least_count, count(token_share) AS shares
    FROM _tt_given
    -- Negative ids are padding, a dense weight has no expert, and spreadsheets leave empty rows.
    WHERE CASE
        WHEN expert_id IS NULL AND tensor_name IS NULL AND coalesce(layer_id, given_count) IS NOT NULL THEN error(format(
            'a row of "{}" has no expert_id; filter such rows out', run))
        ELSE expert_id >= 0
    END
    GROUP BY run, pass_kind, sequence_id, tensor_name, layer_id, expert_id
    -- Where each weight of an expert has a row, the down projection of its main stack stands for it.
    QUALIFY row_number() OVER (
        PARTITION BY run, pass_kind, sequence_id, layer_id, expert_id
        ORDER BY contains(tensor_name, 'chexps') ASC, tensor_component(tensor_name) = 'down' DESC, tensor_name ASC) = 1
),
_tt_parts AS (
    SELECT run, pass_kind, sequence_id, max(part_tokens) AS part_tokens
    FROM _tt_summed
    GROUP BY run, pass_kind, sequence_id
    HAVING CASE
        WHEN count(layer_id) < count(*) OR min(least_count) < 0 OR sum(counted_rows) NOT IN (0, sum(all_rows)) THEN error(format(
            'a row of "{}" has no layer_id, or a count that is missing or negative; filter such rows out', run))
        WHEN max(top_share) > 1.001 THEN error(format('"{}" has a token_share over 1; give shares, not percentages', run))
        WHEN max(shares) > 1 THEN error(format(
            '"{}" has an expert''s share more than once, as when two runs are given one name; use tt.pool to make one run of many', run))
        WHEN NOT list_contains(tt.main._kinds(NULL), pass_kind) THEN error(format(
            '"{}" has the pass_kind "{}"; use any of {}', run, pass_kind, tt.main._kinds(NULL)))
        ELSE true
    END
    QUALIFY tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run))
),
_tt_runs AS (
    SELECT run, list(DISTINCT pass_kind) AS kinds, if(count(part_tokens) = count(*), sum(part_tokens), NULL)::BIGINT AS token_total
    FROM _tt_parts
    GROUP BY run
)
SELECT
    run, layer_id, expert_id::INTEGER AS expert_id,
    sum(s.token_count)::BIGINT AS token_count, token_total,
    sum(s.token_count)::BIGINT AS pass_count, token_total AS pass_total,
    -- As `USUAL_STACKS` has it.
    3 * pass_count AS access_count,
    bool_and(experts_complete) AS experts_complete,
    token_total AS layer_tokens, NULL::BIGINT AS id_tokens,
    NULL::BIGINT AS repeatable, NULL::BIGINT AS repeated, NULL::BIGINT AS longest_streak,
    sum(weight_sum) AS weight_sum, sum(energy_sum) AS energy_sum, max(down_columns) AS down_columns
FROM _tt_summed AS s
JOIN _tt_runs USING (run)
WHERE list_contains(kinds, pass_kind) AND s.token_count > 0
GROUP BY run, layer_id, expert_id, token_total;
