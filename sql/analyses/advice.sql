-- Will it fit, and how fast?
-- Needs: base/parameters, inputs/maps, inputs/setups, analyses/memory, analyses/speed

-- A size for a sentence.
CREATE MACRO tt.main._size_text(bytes) AS
CASE WHEN bytes >= 1e9 THEN format('{:.2f} GB', bytes::DOUBLE / 1e9) WHEN bytes >= 1e7 THEN format('{:.0f} MB', bytes::DOUBLE / 1e6)
    WHEN bytes >= 1e5 THEN format('{:.1f} MB', bytes::DOUBLE / 1e6) ELSE format('{:.1f} kB', bytes::DOUBLE / 1e3) END;

-- A path as one word of a shell command.
CREATE MACRO tt.main._shell_word(word) AS
if(regexp_full_match(word, '[\w./][\w./+-]*'), word, chr(39) || if(word LIKE '-%', './', '') || replace(word, chr(39), chr(39) || '"' || chr(39) || '"' || chr(39)) || chr(39));

-- The model in a command: the map, if that is its GGUF.
CREATE MACRO tt.main._model_word(map) AS
if(tt.main._list(map)[1] LIKE '%.gguf', tt.main._shell_word(tt.main._list(map)[1]), 'MODEL.gguf');

-- llama.cpp's flags for a setup's cache, or NULL where its defaults will do.
CREATE MACRO tt.main._cache_flags(recorded) AS
nullif(concat_ws(' ',
    if(recorded['sequences'] <> '4', '-np ' || recorded['sequences']::BIGINT, NULL),
    if(recorded['batch'] <> 512, '-ub ' || recorded['batch'], NULL),
    if(recorded['kv_type'] <> 'f16', format('-ctk {} -ctv {}', trim(split_part(recorded['kv_type'], '/', 1)), trim(split_part(recorded['kv_type'], '/', -1))), NULL)), '');

-- One row: the GPU's memory that a setup used, as `_placement` reckons it.
CREATE MACRO tt.main._used_vram(ranges, memory, recorded) AS TABLE
SELECT if(weights > 0, weights + cache + copied_experts, 0)::BIGINT AS used_vram
FROM (
    SELECT sum(on_device) AS weights, max(host_experts) AS copied_experts
    FROM (
        SELECT sum(if(is_there, size_bytes, 0)) AS on_device, sum(if(part = 'experts' AND NOT is_there, size_bytes, 0)) AS host_experts
        FROM (SELECT *, tt.main._is_on_device(recorded, base_name) AS is_there FROM query_table(ranges) WHERE is_row)
        GROUP BY layer_id)),
    (SELECT sum(size_bytes) FILTER (part = 'compute' OR tt.main._is_cached_on_device(recorded, layer_id)) AS cache FROM query_table(memory));

