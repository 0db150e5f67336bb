-- Building blocks

-- The ops of anything that macros take as a trace, for filtering before another macro.
-- - *: the columns of `read_tensor_trace`, or of the table.
-- Example: FROM tt.ops('runs') WHERE token_id = 1 LIMIT 10
CREATE MACRO tt.main.ops(trace) AS TABLE
FROM tt.main._ops(trace, NULL);

-- The ops of each pass and layer as one span. Ops outside the layers have one with a NULL layer.
CREATE MACRO tt.main._spans(trace, passes) AS TABLE
SELECT
    run, pass_id, layer_id,
    -- The same throughout a pass, and cheaper so than as keys.
    any_value(pass_kind) AS pass_kind, any_value(token_id) AS token_id, any_value(pass_tokens) AS pass_tokens,
    min(timestamp_ns) AS start_ns,
    max(timestamp_ns + coalesce(duration_ns, 0)) AS end_ns,
    count(*) AS operation_count
FROM tt.main._ops(trace, passes)
GROUP BY ALL;

-- One row per forward pass, of every kind by default.
-- - run, pass_id, pass_kind, token_id, pass_tokens: as in `read_tensor_trace`.
-- - start_ms, end_ms: from the run's first op. A pass ends at its last op's known end.
-- - duration_ms: from start to end.
-- - period_ms: to the start of the next pass, so with sampling included; NULL for the last.
-- - operation_count: its ops.
-- - layers_accessed: the distinct layers that they ran in.
-- Example: FROM tt.token_stats('tensor_trace.bin')
CREATE MACRO tt.main.token_stats(trace, passes := NULL) AS TABLE
WITH _tt_passes AS (
    SELECT
        run, pass_id, pass_kind, token_id, pass_tokens,
        min(start_ns) AS start_ns,
        max(end_ns) AS end_ns,
        sum(operation_count)::BIGINT AS operation_count,
        count(layer_id) AS layers_accessed
    FROM tt.main._spans(trace, passes)
    GROUP BY ALL
)
SELECT
    run, pass_id, pass_kind, token_id, pass_tokens,
    (start_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS start_ms,
    (end_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS end_ms,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    (lead(start_ns) OVER (PARTITION BY run ORDER BY pass_id ASC) - start_ns) / 1e6 AS period_ms,
    operation_count,
    layers_accessed
FROM _tt_passes
QUALIFY tt.main._is_shown(passes, pass_kind)
ORDER BY run ASC, pass_id ASC;

-- One row per pass and layer, of every kind by default.
-- - run, pass_id, pass_kind, token_id, layer_id: as in `read_tensor_trace`.
-- - start_ns, end_ns: on the trace's clock, from its first op's start to its last op's known end.
-- - duration_ms: from start to end.
-- - operation_count: its ops.
-- Example: FROM tt.layer_timeline('tensor_trace.bin') WHERE token_id = 1
CREATE MACRO tt.main.layer_timeline(trace, passes := NULL) AS TABLE
SELECT
    run, pass_id, pass_kind, token_id, layer_id, start_ns, end_ns,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    operation_count
FROM tt.main._spans(trace, passes)
WHERE layer_id IS NOT NULL AND tt.main._is_shown(passes, pass_kind)
ORDER BY run ASC, pass_id ASC, layer_id ASC;

-- One row per pass kind and op type, of every kind by default, the slowest first.
-- - run, pass_kind, operation_type: as in `read_tensor_trace`.
-- - operation_count: its ops, with or without a known duration.
-- - total_ms: their known durations.
-- - time_share: of all time in passes of that kind.
-- - mean_ns, p50_ns, p90_ns, p99_ns, max_ns: of one op's duration; percentiles are interpolated.
-- Example: FROM tt.op_stats('tensor_trace.bin', passes := ['decode'])
CREATE MACRO tt.main.op_stats(trace, passes := NULL) AS TABLE
WITH _tt_types AS MATERIALIZED (
    SELECT
        run, pass_kind, operation_type,
        count(*) AS operation_count,
        sum(duration_ns) AS total_ns,
        avg(duration_ns) AS mean_ns,
        quantile_cont(duration_ns, [0.5, 0.9, 0.99]) AS percentiles,
        max(duration_ns) AS max_ns
    FROM tt.main._ops(trace, passes)
    WHERE tt.main._is_shown(passes, pass_kind)
    GROUP BY ALL
)
SELECT
    run, pass_kind, operation_type, operation_count,
    total_ns / 1e6 AS total_ms,
    total_ns / nullif(sum(total_ns) OVER (PARTITION BY run, pass_kind), 0) AS time_share,
    mean_ns,
    percentiles[1] AS p50_ns,
    percentiles[2] AS p90_ns,
    percentiles[3] AS p99_ns,
    max_ns
FROM _tt_types
ORDER BY run ASC, pass_kind ASC, total_ms DESC, operation_type ASC;
