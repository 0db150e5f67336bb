-- Pictures
-- Needs: base/parameters, inputs/ops, analyses/hotness, analyses/heatmaps, analyses/reuse,
--   analyses/caches

-- Draws the CTE named `points`, with a panel for each run of `trace`. `render/figures` says what each figure
-- takes as a `point`.
CREATE MACRO tt.main._figure(figure, trace, points, format, width) AS TABLE
SELECT _tt_draw(figure, {
    runs: (SELECT list(run) FROM query(_tt_source(trace, {form: 'ops', lists_runs: true}))),
    panels: list(panel), 'format': format, 'width': width::BIGINT
}) AS picture
FROM (SELECT run, bool_and(experts_complete) AS is_complete, list_sort(list(point), 'ASC') AS rows FROM query_table(points) GROUP BY run) AS panel;

-- The model's file, coloured by how often each byte is read, with its layers marked. Every figure
-- is one BLOB for `COPY ... (FORMAT blob)`, in `'svg'` or `'png'` and 200 to 8192 pixels wide, with
-- a panel for each run.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_heatmap('tensor_trace.bin', 'model.gguf')) TO 'heatmap.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_heatmap(trace, map, format := 'svg', width := 1600, passes := NULL) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(shard, offset_start, size_bytes, layer_id, token_count, bytes_read, tensor_name) AS point
    FROM tt.main.memory_hotness(trace, map, passes := passes)
)
FROM tt.main._figure('heatmap', trace, '_tt_points', format, width);

-- `tt.expert_hotness` as a grid of layer by expert.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_experts('runs', format := 'png')) TO 'experts.png' (FORMAT blob)
CREATE MACRO tt.main.plot_experts(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(layer_id, expert_id, token_count, token_share) AS point
    FROM tt.main.expert_hotness(trace, passes := passes)
    WHERE layer_id IS NOT NULL
)
FROM tt.main._figure('experts', trace, '_tt_points', format, width);

-- The time of each pass, and of each layer in it, for every kind of pass by default.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_timeline('tensor_trace.bin', passes := ['decode'])) TO 'timeline.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_timeline(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
WITH _tt_points AS (
    SELECT run, true AS experts_complete, struct_pack(
        pass_id, pass_kind,
        duration_ms := (max(end_ns) - min(start_ns)) / 1e6,
        layers := list(struct_pack(layer_id, duration_ms := (end_ns - start_ns) / 1e6)) FILTER (layer_id IS NOT NULL)
    ) AS point
    FROM tt.main._spans_of_ops(trace, passes)
    WHERE tt.main._is_shown(passes, pass_kind)
    GROUP BY run, pass_id, pass_kind
)
FROM tt.main._figure('timeline', trace, '_tt_points', format, width);

-- `tt.cache_simulation` as a curve for each policy.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_cache('tensor_trace.bin')) TO 'cache.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_cache(
    trace, format := 'svg', width := 1600, slots := NULL, policies := NULL, scope := 'global', passes := NULL
) AS TABLE
WITH _tt_points AS (
    SELECT
        run || if(scope = 'layer', ', with a cache of each size for every layer', '') AS run, experts_complete,
        struct_pack(series := policy, x := c.slots, y := hit_rate) AS point
    FROM tt.main.cache_simulation(trace, slots := slots, policies := policies, scope := scope, passes := passes) AS c
)
FROM tt.main._figure('cache', trace, '_tt_points', format, width);

-- `tt.reuse_distances` as a cumulative curve.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_reuse('tensor_trace.bin')) TO 'reuse.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_reuse(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(series := '', x := distance, y := cumulative_share) AS point
    FROM tt.main.reuse_distances(trace, passes := passes)
)
FROM tt.main._figure('reuse', trace, '_tt_points', format, width);
