-- Pictures
-- Needs: base/parameters, inputs/maps, inputs/ops, inputs/setups, model/routing, model/reads, analyses/hotness,
--   analyses/reuse, analyses/caches, analyses/comparisons, analyses/diagnose, analyses/health,
--   analyses/summary

-- What the report shows of a whole run; also for a baseline.
CREATE MACRO tt.main._report_totals(trace, map, ranges, passes) AS TABLE
SELECT
    (SELECT _tt_pack(list([layer_id, expert_id, token_count]::BIGINT[] ORDER BY layer_id ASC, expert_id ASC))
        FROM tt.main.expert_hotness(trace, passes := passes) WHERE layer_id IS NOT NULL) AS experts,
    (SELECT list(struct_pack(layer_id, token_count, selections) ORDER BY layer_id ASC)
        FROM tt.main.routing_summary(trace, passes := passes) WHERE layer_id IS NOT NULL) AS layers,
    (SELECT _tt_pack(list([range_id, access_count, token_count, bytes_read] ORDER BY range_id ASC))
        FROM tt.main._read_totals({'trace': if(map IS NULL, NULL, trace), may_be_null: true}, ranges, passes)) AS heat;

-- The same with the findings and timing of the run to compare with.
CREATE MACRO tt.main._report_baseline(baseline, map, ranges, passes) AS TABLE
WITH _tt_found AS MATERIALIZED (FROM tt.main._findings({'baseline': baseline}, ranges, map IS NOT NULL))
SELECT
    *,
    (SELECT min(run) FROM _tt_found HAVING tt.main._is_one_run(count(DISTINCT run), 'baseline')) AS run,
    (SELECT list(struct_pack(severity, code, message) ORDER BY code ASC) FROM _tt_found WHERE severity <> 'note') AS findings,
    (SELECT any_value(t) FROM tt.main._timing({'baseline': baseline, forms: ['ops', 'routing']}, NULL) AS t) AS timing
FROM tt.main._report_totals(baseline, map, ranges, passes);

-- The ops of the CTE named `ops` as columns. Every pass repeats the same few hundred, so each is stored as
-- the number of its shape.
CREATE MACRO tt.main._report_ops(ops, map, ranges) AS TABLE
WITH _tt_shaped AS MATERIALIZED (
    SELECT entry_id, pass_id, timestamp_ns, duration_ns, struct_pack(
        layer_id, operation_type, dst_name, sources := concat_ws(', ', src0_name, src1_name, src2_name, src3_name),
        tensor := normalize_tensor_name(CASE 'DISK' WHEN src0_memory THEN src0_name WHEN src1_memory THEN src1_name ELSE dst_name END),
        has_experts := expert_ids IS NOT NULL
    ) AS op_shape
    FROM query_table(ops)
),
_tt_shapes AS MATERIALIZED (SELECT op_shape, row_number() OVER (ORDER BY op_shape ASC) - 1 AS shape_id FROM _tt_shaped GROUP BY op_shape),
_tt_op_columns AS (
    SELECT
        entry_id, shape_id, duration_ns,
        entry_id - lag(entry_id, 1, 0) OVER in_order AS entry_step,
        pass_id - lag(pass_id, 1, 0) OVER in_order AS pass_step,
        coalesce(timestamp_ns - lag(timestamp_ns + coalesce(duration_ns, 0)) OVER in_order, 0) AS idle_ns
    FROM _tt_shaped
    JOIN _tt_shapes USING (op_shape)
    WINDOW in_order AS (ORDER BY entry_id ASC)
),
_tt_read_columns AS (
    SELECT entry_id, place, range_id, bytes_read, entry_id - lag(entry_id, 1, 0) OVER (ORDER BY entry_id ASC, place ASC) AS entry_step
    FROM tt.main._reads({'trace': if(map IS NULL, NULL, ops), may_be_null: true}, ranges, tt.main._kinds(NULL))
)
SELECT
    (SELECT list(op_shape ORDER BY shape_id ASC) FROM _tt_shapes) AS shapes,
    (SELECT _tt_pack(list([entry_step, pass_step, shape_id, idle_ns, duration_ns] ORDER BY entry_id ASC)) FROM _tt_op_columns) AS columns,
    (SELECT _tt_pack(list([entry_step, range_id, bytes_read] ORDER BY entry_id ASC, place ASC)) FROM _tt_read_columns) AS reads;

