-- Expert and cache research
-- Needs: base/parameters, inputs/maps, model/reads, analyses/memory, analyses/simulation

-- One row per pass: how much of the model it and the passes before it have touched. Where the
-- trace doesn't say which rows of a tensor were read, they count as the same rows each time.
-- - run VARCHAR, pass_id INTEGER, token_id INTEGER: the pass.
-- - bytes_read BIGINT: by this pass.
-- - new_bytes BIGINT: those that no earlier counted pass read.
-- - distinct_bytes BIGINT: touched so far.
-- - experts_complete BOOLEAN: false where these are lower bounds.
-- Example: FROM tt.working_set('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.working_set(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_totals AS MATERIALIZED (
    SELECT
        run, pass_id, token_id, range_id, a.bytes_read AS access_bytes,
        sum(a.bytes_read) AS read_in_pass,
        min(pass_id) AS first_pass,
        bool_and(a.experts_complete) AS is_complete
    FROM tt.main._reads(trace, '_tt_map', passes) AS a
    GROUP BY GROUPING SETS ((run, pass_id, token_id), (run, range_id, a.bytes_read))
),
_tt_growth AS (
    SELECT run, first_pass AS pass_id, greatest(0, access_bytes - coalesce(max(access_bytes) OVER earlier, 0)) AS grown
    FROM _tt_totals
    WHERE range_id IS NOT NULL
    WINDOW earlier AS (PARTITION BY run, range_id ORDER BY first_pass ASC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT
    run, pass_id, token_id,
    read_in_pass::BIGINT AS bytes_read,
    coalesce(grown, 0)::BIGINT AS new_bytes,
    (sum(new_bytes) OVER so_far)::BIGINT AS distinct_bytes,
    bool_and(is_complete) OVER so_far AS experts_complete
FROM _tt_totals
LEFT JOIN (SELECT run, pass_id, sum(grown) AS grown FROM _tt_growth GROUP BY ALL) USING (run, pass_id)
WHERE range_id IS NULL
WINDOW so_far AS (PARTITION BY run ORDER BY pass_id ASC)
ORDER BY run ASC, pass_id ASC;

-- One row per budget and policy: what that much RAM buys when the dense weights stay resident and
-- the rest caches experts. `budgets` lists bytes, or sizes like `'8 GB'`. A `context` takes its KV
-- cache and compute buffers off each, as `tt.memory_needs` sizes them, and `overhead` any other size.
-- `pin` is a plan of `tt.pin_plan`, whose experts always hit. With `unit := 'expert'` the cache counts
-- bytes, and with `scope := 'layer'` each layer has its experts' share of them. The speeds are as in
-- `tt.predict_speed`, and the other parameters as in `tt.cache_simulation`.
-- - run VARCHAR, budget_bytes BIGINT, policy VARCHAR: the simulation.
-- - dense_bytes BIGINT: the weights besides expert slices, without lookup tables and layers that never run.
-- - dense_fits BOOLEAN: whether the budget covers those and the overhead.
-- - slots BIGINT: what is left, divided by the map's mean slice or expert.
-- - hit_rate DOUBLE: of the accesses, first uses included; NULL for a dense model.
-- - disk_bytes_per_token DOUBLE: each miss at its own size, and the rows of lookup tables. Dense bytes that a pass
--   reads beyond the budget are added, which is the least that they can cost; an experts-only trace has none. A batch's
--   reads are shared among its tokens, and where the input doesn't tell how many those are, this is NULL.
-- - experts_complete BOOLEAN: false where some accesses weren't logged.
-- - overhead_bytes BIGINT: what `context` and `overhead` take.
-- - first_uses BIGINT, steady_hit_rate DOUBLE: as in `tt.cache_simulation`.
-- - steady_bytes_per_token DOUBLE: `disk_bytes_per_token` at the steady hit rate.
-- - recall DOUBLE: the share of the chosen experts that were guessed. This and the next two need a prefetcher.
-- - wasted_bytes_per_token DOUBLE: prefetched and not used.
-- - saved_ms_per_token DOUBLE: the waiting that prefetching saves, or if negative adds; NULL without both speeds.
-- - fold INTEGER, mean_hit_rate DOUBLE, hit_rate_spread DOUBLE: as in `tt.cache_simulation`.
-- Example: FROM tt.ram_budget('tensor_trace.bin', 'model.gguf', ['6 GB', '8 GB', '12 GB'], overhead := '1 GB')
CREATE MACRO tt.main.ram_budget(
    trace, map, budgets, policies := NULL, passes := NULL, unit := 'slice', scope := 'global', hold := false, after_prompt := false,
    train := NULL, folds := NULL, prefetch := NULL, predictions := NULL, context := NULL, kv_type := 'f16', overhead := NULL, pin := NULL,
    disk_speed := NULL, resident_speed := NULL
) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_histories AS (FROM tt.main._histories_of_reads(trace, '_tt_map', tt.main._replayed(passes, after_prompt))),
_tt_pins AS (FROM tt.main._pins(pin, '_tt_map')),
_tt_rooms AS (
    SELECT *, budget_bytes - overhead_bytes AS weight_bytes
    FROM (
        SELECT coalesce(sum(size_bytes), 0)::BIGINT AS dense_bytes, unnest(_tt_amounts(tt.main._list(budgets), 'budgets')) AS budget_bytes
        FROM _tt_map
        WHERE is_row AND part = 'dense' AND tt.main._require(len(_tt_amounts(tt.main._list(budgets), 'budgets')) > 0, '')
    ), tt.main._overhead(map, context, kv_type, overhead)
)
SELECT
    run, budget_bytes, policy, dense_bytes,
    dense_bytes <= weight_bytes AS dense_fits,
    slot_count AS slots,
    hits / nullif(accesses, 0) AS hit_rate,
    (missed_bytes + other_bytes) / token_total AS disk_bytes_per_token,
    experts_complete, overhead_bytes, first_uses,
    hits / nullif(accesses - first_uses, 0) AS steady_hit_rate,
    (if(accesses = 0, 0, (missed_bytes - first_use_bytes) * accesses / nullif(accesses - first_uses, 0)) + other_bytes) / token_total AS steady_bytes_per_token,
    recall,
    wasted_bytes / token_total AS wasted_bytes_per_token,
    if(resident_speed IS NULL, NULL, 1000 * wait_saved / tt.main._disk_speed(disk_speed) / token_total) AS saved_ms_per_token,
    fold, mean_hit_rate, hit_rate_spread
FROM tt.main._budget_simulation('_tt_histories', '_tt_map', '_tt_rooms', '_tt_pins', train, predictions, {
    'policies': policies, 'scope': scope, 'unit': unit, 'hold': hold, 'after_prompt': after_prompt, 'folds': folds, 'prefetch': prefetch,
    overlap_bytes: tt.main._disk_speed(disk_speed) / tt.main._token_speed(resident_speed, 'resident_speed')
})
WHERE tt.main._pins_fit(pinned_bytes, cache_size, budget_bytes)
ORDER BY run ASC, budget_bytes ASC, policy ASC;
