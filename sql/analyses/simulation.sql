-- What the simulator is fed
-- Needs: base/parameters, model/routing, model/counts, model/reads
--
-- A row of requests asks for the slices of each of `expert_ids` in each of `stacks`. `turn, place` is
-- their order in a pass.

-- Requests without a map. `ranges` is there so that both kinds are called alike.
CREATE MACRO tt.main._requests_of_routing(trace, ranges, passes) AS TABLE
SELECT
    run, dense_rank() OVER (ORDER BY run ASC) AS run_number, pass_id, pass_kind, token_id, pass_tokens, turn, step AS place, layer_id,
    is_choice, stacks, expert_ids, experts_complete
FROM (FROM tt.main._routing(trace, passes) WHERE len(stacks) > 0);

-- Requests for the ranges of a map. Those for anything but slices have no `expert_ids`.
CREATE MACRO tt.main._requests_of_reads(trace, ranges, passes) AS TABLE
SELECT
    run, run_number, pass_id, pass_kind, token_id, pass_tokens, turn, place, weight_layer_id AS layer_id,
    NOT contains(base_name, 'chexps') AS is_choice, [tensor_id] AS stacks, if(expert_id IS NULL, NULL, [expert_id::INTEGER]) AS expert_ids,
    experts_complete, range_id, part, bytes_read
FROM tt.main._reads(trace, ranges, passes);

-- The same from counts, for tokens that choose each expert by chance, as often as it was counted. Unless they
-- are needed, counts that don't tell their tokens give none.
CREATE MACRO tt.main._requests_of_counts(trace, ranges, passes, is_needed := true) AS TABLE
WITH _tt_drawn_routing AS (
    SELECT run, token_id, layer_id, expert_id, experts_complete
    FROM tt.main._counts(trace, passes), range(128) AS t(token_id)
    WHERE (md5_number(concat_ws(' ', token_id, layer_id, expert_id)) % 65536) / 65536 < token_count / coalesce(token_total, if(NOT is_needed, NULL, error(format(
        '"{}" doesn''t say how many tokens it counts; give it a token_share column', run))))
)
FROM tt.main._requests_of_reads('_tt_drawn_routing', ranges, NULL);

-- The passes to fetch: the counted ones, and perhaps the prompts that warm the cache for them.
CREATE MACRO tt.main._replayed(passes, after_prompt) AS
if(coalesce(TRY_CAST(after_prompt AS BOOLEAN), false), list_append(if(passes IS NULL, ['decode'], tt.main._list(passes)), 'prompt'),
    if(passes IS NULL, NULL, tt.main._list(passes)));

-- Requests as one value.
CREATE MACRO tt.main._gathered(requests) AS TABLE
SELECT list(struct_pack(
    run_number := run_number::BIGINT, pass_id := pass_id::INTEGER, token_id := token_id::INTEGER, pass_tokens := pass_tokens::INTEGER,
    is_prompt := pass_kind = 'prompt', turn := turn::BIGINT, place := place::INTEGER, layer_id := layer_id::SMALLINT, is_choice, stacks, expert_ids
)) AS gathered
FROM query_table(requests)
WHERE expert_ids IS NOT NULL;

-- The same for the run to learn from, which the macro named `adapter` turns into requests.
CREATE MACRO tt.main._gathered_training(train, adapter, ranges) AS TABLE
WITH _tt_trained AS (FROM query(format('FROM {}({}, {}, NULL)', adapter, _tt_literal({'train': train}), _tt_literal(ranges))))
FROM tt.main._gathered('_tt_trained');

-- Every policy at each of `sizes`, for each run of the CTE named `requests`. `slices` and `pins` are
-- lists, or NULL without a map. The fields of `settings` are those of `caches/settings.rs`.
CREATE MACRO tt.main._simulation(requests, adapter, ranges, sizes, slices, pins, train, predictions, settings) AS TABLE
WITH _tt_settings AS (
    SELECT struct_insert(settings, has_map := ranges <> '', has_train := train IS NOT NULL, has_predictions := predictions IS NOT NULL) AS whole
    -- A simulation of nothing checks them.
    WHERE tt.main._require(len(_tt_simulate(
        struct_insert(settings, has_map := ranges <> '', has_train := train IS NOT NULL, has_predictions := predictions IS NOT NULL),
        NULL, NULL, NULL, NULL, NULL, NULL, NULL)) = 0, '')
)
SELECT unnest(_tt_simulate(
    whole, sizes,
    (SELECT list_sort(list(DISTINCT run_number::BIGINT), 'ASC') FROM query_table(requests)),
    (FROM tt.main._gathered(requests)),
    (SELECT first(COLUMNS(*)) FROM tt.main._if_given(train, format('tt.main._gathered_training({}, {}, {})', _tt_literal(train), _tt_literal(adapter), _tt_literal(ranges)))),
    (SELECT list(p) FROM tt.main._if_given(predictions, format('tt.main._routing({}, [''prompt'', ''decode''])', _tt_literal({'predictions': predictions}))) AS p),
    slices, pins
), recursive := true)
FROM _tt_settings;

