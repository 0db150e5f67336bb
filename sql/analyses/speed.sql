-- Will it fit, and how fast?
-- Needs: base/parameters, inputs/maps, inputs/routing_tables, inputs/setups, model/routing, model/passes,
--   model/counts, analyses/memory, analyses/simulation

-- Counts in which every expert of the CTE named `ranges` is as likely as any other.
CREATE MACRO tt.main._even_counts(map, ranges) AS TABLE
WITH _tt_experts AS (SELECT DISTINCT layer_id, expert_id FROM query_table(ranges) WHERE part = 'experts' AND expert_id IS NOT NULL)
SELECT 'even routing' AS run, layer_id, expert_id, round(1e6 * token_share)::BIGINT AS token_count, token_share
FROM (
    SELECT layer_id, expert_id, coalesce(top_k, error(
        'without a trace, the map must say how many experts a token chooses; pass the model''s GGUF')) / count(*) OVER (PARTITION BY layer_id) AS token_share
    FROM _tt_experts, (SELECT max(top_k) AS top_k FROM tt.main._context_memory(map, NULL, 'f16', 1, 512)));

-- Histories of up to `tokens`, as if each had been generated alone, a text after another. A batch would
-- share its reads. A longer run gives ten stretches.
CREATE MACRO tt.main._histories_of_tokens(trace, passes, tokens, is_needed) AS TABLE
WITH _tt_lone_routing AS (
    SELECT run, token_number AS token_id, layer_id, expert_ids, experts_complete
    FROM tt.main._decisions(trace, passes, spread := [tokens, 10])
    WHERE CASE WHEN is_needed AND summed_tokens IS NOT NULL THEN tt.main._needs_text(run) ELSE is_choice AND NOT is_batch END
)
FROM tt.main._gathered_rows('_tt_lone_routing', NULL);

-- The same from counts, for tokens that choose each expert by chance, as often as it was counted. Unless they
-- are needed, counts that don't tell their tokens give none.
CREATE MACRO tt.main._histories_of_counts(trace, passes, tokens, is_needed) AS TABLE
WITH _tt_drawn_routing AS (
    SELECT run, token_id, layer_id, expert_id, experts_complete
    FROM tt.main._counts(trace, passes), range(128) AS t(token_id)
    WHERE (md5_number(concat_ws(' ', token_id, layer_id, expert_id)) % 65536) / 65536 < token_count / coalesce(token_total, if(NOT is_needed, NULL, error(format(
        '"{}" doesn''t say how many tokens it counts; give it a token_share column', run))))
)
FROM tt.main._gathered_rows('_tt_drawn_routing', NULL);

-- Histories from any input, or from even routing without one. A dense model has just one token's.
CREATE MACRO tt.main._typical_histories(trace, map, ranges, passes, tokens := 5000, is_needed := true) AS TABLE
WITH _tt_even_counts AS (FROM tt.main._even_counts(if(trace IS NULL, map, NULL), ranges))
FROM query(if(trace IS NULL, 'FROM tt.main._histories_of_counts(''_tt_even_counts'', NULL, NULL, true)', _tt_adapt({'trace': trace, may_be_null: true}, {
    ops: 'tt.main._histories_of_tokens', routing: 'tt.main._histories_of_tokens', counts: 'tt.main._histories_of_counts'
}, {'passes': passes, 'tokens': tokens, 'is_needed': is_needed})))
UNION ALL BY NAME
SELECT 'even routing' AS run, [{
    pass_id: 0, token_id: 0, pass_tokens: 1, is_prompt: false, dense_read: sum(size_bytes)::BIGINT, uncached_read: 0::BIGINT, is_complete: true, slices: NULL
}] AS read_passes
FROM query_table(ranges)
WHERE trace IS NULL AND is_row AND part = 'dense' AND NOT EXISTS (FROM query_table(ranges) WHERE part = 'experts')
HAVING count(*) > 0;

