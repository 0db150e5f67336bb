-- Hotness and heatmaps
-- Needs: base/parameters, inputs/maps, model/reads

-- One row per map row, cold ones too, in the order of the model's file.
-- - run VARCHAR: as in `read_tensor_trace`.
-- - tensor_name VARCHAR, shard INTEGER, offset_start BIGINT, size_bytes BIGINT, layer_id SMALLINT, expert_id SMALLINT: the
--   map row's.
-- - access_count BIGINT: its rows in `tt.weight_accesses`.
-- - token_count BIGINT: the passes that read it.
-- - bytes_read BIGINT: over all accesses.
-- - experts_complete BOOLEAN: false where ops on this tensor read more than they logged, so that the counts are lower
--   bounds.
-- Example: FROM tt.memory_hotness('tensor_trace.bin', 'model.gguf') WHERE access_count = 0
CREATE MACRO tt.main.memory_hotness(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_totals AS MATERIALIZED (FROM tt.main._read_totals(trace, '_tt_map', passes)),
_tt_runs AS (
    SELECT run, list(DISTINCT base_name) FILTER (NOT experts_complete) AS undercounted
    FROM _tt_totals
    GROUP BY run
)
SELECT
    r.run, m.tensor_name, m.shard, m.offset_start, m.size_bytes, m.layer_id, m.expert_id,
    coalesce(t.access_count, 0) AS access_count,
    coalesce(t.token_count, 0) AS token_count,
    coalesce(t.bytes_read, 0) AS bytes_read,
    NOT coalesce(list_contains(r.undercounted, m.base_name), false) AS experts_complete
FROM _tt_runs AS r
CROSS JOIN _tt_map AS m
LEFT JOIN _tt_totals AS t ON t.run = r.run AND t.range_id = m.range_id
WHERE m.is_row
ORDER BY r.run ASC, m.shard ASC, m.offset_start ASC, m.tensor_name ASC;

-- The bins of `heatmap_bins`, unsorted. `parameter` is what the caller calls their width.
CREATE MACRO tt.main._bins(trace, map, width, parameter, passes) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_shards AS MATERIALIZED (
    SELECT shard, max(offset_end) AS shard_end, _tt_amounts([width::VARCHAR], parameter)[1] AS bin_width
    FROM _tt_map
    WHERE tt.main._require(_tt_amounts([width::VARCHAR], parameter)[1] > 0, parameter || ' must be at least 1')
    GROUP BY shard
    QUALIFY CASE
        WHEN sum(shard_end) OVER () / bin_width <= 2000000 THEN true
        ELSE error(format('{} := {} gives more bins than the limit of 2,000,000; use at least {}',
            parameter, bin_width, ceil(sum(shard_end) OVER () / 2000000)::BIGINT))
    END
),
_tt_totals AS MATERIALIZED (FROM tt.main._read_totals(trace, '_tt_map', passes)),
_tt_pieces AS (
    SELECT *, unnest(range(offset_start // bin_width, (offset_end - 1) // bin_width + 1)) AS bin
    FROM _tt_totals
    JOIN _tt_shards USING (shard)
    WHERE offset_end > offset_start
),
_tt_warm_bins AS (
    SELECT
        run, shard, bin,
        sum(access_count)::BIGINT AS access_count,
        sum(bytes_read::DOUBLE * (least(offset_end, (bin + 1) * bin_width) - greatest(offset_start, bin * bin_width))
            / (offset_end - offset_start)) AS bytes_read
    FROM _tt_pieces
    GROUP BY ALL
),
_tt_all_bins AS (
    SELECT *, unnest(range((shard_end - 1) // bin_width + 1)) AS bin
    FROM (SELECT run, bool_and(experts_complete) AS experts_complete FROM _tt_totals GROUP BY run), _tt_shards
)
SELECT
    run, shard, bin,
    bin * bin_width AS offset_start,
    least((bin + 1) * bin_width, shard_end) AS offset_end,
    coalesce(w.access_count, 0) AS access_count,
    coalesce(w.bytes_read, 0) AS bytes_read,
    experts_complete
FROM _tt_all_bins
LEFT JOIN _tt_warm_bins AS w USING (run, shard, bin);

-- One row per bin from offset 0 to the last tensor's end, cold ones too.
-- - run VARCHAR, shard INTEGER, bin BIGINT: the bin, from 0 in each shard.
-- - offset_start BIGINT, offset_end BIGINT: its range; a shard's last bin ends with its last tensor.
-- - access_count BIGINT: the accesses that overlap it.
-- - bytes_read DOUBLE: each access spread evenly over its range, so that the bins add up to the accesses.
-- - experts_complete BOOLEAN: false where the run's counts are lower bounds.
-- Example: FROM tt.heatmap_bins('tensor_trace.bin', 'model.gguf', bin_bytes := 16777216)
CREATE MACRO tt.main.heatmap_bins(trace, map, bin_bytes := 1048576, passes := NULL) AS TABLE
FROM tt.main._bins(trace, map, bin_bytes, 'bin_bytes', passes)
ORDER BY run ASC, shard ASC, bin ASC;

-- One row per region of the model's file, the one with the most bytes read first.
-- - run VARCHAR, shard INTEGER, region BIGINT: the region, from 0 in each shard.
-- - offset_start BIGINT, offset_end BIGINT, access_count BIGINT, bytes_read DOUBLE: as in `tt.heatmap_bins`.
-- - share DOUBLE: of all bytes read.
-- - cumulative_share DOUBLE: of this region and the hotter ones.
-- - experts_complete BOOLEAN: false where the run's counts are lower bounds.
-- Example: FROM tt.hot_regions('tensor_trace.bin', 'model.gguf') LIMIT 10
CREATE MACRO tt.main.hot_regions(trace, map, region_bytes := 104857600, passes := NULL) AS TABLE
SELECT
    run, shard, bin AS region, offset_start, offset_end, access_count, bytes_read,
    bytes_read / nullif(sum(bytes_read) OVER whole_run, 0) AS share,
    sum(bytes_read) OVER hotter / nullif(sum(bytes_read) OVER whole_run, 0) AS cumulative_share,
    experts_complete
FROM tt.main._bins(trace, map, region_bytes, 'region_bytes', passes)
WINDOW
    whole_run AS (PARTITION BY run),
    hotter AS (PARTITION BY run ORDER BY round(bytes_read) DESC, shard ASC, bin ASC ROWS UNBOUNDED PRECEDING)
ORDER BY run ASC, round(bytes_read) DESC, shard ASC, bin ASC;
