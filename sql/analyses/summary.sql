-- Checks and help
-- Needs: inputs/maps, inputs/setups, analyses/memory, analyses/speed, analyses/advice,
--   analyses/comparisons, analyses/diagnose

-- What a token reads from disk at 33 sizes of RAM for the weights, in stock llama.cpp, with prefetching, and at best.
CREATE MACRO tt.main._ram_curve(trace, ranges, passes, recorded) AS TABLE
-- What is on a GPU counts as locked, in memory that is that much larger.
WITH _tt_on_device AS MATERIALIZED (
    FROM query_table(ranges) WHERE is_row AND part IN ('dense', 'experts') AND tt.main._is_on_device(recorded, base_name)
),
_tt_device_sizes AS (
    SELECT coalesce(sum(size_bytes), 0)::BIGINT AS device_bytes, coalesce(sum(size_bytes) FILTER (part = 'dense'), 0) AS device_dense
    FROM _tt_on_device
),
_tt_no_overhead AS (SELECT 0 AS overhead_bytes),
_tt_rooms AS (
    FROM tt.main._rooms(ranges, NULL, 32, '_tt_no_overhead'), _tt_device_sizes WHERE weight_bytes - dense_bytes >= device_bytes - device_dense
),
_tt_pins AS (SELECT shard, offset_start, offset_end FROM _tt_on_device WHERE part = 'experts'),
_tt_typical AS (FROM tt.main._typical_histories(trace, NULL, ranges, passes, tokens := 1000, is_needed := false))
SELECT
    run, setup, budget_bytes - device_bytes AS budget_bytes, token_total,
    -- Dense weights on a GPU are never pushed out.
    disk_bytes_per_token - (disk_bytes_per_token - (missed_bytes + other_bytes) / token_total) * device_dense / greatest(dense_bytes, 1) AS disk_bytes_per_token
FROM tt.main._setups('_tt_typical', ranges, '_tt_rooms', '_tt_pins', recorded['read_ahead'], NULL, {policies: 'belady'})
WHERE experts_complete AND setup <> 'pinned';

-- For each run: its findings, its timing, the curve of its reads, and the two speeds to predict with.
CREATE MACRO tt.main._facts(trace, map, ranges, disk_speed, resident_speed, passes, recorded) AS TABLE
WITH _tt_checked AS (
    SELECT run, list(struct_pack(severity, code, message) ORDER BY list_position(['error', 'warning', 'note'], severity) ASC, code ASC)
        FILTER (code IS NOT NULL) AS findings
    FROM tt.main._findings(trace, ranges, map IS NOT NULL)
    GROUP BY run
),
_tt_curves AS (
    SELECT run, max(token_total)::BIGINT AS replayed_tokens, list(struct_pack(setup, budget_bytes, disk_bytes_per_token) ORDER BY setup ASC, budget_bytes ASC) AS curve
    FROM query(if(map IS NULL,
        'SELECT NULL::VARCHAR AS run, NULL::VARCHAR AS setup, 0 AS budget_bytes, 0 AS disk_bytes_per_token, 0 AS token_total WHERE false',
        format('FROM tt.main._ram_curve({}, {}, {}, {})', _tt_literal(trace), _tt_literal(ranges), _tt_literal(passes), _tt_literal(recorded))))
    GROUP BY run
)
SELECT
    run, findings, t AS timing, curve, replayed_tokens,
    bytes_per_second IS NULL AS assumes_disk, coalesce(bytes_per_second, tt.main._usual_disk_speed()) AS disk_rate,
    if(t.generated_tokens > 0, t.tokens_per_second, NULL) AS generation_rate,
    if(generation_rate > 1.01 * t.sequence_tokens_per_second, t.sequence_tokens_per_second, NULL) AS rate_of_one,
    if(t.disk_bytes_per_token > 1e6, (1 / generation_rate - t.disk_bytes_per_token / disk_rate) * coalesce(generation_rate / rate_of_one, 1), NULL) AS seconds_without_reads,
    coalesce(resident_tokens_per_second, if(seconds_without_reads > 0, 1 / seconds_without_reads, NULL), rate_of_one, generation_rate, 10) AS full_rate,
    CASE
        WHEN resident_speed IS NOT NULL THEN 'as given'
        WHEN resident_tokens_per_second IS NOT NULL THEN 'as the recording shows'
        WHEN seconds_without_reads > 0 THEN 'as in this run without its reads'
        WHEN generation_rate IS NOT NULL THEN 'as in this run'
        ELSE 'which is a guess'
    END AS full_rate_basis
FROM _tt_checked
LEFT JOIN tt.main._timing({'trace': trace, forms: ['ops', 'routing']}, NULL) AS t USING (run)
LEFT JOIN _tt_curves USING (run), tt.main._speeds(trace, disk_speed, resident_speed);

-- A count with its noun, or NULL for none.
CREATE MACRO tt.main._count_text(count, noun) AS
if(count > 0, format('{:,} {}{}', count::BIGINT, noun, if(count = 1, '', 's')), NULL);

