-- Pictures
-- Needs: base/parameters, inputs/maps, inputs/ops, model/routing, model/passes, model/reads,
--   analyses/hotness, analyses/caches, analyses/comparisons, analyses/diagnose, analyses/health,
--   pictures/figures, pictures/flame_graphs


-- The columns that the report reads, so that its many macros share one scan.
CREATE MACRO tt.main._report_ops(trace) AS TABLE
FROM tt.main._ops(trace, NULL, [
    'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'token_id', 'layer_id', 'pass_id', 'pass_kind', 'pass_tokens',
    'operation_type', 'dst_name', 'sources', 'expert_ids', 'num_experts', 'experts_complete'
], optional := ['sequence_id']), tt.main._in_any_order();

-- What the report shows of the whole run in the CTE named `ops`; also for a baseline.
CREATE MACRO tt.main._report_totals(ops, ranges, map_rows, parameter, passes) AS TABLE
SELECT
    (SELECT any_value(s) FROM tt.main.run_summary(ops, passes := passes) AS s HAVING tt.main._is_one_run(count(*), parameter)) AS summary,
    (SELECT list(f ORDER BY severity = 'note' ASC, severity ASC, code ASC) FROM tt.main.diagnose(ops, map := map_rows) AS f) AS findings,
    (SELECT list(struct_pack(layer_id, expert_id, token_share) ORDER BY layer_id ASC, expert_id ASC)
        FROM tt.main.expert_hotness(ops, passes := passes) WHERE layer_id IS NOT NULL) AS experts,
    (SELECT list(struct_pack(range_id, access_count, bytes_read) ORDER BY range_id ASC)
        FROM tt.main._read_totals(ops, ranges, passes)) AS heat;

-- One HTML page that needs no network: findings, the file's heatmap, a scrubber over passes, the
-- ops, experts, cache curves, a flame graph, and a section for each layer. It takes one run;
-- `baseline` is another, of the same model, to show beside it.
-- - picture: the page's bytes.
-- Example: COPY (FROM tt.report('runs/story', 'model.gguf', baseline := 'runs/code')) TO 'report.html' (FORMAT blob)
CREATE MACRO tt.main.report(trace, map, baseline := NULL, passes := NULL) AS TABLE
WITH _tt_report_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_map_rows AS (FROM _tt_report_map WHERE is_row),
_tt_run_ops AS MATERIALIZED (FROM tt.main._report_ops(trace)),
_tt_baseline_ops AS MATERIALIZED (FROM tt.main._report_ops({'baseline': baseline, may_be_null: true})),
_tt_report_health AS (
    FROM tt.main.layer_health({
        -- A table of ops has no statistics.
        'trace': if(prefix(_tt_source(trace, {form: 'ops'}), 'FROM read_tensor_trace'), trace, NULL), may_be_null: true
    }, passes := passes)
),
_tt_report_caches AS MATERIALIZED (
    FROM tt.main.cache_simulation('_tt_run_ops', passes := passes)
    UNION
    FROM tt.main.cache_simulation('_tt_baseline_ops', passes := passes)
),
_tt_cache_points AS (SELECT *, struct_pack(series := policy, x := slots, y := hit_rate) AS point FROM _tt_report_caches),
_tt_listed_passes AS (
    SELECT
        pass_id, pass_kind, token_id, duration_ms,
        tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER ()) AS is_counted
    FROM tt.main.token_stats('_tt_run_ops')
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
    FROM tt.main._reads('_tt_run_ops', '_tt_report_map', tt.main._kinds(NULL))
)
SELECT _tt_draw('report', struct_pack(
    arguments := {"trace": _tt_literal(trace), "map": _tt_literal(map), "baseline": _tt_literal(baseline), "passes": _tt_literal(passes)},
    run := (SELECT totals FROM tt.main._report_totals('_tt_run_ops', '_tt_report_map', '_tt_map_rows', 'trace', passes) AS totals),
    -- Planning these takes a quarter of the time, so it is spared without a baseline.
    before := (SELECT totals FROM query(if(baseline IS NULL, 'SELECT NULL AS summary',
        'FROM tt.main._report_totals(''_tt_baseline_ops'', ''_tt_report_map'', ''_tt_map_rows'', ''baseline'', ' || _tt_literal(passes) || ')')) AS totals),
    forward_passes := (SELECT list(p ORDER BY pass_id ASC) FROM _tt_listed_passes AS p),
    ranges := (
        SELECT list(struct_pack(range_id, is_row, tensor_name, expert_id, shard, offset_start, offset_end) ORDER BY shard ASC, offset_start ASC, range_id ASC)
        FROM _tt_report_map),
    shapes := (SELECT list(struct_pack(layer_id, operation_type, dst_name, sources) ORDER BY shape_id ASC) FROM _tt_shapes),
    ops := (SELECT _tt_pack(list([entry_step, pass_step, shape_id, idle_ns, duration_ns] ORDER BY entry_id ASC)) FROM _tt_op_columns),
    reads := (SELECT _tt_pack(list([entry_step, range_id, bytes_read] ORDER BY entry_id ASC, place ASC)) FROM _tt_read_columns),
    selections := (
        SELECT _tt_pack(list([pass_id, layer_id, expert_id]::BIGINT[] ORDER BY pass_id ASC, layer_id ASC, expert_id ASC))
        FROM (SELECT *, unnest(expert_ids) AS expert_id FROM tt.main._routing('_tt_run_ops', tt.main._kinds(NULL)) WHERE is_choice)),
    health := (SELECT list(h ORDER BY layer_id ASC) FROM _tt_report_health AS h),
    caches := (SELECT list(c ORDER BY run ASC, policy ASC, c.slots ASC) FROM _tt_report_caches AS c),
    cache_figure := (SELECT decode(picture) FROM tt.main._figure('cache', '_tt_run_ops', '_tt_cache_points', 'svg', 1000)),
    flame_graph := (SELECT decode(picture) FROM tt.main.flamegraph('_tt_run_ops'))
)) AS picture;
