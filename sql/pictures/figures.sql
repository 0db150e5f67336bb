-- Pictures
-- Needs: base/parameters, inputs/maps, inputs/ops, analyses/hotness, analyses/heatmaps,
--   analyses/reuse, analyses/caches

-- The options that all figures have, as `render/figures/style.rs` takes them.
CREATE MACRO tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text) AS {
    'format': format::VARCHAR, 'width': width::VARCHAR, 'height': height::VARCHAR, 'font_size': font_size::DOUBLE,
    'title': title::VARCHAR, 'x_label': x_label::VARCHAR, 'y_label': y_label::VARCHAR, 'real_text': real_text IS true
};

-- Draws the CTE named `points`, with a panel for each run of `trace`. `render/figures` says what each figure
-- takes as a `point`.
CREATE MACRO tt.main._figure(figure, trace, points, style) AS TABLE
SELECT _tt_draw(figure, {runs: list_transform(_tt_about(trace), lambda about: about.run), panels: list(panel), 'style': style}) AS picture
FROM (SELECT run, bool_and(experts_complete) AS is_complete, list_sort(list(point), 'ASC') AS rows FROM query_table(points) GROUP BY run) AS panel
WHERE tt.main._require(_tt_draw('check', {runs: _tt_about(trace), 'style': style}) IS NOT NULL, '');

-- The model's file, coloured by how often each byte is read, with its layers marked. Every figure is one BLOB for
-- `COPY ... (FORMAT blob)`, in `'svg'`, `'png'` or `'pdf'`, with a panel for each run. `width` and `height` are pixels,
-- or lengths like `'3.3in'` or `'84mm'`, and `font_size` is the smallest text's, in points. `title`, `x_label` and
-- `y_label` replace the usual ones. `real_text` keeps an SVG's text as text, which is otherwise outlines.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.plot_heatmap('tensor_trace.bin', 'model.gguf')) TO 'heatmap.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_heatmap(
    trace, map, format := 'svg', width := 1600, passes := NULL,
    height := NULL, font_size := NULL, title := NULL, x_label := NULL, y_label := NULL, real_text := false
) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(shard, offset_start, size_bytes, layer_id, token_count, bytes_read, tensor_name) AS point
    FROM tt.main.memory_hotness(trace, map, passes := passes)
)
FROM tt.main._figure('heatmap', trace, '_tt_points', tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text));

-- `tt.expert_hotness` as a grid of layer by expert. `scale` is `'share'` of the tokens, or `'even'` to set each
-- expert against an even share, which is the default with over 64 experts. `by_heat` puts each layer's hottest first.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.plot_experts('runs', format := 'png')) TO 'experts.png' (FORMAT blob)
CREATE MACRO tt.main.plot_experts(
    trace, format := 'svg', width := 1600, passes := NULL,
    height := NULL, font_size := NULL, title := NULL, x_label := NULL, y_label := NULL, real_text := false, scale := NULL, by_heat := false
) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(layer_id, expert_id, token_count, token_share) AS point
    FROM tt.main.expert_hotness(trace, passes := passes)
    WHERE layer_id IS NOT NULL
)
FROM tt.main._figure('experts', trace, '_tt_points', struct_insert(
    tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text),
    "scale" := scale::VARCHAR, "by_heat" := by_heat IS true));

-- The time of each pass, and of each layer in it, for every kind of pass by default.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.plot_timeline('tensor_trace.bin', passes := ['decode'])) TO 'timeline.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_timeline(
    trace, format := 'svg', width := 1600, passes := NULL,
    height := NULL, font_size := NULL, title := NULL, x_label := NULL, y_label := NULL, real_text := false
) AS TABLE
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
FROM tt.main._figure('timeline', trace, '_tt_points', tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text));

-- `tt.cache_simulation` as a curve for each policy. With a `map`, sizes are in bytes, at the mean size of a slice
-- or expert. `overlaid` draws the runs as one mean, in a band from the lowest to the highest.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.plot_cache('tensor_trace.bin')) TO 'cache.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_cache(
    trace, format := 'svg', width := 1600, slots := NULL, policies := NULL, scope := 'global', passes := NULL,
    height := NULL, font_size := NULL, title := NULL, x_label := NULL, y_label := NULL, real_text := false, overlaid := false,
    unit := 'slice', hold := false, map := NULL
) AS TABLE
WITH _tt_slot AS (
    SELECT if(map IS NULL, 1, coalesce(
        sum(size_bytes) / nullif(if(unit = 'expert', count(DISTINCT (layer_id, expert_id)), count(*)), 0),
        error('the map has no slices of experts; pass the model''s GGUF'))) AS slot_size
    FROM tt.main._map({'map': map, may_be_null: true})
    WHERE part = 'experts' AND expert_id IS NOT NULL
),
_tt_points AS (
    SELECT run, experts_complete, struct_pack(series := policy, x := c.slots * slot_size, y := hit_rate) AS point
    FROM tt.main.cache_simulation(trace, slots := slots, policies := policies, scope := scope, passes := passes, unit := unit, hold := hold) AS c, _tt_slot
)
FROM tt.main._figure('cache', trace, '_tt_points', struct_insert(
    tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text),
    overlays := overlaid IS true, counts := if(map IS NULL, unit::VARCHAR, 'byte'), is_by_layer := (scope = 'layer') IS true));

-- `tt.reuse_distances` as a cumulative curve. `overlaid` is as in `tt.plot_cache`.
-- - picture BLOB: the file's bytes.
-- Example: COPY (FROM tt.plot_reuse('tensor_trace.bin')) TO 'reuse.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_reuse(
    trace, format := 'svg', width := 1600, passes := NULL,
    height := NULL, font_size := NULL, title := NULL, x_label := NULL, y_label := NULL, real_text := false, overlaid := false
) AS TABLE
WITH _tt_points AS (
    SELECT *, struct_pack(series := '', x := distance, y := cumulative_share) AS point
    FROM tt.main.reuse_distances(trace, passes := passes)
)
FROM tt.main._figure('reuse', trace, '_tt_points', struct_insert(
    tt.main._style(format, width, height, font_size, title, x_label, y_label, real_text),
    overlays := overlaid IS true));
