-- Checks and help
-- Needs: inputs/maps, analyses/memory, analyses/simulation, analyses/speed, analyses/advice,
--   analyses/comparisons, analyses/diagnose

-- What a token reads from disk at 33 sizes of RAM for the weights, in stock llama.cpp, with prefetching, and at best.
CREATE MACRO tt.main._ram_curve(trace, ranges, passes) AS TABLE
WITH _tt_no_overhead AS (SELECT 0 AS overhead_bytes),
_tt_rooms AS (FROM tt.main._rooms(ranges, NULL, 32, '_tt_no_overhead')),
_tt_pins AS (FROM tt.main._pins(NULL, ranges)),
_tt_typical AS (FROM tt.main._typical_histories(trace, NULL, ranges, passes, tokens := 1000, is_needed := false))
SELECT run, setup, budget_bytes, disk_bytes_per_token, token_total
FROM tt.main._setups('_tt_typical', ranges, '_tt_rooms', '_tt_pins', '128KiB', NULL, {policies: 'belady'})
WHERE experts_complete AND setup <> 'pinned';

-- For each run: its findings, its timing, the curve of its reads, and the two speeds to predict with.
CREATE MACRO tt.main._facts(trace, map, ranges, disk_speed, resident_speed, passes) AS TABLE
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
        format('FROM tt.main._ram_curve({}, {}, {})', _tt_literal(trace), _tt_literal(ranges), _tt_literal(passes))))
    GROUP BY run
)
SELECT
    run, findings, t AS timing, curve, replayed_tokens,
    bytes_per_second IS NULL AS assumes_disk, coalesce(bytes_per_second, tt.main._usual_disk_speed()) AS disk_rate,
    if(t.generated_tokens > 0, t.tokens_per_second, NULL) AS generation_rate,
    if(t.disk_bytes_per_token > 1e6, 1 / generation_rate - t.disk_bytes_per_token / disk_rate, NULL) AS seconds_without_reads,
    coalesce(resident_tokens_per_second, if(seconds_without_reads > 0, 1 / seconds_without_reads, NULL), generation_rate, 10) AS full_rate,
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