-- What can be stepped through: a trace's first passes, or else the first counted tokens. Those of a recording,
-- whose passes have times, feed only the caches unless `is_asked_for`.
CREATE MACRO tt.main._report_detail(trace, map, ranges, passes, detail, is_asked_for) AS TABLE
WITH _tt_first_passes AS (
    SELECT DISTINCT pass_id FROM tt.main._ops({'trace': trace, forms: ['ops']}, NULL, ['pass_id']) ORDER BY pass_id ASC LIMIT detail
),
_tt_early_ops AS MATERIALIZED (
    FROM tt.main._ops({'trace': trace, forms: ['ops']}, NULL, [
        'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'token_id', 'layer_id', 'pass_id', 'pass_kind', 'pass_tokens',
        'operation_type', 'dst_name', 'sources', 'expert_ids', 'num_experts', 'experts_complete'
    ], optional := ['sequence_id'])
    SEMI JOIN _tt_first_passes USING (pass_id)
),
_tt_early_tokens AS MATERIALIZED (
    SELECT *, is_asked_for OR pass_ns IS NULL AS is_shown
    FROM tt.main._decisions({'trace': trace, forms: ['routing']}, passes, spread := [detail, 1])
    WHERE token_number <= detail AND CASE WHEN is_asked_for AND summed_tokens IS NOT NULL THEN tt.main._needs_text(run) ELSE summed_tokens IS NULL END
),
_tt_early_routing AS MATERIALIZED (
    SELECT pass_id AS step_id, run, pass_id, pass_kind, token_id, sequence_id, layer_id, expert_ids, experts_complete, true AS is_shown
    FROM tt.main._routing('_tt_early_ops', tt.main._kinds(NULL))
    WHERE is_choice AND layer_id IS NOT NULL
    UNION ALL
    SELECT token_number, run, pass_id, pass_kind, token_id, sequence_id, layer_id, expert_ids, experts_complete, is_shown FROM _tt_early_tokens
),
_tt_steps AS (
    SELECT pass_id AS step_id, pass_kind, token_id, tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER ()) AS is_counted, true AS is_shown
    FROM (SELECT pass_id, max(pass_kind) AS pass_kind, min(token_id) AS token_id FROM _tt_early_ops GROUP BY pass_id)
    UNION ALL
    SELECT DISTINCT token_number, pass_kind, token_id, true, is_shown FROM _tt_early_tokens
)
SELECT
    *,
    (SELECT list(struct_pack(step_id, pass_kind, token_id, is_counted) ORDER BY step_id ASC) FROM _tt_steps WHERE is_shown) AS steps,
    (SELECT count(*) FROM _tt_steps WHERE is_counted) AS replayed,
    (SELECT _tt_pack(list([step_id, layer_id, expert_id]::BIGINT[] ORDER BY step_id ASC, layer_id ASC, expert_id ASC))
        FROM (SELECT step_id, layer_id, unnest(expert_ids) AS expert_id FROM _tt_early_routing WHERE is_shown)) AS choices,
    (SELECT list(struct_pack(policy, slots, hit_rate) ORDER BY policy ASC, slots ASC)
        FROM tt.main.cache_simulation('_tt_early_routing', passes := passes, unit := 'expert', hold := true)) AS caches
FROM tt.main._report_ops('_tt_early_ops', map, ranges);

