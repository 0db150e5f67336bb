-- Will it fit, and how fast?
-- Needs: base/parameters, inputs/maps

-- A row for each layer's `kv_cache`, and one for `compute`. Where they can't be sized, `problem` says why.
CREATE MACRO tt.main._context_memory(map, context, kv_type, sequences, batch, longest := NULL) AS TABLE
FROM query(format('FROM _tt_context_memory(map := {}, context := {}, kv_type := {}, sequences := {}, batch := {}, longest := {})',
    _tt_literal(map), _tt_literal(context::VARCHAR), _tt_literal(kv_type::VARCHAR), _tt_literal(sequences::VARCHAR), _tt_literal(batch::VARCHAR),
    _tt_literal(longest::VARCHAR)));

-- The same for a setup from `_setup_sql`. Without a context, it has 8,192 tokens or what the model is trained on.
CREATE MACRO tt.main._memory_of(map, recorded) AS TABLE
FROM tt.main._context_memory(map, recorded['context'], recorded['kv_type'], recorded['sequences'], recorded['batch'], longest := 8192);

-- The error for a context that can't be sized.
CREATE MACRO tt.main._unsized(problem) AS
error('the context can''t be sized: ' || problem || '. tt.ram_budget and tt.predict_speed also take its bytes as overhead, '
    || 'which llama-fit-params prints');

-- What a budget loses to a context, if one is given, and to the user's own `overhead`.
CREATE MACRO tt.main._overhead(map, context, kv_type, overhead) AS TABLE
SELECT (coalesce(sum(coalesce(size_bytes, tt.main._unsized(problem))), 0) + coalesce(tt.main._size(overhead, 'overhead'), 0))::BIGINT AS overhead_bytes
FROM query(if(context IS NULL, 'SELECT 0 AS size_bytes, NULL AS problem', 'FROM tt.main._context_memory('
    || concat_ws(', ', _tt_literal(map), _tt_literal(context::VARCHAR), _tt_literal(kv_type::VARCHAR)) || ', 1, 512)'));

-- The memory that llama.cpp needs for a model, in six parts. A GGUF's header is enough, and so is a
-- recording. `context` is llama.cpp's `-c`, by default the length that the model is trained on;
-- `kv_type` is `-ctk` and `-ctv`, or both as in `'q8_0/f16'`; `sequences` are the slots that share the cache, of which
-- llama-server has 4; and `batch` is `-ub`.
-- - part VARCHAR: `dense` (weights that every token reads), `experts`, `lookup` (tables of which a token reads one
--   row), `unused` (never run for text), `kv_cache` (with any recurrent state) and `compute`.
-- - size_bytes BIGINT: NULL where it can't be told, as for an architecture that isn't known.
-- - note VARCHAR: how much of it must be in memory, or why its size is NULL.
-- Example: FROM tt.memory_needs('model.gguf', context := 32768, kv_type := 'q8_0')
CREATE MACRO tt.main.memory_needs(map, context := NULL, kv_type := 'f16', sequences := 1, batch := 512) AS TABLE
WITH _tt_pieces AS (
    SELECT part, size_bytes FROM tt.main._map(map) WHERE is_row
    UNION ALL BY NAME
    FROM tt.main._context_memory(map, context, kv_type, sequences, batch)
),
_tt_parts AS (SELECT unnest(['dense', 'experts', 'lookup', 'unused', 'kv_cache', 'compute']) AS part, unnest(range(6)) AS place)
SELECT
    part,
    if(count(problem) = 0, coalesce(sum(p.size_bytes), 0), NULL)::BIGINT AS size_bytes,
    coalesce('Not sized: ' || max(problem) || '.', [
        'Every token reads these.', 'A token reads a few of these, so some can stay on disk.', 'These can stay on disk.',
        'These are never read for text.', format('For {} tokens.', max(context_tokens)), 'An estimate, with flash attention.'
    ][place + 1]) AS note
FROM _tt_parts
LEFT JOIN _tt_pieces AS p USING (part)
GROUP BY part, place
ORDER BY place ASC;

-- One row: the most that fits in `vram_bytes`. Experts leave the GPU first, from the first layer on,
-- and then whole layers. `first_layer` is NULL if not even the output fits.
CREATE MACRO tt.main._placement(ranges, memory, vram_bytes) AS TABLE
WITH _tt_layers AS MATERIALIZED (
    SELECT
        layer_id,
        sum(if(part = 'dense', size_bytes, 0)) AS dense, sum(if(part = 'experts', size_bytes, 0)) AS experts,
        sum(if(part = 'kv_cache', size_bytes, 0)) AS kv, sum(if(part = 'compute', size_bytes, 0)) AS compute
    FROM (
        SELECT layer_id, part, size_bytes FROM query_table(ranges) WHERE is_row
        UNION ALL
        SELECT layer_id, part, coalesce(size_bytes, tt.main._unsized(problem)) FROM query_table(memory))
    GROUP BY layer_id
),
_tt_choices AS (
    SELECT layer_count, step, if(step > 2 * layer_count, NULL, greatest(step - layer_count, 0)) AS first_layer, least(step, layer_count) AS first_moe_layer
    FROM (SELECT coalesce(max(layer_id), 0) + 1 AS layer_count, unnest(range(2 * layer_count + 2)) AS step FROM _tt_layers)
),
_tt_split AS (
    SELECT *, coalesce(coalesce(layer_id, layer_count) >= first_layer, false) AS is_on_gpu, is_on_gpu AND layer_id >= first_moe_layer AS has_gpu_experts
    FROM _tt_choices, _tt_layers
)
SELECT
    layer_count, first_layer, first_moe_layer,
    -- A prompt's batch copies a layer's experts to the GPU, into the compute buffer.
    if(first_layer IS NULL, 0, sum(compute) + max(if(has_gpu_experts, 0, experts))
        + sum(if(is_on_gpu, dense + kv, 0) + if(has_gpu_experts, experts, 0)))::BIGINT AS gpu_bytes,
    sum(if(has_gpu_experts, experts, 0))::BIGINT AS gpu_experts, sum(if(is_on_gpu, dense, 0))::BIGINT AS gpu_dense,
    sum(if(has_gpu_experts, 0, experts))::BIGINT AS host_experts, sum(if(is_on_gpu, 0, dense))::BIGINT AS host_dense,
    sum(if(is_on_gpu, 0, kv))::BIGINT AS host_kv, sum(compute)::BIGINT AS host_compute
FROM _tt_split
GROUP BY layer_count, step, first_layer, first_moe_layer
HAVING gpu_bytes <= vram_bytes
ORDER BY step ASC
LIMIT 1;
