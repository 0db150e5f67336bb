-- How a recorded llama.cpp was set up
-- Needs: nothing

-- As SQL: the map, or without one a recording's own.
CREATE MACRO tt.main._map_for(trace, map) AS
if(map IS NULL, _tt_literal(_tt_setup(trace)[1].own_map), _tt_literal(map));

-- As SQL: what advice starts from. Each setting is as given, else as `_tt_setup` found it, else llama-server's usual one.
CREATE MACRO tt.main._setup_sql(recorded, context, kv_type, read_ahead, sequences) AS
_tt_literal({
    'context': coalesce(context::VARCHAR, recorded['context_tokens']::VARCHAR),
    'kv_type': lower(coalesce(kv_type::VARCHAR, recorded['cache_type'], 'f16')),
    'read_ahead': tt.main._read_ahead(recorded, read_ahead),
    'sequences': coalesce(sequences::VARCHAR, recorded['slots']::VARCHAR, '4'),
    batch: coalesce(recorded['batch'], 512),
    sums_prompts: recorded['sums_prompts'],
    free_ram: recorded['free_ram']::VARCHAR,
    repacked_bytes: coalesce(recorded['repacked_bytes'], 0),
    copied_bytes: coalesce(recorded['copied_bytes'], 0),
    device_weights: recorded['device_weights'],
    device_caches: recorded['device_caches']
});

-- The disk's, as a size.
CREATE MACRO tt.main._read_ahead(recorded, read_ahead) AS
coalesce(read_ahead::VARCHAR, recorded['disk_read_ahead'], '128KiB');

-- Whether a range's weight was on a GPU.
CREATE MACRO tt.main._is_on_device(recorded, weight_name) AS
list_contains(string_split(recorded['device_weights'], chr(10)), weight_name);

-- Whether a layer's cache was.
CREATE MACRO tt.main._is_cached_on_device(recorded, layer_number) AS
coalesce(list_contains(recorded['device_caches']::INTEGER[], layer_number::INTEGER), false);
