-- The model of a run
-- Needs: base/parameters, inputs/ops, model/routing

-- The ops of anything that macros take as a trace, for filtering before another macro.
-- - *: the columns of `read_tensor_trace`, or of the table.
-- Example: FROM tt.ops('runs') WHERE token_id = 1 LIMIT 10
CREATE MACRO tt.main.ops(trace) AS TABLE
FROM query(_tt_source(trace, {form: 'ops'}));

-- `_spans_of_ops` for an input that has no ops, and so no times.
CREATE MACRO tt.main._spans_of_routing(trace, passes) AS TABLE
SELECT *, NULL::BIGINT AS start_ns, NULL::BIGINT AS end_ns, NULL::BIGINT AS operation_count, NULL::BIGINT AS first_entry
FROM tt.main._routing(trace, tt.main._kinds(NULL));

-- The rows of `token_stats`, of every kind and unsorted, with each one's `first_entry`.
CREATE MACRO tt.main._passes(trace, passes) AS TABLE
WITH _tt_whole_passes AS (
    SELECT
        run, pass_id,
        -- A batch that mixes kinds is a prompt's.
        max(pass_kind) AS pass_kind,
        min(token_id) AS token_id,
        max(pass_tokens) AS pass_tokens,
        min(start_ns) AS start_ns,
        max(end_ns) AS end_ns,
        sum(operation_count)::BIGINT AS operation_count,
        min(first_entry) AS first_entry,
        _tt_count_distinct([list(layer_id::INTEGER)]) AS layers_accessed
    FROM query(_tt_adapt(trace, {ops: 'tt.main._spans_of_ops', routing: 'tt.main._spans_of_routing'}, {'passes': passes}))
    GROUP BY ALL
)
SELECT
    run, pass_id, pass_kind, token_id, pass_tokens,
    (start_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS start_ms,
    (end_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS end_ms,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    (lead(start_ns) OVER (PARTITION BY run ORDER BY pass_id ASC) - start_ns) / 1e6 AS period_ms,
    operation_count,
    layers_accessed,
    first_entry
FROM _tt_whole_passes;

-- One row per forward pass, of every kind by default. Routing has no times or ops, so there those
-- columns are NULL.
-- - run, pass_id, pass_kind, token_id, pass_tokens: as in `read_tensor_trace`.
-- - start_ms, end_ms: from the run's first op. A pass ends at its last op's known end.
-- - duration_ms: from start to end.
-- - period_ms: to the start of the next pass, so with sampling included; NULL for the last.
-- - operation_count: its ops.
-- - layers_accessed: the distinct layers that they ran in.
-- Example: FROM tt.token_stats('tensor_trace.bin')
CREATE MACRO tt.main.token_stats(trace, passes := NULL) AS TABLE
SELECT * EXCLUDE (first_entry)
FROM tt.main._passes(trace, passes)
WHERE tt.main._is_shown(passes, pass_kind)
ORDER BY run ASC, pass_id ASC;
