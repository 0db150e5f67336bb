-- Pictures

-- The columns that the report reads, so that its many macros share one scan.
CREATE MACRO tt.main._report_ops(source_sql) AS TABLE
SELECT
    run, entry_id, timestamp_ns, duration_ns, token_id, layer_id, pass_id, pass_kind, pass_tokens, operation_type, dst_name,
    COLUMNS('^src._(name|offset|size|memory)$'), expert_ids, num_experts, experts_complete
FROM query(source_sql), tt.main._in_any_order();

-- What the report shows of the whole run in the CTE named `ops`; also for a baseline.
CREATE MACRO tt.main._report_totals(ops, map_rows, parameter, passes) AS TABLE
SELECT
    (SELECT any_value(s) FROM tt.main.run_summary(ops, passes := passes) AS s HAVING tt.main._is_one_run(count(*), parameter)) AS summary,
    (SELECT list(f ORDER BY severity = 'note' ASC, severity ASC, code ASC) FROM tt.main.diagnose(ops, map := map_rows) AS f) AS findings,
    (SELECT list(struct_pack(layer_id, expert_id, token_share) ORDER BY layer_id ASC, expert_id ASC)
        FROM tt.main.expert_hotness(ops, passes := passes) WHERE layer_id IS NOT NULL) AS experts,
    (SELECT list(struct_pack(range_id, access_count, bytes_read) ORDER BY range_id ASC)
        FROM tt.main._range_totals(ops, map_rows, passes)) AS heat;

-- One HTML page that needs no network: findings, the file's heatmap, a scrubber over passes, the
-- ops, experts, cache curves, a flame graph, and a section for each layer. It takes one run;
-- `baseline` is another, of the same model, to show beside it.
-- - picture: the page's bytes.
-- Example: COPY (FROM tt.report('runs/story', 'model.gguf', baseline := 'runs/code')) TO 'report.html' (FORMAT blob)
CREATE MACRO tt.main.report(trace, map, baseline := NULL, passes := NULL) AS TABLE
WITH _tt_report_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_run_ops AS MATERIALIZED (FROM tt.main._report_ops(_tt_source(trace, 'trace', 'read_tensor_trace'))),
_tt_baseline_ops AS MATERIALIZED (FROM tt.main._report_ops(_tt_optional_source(baseline, 'baseline', 'read_tensor_trace'))),
-- A table of ops has no statistics.
_tt_report_stats AS (FROM query(_tt_optional_source(
    if(tt.main._is_trace_file(trace), trace, NULL), 'trace', 'read_activation_stats'
))),
_tt_report_caches AS MATERIALIZED (
    FROM tt.main.cache_simulation('_tt_run_ops', passes := passes)
    UNION
    FROM tt.main.cache_simulation('_tt_baseline_ops', passes := passes)
),
-- Every pass repeats the same few hundred ops, so each op is stored as the number of its shape.
_tt_shapes AS MATERIALIZED (
    SELECT *, row_number() OVER (ORDER BY layer_id ASC, operation_type ASC, dst_name ASC, sources ASC) - 1 AS shape_id
    FROM (SELECT DISTINCT layer_id, operation_type, dst_name, concat_ws(', ', src0_name, src1_name, src2_name, src3_name) AS sources FROM _tt_run_ops)
),
_tt_op_columns AS (
    SELECT
        entry_id, shape_id, duration_ns,
        entry_id - lag(entry_id, 1, 0) OVER in_order AS entry_step,
        pass_id - lag(pass_id, 1, 0) OVER in_order AS pass_step,
        coalesce(timestamp_ns - lag(timestamp_ns + coalesce(duration_ns, 0)) OVER in_order, 0) AS idle_ns
    FROM _tt_run_ops AS o
    JOIN _tt_shapes AS s ON s.layer_id IS NOT DISTINCT FROM o.layer_id AND s.operation_type = o.operation_type
        AND s.dst_name = o.dst_name AND s.sources = concat_ws(', ', src0_name, src1_name, src2_name, src3_name)
    WINDOW in_order AS (ORDER BY entry_id ASC)
),
_tt_read_columns AS (
    SELECT entry_id, place, range_id, bytes_read, entry_id - lag(entry_id, 1, 0) OVER (ORDER BY entry_id ASC, place ASC) AS entry_step
    FROM tt.main._accesses('_tt_run_ops', '_tt_report_map', tt.main._or_every_kind(NULL))
)
SELECT _tt_report(struct_pack(
    arguments := {"trace": _tt_literal(trace), "map": _tt_literal(map), "baseline": _tt_literal(baseline), "passes": _tt_literal(passes)},
    run := (SELECT totals FROM tt.main._report_totals('_tt_run_ops', '_tt_report_map', 'trace', passes) AS totals),
    before := (SELECT totals FROM tt.main._report_totals('_tt_baseline_ops', '_tt_report_map', 'baseline', passes) AS totals),
    forward_passes := (
        SELECT list(struct_pack(pass_id, pass_kind, token_id, duration_ms, is_counted := c.pass_id IS NOT NULL) ORDER BY pass_id ASC)
        FROM tt.main.token_stats('_tt_run_ops') LEFT JOIN tt.main._counted_passes('_tt_run_ops', passes) AS c USING (pass_id)),
    ranges := (
        SELECT list(struct_pack(range_id, tensor_name, expert_id, shard, offset_start, offset_end) ORDER BY shard ASC, offset_start ASC, range_id ASC)
        FROM tt.main._ranges('_tt_report_map')),
    shapes := (SELECT list(struct_pack(layer_id, operation_type, dst_name, sources) ORDER BY shape_id ASC) FROM _tt_shapes),
    ops := (SELECT _tt_pack(list([entry_step, pass_step, shape_id, idle_ns, duration_ns] ORDER BY entry_id ASC)) FROM _tt_op_columns),
    reads := (SELECT _tt_pack(list([entry_step, range_id, bytes_read] ORDER BY entry_id ASC, place ASC)) FROM _tt_read_columns),
    selections := (
        SELECT _tt_pack(list([pass_id, layer_id, expert_id]::BIGINT[] ORDER BY pass_id ASC, layer_id ASC, expert_id ASC))
        FROM tt.main._selections('_tt_run_ops', tt.main._or_every_kind(NULL))),
    health := (SELECT list(h ORDER BY layer_id ASC) FROM tt.main.layer_health('_tt_report_stats', passes := passes) AS h),
    caches := (SELECT list(c ORDER BY run ASC, policy ASC, c.slots ASC) FROM _tt_report_caches AS c),
    cache_figure := (SELECT decode(picture) FROM tt.main._cache_figure('_tt_report_caches', 'svg', 1000)),
    flame_graph := (SELECT decode(picture) FROM tt.main.flamegraph('_tt_run_ops'))
)) AS picture;
