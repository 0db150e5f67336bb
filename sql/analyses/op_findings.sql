-- Findings in ops
-- Needs: base/parameters, inputs/ops, inputs/op_reads



-- The finding for a run whose counts leave most of its tokens out.
CREATE MACRO tt.main._prompt_left_out(prompt_tokens, decode_tokens) AS
{severity: if(prompt_tokens > greatest(10 * decode_tokens, 100), 'warning', 'note'), code: 'prompt_left_out', message: format(
    'Macros count the {} generated tokens, and leave out the prompt''s {}. To count those too, pass passes := [''prompt'', ''decode''].',
    decode_tokens, prompt_tokens)};

-- What the CTE named `pass_facts` shows about each run, as `run, severity, code, message`.
CREATE MACRO tt.main._trace_findings(pass_facts) AS TABLE
WITH _tt_run_facts AS (
    SELECT
        run,
        bool_or(pass_kind = 'warmup') AS has_warmup,
        bool_or(pass_kind = 'decode') AS has_decode,
        bool_and(is_experts_only) AS is_experts_only,
        bool_or(lacks_ids AND pass_kind = 'prompt') AS prompt_lacks_ids,
        bool_or(lacks_ids AND pass_kind = 'decode') AS decode_lacks_ids,
        max(pass_id) FILTER (is_truncated) AS truncated_pass,
        max(operation_count) FILTER (is_truncated) AS truncated_after,
        min(unknown_op) AS unknown_op,
        min(mislabelled_op) AS mislabelled_op,
        min(time_falls_at) AS time_falls_at,
        min(restarts_at) AS restarts_at,
        min(gap_at) AS gap_at,
        sum(pass_tokens) FILTER (pass_kind = 'prompt') AS prompt_tokens,
        sum(pass_tokens) FILTER (pass_kind = 'decode') AS decode_tokens,
        max(pass_tokens) FILTER (pass_kind = 'prompt') = 1 AS is_token_by_token,
        bool_or(pass_kind = 'decode' AND pass_tokens > 1) AS generates_several
    FROM query_table(pass_facts)
    GROUP BY run
)
SELECT run, unnest([
    if(has_warmup, {severity: 'note', code: 'warmup_pass', message:
        'The first pass is llama.cpp''s warm-up, which uses every expert. Macros that count leave it out; '
        || 'in your own SQL, filter on pass_kind.'}, NULL),
    if(is_experts_only, {severity: 'note', code: 'experts_only', message:
        'Only expert ops were logged. Routing and cache results are whole; for dense weights and op times, '
        || 'record all ops.'}, NULL),
    if(prompt_lacks_ids OR decode_lacks_ids, {
        severity: if(has_decode AND NOT decode_lacks_ids, 'note', 'warning'), code: 'incomplete_expert_ids', message:
        if(decode_lacks_ids, 'Decode passes log fewer experts than they used, so expert counts are lower bounds. '
            || if(generates_several, 'They take several tokens each, as with parallel sequences or speculation, and log the first''s. ', '')
            || 'Record the run again with tensor-trace record.',
            'The prompt logs fewer experts than it used, so its counts are lower bounds. Count decode passes.')
    }, NULL),
    if(NOT has_decode, {severity: if(is_token_by_token, 'note', 'warning'), code: 'no_decode_passes', message:
        if(is_token_by_token, 'Nothing was generated, so macros count the prompt, which ran a token at a time.',
            'Nothing was generated, so macros count the prompt. A batch counts an expert once for all its tokens, and its last '
            || 'layer runs for one token only. Record a run that generates tokens, such as with -n 100, or one that takes a '
            || 'token a pass, with -b 1.')
    }, NULL),
    if(generates_several, {severity: 'note', code: 'unknown_drafts', message:
        'Some passes generate several tokens at once, and a trace doesn''t tell which were kept. Under speculative decoding, '
        || 'its tokens and speed include the rejected drafts. A recording of tensor-trace record tells them apart.'
    }, NULL),
    if(prompt_tokens > decode_tokens, tt.main._prompt_left_out(prompt_tokens, decode_tokens), NULL),
    if(gap_at IS NOT NULL, {severity: 'warning', code: 'missing_ops', message: format(
        'Ops are missing in or just before pass {}: records are empty or filtered out, or an export is missing. '
        || 'Counts are of what is there, and reuse distances across the gap are too short.', gap_at)}, NULL),
    if(restarts_at IS NOT NULL, {severity: 'warning', code: 'joined_runs', message: format(
        'Tokens or entries start again at entry {}, so this is more than one run, counted as one. '
        || 'Filter on entry_id to take one, or use tt.pool on the separate runs.', restarts_at)}, NULL),
    if(truncated_pass IS NOT NULL, {severity: 'warning', code: 'truncated_pass', message: format(
        'The last pass stops after {} ops: the run was killed or is still going. '
        || 'For exact per-token figures, keep the ops WHERE pass_id < {}.', truncated_after, truncated_pass)}, NULL),
    if(unknown_op IS NOT NULL, {severity: 'warning', code: 'unknown_ops', message: format(
        'Some op codes, such as {}, are past the table. The tracer may number ops like a later ggml, '
        || 'which shifts other names too: check operation_type against dst_name.', unknown_op)}, NULL),
    if(time_falls_at IS NOT NULL, {severity: 'warning', code: 'time_goes_back', message: format(
        'The timestamp falls at entry {}, so times around it are wrong. The file may hold two runs: '
        || 'filter on entry_id to take one.', time_falls_at)}, NULL),
    if(mislabelled_op IS NOT NULL, {severity: 'error', code: 'mislabelled_ops', message: format(
        'Op names are shifted ({}), so bytes read and op statistics are wrong. '
        || 'Read the binary trace, or export it again with the right op table.', mislabelled_op)}, NULL)
], recursive := true)
FROM _tt_run_facts;

