-- Checks and help
-- Needs: inputs/maps, inputs/setups, model/routing, model/passes, analyses/timing, analyses/hotness,
--   analyses/heatmaps, analyses/budgets, analyses/diagnose, guide/help

-- A script that makes views with comments on them and their columns, for clients that browse: `traces`,
-- `findings`, `routing`, `expert_hotness`, `token_stats` and `layer_timeline`, and with a map `memory_map`,
-- `memory_hotness` and `budgets`. Those that the input's files can't fill are left out. With `save_as` it writes
-- tables to that new database file, which opens without the extension after `DETACH tt_saved`.
-- [Clients](clients.md#a-workspace) shows how to run it.
-- - script VARCHAR: the statements.
-- Example: FROM tt.workspace('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.workspace(trace, map := NULL, save_as := NULL) AS TABLE
WITH _tt_inputs AS (
    SELECT
        _tt_literal(trace) AS trace_sql, nullif(tt.main._map_for(trace, map), 'NULL') AS map_sql,
        if(save_as IS NULL, '', 'tt_saved.main.') AS home, if(save_as IS NULL, 'VIEW ', 'TABLE ') AS kind,
        _tt_source(trace, {form: 'ops', stands_alone: true}) AS trace_rows,
        if(map IS NULL, 'FROM read_memory_map(' || map_sql || ')', _tt_source({'map': map, may_be_null: true}, {form: 'map', stands_alone: true})) AS map_rows,
        coalesce(_tt_about(trace)[1].form, 'ops') AS form,
        _tt_literal(list_transform(range(1, 9), lambda eighths: (all_bytes * eighths // 8)::BIGINT)) AS budgets_sql
    FROM (
        SELECT coalesce(sum(size_bytes), 0) AS all_bytes
        FROM query('FROM tt.main._map({''map'': ' || tt.main._map_for(trace, map) || ', may_be_null: true})')
        WHERE is_row AND part IN ('dense', 'experts'))
),
_tt_entries AS (
    SELECT home, kind, unnest([
        {name: 'traces', topic: CASE form WHEN 'ops' THEN 'read_tensor_trace' WHEN 'routing' THEN 'read_routing' ELSE 'read_imatrix' END, body: trace_rows},
        {name: 'memory_map', topic: 'read_memory_map', body: map_rows},
        {name: 'findings', topic: 'tt.diagnose', body: concat('FROM tt.main.diagnose(', trace_sql, ', ' || map_sql, ')')},
        {name: 'expert_hotness', topic: 'tt.expert_hotness', body: 'FROM tt.main.expert_hotness(' || trace_sql || ')'},
        {name: 'memory_hotness', topic: 'tt.memory_hotness', body: 'FROM tt.main.memory_hotness(' || trace_sql || ', ' || map_sql || ')'},
        {name: 'layer_timeline', topic: 'tt.layer_timeline', body: if(form = 'ops', 'FROM tt.main.layer_timeline(' || trace_sql || ')', NULL)},
        {name: 'token_stats', topic: 'tt.token_stats', body: 'FROM tt.main.token_stats(' || ordered_sql || ')'},
        {name: 'routing', topic: 'tt.routing', body: 'FROM tt.main.routing(' || ordered_sql || if(_tt_setup(trace)[1].sums_prompts, ', passes := [''decode''])', ')')},
        {name: 'budgets', topic: 'tt.ram_budget', body: 'FROM tt.main.ram_budget(' || ordered_sql || ', ' || map_sql || ', ' || budgets_sql
            || ', policies := [''lru'', ''page_cache'', ''belady''], unit := ''expert'', hold := true)'}
    ], recursive := true)
    FROM (SELECT *, if(form = 'counts', NULL, trace_sql) AS ordered_sql FROM _tt_inputs)
)
-- The script can't detach the file itself: DuckDB 1.5 imports it inside a transaction.
SELECT concat(
    if(save_as IS NULL, '', 'ATTACH ' || _tt_literal(save_as) || ' AS tt_saved;' || chr(10)),
    string_agg(concat(
        -- A view holds no data, so it may be replaced; a saved table may not.
        if(save_as IS NULL, 'CREATE OR REPLACE ', 'CREATE '), kind, home, e.name, ' AS ', body, ';', chr(10),
        'COMMENT ON ', kind, home, e.name, ' IS ', _tt_literal(regexp_extract(h.description, '^.*?\.( |$)').trim()), ';', chr(10),
        -- The user's own table may have other columns.
        if(starts_with(body, 'FROM ' || replace(e.topic, 'tt.', 'tt.main.') || '('), array_to_string(list_transform(h.columns, lambda c:
            concat('COMMENT ON COLUMN ', home, e.name, '."', c.name, '" IS ', _tt_literal(c.meaning), ';', chr(10))), ''), '')
    ), '' ORDER BY e.name ASC)
) AS script
FROM _tt_entries AS e
JOIN tt.main.help() AS h ON h.name = e.topic
WHERE body IS NOT NULL;
