-- The adapter for ops: their reads
-- Needs: base/parameters, inputs/ops

-- Each op of the CTE named `ops` with each of its reads from the CTE named `ranges`, as
-- `model/reads` works them out.
CREATE MACRO tt.main._source_reads(ops, ranges) AS TABLE
SELECT o.*, unnest(_tt_reads(packed_map, operation_type, expert_ids, is_slice, experts_complete, num_experts, pass_tokens, *COLUMNS('^src')), recursive := true)
FROM query_table(ops) AS o, (FROM (SELECT max(packed_map) AS packed_map FROM query_table(ranges)), tt.main._in_any_order());

-- The same for the counted passes, where a row may stand for `op_count` ops. It fails if the map is
-- another model's. A file must have every weight, but a table may have been filtered on purpose.
CREATE MACRO tt.main._counted_reads(ops, ranges, passes) AS TABLE
WITH _tt_all_reads AS MATERIALIZED (
    SELECT
        COLUMNS(lambda name: NOT regexp_matches(name, '^(src|expert|num_experts|is_|lacks_|offset_differs|tensor_id|_tt_)')),
        is_complete AS experts_complete,
        tensor_id IS NOT NULL AND NOT size_differs AS fits,
        -- Only a table can have an op twice.
        if(place = 0 AND _tt_origin IS NOT NULL, entry_id % 2147483647, NULL)::INTEGER AS checked_entry
    FROM tt.main._source_reads(ops, ranges)
),
_tt_runs AS (
    SELECT
        run,
        -- Sorting by this is several times faster than by a long path.
        (row_number() OVER (ORDER BY run ASC))::INTEGER AS run_number,
        unnest(tt.main._kinds(NULL)) AS pass_kind,
        bool_or(r.pass_kind = 'decode') AS has_decode,
        _tt_count_distinct([list(checked_entry) FILTER (checked_entry IS NOT NULL)]) < count(checked_entry) AS has_twins,
        avg(fits::INTEGER) AS share_fitting,
        bool_or(size_differs) AS has_other_sizes,
        bool_or(missing_from_map) AS has_unmapped
    FROM _tt_all_reads AS r
    GROUP BY run
),
_tt_counted_kinds AS (
    SELECT run, run_number, pass_kind
    FROM _tt_runs
    WHERE CASE
        WHEN has_twins THEN tt.main._twins(run)
        WHEN has_other_sizes OR share_fitting = 0 THEN error(format(
            'the map isn''t that of "{}": {}; pass the model that was traced, or see tt.diagnose(trace, map). To ask what '
            || 'another quantization would cost, pass its map with the routing alone: WITH routed AS (FROM tt.routing(trace)) '
            || 'FROM tt.ram_budget(''routed'', map, budgets)',
            run, if(share_fitting < 0.25, 'hardly any of the trace''s weights match it', 'some weights have another size in it')))
        WHEN has_unmapped AND (SELECT bool_or(is_from_file) FROM query_table(ranges)) THEN error(format(
            'the map lacks weights that "{}" reads, so it is cut short or another model''s; tt.diagnose(trace, map) names them. '
            || 'To ask about just the tensors that it has, pass it as a view or CTE', run))
        ELSE tt.main._is_counted(passes, pass_kind, has_decode)
    END
)
FROM _tt_all_reads
JOIN _tt_counted_kinds USING (run, pass_kind);

-- The rows of `_reads`.
CREATE MACRO tt.main._reads_of_ops(trace, ranges, passes) AS TABLE
WITH _tt_single_ops AS (
    SELECT *, 1 AS op_count, NULL::BOOLEAN AS is_slice
    FROM query(_tt_source(trace, {
        form: 'ops',
        'passes': passes,
        required: [
            'run', 'entry_id', 'pass_id', 'pass_kind', 'token_id', 'timestamp_ns', 'layer_id', 'operation_type',
            'sources', 'expert_ids', 'experts_complete'
        ],
        optional: ['pass_tokens', 'num_experts', '_tt_origin'],
        fast_reader: 'read_tensor_trace({}, _needs := ''weights'')'
    }))
)
SELECT
    run, run_number, pass_id, pass_kind, token_id, layer_id,
    coalesce(pass_tokens, if(pass_kind = 'decode', 1, NULL)) AS pass_tokens,
    entry_id AS turn, place, range_id, bytes_read, experts_complete,
    entry_id, timestamp_ns, operation_type
FROM tt.main._counted_reads('_tt_single_ops', ranges, passes);

-- The rows of `_read_totals`. From a file, ops that read the same come folded into one row.
CREATE MACRO tt.main._read_totals_of_ops(trace, ranges, passes) AS TABLE
WITH _tt_folds AS (
    SELECT * EXCLUDE (pass_id, pass_ids), coalesce(pass_ids, [pass_id]) AS op_passes, coalesce(len(pass_ids), 1) AS op_count
    FROM query(_tt_source(trace, {
        form: 'ops',
        'passes': passes,
        required: ['run', 'pass_id', 'pass_kind', 'operation_type', 'sources', 'expert_ids', 'experts_complete'],
        optional: ['entry_id', 'pass_tokens', 'num_experts', 'pass_ids', 'is_slice', '_tt_origin'],
        fast_reader: '(SELECT *, NULL::BIGINT AS entry_id FROM _tt_folded_ops({}))',
        fast_columns: ['pass_ids', 'is_slice']
    }))
)
SELECT
    run, range_id,
    sum(op_count)::BIGINT AS access_count,
    _tt_count_distinct(list(op_passes)) AS token_count,
    sum(bytes_read::HUGEINT * op_count)::BIGINT AS bytes_read,
    bool_and(experts_complete) AS experts_complete
FROM tt.main._counted_reads('_tt_folds', ranges, passes)
GROUP BY run, range_id;
