-- Findings in routing and counts
-- Needs: model/routing, analyses/op_findings

-- The rows of `diagnose` from the CTE named `seen`, which has a row for each layer, and for each run some
-- whose code is NULL.
CREATE MACRO tt.main._findings_of_layers(seen, ranges, has_map) AS TABLE
WITH _tt_model AS (SELECT layer_id, max(expert_id) + 1 AS model_experts FROM query_table(ranges) WHERE part = 'experts' GROUP BY layer_id),
_tt_runs AS (
    SELECT
        run, bool_or(has_decode) AS has_decode, bool_and(is_complete) AS is_complete, bool_and(knows_tokens) AS knows_tokens,
        max(prompt_tokens) AS prompt_tokens, max(decode_tokens) AS decode_tokens,
        bool_and(is_each_once) AS is_each_once,
        min(choice_count) < 0.9 * max(choice_count) AS is_uneven,
        list(layer_id ORDER BY layer_id ASC) AS layers,
        list(experts ORDER BY layer_id ASC) AS layer_experts,
        -- By chance, an expert comes again within about the square root of their number.
        least(max(experts), ceil(4 * sqrt(max(experts))), 128)::BIGINT AS telling,
        list(first_ids) AS starts, max(top_k) AS top_k
    FROM query_table(seen)
    GROUP BY run
),
_tt_facts AS (
    SELECT
        *,
        telling > greatest(top_k, 3) AND 2 * len(list_filter(starts, lambda ids: list_unique(ids[:telling]) = telling)) > len(starts) AS is_misread,
        if(layers = range(len(layers))::SMALLINT[] AND len(layers) = len(model_layers), model_layers, layers) AS lined_up
    FROM _tt_runs, (SELECT coalesce(list(layer_id ORDER BY layer_id ASC), []) AS model_layers, list(model_experts ORDER BY layer_id ASC) AS model_experts FROM _tt_model)
)
SELECT run, unnest([
    if(is_each_once AND NOT knows_tokens, {severity: 'warning', code: 'each_expert_once', message:
        'Every expert is counted once. If a column holds its counts, call that token_count or count.'}, NULL),
    if(is_misread AND NOT is_each_once, {severity: 'warning', code: 'misread_ids', message:
        'Most layers start with a long stretch in which no expert repeats. llama.cpp holds a batch''s ids as a strided view of '
        || 'the whole ranking, and a log that reads them as one flat array gets this. Step by nb[1] from token to token, '
        || 'or leave the prompt out.'}, NULL),
    if(NOT is_complete, {severity: 'warning', code: 'incomplete_expert_ids', message:
        'Some rows log fewer experts than were used, so expert counts are lower bounds.'}, NULL),
    if(NOT has_decode, {severity: 'warning', code: 'no_decode_passes', message:
        'Nothing was generated, so macros count the prompt. A batch reads an expert once for all its tokens, '
        || 'so bytes and caches say little about generating.'}, NULL),
    if(has_decode AND prompt_tokens > decode_tokens, tt.main._prompt_left_out(prompt_tokens, decode_tokens), NULL),
    if(NOT knows_tokens, {severity: 'note', code: 'counts_only', message:
        'These are counts without an order. Hotness, importance, heatmaps and pin plans take them; '
        || 'reuse, pairs and caches need routing.'}, NULL),
    if(is_uneven, {severity: 'note', code: 'uneven_layers', message:
        'Some layers have far fewer choices than others. llama.cpp runs its last layer for just one token of a prompt; '
        || 'if that isn''t the cause, the log is cut short or filtered.'}, NULL),
    if(has_map AND list_bool_or(list_transform(lined_up, lambda layer, place:
        layer_experts[place] > coalesce(model_experts[list_position(model_layers, layer)], 0))), {
        severity: 'error', code: 'unmapped_experts', message:
        'Some experts are chosen that the map lacks, by their id or their layer. Pass the model that ran.'}, NULL),
    if(has_map AND NOT list_has_all(lined_up, model_layers), {severity: 'warning', code: 'missing_layers', message: format(
        'The map has experts in {} layers, and this run in {}. Check that the map is this model''s, and that the log is whole.',
        len(model_layers), len(layers))}, NULL)
], recursive := true)
FROM _tt_facts;

-- The same from routing.
CREATE MACRO tt.main._findings_of_routing(trace, ranges, has_map) AS TABLE
WITH _tt_surveyed AS MATERIALIZED (FROM tt.main._view(trace, 'layers', ['prompt', 'decode'])),
_tt_routed_layers AS (
    SELECT
        *, decode_choices > 0 AS has_decode, if(has_decode, decode_choices, prompt_choices) AS choice_count, true AS knows_tokens,
        list_unique(first_ids) = prompt_choices + decode_choices AS is_each_once
    FROM _tt_surveyed
    WHERE code IS NULL
)
FROM tt.main._findings_of_layers('_tt_routed_layers', ranges, has_map)
UNION ALL
SELECT run, severity, code, message FROM _tt_surveyed WHERE code IS NOT NULL;

-- The same from counts. A row for each choice has no token, but it does have a place in its file.
CREATE MACRO tt.main._findings_of_counts(trace, ranges, has_map) AS TABLE
WITH _tt_listed AS (
    SELECT *, coalesce(token_count, "count") AS given_count, row_number() OVER () AS line
    FROM query(_tt_source(trace, {
        form: 'counts',
        required: ['layer_id', 'expert_ids or expert_id'],
        optional: ['run', 'tensor_name', 'column_count', 'token_count', 'count', 'experts_complete', '_tt_origin']
    }))
),
_tt_listed_choices AS (
    SELECT
        coalesce(run, _tt_origin) AS run, layer_id, unnest(coalesce(expert_ids, [expert_id])) AS expert_id, coalesce(given_count, 1) AS chosen,
        if(given_count IS NULL AND expert_ids IS NULL, line, NULL) AS place, experts_complete
    FROM _tt_listed
),
_tt_listed_layers AS (
    SELECT
        run, layer_id, sum(chosen) AS choice_count, max(expert_id) + 1 AS experts, sum(chosen) = count(DISTINCT expert_id) AS is_each_once,
        min_by(expert_id, place, 128) FILTER (place IS NOT NULL) AS first_ids, bool_and(coalesce(experts_complete, true)) AS is_complete,
        1 AS top_k, true AS has_decode, false AS knows_tokens, 0 AS prompt_tokens, 0 AS decode_tokens
    FROM _tt_listed_choices
    WHERE expert_id >= 0
    GROUP BY run, layer_id
)
FROM tt.main._findings_of_layers('_tt_listed_layers', ranges, has_map)
UNION ALL
SELECT coalesce(run, _tt_origin), 'error', 'map_sizes_differ', format(
    '{} weights, such as {}, have another shape in the map. Pass the model that ran.', count(DISTINCT base_name), min(base_name))
FROM _tt_listed AS l
JOIN (FROM query_table(ranges) WHERE range_id = tensor_id) ON base_name = l.tensor_name AND shape[1] <> column_count
GROUP BY coalesce(run, _tt_origin);
