-- Disk
-- Needs: base/parameters, inputs/maps, model/reads


-- Each access with `seek_bytes`, unsorted.
CREATE MACRO tt.main._seeks(trace, ranges, passes) AS TABLE
SELECT *, offset_start - lag(offset_end) OVER (PARTITION BY run_number, pass_id, shard ORDER BY turn ASC, place ASC) AS seek_bytes
FROM tt.main._reads(trace, ranges, passes);

-- One row per access, with the jump in the model's file that leads to it.
-- - run VARCHAR, entry_id BIGINT, pass_id INTEGER, token_id INTEGER, layer_id SMALLINT, tensor_name VARCHAR,
--   expert_id SMALLINT, shard INTEGER, offset_start BIGINT, offset_end BIGINT, bytes_read BIGINT: as in `tt.weight_accesses`.
-- - seek_bytes BIGINT: its start minus the end of the access before it in the same pass and shard; NULL for the first,
--   and negative for a jump back.
-- - experts_complete BOOLEAN: false where the op read more than it logged.
-- Example: FROM tt.seek_distances('tensor_trace.bin', 'model.gguf') WHERE token_id = 1
CREATE MACRO tt.main.seek_distances(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map))
SELECT
    run, entry_id, pass_id, token_id, layer_id, tensor_name, expert_id, shard, offset_start, offset_end,
    bytes_read, seek_bytes, experts_complete
FROM tt.main._seeks(trace, '_tt_map', passes)
ORDER BY run_number ASC, turn ASC, place ASC;

-- Sequential or random? Four rows a run, over all accesses but each pass's first in a shard.
-- - run VARCHAR, jump VARCHAR: `contiguous` (only alignment padding lies between), `short` (forward by at most
--   `short_bytes`), `long` or `backward`.
-- - access_count BIGINT, access_share DOUBLE: the accesses that follow such a jump.
-- - bytes_read BIGINT, byte_share DOUBLE: what they read.
-- - mean_seek_bytes DOUBLE: the mean jump; NULL if there is none.
-- - experts_complete BOOLEAN: false where some accesses weren't logged.
-- Example: FROM tt.seek_summary('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.seek_summary(trace, map, short_bytes := 1048576, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_padding AS (
    -- A gap is padding if it ends at a multiple of a power of two that is larger than it.
    SELECT shard, offset_start, offset_start - lag(max(offset_end)) OVER in_order AS padding
    FROM _tt_map
    WHERE is_row AND tt.main._require(_tt_amounts([short_bytes::VARCHAR], 'short_bytes')[1] >= 0, '')
    GROUP BY shard, offset_start
    WINDOW in_order AS (PARTITION BY shard ORDER BY offset_start ASC)
    QUALIFY padding > 0 AND padding < least(offset_start & -offset_start, 65536)
),
_tt_jumps AS MATERIALIZED (
    SELECT
        run,
        CASE
            WHEN seek_bytes < 0 THEN 4
            WHEN seek_bytes <= coalesce(padding, 0) THEN 1
            WHEN seek_bytes <= _tt_amounts([short_bytes::VARCHAR], 'short_bytes')[1] THEN 2
            ELSE 3
        END AS kind,
        count(*) AS accesses, sum(bytes_read) AS bytes, avg(seek_bytes) AS mean_seek_bytes, bool_and(experts_complete) AS is_complete
    FROM tt.main._seeks(trace, '_tt_map', passes)
    LEFT JOIN _tt_padding USING (shard, offset_start)
    WHERE seek_bytes IS NOT NULL
    GROUP BY ALL
),
_tt_kinds AS (
    SELECT run, unnest([1, 2, 3, 4]) AS kind, sum(accesses) AS all_accesses, sum(bytes) AS all_bytes, bool_and(is_complete) AS experts_complete
    FROM _tt_jumps
    GROUP BY run
)
SELECT
    run, ['contiguous', 'short', 'long', 'backward'][kind] AS jump,
    coalesce(accesses, 0) AS access_count,
    access_count / all_accesses AS access_share,
    coalesce(bytes, 0)::BIGINT AS bytes_read,
    bytes_read / nullif(all_bytes, 0) AS byte_share,
    mean_seek_bytes, experts_complete
FROM _tt_kinds
LEFT JOIN _tt_jumps USING (run, kind)
ORDER BY run ASC, kind ASC;

