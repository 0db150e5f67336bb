-- Timing
-- Needs: base/parameters, inputs/ops


-- One row per pass and layer, of every kind by default.
-- - run VARCHAR, pass_id INTEGER, pass_kind VARCHAR, token_id INTEGER, layer_id SMALLINT: as in `read_tensor_trace`.
-- - start_ns BIGINT, end_ns BIGINT: on the trace's clock, from its first op's start to its last op's known end.
-- - duration_ms DOUBLE: from start to end.
-- - operation_count BIGINT: its ops.
-- Example: FROM tt.layer_timeline('tensor_trace.bin') WHERE token_id = 1
CREATE MACRO tt.main.layer_timeline(trace, passes := NULL) AS TABLE
SELECT
    run, pass_id, pass_kind, token_id, layer_id, start_ns, end_ns,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    operation_count
FROM tt.main._spans_of_ops(trace, passes)
WHERE layer_id IS NOT NULL AND tt.main._is_shown(passes, pass_kind)
ORDER BY run ASC, pass_id ASC, layer_id ASC;

-- One row per pass kind and op type, of every kind by default, the slowest first.
-- - run VARCHAR, pass_kind VARCHAR, operation_type VARCHAR: as in `read_tensor_trace`.
-- - operation_count BIGINT: its ops, with or without a known duration.
-- - total_ms DOUBLE: their known durations.
-- - time_share DOUBLE: of all time in passes of that kind.
-- - mean_ns DOUBLE, p50_ns DOUBLE, p90_ns DOUBLE, p99_ns DOUBLE, max_ns BIGINT: of one op's duration; percentiles are
--   interpolated.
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
    FROM tt.main._ops(trace, passes, ['run', 'pass_kind', 'operation_type', 'duration_ns'])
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
