-- Expert and cache research
-- Needs: base/parameters, model/passes, model/counts, analyses/reuse

-- The columns of `run_summary` that come from passes.
CREATE MACRO tt.main._timing(trace, passes) AS TABLE
WITH _tt_timed_passes AS (
    SELECT
        *,
        pass_kind IN ('decode', 'rejected') AS is_generating,
        if(is_generating, generated_tokens, pass_tokens) AS counted_tokens,
        tt.main._is_counted(passes, if(is_generating, 'decode', pass_kind), bool_or(is_generating) OVER (PARTITION BY run)) AS is_counted,
        lead(first_entry) OVER in_order - first_entry AS entries_to_next,
        -- The next pass may be far off: after a filter or a gap, or where another prompt or run begins.
        lead(pass_id) OVER in_order = pass_id + 1 AND lead(token_id) OVER in_order - token_id IN (0, 1, pass_tokens) AND period_ms > 0
            AND (NOT is_generating OR lead(pass_kind) OVER in_order IN ('decode', 'rejected'))
            -- Or where a server has waited for a request.
            AND (operation_count IS NOT NULL OR period_ms < 1000 + 10 * duration_ms) AS has_next,
        lag(period_ms < 1000 + 10 * duration_ms) OVER in_order AS follows_at_once
    FROM tt.main._passes(trace, NULL)
    WINDOW in_order AS (PARTITION BY run ORDER BY pass_id ASC)
),
_tt_paced_passes AS (
    SELECT
        *,
        -- Where records are missing, a step has more or fewer entries than the usual one.
        is_counted AND pass_tokens > 0 AND has_next
            AND coalesce(entries_to_next / quantile_disc(entries_to_next, 0.5) OVER (PARTITION BY run, pass_kind) BETWEEN 0.9 AND 1.1, true) AS is_paced
    FROM _tt_timed_passes
)
SELECT
    run,
    sum(p.operation_count)::BIGINT AS operation_count,
    max(end_ms) AS duration_ms,
    (sum(p.prompt_tokens) FILTER (pass_kind = 'prompt'))::BIGINT AS prompt_tokens,
    round(sum(p.duration_ms) FILTER (pass_kind = 'prompt'), 6) AS prompt_ms,
    count(*) FILTER (is_counted) AS token_count,
    round(avg(p.duration_ms) FILTER (is_counted), 9) AS mean_token_ms,
    quantile_cont(p.duration_ms, 0.5) FILTER (is_counted) AS p50_token_ms,
    quantile_cont(p.duration_ms, 0.99) FILTER (is_counted) AS p99_token_ms,
    round(1000 * sum(counted_tokens) FILTER (is_paced) / nullif(sum(period_ms) FILTER (is_paced), 0), 6) AS tokens_per_second,
    sum(disk_bytes) FILTER (is_counted) / nullif(sum(counted_tokens) FILTER (is_counted), 0) AS disk_bytes_per_token,
    nullif(sum(p.generated_tokens), 0)::BIGINT AS generated_tokens,
    round(1e9 * sum(stepped_tokens) FILTER (follows_at_once) / nullif(sum(stepped_ns) FILTER (follows_at_once), 0), 6) AS sequence_tokens_per_second,
    nullif(sum(p.drafts), 0)::BIGINT AS drafts,
    sum(kept_drafts) / nullif(sum(p.drafts), 0) AS accepted_share
FROM _tt_paced_passes AS p
GROUP BY run;

-- One row per run, for a folder of experiments.
-- - run VARCHAR, operation_count BIGINT, duration_ms DOUBLE: the whole run, with its warm-up.
-- - prompt_tokens BIGINT, prompt_ms DOUBLE: over its prompt passes; the tokens are NULL where the trace can't tell.
-- - token_count BIGINT: the counted passes, which the remaining columns describe.
-- - mean_token_ms DOUBLE, p50_token_ms DOUBLE, p99_token_ms DOUBLE: a pass's duration.
-- - tokens_per_second DOUBLE: by the time from one pass's start to the next, so with sampling included. Steps over a
--   gap, or to another prompt, are left out. It is the total over requests that ran at once.
-- - selections BIGINT, experts_seen BIGINT: experts chosen, and the distinct pairs of layer and expert.
-- - entropy_bits DOUBLE, topk_share DOUBLE, previous_overlap DOUBLE: the mean over layers of `tt.routing_summary`'s.
-- - experts_complete BOOLEAN: false where some selections weren't logged; NULL for a dense model.
-- - disk_bytes_per_token DOUBLE: in a recording, what the counted passes were measured to read.
-- - generated_tokens BIGINT: those that were kept, also in passes that they shared with a prompt.
-- - sequence_tokens_per_second DOUBLE: in a recording, how fast one text grew.
-- - drafts BIGINT, accepted_share DOUBLE: the drafts of speculative decoding, and the share that was kept; NULL without any.
-- Example: FROM tt.run_summary('runs')
CREATE MACRO tt.main.run_summary(trace, passes := NULL) AS TABLE
WITH _tt_layer_means AS (
    SELECT run, sum(selections) AS chosen, sum(experts_seen) AS seen,
        round(avg(COLUMNS(['entropy_bits', 'topk_share', 'previous_overlap'])), 9),
        bool_and(experts_complete) AS experts_complete
    FROM tt.main.routing_summary(trace, passes := passes)
    GROUP BY run
)
SELECT
    t.* EXCLUDE (disk_bytes_per_token, generated_tokens, sequence_tokens_per_second, drafts, accepted_share),
    coalesce(chosen, 0)::BIGINT AS selections, coalesce(seen, 0)::BIGINT AS experts_seen,
    entropy_bits, topk_share, previous_overlap, experts_complete,
    disk_bytes_per_token, generated_tokens, sequence_tokens_per_second, drafts, accepted_share
