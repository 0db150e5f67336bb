-- The model of a run
-- Needs: base/parameters, inputs/ops, model/routing

-- The ops of anything that macros take as a trace, for filtering before another macro.
-- - *: the columns of `read_tensor_trace`, or of the table.
-- Example: FROM tt.ops('runs') WHERE token_id = 1 LIMIT 10
CREATE MACRO tt.main.ops(trace) AS TABLE
FROM query(_tt_source(trace, {form: 'ops'}));

-- Whole passes, from the spans of their layers.
CREATE MACRO tt.main._passes_of_ops(trace, passes) AS TABLE
SELECT
    run, pass_id,
    max(pass_kind) AS pass_kind,
    min(token_id) AS token_id,
    max(pass_tokens) AS pass_tokens,
    min(start_ns) AS start_ns,
    max(end_ns) AS end_ns,
    sum(operation_count)::BIGINT AS operation_count,
    min(first_entry) AS first_entry,
    max(pass_tokens) AS prompt_tokens, NULL::BIGINT AS major_faults, NULL::BIGINT AS disk_bytes,
    count(layer_id) AS layers_accessed,
    if(max(pass_kind) = 'decode', max(pass_tokens), 0) AS generated_tokens, NULL::INTEGER AS drafts, NULL::INTEGER AS kept_drafts,
    NULL::INTEGER AS stepped_tokens, NULL::BIGINT AS stepped_ns, NULL::TIMESTAMP AS time_utc
FROM tt.main._spans_of_ops(trace, passes)
GROUP BY run, pass_id;

-- The same for an input that has no ops. Only a recording has times.
CREATE MACRO tt.main._passes_of_routing(trace, passes) AS TABLE
SELECT *, NULL::BIGINT AS operation_count, NULL::BIGINT AS first_entry
FROM tt.main._view(trace, 'passes', tt.main._kinds(NULL));

-- The rows of `token_stats`, of every kind and unsorted, with what else `_timing` needs. `model/views/passes.rs` explains that.
CREATE MACRO tt.main._passes(trace, passes) AS TABLE
WITH _tt_whole_passes AS MATERIALIZED (
    FROM query(_tt_adapt(trace, {ops: 'tt.main._passes_of_ops', routing: 'tt.main._passes_of_routing'}, {'passes': passes}))
)
SELECT
    run, pass_id, pass_kind, token_id, pass_tokens,
    (start_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS start_ms,
    (end_ns - min(start_ns) OVER (PARTITION BY run)) / 1e6 AS end_ms,
    (end_ns - start_ns) / 1e6 AS duration_ms,
    (lead(start_ns) OVER (PARTITION BY run ORDER BY pass_id ASC) - start_ns) / 1e6 AS period_ms,
    operation_count,
    layers_accessed,
    major_faults, disk_bytes, time_utc, generated_tokens, drafts, kept_drafts, first_entry, prompt_tokens, stepped_tokens, stepped_ns
FROM _tt_whole_passes;

-- One row per forward pass, of every kind by default. What an input doesn't measure is NULL:
-- routing has no ops, and no times unless it is a recording. A pass with any token of a prompt is a prompt's, and one is
-- `rejected` only if all its tokens are.
-- - run VARCHAR, pass_id INTEGER, pass_kind VARCHAR, token_id INTEGER, pass_tokens INTEGER: as in `read_tensor_trace`.
-- - start_ms DOUBLE, end_ms DOUBLE: from the run's start. In a trace, a pass ends at its last op's known end.
-- - duration_ms DOUBLE: from start to end.
-- - period_ms DOUBLE: to the start of the next pass, so with sampling included; NULL for the last.
-- - operation_count BIGINT: its ops.
-- - layers_accessed BIGINT: the distinct layers that they ran in.
-- - major_faults BIGINT, disk_bytes BIGINT: in a recording, the page faults that waited for the disk and the bytes read
--   from it, by the whole process while the pass ran.
-- - time_utc TIMESTAMP: its start by the wall clock, in a recording.
-- - generated_tokens INTEGER: those of its tokens that were generated and kept.
-- - drafts INTEGER, kept_drafts INTEGER: the drafts of speculative decoding that it checked, and those that were kept.
-- Example: FROM tt.token_stats('tensor_trace.bin')
CREATE MACRO tt.main.token_stats(trace, passes := NULL) AS TABLE
SELECT * EXCLUDE (first_entry, prompt_tokens, stepped_tokens, stepped_ns)
FROM tt.main._passes(trace, passes)
WHERE tt.main._is_shown(passes, pass_kind)
ORDER BY run ASC, pass_id ASC;
