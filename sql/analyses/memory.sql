-- Will it fit, and how fast?
-- Needs: base/parameters, inputs/maps

-- A row for each layer's `kv_cache`, and one for `compute`. Where they can't be sized, `problem` says why.
CREATE MACRO tt.main._context_memory(map, context, kv_type, sequences, batch, longest := NULL) AS TABLE
FROM query(format('FROM _tt_context_memory(map := {}, context := {}, kv_type := {}, sequences := {}, batch := {}, longest := {})',
    _tt_literal(map), _tt_literal(context::VARCHAR), _tt_literal(kv_type::VARCHAR), _tt_literal(sequences::VARCHAR), _tt_literal(batch::VARCHAR),
    _tt_literal(longest::VARCHAR)));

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
-- `kv_type` is `-ctk` and `-ctv`; `sequences` are the slots that share the cache, of which
-- llama-server has 4; and `batch` is `-ub`.
-- - part: `dense` (weights that every token reads), `experts`, `lookup` (tables of which a token reads
--   one row), `unused` (never run for text), `kv_cache` (with any recurrent state) and `compute`.
-- - size_bytes: NULL where it can't be told, as for an architecture that isn't known.
-- - note: how much of it must be in memory, or why its size is NULL.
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
