-- Checks and help
-- Needs: model/passes, analyses/timing, analyses/hotness, analyses/heatmaps


-- A script that makes `traces`, `memory_map`, `expert_hotness`, `layer_timeline`, `memory_hotness`
-- and `token_stats` as views with comments, for clients that browse. With `save_as` it writes them
-- as tables to that new database file, which opens without the extension after `DETACH tt_saved`.
-- [Clients](clients.md#a-workspace) shows how to run it.
-- - script: the statements.
-- Example: FROM tt.workspace('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.workspace(trace, map, save_as := NULL) AS TABLE
WITH _tt_inputs AS (
    SELECT
        _tt_literal(trace) AS trace_sql, _tt_literal(map) AS map_sql,
        if(save_as IS NULL, 'VIEW ', 'TABLE tt_saved.main.') AS target
),
_tt_entries AS (
    SELECT target, unnest([
        {name: 'traces', topic: 'read_tensor_trace', body: _tt_source(trace, {form: 'ops', stands_alone: true})},
        {name: 'memory_map', topic: 'read_memory_map', body: _tt_source(map, {form: 'map', stands_alone: true})},
        {name: 'expert_hotness', topic: 'tt.expert_hotness', body: 'FROM tt.main.expert_hotness(' || trace_sql || ')'},
        {name: 'layer_timeline', topic: 'tt.layer_timeline', body: 'FROM tt.main.layer_timeline(' || trace_sql || ')'},
        {name: 'memory_hotness', topic: 'tt.memory_hotness', body: 'FROM tt.main.memory_hotness(' || trace_sql || ', ' || map_sql || ')'},
        {name: 'token_stats', topic: 'tt.token_stats', body: 'FROM tt.main.token_stats(' || trace_sql || ')'}
    ], recursive := true)
    FROM _tt_inputs
)
-- The script can't detach the file itself: DuckDB 1.5 imports it inside a transaction.
SELECT concat(
    if(save_as IS NULL, '', 'ATTACH ' || _tt_literal(save_as) || ' AS tt_saved;' || chr(10)),
    string_agg(concat(
        -- A view holds no data, so it may be replaced; a saved table may not.
        if(save_as IS NULL, 'CREATE OR REPLACE ', 'CREATE '), target, e.name, ' AS ', body, ';', chr(10),
        'COMMENT ON ', target, e.name, ' IS ', _tt_literal(regexp_extract(h.description, '^.*?\.( |$)').trim()), ';', chr(10)
    ), '' ORDER BY e.name ASC)
) AS script
FROM _tt_entries AS e
JOIN _tt_help() AS h ON h.name = e.topic;
