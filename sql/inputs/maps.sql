-- Maps
-- Needs: nothing

-- A map as the ranges of `model/ranges.rs`: its rows, with every stack of experts split, and then
-- each such stack as a whole, for which `is_row` is false. A whole tensor's `range_id` is its
-- `tensor_id`. The first range also has `packed_map`, for the functions that work out reads.
CREATE MACRO tt.main._map(map) AS TABLE
SELECT unnest(_tt_ranges(list(m)), recursive := true), any_value(_tt_origin) IS NULL AS is_from_file
FROM query(_tt_source(map, {
    form: 'map',
    required: ['base_name', 'expert_id', 'layer_id', 'shard', 'offset_start', 'size_bytes', 'shape'],
    optional: ['ggml_type', 'traced_offset', '_tt_origin']
})) AS m;
