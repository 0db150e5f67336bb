-- The adapter for ops: their passes and routing
-- Needs: nothing

-- These columns of a trace's ops. `sources` stands for each source's name, offset, size and memory.
CREATE MACRO tt.main._ops(trace, passes, required, optional := []::VARCHAR[]) AS TABLE
FROM query(_tt_source(trace, {form: 'ops', 'passes': passes, 'required': required, 'optional': optional}));

-- The error for a run that has an op twice.
CREATE MACRO tt.main._twins(name) AS
error(format('"{}" has ops more than once, as when two runs are given one name; use tt.pool to make one run of many', name));

-- The ops of each pass and layer as one span. Ops outside the layers have one with a NULL layer.
CREATE MACRO tt.main._spans_of_ops(trace, passes) AS TABLE
SELECT
    run, pass_id, layer_id,
    -- The same throughout a pass, and cheaper so than as keys.
    any_value(pass_kind) AS pass_kind, any_value(token_id) AS token_id, any_value(pass_tokens) AS pass_tokens,
    min(timestamp_ns) AS start_ns,
    max(timestamp_ns + coalesce(duration_ns, 0)) AS end_ns,
    count(*) AS operation_count,
    min(entry_id) AS first_entry
FROM tt.main._ops(trace, passes, ['run', 'pass_id', 'pass_kind', 'token_id', 'pass_tokens', 'layer_id', 'timestamp_ns', 'duration_ns'], optional := ['entry_id'])
GROUP BY run, pass_id, layer_id
HAVING CASE WHEN count(*) > max(entry_id) - min(entry_id) + 1 THEN tt.main._twins(run) ELSE true END;

-- The rows of `_gathered`. A pass counts whichever of its ops a filter has left.
CREATE MACRO tt.main._gathered_ops(trace, passes) AS TABLE
WITH _tt_gathered_passes AS (
    SELECT
        run, pass_id, pass_kind,
        any_value(sequence_id) AS sequence_id, any_value(pass_tokens) AS pass_tokens,
        list(struct_pack(
            entry_id, token_id, layer_id, is_product := operation_type = 'MUL_MAT_ID', src2_size, expert_ids, experts_complete,
            src0_name, token_text, is_ranked
        )) FILTER (expert_ids IS NOT NULL) AS ops
    FROM query(_tt_source(trace, {
        form: 'ops',
        'passes': passes,
        required: ['run', 'pass_id', 'pass_kind', 'layer_id', 'operation_type', 'expert_ids', 'experts_complete'],
        optional: ['entry_id', 'token_id', 'pass_tokens', 'sequence_id', 'token_text', 'src0_name', 'src2_size', 'is_ranked'],
        fast_reader: 'read_tensor_trace({}, _needs := ''experts'')'
    }))
    GROUP BY ALL
)
SELECT run, list(p) AS op_passes FROM _tt_gathered_passes AS p GROUP BY run;
