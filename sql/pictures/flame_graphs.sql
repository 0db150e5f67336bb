-- Pictures
-- Needs: base/parameters, inputs/maps, inputs/ops, model/reads


-- One row per stack of pass kind, layer, op and tensor, for any flame graph tool, over every kind of
-- pass by default. Several runs become root frames. The parameter `weight` is `'time'` or, with a
-- map, `'bytes'`.
-- - stack VARCHAR: the frames, joined by semicolons. The tensor is the op's weight, or else its result.
-- - weight BIGINT: nanoseconds, or bytes read.
-- Example: COPY (FROM tt.folded_stacks('tensor_trace.bin')) TO 'run.folded' (DELIMITER ' ', HEADER false, QUOTE '')
CREATE MACRO tt.main.folded_stacks(trace, map := NULL, weight := 'time', passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true})),
-- Only one branch is left in the plan.
_tt_leaves AS MATERIALIZED (
    SELECT
        run, pass_kind, layer_id, operation_type,
        CASE 'DISK' WHEN src0_memory THEN src0_name WHEN src1_memory THEN src1_name ELSE dst_name END AS tensor,
        sum(duration_ns) AS amount
    FROM tt.main._ops(trace, passes, [
        'run', 'pass_kind', 'layer_id', 'operation_type', 'dst_name', 'duration_ns', 'src0_name', 'src0_memory', 'src1_name', 'src1_memory'
    ])
    WHERE weight = 'time' AND tt.main._is_shown(passes, pass_kind)
    GROUP BY ALL
    UNION ALL
    SELECT run, pass_kind, layer_id, operation_type, base_name, sum(bytes_read)
    FROM tt.main._reads(trace, '_tt_map', tt.main._kinds(passes))
    WHERE weight = 'bytes'
    GROUP BY ALL
),
_tt_paths AS (
    SELECT
        if((SELECT min(run) <> max(run) FROM _tt_leaves), [run], [])
            || [pass_kind, coalesce(printf('layer_%02d', layer_id), 'no_layer'), operation_type, normalize_tensor_name(tensor)] AS frames,
        amount
    FROM _tt_leaves
    WHERE amount > 0 AND tt.main._require(
        weight = 'time' OR weight = 'bytes' AND map IS NOT NULL, 'weight must be ''time'', or ''bytes'' with a map')
),
_tt_stacks AS (
    -- Each name stays one frame.
    SELECT amount, array_to_string(list_transform(frames, lambda name:
        coalesce(nullif(regexp_replace(replace(name, ';', ':'), '[[:space:][:cntrl:]]', '_', 'g'), ''), 'unnamed')), ';') AS stack
    FROM _tt_paths
)
SELECT stack, sum(amount)::BIGINT AS weight
FROM _tt_stacks
GROUP BY stack
ORDER BY stack ASC;

-- Draws any table, view or CTE with the columns `stack` and `weight`, or a file that
-- `read_perf_stacks` takes, as an SVG with hover, click to zoom, and search.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.render_flamegraph('perf.txt', title := 'CPU')) TO 'cpu.svg' (FORMAT blob)
CREATE MACRO tt.main.render_flamegraph(stacks, title := 'Flame graph', unit := 'samples') AS TABLE
SELECT _tt_draw('flame graph', {'stacks': list(s), 'title': title::VARCHAR, 'unit': unit::VARCHAR}) AS picture
FROM query(_tt_source(stacks, {form: 'stacks', required: ['stack', 'weight']})) AS s
WHERE s.stack IS NOT NULL AND s.weight > 0;

-- `tt.folded_stacks`, drawn.
-- - picture BLOB: the SVG's bytes.
-- Example: COPY (FROM tt.flamegraph('tensor_trace.bin', map := 'model.gguf', weight := 'bytes')) TO 'flame.svg' (FORMAT blob)
CREATE MACRO tt.main.flamegraph(trace, map := NULL, weight := 'time', passes := NULL) AS TABLE
WITH _tt_folded AS (FROM tt.main.folded_stacks(trace, map := map, weight := weight, passes := passes))
FROM tt.main.render_flamegraph(
    '_tt_folded',
    title := if(weight = 'time', 'Time', 'Logged bytes read') || ' by pass kind, layer, op and tensor',
    unit := if(weight = 'time', 'ns', 'bytes'));