FROM tt.main._timing(trace, passes) AS t
LEFT JOIN _tt_layer_means USING (run)
ORDER BY run ASC;

-- What changed between two runs: one row for each number in `tt.run_summary`, with those after
-- `experts_complete` only if either run has them. `predicted` may be a result of `tt.predict_speed` for one size of RAM, and
-- `setups` names its rows for the two runs.
-- - metric VARCHAR: its column there.
-- - before DOUBLE, after DOUBLE: its values.
-- - ratio DOUBLE: after divided by before; NULL if before is 0.
-- - predicted_before DOUBLE, predicted_after DOUBLE: what was predicted, for the speed and the reads.
-- Example: FROM tt.compare('runs/code', 'runs/story')
CREATE MACRO tt.main.compare(before, after, passes := NULL, predicted := NULL, setups := ['stock', 'prefetched']) AS TABLE
WITH _tt_sides AS MATERIALIZED (
    SELECT 'before' AS side, * FROM tt.main.run_summary(before, passes := passes)
    UNION ALL
    SELECT 'after', * FROM tt.main.run_summary(after, passes := passes)
),
_tt_figures AS (
    FROM (SELECT side, COLUMNS(* EXCLUDE (side, run, experts_complete))::DOUBLE FROM _tt_sides)
    UNPIVOT INCLUDE NULLS (amount FOR metric IN (COLUMNS(* EXCLUDE (side))))
),
_tt_metrics AS (
    SELECT
        metric,
        max(amount) FILTER (side = 'before') AS old_amount,
        max(amount) FILTER (side = 'after') AS new_amount
    FROM _tt_figures
    GROUP BY metric
    HAVING tt.main._is_one_run(count(*) FILTER (side = 'before'), 'before')
        AND tt.main._is_one_run(count(*) FILTER (side = 'after'), 'after')
),
_tt_predictions AS (
    SELECT
        unnest(['tokens_per_second', 'disk_bytes_per_token']) AS metric,
        unnest([max(tokens_per_second) FILTER (setup = setups[1]), max(disk_bytes_per_token) FILTER (setup = setups[1])]) AS predicted_before,
        unnest([max(tokens_per_second) FILTER (setup = setups[2]), max(disk_bytes_per_token) FILTER (setup = setups[2])]) AS predicted_after
    FROM query(_tt_source({'predicted': predicted, may_be_null: true}, {form: 'prediction', required: ['setup', 'tokens_per_second', 'disk_bytes_per_token']}))
    HAVING CASE WHEN predicted IS NULL OR (count(*) FILTER (setup = setups[1]) = 1 AND count(*) FILTER (setup = setups[2]) = 1) THEN true
        ELSE error('predicted must have one row for each of the two setups; predict for one run and one size') END
)
SELECT metric, old_amount AS before, new_amount AS after, new_amount / nullif(old_amount, 0) AS ratio, predicted_before, predicted_after
FROM _tt_metrics
LEFT JOIN _tt_predictions USING (metric)
WHERE metric NOT IN ('disk_bytes_per_token', 'generated_tokens', 'sequence_tokens_per_second', 'drafts', 'accepted_share')
    OR coalesce(old_amount, new_amount) IS NOT NULL
ORDER BY list_position((SELECT list(column_name) FROM (DESCRIBE FROM _tt_sides)), metric) ASC;

-- One row per layer and expert that either of two runs chose.
-- - layer_id SMALLINT, expert_id INTEGER: the expert.
-- - before_count BIGINT, after_count BIGINT: the tokens that chose it.
-- - before_share DOUBLE, after_share DOUBLE: of each run's counted tokens, so that their lengths may differ. If either
--   side is counts that don't tell its tokens, both are shares of the layer's choices.
-- - share_change DOUBLE: after minus before.
-- - experts_complete BOOLEAN: false where a count is a lower bound.
-- Example: FROM tt.compare_experts('runs/code', 'runs/story') ORDER BY abs(share_change) DESC LIMIT 10
CREATE MACRO tt.main.compare_experts(before, after, passes := NULL) AS TABLE
WITH _tt_sides AS MATERIALIZED (
    SELECT 'before' AS side, run, layer_id, expert_id, token_count, token_total, experts_complete
    FROM tt.main._counts({'before': before}, passes)
    UNION ALL
    SELECT 'after', run, layer_id, expert_id, token_count, token_total, experts_complete
    FROM tt.main._counts({'after': after}, passes)
),
_tt_shares AS (
    SELECT
        *,
        token_count / if(bool_and(token_total IS NOT NULL) OVER (), token_total, sum(token_count) OVER (PARTITION BY side, layer_id)) AS share
    FROM _tt_sides
    QUALIFY tt.main._is_one_run(dense_rank() OVER (PARTITION BY side ORDER BY run ASC), side)
)
SELECT
    layer_id, expert_id,
    max(if(side = 'before', token_count, 0)) AS before_count,
    max(if(side = 'after', token_count, 0)) AS after_count,
    max(if(side = 'before', share, 0)) AS before_share,
    max(if(side = 'after', share, 0)) AS after_share,
    after_share - before_share AS share_change,
    bool_and(bool_and(s.experts_complete)) OVER (PARTITION BY layer_id) AS experts_complete
FROM _tt_shares AS s
GROUP BY layer_id, expert_id
ORDER BY layer_id ASC, expert_id ASC;
