-- Building blocks

-- Each read of each row of the CTE named `ops`, as `layout/weights.rs` works it out: its `range_id`
-- among the CTE named `map_rows`, its `place` among the op's reads, and `tensor_fitted`, 0 unless it
-- fits the map.
CREATE MACRO tt.main._reads_of(ops, map_rows) AS TABLE
SELECT
    o.* REPLACE (coalesce(experts_complete, operation_type <> 'MUL_MAT_ID') AS experts_complete),
    unnest(_tt_reads(
        weights, operation_type, expert_ids, is_slice,
        src0_name, src0_offset, src0_size, src0_memory, src1_name, src1_offset, src1_size, src1_memory,
        src2_name, src2_offset, src2_size, src2_memory, src3_name, src3_offset, src3_size, src3_memory
    ), recursive := true)
FROM query_table(ops) AS o, (FROM tt.main._weights(map_rows), tt.main._in_any_order());

-- The same for each op of a trace.
CREATE MACRO tt.main._reads(trace, map_rows, passes) AS TABLE
WITH _tt_reading_ops AS (SELECT NULL::BOOLEAN AS is_slice, * FROM tt.main._ops_with('weights', trace, passes))
SELECT
    run, entry_id, pass_id, pass_kind, token_id, timestamp_ns, layer_id, operation_type, experts_complete,
    range_id, bytes_read, tensor_fitted, place
FROM tt.main._reads_of('_tt_reading_ops', map_rows);

-- What a `range_id` stands for: a map row, or somewhere in a split tensor.
CREATE MACRO tt.main._ranges(map_rows) AS TABLE
SELECT row_id AS range_id, base_name, tensor_name, expert_id, shard, offset_start, offset_start + size_bytes AS offset_end
FROM query_table(map_rows)
UNION ALL
SELECT -tensor_id, base_name, base_name, NULL, shard, offset_start, offset_end
FROM tt.main._tensors(map_rows)
WHERE is_split;

-- The pass kinds to count in each run, from the CTE named `tallies`, which has `read_count` by
-- `run, pass_kind, tensor_fitted`. It fails if the map is another model's.
-- Sorting by `run_number` is several times faster than by a long path.
CREATE MACRO tt.main._counted_kinds(tallies, map_rows, passes) AS TABLE
WITH _tt_run_kinds AS (
    SELECT
        run,
        (row_number() OVER (ORDER BY run ASC))::INTEGER AS run_number,
        sum(if(tensor_fitted > 0, read_count, 0)) / sum(read_count) AS share_fitting,
        list_unique(list(nullif(tensor_fitted, 0))) / (SELECT count(DISTINCT base_name) + 0.1 FROM query_table(map_rows))
            AS share_fitted,
        bool_or(t.pass_kind = 'decode') AS has_decode,
        unnest(['warmup', 'prompt', 'decode']) AS pass_kind
    FROM query_table(tallies) AS t
    GROUP BY run
)
SELECT run, run_number, pass_kind
FROM _tt_run_kinds
WHERE CASE
    -- A map of just a few of the model's tensors is fine, if most of those are read.
    WHEN share_fitting >= 0.25 OR share_fitted > 0.5 THEN tt.main._is_counted(passes, pass_kind, has_decode)
    ELSE error(format(
        'the map isn''t that of "{}": hardly any of the trace''s weights match it; '
        || 'pass the model that was traced, or see tt.diagnose(trace, map)', run))
END;

-- Every access of the counted passes, unsorted. `entry_id, place` is their order.
CREATE MACRO tt.main._accesses(trace, map_rows, passes) AS TABLE
WITH _tt_all_reads AS MATERIALIZED (FROM tt.main._reads(trace, map_rows, passes)),
_tt_tallies AS (SELECT run, pass_kind, tensor_fitted, count(*) AS read_count FROM _tt_all_reads GROUP BY ALL)
FROM _tt_all_reads
JOIN tt.main._counted_kinds('_tt_tallies', map_rows, passes) USING (run, pass_kind)
JOIN tt.main._ranges(map_rows) USING (range_id);

-- The accesses of the counted passes, summed by range before anything is joined to them.
CREATE MACRO tt.main._range_totals(trace, map_rows, passes) AS TABLE
WITH _tt_folds AS (FROM tt.main._folded_ops(trace, passes)),
_tt_kind_totals AS MATERIALIZED (
    SELECT
        run, pass_kind, range_id,
        sum(len(pass_ids)) AS access_count,
        _tt_count_distinct(list(pass_ids)) AS token_count,
        sum(bytes_read::HUGEINT * len(pass_ids)) AS bytes_read,
        bool_and(experts_complete) AS experts_complete,
        max(tensor_fitted) AS tensor_id,
        sum(if(tensor_fitted > 0, len(pass_ids), 0)) AS fitting_count
    FROM tt.main._reads_of('_tt_folds', map_rows)
    GROUP BY ALL
),
_tt_tallies AS (
    SELECT run, pass_kind, unnest([tensor_id, 0]) AS tensor_fitted, unnest([fitting_count, access_count - fitting_count]) AS read_count
    FROM _tt_kind_totals
)
SELECT
    run, base_name, range_id, shard, offset_start, offset_end,
    sum(access_count)::BIGINT AS access_count,
    sum(token_count)::BIGINT AS token_count,
    sum(bytes_read)::BIGINT AS bytes_read,
    bool_and(experts_complete) AS experts_complete
FROM _tt_kind_totals
JOIN tt.main._counted_kinds('_tt_tallies', map_rows, passes) USING (run, pass_kind)
JOIN tt.main._ranges(map_rows) USING (range_id)
GROUP BY run, base_name, range_id, shard, offset_start, offset_end;

-- One row per map row that an op reads, from any of its sources; in op order, then source, then
-- rank. Where the trace doesn't say which rows were read, the range is the whole tensor.
-- - run, entry_id, pass_id, token_id, timestamp_ns, layer_id: the op's, as in `read_tensor_trace`.
-- - tensor_name, expert_id, shard, offset_start, offset_end: the map row's.
-- - bytes_read: what the op touches: a slice, some rows, a view's own size, or the whole.
-- - experts_complete: false where the op read more than it logged.
-- Example: FROM tt.weight_accesses('tensor_trace.bin', 'model.gguf') WHERE token_id = 1
CREATE MACRO tt.main.weight_accesses(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map))
SELECT
    run, entry_id, pass_id, token_id, timestamp_ns, layer_id, tensor_name, expert_id, shard,
    offset_start, offset_end, bytes_read, experts_complete
FROM tt.main._accesses(trace, '_tt_map', passes)
ORDER BY run_number ASC, entry_id ASC, place::SMALLINT ASC;