-- What the CTEs named `sources` and `ranges` show about each other.
CREATE MACRO tt.main._map_findings(sources, pass_facts, ranges, has_map) AS TABLE
WITH _tt_tensors AS MATERIALIZED (FROM query_table(ranges) WHERE range_id = tensor_id),
_tt_matched AS MATERIALIZED (
    SELECT s.*, base_name FROM query_table(sources) AS s LEFT JOIN _tt_tensors USING (tensor_id)
),
_tt_whole_runs AS (
    SELECT run, max(pass_id) AS last_whole_pass, bool_and(is_experts_only) AS is_experts_only
    FROM query_table(pass_facts)
    WHERE NOT is_truncated
    GROUP BY run
),
_tt_unread AS (
    SELECT r.run, t.base_name
    FROM _tt_whole_runs AS r
    CROSS JOIN _tt_tensors AS t
    ANTI JOIN _tt_matched AS m ON m.run = r.run AND m.tensor_id = t.tensor_id AND m.first_pass <= r.last_whole_pass
    -- The sinks are a fifth source, which no record has room for.
    WHERE if(r.is_experts_only, t.part = 'experts', t.part IN ('dense', 'experts') AND NOT contains(t.base_name, 'attn_sinks'))
)
SELECT run, 'warning' AS severity, 'missing_weights' AS code, format(
    '{} weights of the map, such as {}, are never read, so bytes and hotness are too low. '
    || 'llama.cpp hides repacked weights from the tracer: record again with --no-repack.',
    count(*), min(base_name)) AS message
FROM _tt_unread
GROUP BY run
UNION ALL
SELECT run, if(code IN ('map_offsets_differ', 'map_sizes_differ'), 'error', 'warning'), code, format(
    CASE code
        WHEN 'unmapped_sources' THEN '{} sources on disk, such as {}, aren''t in the map. '
            || 'Check that the map is this model''s, and whole.'
        WHEN 'unmapped_experts' THEN '{} weights, such as {}, are read with expert ids that the map has no slice for. '
            || 'Those reads aren''t counted: check the map, and the trace for damage.'
        WHEN 'map_lacks_shapes' THEN '{} weights that are read in part, such as {}, have no shape in the map, so they '
            || 'count as read whole. Pass the model''s GGUF as the map.'
        WHEN 'unsplit_experts' THEN '{} weights, such as {}, are read by expert ids, but aren''t known as stacks of experts, '
            || 'so they count as dense. In a view of the map, give their base_name the ending _exps.weight.'
        WHEN 'map_offsets_differ' THEN '{} weights, such as {}, are logged at another offset than the map''s, which may '
            || 'be relative to the data section. Pass the model''s GGUF as the map.'
        ELSE '{} weights, such as {}, are logged with another size than the map''s. Pass the GGUF that was traced as the map.'
    END, count(DISTINCT coalesce(base_name, logged_name)), min(coalesce(base_name, logged_name)))
FROM (
    SELECT run, base_name, logged_name, unnest([
        if(tensor_id IS NULL AND has_map, 'unmapped_sources', NULL),
        if(tensor_id IS NOT NULL AND range_id IS NULL, 'unmapped_experts', NULL),
        if(lacks_shape, 'map_lacks_shapes', NULL),
        if(lacks_slices AND NOT lacks_shape, 'unsplit_experts', NULL),
        if(offset_differs, 'map_offsets_differ', NULL),
        if(size_differs, 'map_sizes_differ', NULL)
    ]) AS code
    FROM _tt_matched
)
WHERE code IS NOT NULL
GROUP BY run, code
UNION ALL
SELECT run, 'warning', 'truncated_names',
    'Source names are cut to 19 bytes, which merges different weights. Macros tell them apart by offset; '
    || 'in your own SQL, group by srcN_offset.'