-- The same for the bytes that the CTE named `rooms` leaves for experts. Each of its rows has
-- `budget_bytes`, `weight_bytes` (what of that is left for weights) and `dense_bytes`.
CREATE MACRO tt.main._budget_simulation(requests, ranges, rooms, pins, train, predictions, after_prompt, settings) AS TABLE
WITH _tt_sized AS MATERIALIZED (SELECT *, greatest(weight_bytes - dense_bytes, 0)::BIGINT AS cache_size FROM query_table(rooms)),
_tt_pass_reads AS (
    SELECT
        run, run_number, pass_id, max(pass_tokens) AS tokens,
        sum(if(part = 'dense', bytes_read, 0)) AS dense_read,
        -- Slices that the trace doesn't name can't be simulated, so they count as misses.
        sum(if(part <> 'dense' AND expert_ids IS NULL, bytes_read, 0)) AS uncached_read,
        bool_and(experts_complete) AS is_complete
    FROM query_table(requests)
    WHERE NOT (coalesce(TRY_CAST(after_prompt AS BOOLEAN), false) AND pass_kind = 'prompt')
    GROUP BY run, run_number, pass_id
),
_tt_run_reads AS (
    SELECT
        run, run_number, count(*) AS pass_count, if(count(tokens) = count(*), sum(tokens), NULL) AS token_total,
        sum(dense_read) AS all_dense_read, sum(uncached_read) AS all_uncached_read, bool_and(is_complete) AS experts_complete
    FROM _tt_pass_reads
    GROUP BY run, run_number
)
SELECT
    *,
    -- The least that dense weights can cost where they don't fit.
    all_uncached_read + greatest(all_dense_read - greatest(weight_bytes, 0)::HUGEINT * pass_count, 0) AS other_bytes
FROM tt.main._simulation(
    requests, 'tt.main._requests_of_reads', ranges,
    (SELECT list(DISTINCT cache_size) FROM _tt_sized),
    (
        SELECT list(struct_pack(
            tensor_id, layer_id, expert_id := expert_id::BIGINT, is_choice := NOT contains(base_name, 'chexps'), shard := shard::BIGINT, offset_start, offset_end))
        FROM query_table(ranges)
        WHERE expert_id IS NOT NULL AND (part = 'experts' OR range_id IN (SELECT range_id FROM query_table(requests) WHERE part = 'unused'))),
    (SELECT list(p) FROM query_table(pins) AS p),
    train, predictions, struct_insert(settings, "after_prompt" := after_prompt))
JOIN _tt_sized USING (cache_size)
JOIN _tt_run_reads USING (run_number);

-- The ranges of a pin plan, or none.
CREATE MACRO tt.main._pins(pin, ranges) AS TABLE
SELECT shard, offset_start, offset_end
FROM query(_tt_source({'pin': pin, may_be_null: true}, {form: 'plan', required: ['shard', 'offset_start', 'offset_end'], optional: ['shard_end']}))
LEFT JOIN (SELECT shard, max(offset_end) AS own_end FROM query_table(ranges) GROUP BY shard) USING (shard)
WHERE CASE WHEN shard_end <> coalesce(own_end, -1) THEN error('pin is a plan for another file than the map; make one with tt.pin_plan') ELSE true END;

-- True, or an error if pinned experts take more than a budget leaves for them.
CREATE MACRO tt.main._pins_fit(pinned, room, budget) AS
CASE WHEN pinned <= room THEN true ELSE error(format(
    'pin locks {} bytes of experts, but a budget of {} leaves {} for them; make a smaller plan', pinned, budget, room)) END;

-- Bytes a second, from a size that may end in `/s`.
CREATE MACRO tt.main._disk_speed(given) AS
CASE WHEN tt.main._size(replace(given::VARCHAR, '/s', ''), 'disk_speed') < 1000000
    THEN error('disk_speed is in bytes a second, and at least 1 MB/s; give it a unit, as in ''2.5 GB/s''')
    ELSE tt.main._size(replace(given::VARCHAR, '/s', ''), 'disk_speed')::DOUBLE
END;

-- Tokens a second.
CREATE MACRO tt.main._token_speed(given, parameter) AS
CASE WHEN given IS NULL OR TRY_CAST(given AS DOUBLE) BETWEEN 1e-6 AND 1e9 THEN TRY_CAST(given AS DOUBLE)
    ELSE error(parameter || ' must be a positive number of tokens a second') END;