-- Chrome trace events for Perfetto's viewer: a process for each run, with tracks of its passes,
-- layers and ops, of every kind by default. Times count from each run's first op. For a long trace,
-- `in_parts := true` takes less memory: it gives the bytes in many rows, which `COPY` joins.
-- - picture BLOB: the JSON's bytes.
-- Example: COPY (FROM tt.perfetto('tensor_trace.bin')) TO 'run.perfetto.json' (FORMAT blob)
CREATE MACRO tt.main.perfetto(trace, passes := NULL, in_parts := false) AS TABLE
WITH _tt_shown_ops AS MATERIALIZED (
    FROM tt.main._ops(trace, passes, [
        'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'pass_id', 'pass_kind', 'token_id', 'pass_tokens', 'layer_id',
        'operation_type', 'dst_name', 'src0_name', 'expert_ids'
    ])
    WHERE tt.main._is_shown(passes, pass_kind)
),
_tt_processes AS MATERIALIZED (
    SELECT run, row_number() OVER (ORDER BY run ASC) AS pid, min(timestamp_ns) AS zero_ns FROM _tt_shown_ops GROUP BY run
),
_tt_layer_spans AS MATERIALIZED (FROM tt.main._spans_of_ops('_tt_shown_ops', NULL)),
_tt_slices AS (
    SELECT run, 1 AS tid, pass_kind || ' ' || token_id AS name, min(start_ns) AS start_ns, max(end_ns) AS end_ns,
        pass_id AS place, '{"pass_id":' || pass_id || '}' AS details
    FROM _tt_layer_spans
    GROUP BY run, pass_id, pass_kind, token_id
    UNION ALL
    SELECT run, 2, 'layer ' || layer_id, start_ns, end_ns, layer_id, '{}' FROM _tt_layer_spans WHERE layer_id IS NOT NULL
    UNION ALL
    SELECT run, 3, operation_type, timestamp_ns, timestamp_ns + coalesce(duration_ns, 0), entry_id,
        _tt_json(struct_pack(entry_id, dst_name, src0_name, expert_ids))
    FROM _tt_shown_ops
),
_tt_events AS (
    SELECT pid, 0 AS start_ns, 0 AS tid, 0 AS place, printf(
        '%s{"ph":"M","name":"process_name","pid":%d,"args":{"name":%s}},%s', if(pid = 1, '', ',' || chr(10)), pid, _tt_json(run),
        array_to_string(list_transform(['passes', 'layers', 'ops'], lambda track, number: printf(
            '{"ph":"M","name":"thread_name","pid":%d,"tid":%d,"args":{"name":"%s"}}', pid, number, track)), ',')) AS event
    FROM _tt_processes
    UNION ALL
    SELECT pid, start_ns, tid, place, printf(',' || chr(10) || '{"ph":"X","name":%s,"pid":%d,"tid":%d,"ts":%.3f,"dur":%.3f,"args":%s}',
        _tt_json(name), pid, tid, (start_ns - zero_ns) / 1e3, (end_ns - start_ns) / 1e3, details)
    FROM _tt_slices
    JOIN _tt_processes USING (run)
    UNION ALL
    SELECT unnest([0, 1e9::BIGINT]), 0, 0, 0, unnest(['{"displayTimeUnit":"ns","traceEvents":[', ']}'])
)
FROM query(format(if(in_parts IS true, 'SELECT encode(event) AS picture FROM _tt_events {}', 'SELECT encode(string_agg(event, '''' {})) AS picture FROM _tt_events'),
    'ORDER BY pid ASC, start_ns ASC, tid ASC, place ASC'));