-- The rooms of `_budget_simulation`: `budgets`, or else sizes in that many steps from no experts to all.
CREATE MACRO tt.main._rooms(ranges, budgets, steps, overheads) AS TABLE
WITH _tt_weights AS (
    SELECT coalesce(sum(size_bytes) FILTER (part = 'dense'), 0)::BIGINT AS dense_bytes, coalesce(sum(size_bytes) FILTER (part = 'experts'), 0) AS expert_bytes
    FROM query_table(ranges)
    WHERE is_row
)
SELECT DISTINCT dense_bytes, budget_bytes, budget_bytes - overhead_bytes AS weight_bytes
FROM (
    SELECT *, unnest(if(budgets IS NULL,
        list_transform(range(steps + 1), lambda step: (overhead_bytes + dense_bytes + expert_bytes * step // steps)::BIGINT),
        _tt_amounts(if(budgets IS NULL, ['0'], tt.main._list(budgets)), 'budgets'))) AS budget_bytes
    FROM _tt_weights, query_table(overheads));

-- The policy that stock llama.cpp has.
CREATE MACRO tt.main._page_cache(read_ahead) AS
CASE WHEN tt.main._size(read_ahead, 'read_ahead') = 0 OR tt.main._size(read_ahead, 'read_ahead') > 16384 OR NOT regexp_full_match(read_ahead::VARCHAR, '\d+')
    THEN 'page_cache: ' || read_ahead ELSE error('give read_ahead a unit, as in ''128KiB''') END;

-- What a token reads from disk in each setup, once the machine has run for a while.
CREATE MACRO tt.main._setups(histories, ranges, rooms, pins, read_ahead, train, settings) AS TABLE
WITH _tt_simulated AS (
    SELECT *, unnest(CASE policy
        WHEN tt.main._page_cache(read_ahead) THEN ['stock', 'pinned'] WHEN 'page_cache:  0' THEN ['prefetched'] ELSE [policy]
    END) AS setup
    FROM tt.main._budget_simulation(histories, ranges, rooms, pins, train, NULL, struct_insert(
        -- The spaces keep these apart from each other and from any that the user names.
        settings, more_policies := [tt.main._page_cache(read_ahead), 'page_cache:  0'], unit := 'expert', hold := true, starts_warm := true))
)
SELECT
    *,
    -- Unless they are locked, dense weights are pushed out in proportion to their share of memory, and read again.
    (missed_bytes + other_bytes + if(setup = 'stock', least(
        missed_bytes * dense_bytes / greatest(weight_bytes - pinned_bytes, dense_bytes, 1), least(all_dense_read, greatest(weight_bytes, 0)::HUGEINT * pass_count)
    ), 0)) / token_total AS disk_bytes_per_token
FROM _tt_simulated;

-- The passes that generated one token, of an input that measured their reads.
CREATE MACRO tt.main._measured_passes(trace, passes) AS TABLE
SELECT run, (end_ns - start_ns) / 1e6 / 1000 AS seconds, disk_bytes::DOUBLE AS bytes
FROM tt.main._passes_of_routing(trace, NULL)
WHERE pass_kind = 'decode' AND pass_tokens = 1 AND disk_bytes IS NOT NULL AND seconds IS NOT NULL;

-- The same for counts, which measure nothing.
CREATE MACRO tt.main._no_passes(trace, passes) AS TABLE
SELECT NULL::VARCHAR AS run, NULL::DOUBLE AS seconds, NULL::DOUBLE AS bytes WHERE false;

-- One row with both speeds: as given, else from a line through a recording's passes, else NULL.
CREATE MACRO tt.main._speeds(trace, disk_speed, resident_speed) AS TABLE
WITH _tt_stated AS (SELECT 1 / tt.main._disk_speed(disk_speed) AS given_slope, 1 / tt.main._token_speed(resident_speed, 'resident_speed') AS given_base),
_tt_measured AS (
    FROM query(if(trace IS NULL OR (disk_speed IS NOT NULL AND resident_speed IS NOT NULL), 'FROM tt.main._no_passes(NULL, NULL)', _tt_adapt({'trace': trace, may_be_null: true}, {
        ops: 'tt.main._no_passes', routing: 'tt.main._measured_passes', counts: 'tt.main._no_passes'
    }, {'passes': NULL})))
),
_tt_line AS (
    SELECT
        avg(seconds) AS mean_seconds, avg(bytes) AS mean_bytes,
        -- A slope is taken only if its standard error is under a quarter of it.
        if(regr_r2(seconds, bytes) * (count(*) + 14) > 16, regr_slope(seconds, bytes), NULL) AS fitted_slope
    FROM _tt_measured
),
_tt_fit AS (
    SELECT
        *,
        coalesce(given_slope, (mean_seconds - given_base) / if(mean_bytes > 1e6, mean_bytes, NULL), fitted_slope) AS slope,
        -- With next to nothing read, the disk's speed doesn't matter.
        coalesce(given_base, mean_seconds - if(slope > 0, slope * mean_bytes, if(mean_bytes <= 1e6, 0, NULL))) AS base
    FROM _tt_line, _tt_stated
)
SELECT if(slope > 0, 1 / slope, NULL) AS bytes_per_second, if(base > 0, 1 / base, NULL) AS resident_tokens_per_second
FROM _tt_fit;

-- What a disk is taken to read in a second where nothing tells.
CREATE MACRO tt.main._usual_disk_speed() AS 2e9::DOUBLE;

-- The time model: a token takes its resident time, and then the time to read what it lacks.
CREATE MACRO tt.main._pace(disk_bytes, bytes_per_second, resident_tokens_per_second) AS
1 / (1 / resident_tokens_per_second + if(disk_bytes < 0, 0, disk_bytes) / bytes_per_second);

-- A prediction of tokens a second, for each RAM size and way of using it. `budgets` are the sizes, by
-- default nine from no experts to all. With `tokens_per_second` it is the inverse: for each setup, the
-- least RAM that reaches that speed, to within a 32nd of the experts. `resident_speed` is the tokens a
-- second when all is in RAM, and `disk_speed` a size like `'2.5 GB/s'`; a recording may give both.
-- `read_ahead` is the disk's, by default as recorded or else 128 KiB. `trace` may be counts, or NULL for even routing. The other parameters are
-- as in `tt.ram_budget`. [Will it fit?](sizing.md) has the assumptions and the measured error.
-- - run VARCHAR: as in `read_tensor_trace`.
-- - budget_bytes BIGINT: the RAM. In the inverse, this and the next three are NULL where no size is enough.
-- - setup VARCHAR: `stock` llama.cpp; `pinned`, with the dense weights locked; `prefetched`, which also reads just the
--   chosen experts; or the policy of an engine that has its own cache of whole experts.
-- - hit_rate DOUBLE, disk_bytes_per_token DOUBLE: once the machine has run for a while.
-- - tokens_per_second DOUBLE: the prediction, for one text at a time; NULL where the overhead alone doesn't fit.
-- - disk_bytes_per_second DOUBLE, resident_tokens_per_second DOUBLE: the speeds that it rests on.
-- - experts_complete BOOLEAN: false where some accesses weren't logged.
-- Example: FROM tt.predict_speed('tensor_trace.bin', 'model.gguf', ['6 GB', '8 GB'], disk_speed := '2.5 GB/s', resident_speed := 14)
CREATE MACRO tt.main.predict_speed(
    trace, map, budgets := NULL, disk_speed := NULL, resident_speed := NULL, tokens_per_second := NULL, context := NULL, kv_type := 'f16',
    overhead := NULL, read_ahead := NULL, policies := NULL, train := NULL, pin := NULL, prefetch := NULL, passes := NULL
) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_pins AS (FROM tt.main._pins(pin, '_tt_map')),
_tt_overhead AS (FROM tt.main._overhead(map, context, kv_type, overhead)),
_tt_rooms AS (
    FROM tt.main._rooms('_tt_map', budgets, if(tokens_per_second IS NULL, 8, 32), '_tt_overhead')
    WHERE tt.main._require(prefetch IS NULL OR (disk_speed IS NOT NULL AND resident_speed IS NOT NULL), 'prefetch needs disk_speed and resident_speed')
),
_tt_typical AS (FROM tt.main._typical_histories(trace, map, '_tt_map', passes)),
_tt_predicted AS (
    SELECT
        run, budget_bytes, setup, hits / nullif(accesses, 0) AS hit_rate, disk_bytes_per_token,
        if(weight_bytes < 0, NULL, tt.main._pace(
            disk_bytes_per_token - if(setup IN ('stock', 'pinned'), 0, coalesce(wait_saved, 0)) / token_total, bytes_per_second, resident_tokens_per_second)) AS pace,
        bytes_per_second, resident_tokens_per_second, experts_complete,
        coalesce(pace, 0) >= tt.main._token_speed(tokens_per_second, 'tokens_per_second') * (1 - 1e-9) AS is_enough
    FROM tt.main._setups('_tt_typical', '_tt_map', '_tt_rooms', '_tt_pins', tt.main._read_ahead(_tt_setup(trace)[1], read_ahead), train, {
        'policies': policies, 'prefetch': prefetch,
        overlap_bytes: tt.main._disk_speed(disk_speed) / tt.main._token_speed(resident_speed, 'resident_speed')
    }), tt.main._speeds(trace, disk_speed, resident_speed)
    WHERE CASE
        WHEN resident_tokens_per_second IS NULL OR bytes_per_second IS NULL THEN error(format(
            'pass {}. Only a recording of one text at a time that waited for the disk, in some passes more than in others, tells both speeds', concat_ws(' and ',
            if(bytes_per_second IS NULL, 'disk_speed, such as ''2.5 GB/s''', NULL),
            if(resident_tokens_per_second IS NULL, 'resident_speed, the tokens a second when all is in RAM', NULL))) || left(run, 0))
        WHEN budgets IS NULL THEN pinned_bytes <= cache_size
        ELSE tt.main._pins_fit(pinned_bytes, cache_size, budget_bytes)
    END
),
_tt_least AS (
    FROM _tt_predicted
    QUALIFY tokens_per_second IS NULL OR row_number() OVER (PARTITION BY run, setup ORDER BY is_enough DESC NULLS LAST, budget_bytes ASC) = 1
)
SELECT
    run,
    if(is_enough IS false, NULL, p.budget_bytes) AS budget_bytes,
    setup,
    if(is_enough IS false, NULL, p.hit_rate) AS hit_rate,
    if(is_enough IS false, NULL, p.disk_bytes_per_token) AS disk_bytes_per_token,
    if(is_enough IS false, NULL, pace) AS "tokens_per_second",
    bytes_per_second AS disk_bytes_per_second, resident_tokens_per_second, experts_complete
FROM _tt_least AS p
ORDER BY run ASC, if(tokens_per_second IS NULL, p.budget_bytes, 0) ASC, list_position(['stock', 'pinned', 'prefetched'], setup) ASC NULLS LAST, setup ASC;