-- Tokens a second, for a sentence.
CREATE MACRO tt.main._rate_text(rate) AS
format(if(rate < 1, '{:.2f}', '{:,.1f}'), rate);

-- `_facts`, with the least RAM that keeps nine tenths of the speed, and the `sentences` that say it all.
CREATE MACRO tt.main._overview(trace, map, ranges, disk_speed, resident_speed, passes, recorded) AS TABLE
WITH _tt_sizes AS (
    SELECT *, recorded['repacked_bytes'] + recorded['copied_bytes'] AS unmapped_bytes
    FROM (
        SELECT
            coalesce(sum(size_bytes) FILTER (NOT is_there), 0)::BIGINT AS all_bytes, (sum(size_bytes) FILTER (is_there))::BIGINT AS gpu_bytes,
            bool_or(part = 'experts') AS has_experts
        FROM (SELECT *, tt.main._is_on_device(recorded, base_name) AS is_there FROM query_table(ranges) WHERE is_row AND part IN ('dense', 'experts'))),
        (
            SELECT (sum(size_bytes) FILTER (NOT tt.main._is_cached_on_device(recorded, layer_id)))::BIGINT AS context_bytes, max(context_tokens) AS context_tokens
            FROM tt.main._memory_of(map, recorded))
),
_tt_judged AS (
    SELECT
        *,
        list_filter(curve, lambda point: tt.main._pace(point.disk_bytes_per_token, disk_rate, full_rate) >= 0.9 * full_rate) AS fast,
        coalesce(list_filter(fast, lambda point: point.setup = 'stock')[1].budget_bytes, all_bytes) AS enough_bytes,
        list_filter(fast, lambda point: point.setup = 'prefetched')[1].budget_bytes AS prefetched_bytes,
        len(list_filter(findings, lambda finding: finding.severity = 'error')) AS errors,
        len(list_filter(findings, lambda finding: finding.severity = 'warning')) AS warnings,
        list_contains(list_transform(findings, lambda finding: finding.code), 'nothing_served') AS is_idle
    FROM tt.main._facts(trace, map, ranges, disk_speed, resident_speed, passes, recorded), _tt_sizes
)
SELECT * EXCLUDE (fast), list_filter([{topic: 'checks', sentence: CASE
    WHEN errors > 0 THEN format('The checks found {}, so don''t trust these results.', tt.main._count_text(errors, 'error'))
    WHEN warnings > 0 THEN format('The checks found no error, and {}.', tt.main._count_text(warnings, 'warning'))
    ELSE 'The checks found nothing wrong.'
END}] || list_transform(coalesce(findings, []), lambda finding: {topic: finding.severity, sentence: finding.message}) || [
    {topic: 'speed', sentence: CASE
        WHEN generation_rate IS NOT NULL THEN concat_ws(' ',
            format('It generated {} at {} a second{}.', tt.main._count_text(timing.generated_tokens, 'token'), tt.main._rate_text(generation_rate),
                coalesce(', and read ' || if(timing.disk_bytes_per_token < 1e3, 'nothing from disk', tt.main._size_text(timing.disk_bytes_per_token) || ' from disk for each'), '')),
            'That is the total over requests that ran at once, and one of them got ' || tt.main._rate_text(rate_of_one) || ' a second.',
            format('Of {}, {:.0f}% were accepted; the others count only as cost.', tt.main._count_text(timing.drafts, 'draft'), 100 * timing.accepted_share))
        WHEN timing.duration_ms IS NULL THEN 'This input has no times, so it doesn''t tell how fast the model ran.'
        WHEN timing.generated_tokens > 0 THEN format('It generated {}, too few on their own to tell a speed.', tt.main._count_text(timing.generated_tokens, 'token'))
        ELSE 'Too little was generated to tell a speed.'
    END},
    {topic: 'ram', sentence: CASE
        WHEN map IS NULL THEN 'To learn how much RAM is enough, pass the model''s GGUF or its memory map too.'
        ELSE concat_ws(' ',
            if(context_bytes IS NULL,
                format('{} of RAM is enough for the weights, and the context comes on top.', tt.main._size_text(enough_bytes)),
                format('{} of RAM is enough: {} for the weights, and {} for {} of context.', tt.main._size_text(enough_bytes + context_bytes),
                    tt.main._size_text(enough_bytes), tt.main._size_text(context_bytes), tt.main._count_text(context_tokens, 'token'))),
            format('The GPU holds {} of weights besides.', tt.main._size_text(gpu_bytes)),
            CASE
                WHEN NOT has_experts THEN 'The model has no experts, so each token reads them all.'
                WHEN curve IS NULL THEN 'That holds them all. Whether less would do can''t be told without the experts of each token, or their shares.'
                    || if(recorded['sums_prompts'] AND timing.generated_tokens IS NULL, ' A recording has those of its prompts only with --text.', '')
                WHEN enough_bytes = all_bytes THEN 'That holds them all: with less, llama.cpp is predicted to lose over a tenth of its speed.'
                ELSE format('With that, llama.cpp is predicted to keep 90% of the speed that it has with all {} of weights in RAM.', tt.main._size_text(all_bytes))
            END)
    END},
    {topic: 'next', sentence: CASE
        WHEN errors > 0 THEN 'Mend what the checks found, and ask again.'
        WHEN curve IS NOT NULL THEN concat_ws(' ',
            if(unmapped_bytes = 0, 'With that much free, run llama.cpp as it is.', format(
                'llama.cpp {} {} of the weights, which then can''t stay on disk. With that much free, {}{}.',
                if(recorded['repacked_bytes'] > 0, 'repacked', 'copied'), tt.main._size_text(unmapped_bytes),
                if(enough_bytes = all_bytes, 'it can keep those copies', concat_ws(' and ',
                    if(recorded['repacked_bytes'] > 0, 'add --no-repack', NULL), if(recorded['copied_bytes'] > 0, 'leave out --no-mmap and --direct-io', NULL))),
                if(enough_bytes < all_bytes AND recorded['repacked_bytes'] > 0, ', which may lower its full speed', ''))),
            format('With less, run the command below{}{}.', if(gpu_bytes IS NULL, '', ' with your flags for the GPU'),
                if(prefetched_bytes < enough_bytes, format(', for which {} of weights is predicted to be enough', tt.main._size_text(prefetched_bytes)), ', which reads less from disk')))
        WHEN map IS NOT NULL THEN format('For the flags that suit your machine, run: tensor-trace advise {} --ram SIZE', tt.main._model_word(map))
    END},
    {topic: 'command', sentence: if(curve IS NULL OR errors > 0, NULL,
        concat_ws(' ', 'tensor-trace run --prefetch -- llama-server -m', tt.main._model_word(map), '-c ' || context_tokens, tt.main._cache_flags(recorded), '--no-repack'))},
    {topic: 'basis', sentence: if(curve IS NULL, NULL, format(
        'The prediction replays {}{}. It takes the disk to read {}/s{}, and the full speed to be {:.1f} tokens a second, {}. A faster processor or a slower disk needs more.',
        tt.main._count_text(replayed_tokens, 'token'), if(replayed_tokens < 1000, ', and longer text may need more RAM', ''),
        tt.main._size_text(disk_rate), if(assumes_disk, ', which is a guess', ''), full_rate, full_rate_basis))}
], lambda line: line.sentence IS NOT NULL AND (is_idle IS NOT true OR line.topic IN ('checks', 'error', 'warning', 'note'))) AS sentences
FROM _tt_judged;

