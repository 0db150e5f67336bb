-- Building blocks

-- One row for each source on disk of each op. `parts` is how many of the tensor's rows or slices
-- the op reads, and NULL for all of it; `slices` says which, where the trace does.
CREATE MACRO tt.main._disk_sources(trace, passes) AS TABLE
WITH _tt_disk_slots AS (
    SELECT mask::INTEGER AS mask, slot::INTEGER AS slot
    FROM range(16) AS masks(mask), range(4) AS slots_of_an_op(slot)
    WHERE mask >> slot & 1 = 1
)
SELECT
    run, entry_id, pass_id, pass_kind, token_id, timestamp_ns, layer_id, slot,
    CASE slot WHEN 0 THEN src0_name WHEN 1 THEN src1_name WHEN 2 THEN src2_name ELSE src3_name END AS logged_name,
    CASE slot WHEN 0 THEN src0_offset WHEN 1 THEN src1_offset WHEN 2 THEN src2_offset ELSE src3_offset END AS logged_offset,
    CASE slot WHEN 0 THEN src0_size WHEN 1 THEN src1_size WHEN 2 THEN src2_size ELSE src3_size END AS logged_size,
    if(slot = 0 AND operation_type = 'MUL_MAT_ID', expert_ids, NULL) AS slices,
    CASE
        WHEN slot = 0 AND operation_type = 'GET_ROWS' THEN src1_size // 4
        WHEN slot = 0 AND operation_type = 'MUL_MAT_ID' THEN if(num_experts > 0, 1, src2_size // 4)
        WHEN slot = 1 AND operation_type = 'ADD_ID' THEN if(num_experts > 0, num_experts, src2_size // 4)
    END AS parts,
    coalesce(experts_complete, operation_type <> 'MUL_MAT_ID') AS experts_complete
FROM tt.main._ops(trace, passes)
-- A join unpivots the four slots several times faster than a list or UNPIVOT does.
JOIN _tt_disk_slots ON mask =
    if(src0_memory = 'DISK', 1, 0) + if(src1_memory = 'DISK', 2, 0)
    + if(src2_memory = 'DISK', 4, 0) + if(src3_memory = 'DISK', 8, 0);

-- Each distinct source in the CTE named `sources`, with its tensor from the CTE named `tensors`:
-- by name, else by offset if the name was cut or the size agrees too. NULLs where there is none.
CREATE MACRO tt.main._matches(sources, tensors) AS TABLE
WITH _tt_distinct_sources AS (
    SELECT *, normalize_tensor_name(logged_name) AS plain_name
    FROM (SELECT DISTINCT run, logged_name, logged_offset, logged_size FROM query_table(sources))
),
_tt_identified AS (
    SELECT
        run, logged_name, logged_offset, logged_size,
        logged_offset = 0 OR logged_name <> plain_name AS is_view,
        coalesce(
            min(by_name.tensor_id),
            min(by_offset.tensor_id) FILTER (prefix(by_offset.base_name, plain_name)),
            min(by_offset.tensor_id) FILTER (by_offset.size_bytes % 4294967296 = logged_size)
        ) AS tensor_id
    FROM _tt_distinct_sources
    LEFT JOIN query_table(tensors) AS by_name ON by_name.base_name = plain_name
    LEFT JOIN query_table(tensors) AS by_offset ON by_offset.offset_start = nullif(logged_offset, 0)
    GROUP BY run, logged_name, logged_offset, logged_size, plain_name
)
SELECT
    *,
    logged_offset = offset_start AS offset_agrees,
    -- Logged sizes wrap at 4 GiB.
    logged_size = size_bytes % 4294967296 AS size_agrees
FROM _tt_identified
LEFT JOIN query_table(tensors) USING (tensor_id);

-- The rows of the CTE named `reads` (sources, with one `slice` each), joined to what they read in
-- the CTE named `map_rows`. `row_id` is NULL where nothing says which of a tensor's slices.
CREATE MACRO tt.main._ranges_read(reads, map_rows) AS TABLE
WITH _tt_tensors AS MATERIALIZED (FROM tt.main._tensors(map_rows)),
_tt_checked AS MATERIALIZED (
    FROM tt.main._matches(reads, '_tt_tensors')
    WINDOW each_run AS (PARTITION BY run)
    -- Models share names, so a name alone shows nothing. A map of a few of the tensors is fine.
    QUALIFY CASE
        WHEN count(*) FILTER (offset_agrees OR size_agrees OR is_view AND tensor_id IS NOT NULL) OVER each_run
            < least(0.1 * count(*) OVER each_run, greatest(0.5 * (SELECT count(*) FROM _tt_tensors), 0.1))
        THEN error(format(
            'the map isn''t that of "{}": hardly any of the trace''s weights match it; '
            || 'pass the model that was traced, or see tt.diagnose(trace, map)', run))
        ELSE tensor_id IS NOT NULL
    END
),
-- A slice goes by its expert. Key -1 is somewhere in the tensor, and -2 each of its slices.
_tt_targets AS (
    SELECT
        tensor_id, unnest([m.expert_id, -2]) AS target, m.row_id, m.tensor_name, m.expert_id, m.shard,
        m.offset_start, m.offset_start + m.size_bytes AS offset_end
    FROM query_table(map_rows) AS m
    JOIN _tt_tensors USING (base_name)
    WHERE m.expert_id IS NOT NULL
    UNION ALL
    SELECT tensor_id, -1, if(is_split, NULL, tensor_id), base_name, NULL, shard, offset_start, offset_end
    FROM _tt_tensors
)
SELECT
    r.*, tensor.base_name, t.row_id, t.tensor_name, t.expert_id, t.shard, t.offset_start, t.offset_end,
    CASE
        WHEN t.target <> -1 THEN t.offset_end - t.offset_start
        WHEN r.parts IS NOT NULL AND tensor.parts > 0 THEN least(r.parts, tensor.parts) * (tensor.size_bytes // tensor.parts)
        WHEN tensor.is_view AND NOT tensor.size_agrees THEN least(r.logged_size, tensor.size_bytes)
        ELSE tensor.size_bytes
    END AS bytes_read
FROM query_table(reads) AS r
JOIN _tt_checked AS tensor USING (run, logged_name, logged_offset, logged_size)
JOIN _tt_targets AS t ON t.tensor_id = tensor.tensor_id AND t.target = CASE
    WHEN tensor.is_split AND r.slice >= 0 THEN r.slice
    WHEN tensor.is_split AND r.parts IS NULL AND (tensor.size_agrees OR NOT tensor.is_view) THEN -2
    ELSE -1
END;

-- Every access of the counted passes, unsorted. `entry_id, slot, rank, expert_id` is their order.
CREATE MACRO tt.main._accesses(trace, map_rows, passes) AS TABLE
WITH _tt_reads AS MATERIALIZED (
    SELECT * EXCLUDE (slices), unnest(slices) AS slice, unnest(range(coalesce(len(slices), 1))) AS rank
    FROM tt.main._disk_sources(trace, passes)
)
FROM tt.main._ranges_read('_tt_reads', map_rows)
JOIN tt.main._counted_passes('_tt_reads', passes) USING (run, pass_id);

-- The accesses of the counted passes, summed by range. Every pass repeats the same few thousand
-- reads, so they are counted before they are matched to the map.
CREATE MACRO tt.main._range_totals(trace, map_rows, passes) AS TABLE
WITH _tt_read_totals AS MATERIALIZED (
    SELECT
        run, pass_kind, logged_name, logged_offset, logged_size, parts, slice, experts_complete,
        list(pass_id) AS pass_ids
    FROM (SELECT *, unnest(coalesce(slices, [NULL])) AS slice FROM tt.main._disk_sources(trace, passes))
    GROUP BY run, pass_kind, logged_name, logged_offset, logged_size, parts, slice, experts_complete
    QUALIFY tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run))
)
SELECT
    run, base_name, row_id, shard, offset_start, offset_end,
    sum(len(pass_ids))::BIGINT AS access_count,
    list_unique(flatten(list(pass_ids)))::BIGINT AS token_count,
    sum(len(pass_ids) * bytes_read)::BIGINT AS bytes_read,
    bool_and(experts_complete) AS experts_complete
FROM tt.main._ranges_read('_tt_read_totals', map_rows)
GROUP BY ALL;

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
ORDER BY run, entry_id, slot, rank, expert_id;