-- `_facts`, with the least RAM that keeps nine tenths of the speed, and the `sentences` that say it all.
CREATE MACRO tt.main._overview(trace, map, ranges, disk_speed, resident_speed, passes) AS TABLE
WITH _tt_sizes AS (
    SELECT *
    FROM (SELECT (sum(size_bytes) FILTER (part IN ('dense', 'experts')))::BIGINT AS all_bytes, bool_or(part = 'experts') AS has_experts FROM query_table(ranges) WHERE is_row),
        (SELECT sum(size_bytes)::BIGINT AS context_bytes, max(context_tokens) AS context_tokens FROM tt.main._context_memory(map, NULL, 'f16', 4, 512, longest := 8192))
),
_tt_judged AS (
    SELECT
        *,
        list_filter(curve, lambda point: tt.main._pace(point.disk_bytes_per_token, disk_rate, full_rate) >= 0.9 * full_rate) AS fast,
        coalesce(list_filter(fast, lambda point: point.setup = 'stock')[1].budget_bytes, all_bytes) AS enough_bytes,
        list_filter(fast, lambda point: point.setup = 'prefetched')[1].budget_bytes AS prefetched_bytes,
        len(list_filter(findings, lambda finding: finding.severity = 'error')) AS errors,
        len(list_filter(findings, lambda finding: finding.severity = 'warning')) AS warnings
    FROM tt.main._facts(trace, map, ranges, disk_speed, resident_speed, passes), _tt_sizes
)
SELECT * EXCLUDE (fast), list_filter([{topic: 'checks', sentence: CASE
    WHEN errors > 0 THEN format('The checks found {}, so don''t trust these results.', tt.main._count_text(errors, 'error'))
    WHEN warnings > 0 THEN format('The checks found no error, and {}.', tt.main._count_text(warnings, 'warning'))
    ELSE 'The checks found nothing wrong.'
END}] || list_transform(coalesce(findings, []), lambda finding: {topic: finding.severity, sentence: finding.message}) || [
    {topic: 'speed', sentence: CASE
        WHEN generation_rate IS NOT NULL THEN format('It generated {} at {} a second{}.',
            tt.main._count_text(timing.generated_tokens, 'token'), format(if(generation_rate < 1, '{:.2f}', '{:,.1f}'), generation_rate),
            coalesce(', and read ' || if(timing.disk_bytes_per_token < 1e3, 'nothing from disk', tt.main._size_text(timing.disk_bytes_per_token) || ' from disk for each'), ''))
        WHEN timing.duration_ms IS NULL THEN 'This input has no times, so it doesn''t tell how fast the model ran.'
        ELSE 'Too little was generated to tell a speed.'
    END},
    {topic: 'ram', sentence: CASE
        WHEN map IS NULL THEN 'To learn how much RAM is enough, pass the model''s GGUF or its memory map too.'
        ELSE concat_ws(' ',
            if(context_bytes IS NULL,
                format('{} of RAM is enough for the weights, and the context comes on top.', tt.main._size_text(enough_bytes)),
                format('{} of RAM is enough: {} for the weights, and {} for {} of context.', tt.main._size_text(enough_bytes + context_bytes),
                    tt.main._size_text(enough_bytes), tt.main._size_text(context_bytes), tt.main._count_text(context_tokens, 'token'))),
            CASE
                WHEN NOT has_experts THEN 'The model has no experts, so each token reads them all.'
                WHEN curve IS NULL THEN 'That holds them all. Whether less would do can''t be told without the experts of each token, or their shares.'
                WHEN enough_bytes = all_bytes THEN 'That holds them all: with less, llama.cpp is predicted to lose over a tenth of its speed.'
                ELSE format('With that, llama.cpp is predicted to keep 90% of the speed that it has with all {} of weights in RAM.', tt.main._size_text(all_bytes))
            END)
    END},
    {topic: 'next', sentence: CASE
        WHEN errors > 0 THEN 'Mend what the checks found, and ask again.'
        WHEN curve IS NOT NULL THEN format('With that much free, run llama.cpp as it is. With less, run the command below{}.',
            if(prefetched_bytes < enough_bytes, format(', for which {} of weights is predicted to be enough', tt.main._size_text(prefetched_bytes)), ', which reads less from disk'))
        WHEN map IS NOT NULL THEN format('For the flags that suit your machine, run: tensor-trace advise {} --ram SIZE', tt.main._model_word(map))
    END},
    {topic: 'command', sentence: if(curve IS NULL OR errors > 0, NULL,
        format('tensor-trace run --prefetch -- llama-server -m {}{} --no-repack', tt.main._model_word(map), if(context_bytes IS NULL, '', ' -c ' || context_tokens)))},
    {topic: 'basis', sentence: if(curve IS NULL, NULL, format(
        'The prediction replays {}{}. It takes the disk to read {}/s{}, and the full speed to be {:.1f} tokens a second, {}. A faster processor or a slower disk needs more.',
        tt.main._count_text(replayed_tokens, 'token'), if(replayed_tokens < 1000, ', and longer text may need more RAM', ''),
        tt.main._size_text(disk_rate), if(assumes_disk, ', which is a guess', ''), full_rate, full_rate_basis))}
], lambda line: line.sentence IS NOT NULL) AS sentences
FROM _tt_judged;

-- As SQL: the map, or without one a recording's own.
CREATE MACRO tt.main._map_for(trace, map) AS
if(map IS NULL, _tt_literal(_tt_about(trace)[1].own_map), _tt_literal(map));

-- `summary`, once the map is known.
CREATE MACRO tt.main._summary(trace, map, disk_speed, resident_speed, passes) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true}))
SELECT run, unnest(sentences, recursive := true), generate_subscripts(sentences, 1) AS place
FROM tt.main._overview(trace, map, '_tt_map', disk_speed, resident_speed, passes);

-- The answer in a few sentences: whether a run can be trusted, how fast it ran, how much RAM is enough, and
-- what to do next. It takes any input. RAM is enough if stock llama.cpp is predicted to keep 90% of
-- its speed, which takes a map; a recording is its own. The speeds are as in `tt.predict_speed`.
-- - run VARCHAR: as in `read_tensor_trace`.
-- - topic VARCHAR: `checks`, then the severity of each of `tt.diagnose`'s findings, then `speed`, `ram`, `next`,
--   `command` and `basis`, which is what the prediction rests on. Those with nothing to say are left out.
-- - sentence VARCHAR: in plain words, or for `command` a line for the shell.
-- Example: FROM tt.summary('tensor_trace.bin', 'model.gguf', disk_speed := '3 GB/s')
CREATE MACRO tt.main.summary(trace, map := NULL, disk_speed := NULL, resident_speed := NULL, passes := NULL) AS TABLE
SELECT run, topic, sentence
FROM query(format('FROM tt.main._summary({}, {}, {}, {}, {})',
    _tt_literal(trace), tt.main._map_for(trace, map), _tt_literal(disk_speed::VARCHAR), _tt_literal(resident_speed::VARCHAR), _tt_literal(passes)))
ORDER BY run ASC, place ASC;