-- `summary`, once the map and the setup are known.
CREATE MACRO tt.main._summary(trace, map, disk_speed, resident_speed, passes, recorded) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true}))
SELECT run, unnest(sentences, recursive := true), generate_subscripts(sentences, 1) AS place
FROM tt.main._overview(trace, map, '_tt_map', disk_speed, resident_speed, passes, recorded);

-- `summary` of runs that llama.cpp was set up alike for.
CREATE MACRO tt.main._summary_of_alike(trace, map, disk_speed, resident_speed, passes, context, kv_type, read_ahead) AS TABLE
FROM query(format('FROM tt.main._summary({}, {}, {}, {}, {}, {})',
    _tt_literal(trace), tt.main._map_for(trace, map), _tt_literal(disk_speed), _tt_literal(resident_speed), _tt_literal(passes),
    tt.main._setup_sql(_tt_setup(trace)[1], context, kv_type, read_ahead, NULL)));

-- The answer in a few sentences: whether a run can be trusted, how fast it ran, how much RAM is enough, and
-- what to do next. It takes any input. RAM is enough if stock llama.cpp is predicted to keep 90% of
-- its speed, which takes a map; a recording is its own. The other parameters are as in `tt.predict_speed`. A recording
-- tells `context`, `kv_type` and `read_ahead`, and else the context is 8,192 tokens.
-- - run VARCHAR: as in `read_tensor_trace`.
-- - topic VARCHAR: `checks`, then the severity of each of `tt.diagnose`'s findings, then `speed`, `ram`, `next`,
--   `command` and `basis`, which is what the prediction rests on. Those with nothing to say are left out.
-- - sentence VARCHAR: in plain words, or for `command` a line for the shell.
-- Example: FROM tt.summary('tensor_trace.bin', 'model.gguf', disk_speed := '3 GB/s')
CREATE MACRO tt.main.summary(
    trace, map := NULL, disk_speed := NULL, resident_speed := NULL, passes := NULL, context := NULL, kv_type := NULL, read_ahead := NULL
) AS TABLE
SELECT run, topic, sentence
FROM query(_tt_for_each_setup(trace, format('FROM tt.main._summary_of_alike({{}}, {}, {}, {}, {}, {}, {}, {})',
    _tt_literal(map), _tt_literal(disk_speed::VARCHAR), _tt_literal(resident_speed::VARCHAR), _tt_literal(passes),
    _tt_literal(context::VARCHAR), _tt_literal(kv_type::VARCHAR), _tt_literal(read_ahead::VARCHAR))))
ORDER BY run ASC, place ASC;
