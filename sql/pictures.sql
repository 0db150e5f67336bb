-- Pictures

-- The model's file, coloured by how often each byte is read, with its layers marked. Every figure
-- is one BLOB for `COPY ... (FORMAT blob)`, in `'svg'` or `'png'` and 200 to 8192 pixels wide, with
-- a panel for each run.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_heatmap('tensor_trace.bin', 'model.gguf')) TO 'heatmap.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_heatmap(trace, map, format := 'svg', width := 1600, passes := NULL) AS TABLE
SELECT _tt_figure('heatmap', list(panel), format, width::BIGINT) AS picture
FROM (
    SELECT run, bool_and(experts_complete) AS is_complete,
        list(struct_pack(shard, offset_start, size_bytes, layer_id, token_count, bytes_read, tensor_name)) AS rows
    FROM tt.main.memory_hotness(trace, map, passes := passes)
    GROUP BY run
) AS panel;

-- `tt.expert_hotness` as a grid of layer by expert.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_experts('runs', format := 'png')) TO 'experts.png' (FORMAT blob)
CREATE MACRO tt.main.plot_experts(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
SELECT _tt_figure('experts', list(panel), format, width::BIGINT) AS picture
FROM (
    SELECT run, bool_and(experts_complete) AS is_complete, list(struct_pack(layer_id, expert_id, token_share)) AS rows
    FROM tt.main.expert_hotness(trace, passes := passes)
    WHERE layer_id IS NOT NULL
    GROUP BY run
) AS panel;

-- The time of each pass, and of each layer in it, for every kind of pass by default.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_timeline('tensor_trace.bin', passes := ['decode'])) TO 'timeline.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_timeline(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
WITH _tt_passes AS (
    SELECT
        run, pass_id, pass_kind,
        (max(end_ns) - min(start_ns)) / 1e6 AS duration_ms,
        list(struct_pack(layer_id, duration_ms := (end_ns - start_ns) / 1e6)) FILTER (layer_id IS NOT NULL) AS layers
    FROM tt.main._spans(trace, passes)
    WHERE tt.main._is_shown(passes, pass_kind)
    GROUP BY run, pass_id, pass_kind
)
SELECT _tt_figure('timeline', list(panel), format, width::BIGINT) AS picture
FROM (
    SELECT run, true AS is_complete, list(struct_pack(pass_id, pass_kind, duration_ms, layers) ORDER BY pass_id ASC) AS rows
    FROM _tt_passes
    GROUP BY run
) AS panel;

-- The figure of the CTE named `simulations`, which has the columns of `cache_simulation`.
CREATE MACRO tt.main._cache_figure(simulations, format, width) AS TABLE
SELECT _tt_figure('cache', list(panel), format, width::BIGINT) AS picture
FROM (
    SELECT run, bool_and(experts_complete) AS is_complete, list(struct_pack(series := policy, x := slots, y := hit_rate)) AS rows
    FROM query_table(simulations)
    GROUP BY run
) AS panel;

-- `tt.cache_simulation` as a curve for each policy.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_cache('tensor_trace.bin')) TO 'cache.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_cache(
    trace, format := 'svg', width := 1600, slots := NULL,
    policies := ['lru', 'fifo', 'lfu', 'lfu_aging', 'arc', 'wtinylfu', 'belady'], scope := 'global', passes := NULL
) AS TABLE
WITH _tt_simulated AS (
    SELECT * REPLACE (run || if(scope = 'layer', ', with a cache of each size for every layer', '') AS run)
    FROM tt.main.cache_simulation(trace, slots := slots, policies := policies, scope := scope, passes := passes)
)
FROM tt.main._cache_figure('_tt_simulated', format, width);

-- `tt.reuse_distances` as a cumulative curve.
-- - picture: the file's bytes.
-- Example: COPY (FROM tt.plot_reuse('tensor_trace.bin')) TO 'reuse.svg' (FORMAT blob)
CREATE MACRO tt.main.plot_reuse(trace, format := 'svg', width := 1600, passes := NULL) AS TABLE
SELECT _tt_figure('reuse', list(panel), format, width::BIGINT) AS picture
FROM (
    SELECT run, bool_and(experts_complete) AS is_complete,
        list(struct_pack(series := '', x := distance, y := cumulative_share)) AS rows
    FROM tt.main.reuse_distances(trace, passes := passes)
    GROUP BY run
) AS panel;