FROM _tt_matched
GROUP BY run
HAVING max(strlen(logged_name)) = 19
    AND bool_or(strlen(logged_name) = 19 AND NOT regexp_matches(logged_name, '\.(weight|bias)$'));

-- The rows of `diagnose`, and for each run some whose code is NULL.
CREATE MACRO tt.main._findings_of_ops(trace, ranges, has_map) AS TABLE
WITH _tt_checked_ops AS MATERIALIZED (
    SELECT * EXCLUDE (expert_ids), list_min(expert_ids) AS lowest_id, list_max(expert_ids) AS highest_id
    FROM tt.main._ops(trace, NULL, [
        'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'pass_id', 'pass_kind', 'pass_tokens', 'operation_type', 'dst_name',
        'sources', 'expert_ids', 'num_experts', 'experts_complete'
    ], optional := ['token_id', 'sequence_id']), tt.main._in_any_order()
),
_tt_pass_totals AS (
    SELECT
        run, pass_id, pass_kind, pass_tokens,
        min(token_id) AS token_id,
        min(sequence_id) AS sequence_id,
        max(entry_id) AS last_entry,
        count(*) AS operation_count,
        arg_max(dst_name, entry_id) AS last_result,
        min(entry_id) AS first_entry,
        min(timestamp_ns) AS earliest_ns,
        max(timestamp_ns) AS latest_ns,
        -- Before a pass's last op, a duration is unknown only where the next timestamp is lower.
        nullif(min(if(duration_ns >= 0, NULL, entry_id)), max(entry_id)) + 1 AS falls_within,
        bool_and(operation_type IN ('MUL_MAT_ID', 'ADD_ID')) AS is_experts_only,
        bool_or(NOT coalesce(experts_complete, operation_type <> 'MUL_MAT_ID')) AS lacks_ids,
        min(if(prefix(operation_type, 'UNKNOWN'), operation_type, NULL)) AS unknown_op,
        min(CASE
            WHEN dst_name = 'inp_embd' AND src0_name = 'token_embd.weight' AND operation_type <> 'GET_ROWS'
                OR num_experts > 0 AND operation_type NOT IN ('MUL_MAT_ID', 'ADD_ID')
            THEN dst_name || ' is made by ' || operation_type
        END) AS mislabelled_op
    FROM _tt_checked_ops
    GROUP BY ALL
),
_tt_pass_facts AS MATERIALIZED (
    SELECT
        *,
        coalesce(falls_within, if(earliest_ns < lag(latest_ns) OVER in_order, first_entry, NULL)) AS time_falls_at,
        if(token_id < lag(token_id) OVER in_order AND sequence_id IS NOT DISTINCT FROM lag(sequence_id) OVER in_order
            OR operation_count > last_entry - first_entry + 1, first_entry, NULL) AS restarts_at,
        if(last_entry - coalesce(lag(last_entry) OVER in_order, first_entry - 1) > operation_count
            OR token_id > lag(token_id) OVER in_order + 1
            OR pass_kind = 'decode' AND lag(pass_kind) OVER in_order = 'decode' AND lead(pass_kind) OVER in_order = 'decode'
                AND operation_count < lag(operation_count) OVER in_order AND lag(operation_count) OVER in_order = lead(operation_count) OVER in_order, pass_id, NULL) AS gap_at,
        lead(pass_id) OVER in_order IS NULL AND last_result <> 'result_output' AND coalesce(
            operation_count < lag(operation_count) OVER in_order AND last_result <> lag(last_result) OVER in_order,
            -- A run's only pass has no other to be held against.
            pass_tokens IS NOT NULL AND NOT is_experts_only AND NOT prefix(last_result, 'result_')
        ) AS is_truncated
    FROM _tt_pass_totals
    WINDOW in_order AS (PARTITION BY run ORDER BY pass_id ASC)
),
-- Each distinct op once, with the extremes of the ids that it was given.
_tt_op_shapes AS (
    SELECT
        run, operation_type, COLUMNS('^src'), min(pass_id) AS first_pass,
        list_distinct([min(lowest_id), max(highest_id)]) AS expert_ids, NULL::BOOLEAN AS is_slice,
        true AS experts_complete, NULL::SMALLINT AS num_experts, 1 AS pass_tokens
    FROM _tt_checked_ops
    WHERE 'DISK' IN (src0_memory, src1_memory, src2_memory, src3_memory)
    GROUP BY ALL
),
_tt_disk_sources AS (
    SELECT *, [src0_name, src1_name, src2_name, src3_name][source_number + 1] AS logged_name
    FROM tt.main._source_reads('_tt_op_shapes', ranges)
)
FROM tt.main._trace_findings('_tt_pass_facts')
UNION ALL
FROM tt.main._map_findings('_tt_disk_sources', '_tt_pass_facts', ranges, has_map);