-- `advise`, once the setup is known.
CREATE MACRO tt.main._advice(map, ram, vram, trace, recorded, disk_speed, resident_speed) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_memory AS MATERIALIZED (FROM tt.main._memory_of(map, recorded)),
_tt_placed AS MATERIALIZED (
    SELECT
        *, tt.main._size(coalesce(ram, recorded['free_ram']), 'ram') AS ram_bytes,
        host_dense + host_kv + host_compute AS fixed_bytes, fixed_bytes + host_experts AS needed_bytes, needed_bytes <= ram_bytes AS fits
    FROM tt.main._placement('_tt_map', '_tt_memory', coalesce(tt.main._size(vram, 'vram'), (FROM tt.main._used_vram('_tt_map', '_tt_memory', recorded))))
    WHERE tt.main._require(tt.main._size(coalesce(ram, recorded['free_ram']), 'ram') >= 1000000, 'pass ram (--ram), the memory that is free for the model, with a unit: ram := ''24 GB''')
        AND tt.main._require(coalesce(nullif(tt.main._size(vram, 'vram'), 0), 1000000) >= 1000000, 'give vram a unit, as in ''8 GB''')
),
-- What is on the GPU counts as locked, in memory that is that much larger.
_tt_pins AS (SELECT shard, offset_start, offset_end FROM _tt_map, _tt_placed WHERE part = 'experts' AND first_layer IS NOT NULL AND layer_id >= first_moe_layer),
_tt_rooms AS (
    SELECT
        unnest(['now', 'more_ram', 'small_kv']) AS change,
        unnest([ram_bytes, ram_bytes + ram_bytes // 4, ram_bytes + if(recorded['kv_type'] IN ('f16', 'bf16'), host_kv * 30 // 64, 0)]) AS budget_bytes,
        budget_bytes - host_kv - host_compute AS host_bytes,
        host_dense AS dense_bytes, greatest(host_bytes, 0) + gpu_dense AS dense_room, greatest(host_bytes, host_dense) + gpu_experts AS weight_bytes
    FROM _tt_placed
),
_tt_typical AS (FROM tt.main._typical_histories(trace, map, '_tt_map', NULL)),
_tt_reads AS MATERIALIZED (
    SELECT change, setup, bool_and(experts_complete) AS is_complete, avg(
        disk_bytes_per_token + (greatest(all_dense_read / pass_count - dense_room, 0) - greatest(all_dense_read / pass_count - weight_bytes, 0)) * pass_count / token_total
    ) AS bytes
    FROM tt.main._setups('_tt_typical', '_tt_map', '_tt_rooms', '_tt_pins', recorded['read_ahead'], NULL, {policies: 'lru'})
    GROUP BY change, setup
),
_tt_facts AS MATERIALIZED (
    SELECT
        *, coalesce(bytes_per_second, tt.main._usual_disk_speed()) AS disk_rate,
        CASE WHEN stock_bytes IS NULL THEN error('trace has no tokens whose reads can be told; see tt.diagnose(trace, map)') ELSE true END AS has_tokens
    FROM _tt_placed, tt.main._speeds(trace, disk_speed, resident_speed),
        (SELECT max(bytes) AS stock_bytes, bool_and(is_complete) AS is_complete FROM _tt_reads WHERE change = 'now' AND setup = 'stock'),
        (SELECT max(context_tokens) AS context_tokens FROM _tt_memory),
        (SELECT bool_or(ggml_type NOT IN ('F32', 'F16', 'BF16')) AS is_quantized FROM _tt_map)
),
_tt_cures AS (
    SELECT string_agg(cure || ' would cut that to ' || if(bytes < 1e5, 'nothing', tt.main._size_text(bytes)), '; ' ORDER BY bytes ASC, cure ASC) AS cures
    FROM (
        SELECT bytes, CASE change || ' ' || setup
            WHEN 'more_ram stock' THEN 'a quarter more RAM'
            WHEN 'small_kv stock' THEN 'an 8-bit KV cache (-ctk q8_0 -ctv q8_0)'
            WHEN 'now prefetched' THEN if(fixed_bytes <= ram_bytes, 'the command below', NULL)
        END AS cure
        FROM _tt_reads, _tt_facts
        WHERE bytes < least(0.95 * stock_bytes, stock_bytes - 1e5))
),
_tt_rows AS (
    SELECT unnest(['fit', 'speed', 'help', 'flags', 'basis']) AS topic, unnest([
        concat_ws(' ',
            CASE
                WHEN fits THEN 'It fits.'
                WHEN fixed_bytes <= ram_bytes THEN format('It runs, with {:.0f}% of the experts that the CPU computes left on disk.', ceil(100 * (needed_bytes - ram_bytes) / host_experts))
                WHEN host_kv + host_compute < ram_bytes THEN 'It doesn''t fit: even weights that every token reads would stay on disk.'
                ELSE 'It can''t run: the context alone needs more RAM than there is.'
            END,
            format('With {} tokens of context it needs {} of RAM, and has {}.', context_tokens, tt.main._size_text(needed_bytes), tt.main._size_text(ram_bytes)),
            if(first_layer IS NOT NULL, format('The GPU takes {}.', tt.main._size_text(gpu_bytes)), if(tt.main._size(vram, 'vram') > 0, 'The GPU is too small to use.', NULL))),
        CASE
            WHEN host_kv + host_compute >= ram_bytes AND NOT fits THEN 'There is none to predict.'
            WHEN fits THEN 'Once it is loaded, the disk doesn''t slow it' || coalesce(', so expect about ' || round(resident_tokens_per_second, 1) || ' tokens a second.', '.')
            ELSE format('A token is predicted to read {} from disk. ', tt.main._size_text(stock_bytes)) || coalesce(
                'Expect about ' || round(tt.main._pace(stock_bytes, disk_rate, resident_tokens_per_second), 1) || ' tokens a second.',
                'That alone holds it under ' || round(disk_rate / stock_bytes, 1) || ' tokens a second.')
        END,
        CASE
            WHEN fits THEN 'More RAM wouldn''t make it faster.' || if(host_dense + host_experts > 0, ' Only a faster processor or memory would, or more of it on a GPU.', '')
            WHEN host_kv + host_compute >= ram_bytes THEN format('Use a shorter context: this one takes {}.', tt.main._size_text(host_kv + host_compute))
            ELSE concat_ws(' ', 'Of what could change, ' || cures || '.',
                if(4 * host_kv > ram_bytes, format('The KV cache takes {}, so a shorter context would help.', tt.main._size_text(host_kv)), NULL),
                format('It would fit with {} more RAM{}.', tt.main._size_text(needed_bytes - ram_bytes),
                    if(2 * (needed_bytes - ram_bytes) < host_dense + host_experts, ', or a quantization that is smaller by that much', '')))
        END,
        concat_ws(' ',
            '-c ' || context_tokens,
            CASE
                WHEN first_layer IS NOT NULL THEN '-ngl ' || (layer_count - first_layer + 1)
                ELSE '-ngl 0 --device none'
            END,
            if(first_layer IS NOT NULL AND host_experts > 0, '--n-cpu-moe ' || first_moe_layer, NULL),
            tt.main._cache_flags(recorded),
            -- Repacked weights are copies, which can't be read from the file again.
            if(is_quantized AND NOT fits, '--no-repack', NULL)),
        concat_ws(' ',
            if(trace IS NULL, 'No trace or data was passed, so routing is assumed to be even. Real routing repeats itself, and usually reads less.', 'The routing is that of the trace, as if one text ran at a time.'),
            if(ram IS NULL, 'The RAM is what was free when the recording began; pass ram (--ram) for another size.', NULL),
            if(vram IS NULL AND recorded['device_weights'] <> '', 'The GPU is taken to have what the recording used; pass vram (--vram) for another size.', NULL),
            if(NOT is_complete, 'Some of its choices weren''t logged, so it may read more.', NULL),
            format(if(bytes_per_second IS NULL, 'The disk is assumed to read {}/s; pass disk_speed (--disk-speed).', 'The disk reads {}/s.'), tt.main._size_text(disk_rate)),
            CASE
                WHEN resident_tokens_per_second IS NULL THEN 'For a speed, pass resident_speed (--resident-speed), or a recording of one text at a time.'
                WHEN resident_speed IS NULL THEN 'The speed rests on the recording''s, so it holds only for the file, machine and flags that were recorded.'
            END)
    ]) AS advice
    FROM _tt_facts, _tt_cures
    WHERE has_tokens
)
SELECT topic, advice
FROM (
    FROM _tt_rows
    UNION ALL
    SELECT 'command', if(can_plan,
        format('tensor-trace plan {} {} -o plan.csv && tensor-trace run --pin plan.csv', tt.main._shell_word(tt.main._list(trace)[1]), model),
        'tensor-trace run') || format(' --prefetch -- llama-server -m {} {}', model, advice)
    FROM _tt_rows, (
        -- The dense weights alone are planned: on a text that is new to it, a plan of experts loses to the
        -- page cache. The command can be given a path, but no table.
        SELECT *, trace IS NOT NULL AND first_layer IS NULL AND len(tt.main._list(trace)) = 1 AND _tt_source(trace, NULL) = 'SELECT NULL' AS can_plan,
            tt.main._model_word(map) AS model
        FROM _tt_facts)
    WHERE topic = 'flags' AND NOT fits AND fixed_bytes <= ram_bytes
)
ORDER BY list_position(['fit', 'speed', 'help', 'flags', 'command', 'basis'], topic) ASC;

-- Whether a model fits in stock llama.cpp, what to expect, what would help, and the flags to run it
-- with. `ram` and `vram` are what is free for it, as sizes like `'24 GB'`. `trace` is any routing, trace
-- or imatrix of the model, and without one every expert is taken to be as likely as any other. The other parameters are
-- as in `tt.memory_needs` and `tt.predict_speed`. Those that are left out are as in the latest run of a recording: `ram` is then
-- what was free at its start, and `vram` what it used. Without one, `context` is 8,192 tokens, or what the model is
-- trained on if that is less, `kv_type` is `f16` and `sequences` are 4. `tt.chosen_experts` lists the experts to keep, for an engine
-- that takes such a list.
-- - topic VARCHAR: `fit`, `speed`, `help`, `flags`, `command` and `basis`, which is what the prediction rests on.
--   `command` is there only where [`tensor-trace run`](faster.md) would help.
-- - advice VARCHAR: in plain words. For `flags`, it is just what to add to llama.cpp's command, and for `command` a
--   line for the shell.
-- Example: FROM tt.advise('model.gguf', ram := '8 GB', vram := '4 GB')
CREATE MACRO tt.main.advise(
    map, ram := NULL, vram := NULL, trace := NULL, context := NULL, kv_type := NULL, disk_speed := NULL, resident_speed := NULL,
    read_ahead := NULL, sequences := NULL
) AS TABLE
FROM query(format('FROM tt.main._advice({}, {}, {}, {}, {}, {}, {})',
    _tt_literal(map), _tt_literal(ram::VARCHAR), _tt_literal(vram::VARCHAR), _tt_literal(trace),
    tt.main._setup_sql(if(trace IS NULL, _tt_setup(map), _tt_setup(trace))[1], context, kv_type, read_ahead, sequences),
    _tt_literal(disk_speed::VARCHAR), _tt_literal(resident_speed::VARCHAR)))
WHERE tt.main._require(NOT _tt_setup(trace)[1]['has_other_models'], 'the data is of several models, as with a draft model; name one model''s files, by a glob');
