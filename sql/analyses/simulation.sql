-- What the simulator is fed
-- Needs: base/parameters, model/routing, model/reads
--
-- The simulator takes a run's history as one row, of which `caches/histories.rs` reads whichever columns it has.

-- Histories from routing. With a map, the simulator works out the reads.
CREATE MACRO tt.main._histories_of_routing(trace, ranges, passes) AS TABLE
SELECT *, if(passes IS NULL, NULL, tt.main._list(passes)) AS kinds FROM tt.main._gathered(trace, passes);

-- Histories of what ops read.
CREATE MACRO tt.main._histories_of_ops(trace, ranges, passes) AS TABLE
WITH _tt_read_passes AS (
    SELECT
        run, pass_id, min(token_id) AS token_id, max(pass_tokens)::INTEGER AS pass_tokens, max(pass_kind) = 'prompt' AS is_prompt,
        sum(if(part = 'dense', bytes_read, 0))::BIGINT AS dense_read,
        -- Slices that the trace doesn't name can't be simulated, so they count as misses.
        sum(if(part <> 'dense' AND expert_id IS NULL, bytes_read, 0))::BIGINT AS uncached_read,
        bool_and(experts_complete) AS is_complete,
        list(struct_pack(turn, place, range_id)) FILTER (expert_id IS NOT NULL) AS slices
    FROM tt.main._reads(trace, ranges, passes)
    GROUP BY run, pass_id
)
SELECT run, list(p) AS read_passes FROM _tt_read_passes AS p GROUP BY run;

-- Histories for the map in the CTE named `ranges`.
CREATE MACRO tt.main._histories_of_reads(trace, ranges, passes) AS TABLE
FROM query(_tt_adapt(trace, {ops: 'tt.main._histories_of_ops', routing: 'tt.main._histories_of_routing'}, {'ranges': ranges, 'passes': passes}));

-- The passes to fetch: the counted ones, and perhaps the prompts that warm the cache for them.
CREATE MACRO tt.main._replayed(passes, after_prompt) AS
if(coalesce(TRY_CAST(after_prompt AS BOOLEAN), false), list_append(if(passes IS NULL, ['decode'], tt.main._list(passes)), 'prompt'),
    if(passes IS NULL, NULL, tt.main._list(passes)));

-- Every policy at each of `sizes`, for each row of the CTE named `histories`. The macro named `adapter` makes
-- those of `train`. `slices`, `packed` and `pins` are NULL without a map. The fields of `settings` are those
-- of `caches/settings.rs`.
CREATE MACRO tt.main._simulation(histories, adapter, ranges, sizes, slices, packed, pins, train, predictions, settings) AS TABLE
WITH RECURSIVE _tt_work AS (
    SELECT false AS is_done, _tt_simulate(
        ticket,
        struct_insert(settings, has_map := ranges <> '', has_train := train IS NOT NULL, has_predictions := predictions IS NOT NULL,
            threads := current_setting('threads')::BIGINT),
        sizes,
        (SELECT list(h) FROM query_table(histories) AS h),
        (SELECT list(h) FROM tt.main._if_given(train, format('{}({}, {}, NULL)', adapter, _tt_literal({'train': train}), _tt_literal(ranges))) AS h),
        (SELECT list(p) FROM tt.main._if_given(predictions, format('tt.main._decisions({}, [''prompt'', ''decode''])', _tt_literal({'predictions': predictions}))) AS p),
        slices, packed, pins
    ) AS job
    FROM _tt_ticket()
    WHERE tt.main._require(_tt_are_settings(
        struct_insert(settings, has_map := ranges <> '', has_train := train IS NOT NULL, has_predictions := predictions IS NOT NULL)), '')
    UNION ALL
    SELECT _tt_resume(job), job FROM _tt_work WHERE NOT is_done
)
SELECT unnest(_tt_outcomes(job), recursive := true) FROM _tt_work WHERE is_done;

-- The same for the bytes that the CTE named `rooms` leaves for experts. Each of its rows has
-- `budget_bytes`, `weight_bytes` (what of that is left for weights) and `dense_bytes`.
CREATE MACRO tt.main._budget_simulation(histories, ranges, rooms, pins, train, predictions, settings) AS TABLE
WITH _tt_sized AS MATERIALIZED (SELECT *, greatest(weight_bytes - dense_bytes, 0)::BIGINT AS cache_size FROM query_table(rooms))
SELECT
    *,
    -- The least that dense weights can cost where they don't fit.
    all_uncached_read + greatest(all_dense_read - greatest(weight_bytes, 0)::HUGEINT * pass_count, 0) AS other_bytes
FROM tt.main._simulation(
    histories, 'tt.main._histories_of_reads', ranges,
    (SELECT list(DISTINCT cache_size) FROM _tt_sized),
    (
        SELECT list(struct_pack(
            range_id, tensor_id, layer_id, expert_id := expert_id::BIGINT, is_extra := contains(base_name, 'chexps'), is_unused := part = 'unused',
            shard := shard::BIGINT, offset_start, offset_end))
        FROM query_table(ranges)
        WHERE expert_id IS NOT NULL),
    (SELECT max(packed_map) FROM query_table(ranges)),
    (SELECT list(p) FROM query_table(pins) AS p),
    train, predictions, settings)
JOIN _tt_sized USING (cache_size)
WHERE pass_count > 0;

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