-- `report`, once the map and the setup are known.
CREATE MACRO tt.main._report(trace, map, baseline, passes, disk_speed, resident_speed, detail, recorded) AS TABLE
WITH _tt_report_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true}))
SELECT _tt_draw('report', struct_pack(
    arguments := {"trace": _tt_literal(trace), "map": _tt_literal(map), "baseline": _tt_literal(baseline), "passes": _tt_literal(passes)},
    overview := (
        SELECT any_value(o) FROM tt.main._overview(trace, map, '_tt_report_map', disk_speed, resident_speed, passes, recorded) AS o
        HAVING tt.main._is_one_run(count(*), 'trace')),
    run := (SELECT totals FROM tt.main._report_totals(trace, map, '_tt_report_map', passes) AS totals),
    before := (SELECT any_value(totals) FROM tt.main._if_given(baseline, format(
        -- What this calls takes the baseline for its trace, and so looks for a table under that name.
        '(WITH _tt_given_trace AS (FROM _tt_given_baseline) FROM tt.main._report_baseline({}, {}, ''_tt_report_map'', {}))',
        _tt_literal(baseline), _tt_literal(map), _tt_literal(passes))) AS totals),
    early := (SELECT d FROM tt.main._report_detail(trace, map, '_tt_report_map', passes, coalesce(detail, 300), detail IS NOT NULL) AS d),
    tensors := (SELECT list(struct_pack(tensor_id, base_name, layer_id) ORDER BY tensor_id ASC) FROM _tt_report_map WHERE range_id = tensor_id),
    ranges := (
        SELECT _tt_pack(list([range_id, tensor_id, is_row::BIGINT, expert_id, shard, offset_start, size_bytes] ORDER BY shard ASC, offset_start ASC, range_id ASC))
        FROM _tt_report_map),
    health := (
        SELECT list(h ORDER BY layer_id ASC)
        -- A table of ops has no statistics.
        FROM tt.main.layer_health({
            'trace': if(prefix(_tt_source(trace, {form: 'ops'}), 'FROM read_tensor_trace'), trace, NULL), may_be_null: true
        }, passes := passes) AS h)
)) AS picture;

-- One HTML page that needs no network. It opens with `tt.summary` and a curve of speed against RAM, and
-- goes on with what the input can fill: the file's heatmap, the experts, the ops, a flame graph, the layers and
-- caches. It takes one run of any input; `baseline` is another, of the same model, to compare with.
-- Totals cover the whole run. The first `detail` passes or tokens can be stepped through: by default none of a recording,
-- whose page then holds only sums, and 300 of any other input. The other parameters are as in `tt.summary`.
-- - picture BLOB: the page's bytes.
-- Example: COPY (FROM tt.report('runs/story', 'model.gguf', baseline := 'runs/code')) TO 'report.html' (FORMAT blob)
CREATE MACRO tt.main.report(
    trace, map := NULL, baseline := NULL, passes := NULL, disk_speed := NULL, resident_speed := NULL, detail := NULL,
    context := NULL, kv_type := NULL, read_ahead := NULL
) AS TABLE
FROM query(format('FROM tt.main._report({}, {}, {}, {}, {}, {}, {}, {})',
    _tt_literal(trace), tt.main._map_for(trace, map), _tt_literal(baseline), _tt_literal(passes),
    _tt_literal(disk_speed::VARCHAR), _tt_literal(resident_speed::VARCHAR),
    CASE WHEN detail IS NULL OR TRY_CAST(detail AS INTEGER) > 0 THEN _tt_literal(TRY_CAST(detail AS INTEGER)) ELSE error('detail must be a number of tokens, from 1') END,
    tt.main._setup_sql(_tt_setup(trace)[1], context, kv_type, read_ahead, NULL)))
WHERE tt.main._require(_tt_about(trace)[1].form IS NULL OR tt.main._is_one_run(len(_tt_about(trace)), 'trace'), '');
