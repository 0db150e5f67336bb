-- Expert and cache research

-- One row per run, for a folder of experiments.
-- - run, operation_count, duration_ms: the whole run, with its warm-up.
-- - prompt_tokens, prompt_ms: over its prompt passes; the tokens are NULL where the trace can't tell.
-- - token_count: the counted passes, which the remaining columns describe.
-- - mean_token_ms, p50_token_ms, p99_token_ms: a pass's duration.
-- - tokens_per_second: by the time from one pass's start to the next, so with sampling included.
-- - selections, experts_seen: experts chosen, and the distinct pairs of layer and expert.
-- - entropy_bits, topk_share, previous_overlap: the mean over layers of `tt.routing_summary`'s.
-- - experts_complete: false where some selections weren't logged; NULL for a dense model.
-- Example: FROM tt.run_summary('runs')
CREATE MACRO tt.main.run_summary(trace, passes := NULL) AS TABLE
WITH _tt_summary_ops AS MATERIALIZED (
    SELECT
        run, pass_id, pass_kind, token_id, pass_tokens, layer_id, timestamp_ns, duration_ns,
        operation_type, expert_ids, num_experts, experts_complete, src2_size
    FROM tt.main._ops(trace, passes), tt.main._in_any_order()
),
_tt_timed_passes AS (
    SELECT
        *,
        tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run)) AS is_counted,
        -- After a filter, the next pass may be far off.
        is_counted AND pass_tokens > 0 AND lead(pass_id) OVER (PARTITION BY run ORDER BY pass_id ASC) = pass_id + 1 AS is_paced
    FROM tt.main.token_stats('_tt_summary_ops')
),
_tt_timing AS (
    SELECT
        run,
        sum(p.operation_count)::BIGINT AS operation_count,
        max(end_ms) AS duration_ms,
        (sum(pass_tokens) FILTER (pass_kind = 'prompt'))::BIGINT AS prompt_tokens,
        round(sum(p.duration_ms) FILTER (pass_kind = 'prompt'), 6) AS prompt_ms,
        count(*) FILTER (is_counted) AS token_count,
        round(avg(p.duration_ms) FILTER (is_counted), 9) AS mean_token_ms,
        quantile_cont(p.duration_ms, 0.5) FILTER (is_counted) AS p50_token_ms,
        quantile_cont(p.duration_ms, 0.99) FILTER (is_counted) AS p99_token_ms,
        round(1000 * sum(pass_tokens) FILTER (is_paced) / nullif(sum(period_ms) FILTER (is_paced), 0), 6) AS tokens_per_second
    FROM _tt_timed_passes AS p
    GROUP BY run
),
_tt_routing AS (
    SELECT run, sum(selections) AS chosen, sum(experts_seen) AS seen,
        round(avg(COLUMNS(['entropy_bits', 'topk_share', 'previous_overlap'])), 9),
        bool_and(experts_complete) AS experts_complete
    FROM tt.main.routing_summary('_tt_summary_ops', passes := passes)
    GROUP BY run
)
SELECT
    t.*, coalesce(chosen, 0)::BIGINT AS selections, coalesce(seen, 0)::BIGINT AS experts_seen,
    entropy_bits, topk_share, previous_overlap, experts_complete
FROM _tt_timing AS t
LEFT JOIN _tt_routing USING (run)
ORDER BY run ASC;

-- The one run's `run_summary` as rows. `parameter` is what the caller calls the trace.
CREATE MACRO tt.main._metrics(trace, parameter, passes) AS TABLE
SELECT
    unnest([
        'operation_count', 'duration_ms', 'prompt_tokens', 'prompt_ms', 'token_count', 'mean_token_ms', 'p50_token_ms',
        'p99_token_ms', 'tokens_per_second', 'selections', 'experts_seen', 'entropy_bits', 'topk_share', 'previous_overlap'
    ]) AS metric,
    unnest([*COLUMNS(* EXCLUDE (run, experts_complete))]::DOUBLE[]) AS amount,
    unnest(range(14)) AS place
FROM (FROM tt.main.run_summary(trace, passes := passes) QUALIFY tt.main._is_one_run(row_number() OVER (ORDER BY run ASC), parameter));

-- What changed between two runs: one row for each number in `tt.run_summary`.
-- - metric: its column there.
-- - before, after: its values.
-- - ratio: after divided by before; NULL if before is 0.
-- Example: FROM tt.compare('runs/code', 'runs/story')
CREATE MACRO tt.main.compare(before, after, passes := NULL) AS TABLE
SELECT metric, old.amount AS before, new.amount AS after, new.amount / nullif(old.amount, 0) AS ratio
FROM tt.main._metrics(before, 'before', passes) AS old
FULL JOIN tt.main._metrics(after, 'after', passes) AS new USING (metric, place)
ORDER BY place ASC;

-- The one run's `expert_hotness`. `parameter` is what the caller calls the trace.
CREATE MACRO tt.main._hotness_of_one_run(trace, parameter, passes) AS TABLE
FROM tt.main.expert_hotness(trace, passes := passes)
QUALIFY tt.main._is_one_run(dense_rank() OVER (ORDER BY run ASC), parameter);

-- One row per layer and expert that either of two runs chose.
-- - layer_id, expert_id: the expert.
-- - before_count, after_count: the passes that chose it.
-- - before_share, after_share: of each run's counted passes, so that their lengths may differ.
-- - share_change: after minus before.
-- - experts_complete: false where a count is a lower bound.
-- Example: FROM tt.compare_experts('runs/code', 'runs/story') ORDER BY abs(share_change) DESC LIMIT 10
CREATE MACRO tt.main.compare_experts(before, after, passes := NULL) AS TABLE
SELECT
    layer_id, expert_id,
    coalesce(old.token_count, 0) AS before_count,
    coalesce(new.token_count, 0) AS after_count,
    coalesce(old.token_share, 0) AS before_share,
    coalesce(new.token_share, 0) AS after_share,
    after_share - before_share AS share_change,
    bool_and(coalesce(old.experts_complete, true) AND coalesce(new.experts_complete, true))
        OVER (PARTITION BY layer_id) AS experts_complete
FROM tt.main._hotness_of_one_run(before, 'before', passes) AS old
FULL JOIN tt.main._hotness_of_one_run(after, 'after', passes) AS new USING (layer_id, expert_id)
ORDER BY layer_id ASC, expert_id ASC;