-- The jump from layer to layer, for expert slices and for dense weights apart, since files often
-- store them apart. A file in alphabetical order has layers 10 to 19 between layers 1 and 2.
-- - run VARCHAR, part VARCHAR: `dense` or `experts`.
-- - from_layer_id SMALLINT, layer_id SMALLINT: the layer before, in the same pass and shard, and this one.
-- - token_count BIGINT: the passes with that step.
-- - seek_bytes BIGINT: the median of this layer's lowest offset read minus the highest of the one before.
-- - min_seek_bytes BIGINT, max_seek_bytes BIGINT: its extremes.
-- Example: FROM tt.layer_seeks('tensor_trace.bin', 'model.gguf') ORDER BY abs(seek_bytes) DESC LIMIT 5
CREATE MACRO tt.main.layer_seeks(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_steps AS (
    SELECT
        run, layer_id, part,
        lag(layer_id) OVER in_order AS from_layer_id,
        min(offset_start) - lag(max(offset_end)) OVER in_order AS jump
    FROM (SELECT * REPLACE (if(part = 'experts', part, 'dense') AS part) FROM tt.main._reads(trace, '_tt_map', passes))
    -- Some weights belong to no layer, and are read in each.
    WHERE layer_id IS NOT NULL AND weight_layer_id IS NOT NULL
    GROUP BY run, pass_id, shard, part, layer_id
    WINDOW in_order AS (PARTITION BY run, pass_id, shard, part ORDER BY min(turn) ASC)
)
SELECT
    run, part, from_layer_id, layer_id,
    count(*) AS token_count,
    quantile_disc(jump, 0.5) AS seek_bytes,
    min(jump) AS min_seek_bytes,
    max(jump) AS max_seek_bytes
FROM _tt_steps
WHERE jump IS NOT NULL
GROUP BY ALL
ORDER BY run ASC, part ASC, layer_id ASC, from_layer_id ASC;

-- The map as it would be with whole tensors stored in one file in order of first use, each at a
-- multiple of `alignment`, and the unused ones last. As a view or CTE it is any macro's `map`. It
-- takes one run.
-- - tensor_name VARCHAR, offset_start BIGINT, offset_end BIGINT, size_bytes BIGINT, layer_id SMALLINT, component VARCHAR,
--   category VARCHAR, expert_id SMALLINT, base_name VARCHAR, shape BIGINT[], ggml_type VARCHAR, shard INTEGER: as in `read_memory_map`.
-- - traced_offset BIGINT: where the row really is, by which macros still recognise cut names.
-- Example: FROM tt.execution_order_map('tensor_trace.bin', 'model.gguf') LIMIT 10
CREATE MACRO tt.main.execution_order_map(trace, map, alignment := 32, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_uses AS MATERIALIZED (
    SELECT tensor_id, min(turn * 1048576 + place) AS first_use
    FROM tt.main._reads(trace, '_tt_map', passes)
    GROUP BY tensor_id
    HAVING tt.main._is_one_run(max(run_number), 'trace')
),
_tt_moves AS (
    SELECT
        tensor_id,
        _tt_amounts([alignment::VARCHAR], 'alignment')[1] AS unit,
        (size_bytes + unit - 1) // unit * unit AS padded,
        (min(offset_start) FILTER (shard = 0) OVER () + unit - 1) // unit * unit AS data_start,
        sum(padded) OVER (ORDER BY first_use ASC NULLS LAST, shard ASC, offset_start ASC, base_name ASC) - padded
            + coalesce(data_start, 0) - offset_start AS moved_by
    FROM _tt_map
    LEFT JOIN _tt_uses USING (tensor_id)
    WHERE range_id = tensor_id AND EXISTS (FROM _tt_uses) AND tt.main._require(_tt_amounts([alignment::VARCHAR], 'alignment')[1] >= 1, 'alignment must be at least 1')
)
SELECT
    tensor_name,
    (m.offset_start + moved_by)::BIGINT AS offset_start,
    (m.offset_start + moved_by + size_bytes)::BIGINT AS offset_end,
    size_bytes, layer_id,
    tensor_component(base_name) AS component,
    tensor_category(base_name) AS category,
    expert_id, base_name, shape, ggml_type,
    0 AS shard,
    traced_offset
FROM _tt_map AS m
JOIN _tt_moves USING (tensor_id)
WHERE is_row
ORDER BY m.offset_start + moved_by ASC, tensor_name ASC;
