-- Expert and cache research

-- One row per pass: how much of the model it and the passes before it have touched. Where the
-- trace doesn't say which rows of a tensor were read, they count as the same rows each time.
-- - run, pass_id, token_id: the pass.
-- - bytes_read: by this pass.
-- - new_bytes: those that no earlier counted pass read.
-- - distinct_bytes: touched so far.
-- - experts_complete: false where these are lower bounds.
-- Example: FROM tt.working_set('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.working_set(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_totals AS MATERIALIZED (
    SELECT
        run, pass_kind, pass_id, token_id, range_id, tensor_fitted, a.bytes_read AS access_bytes,
        count(*) AS read_count,
        sum(a.bytes_read) AS pass_bytes,
        min(pass_id) AS first_pass,
        bool_and(a.experts_complete) AS is_complete
    FROM tt.main._reads(trace, '_tt_map', passes) AS a
    GROUP BY GROUPING SETS ((run, pass_kind, pass_id, token_id), (run, pass_kind, range_id, tensor_fitted, a.bytes_read))
),
_tt_tallies AS (FROM _tt_totals WHERE range_id IS NOT NULL),
_tt_counted_totals AS MATERIALIZED (
    FROM _tt_totals JOIN tt.main._counted_kinds('_tt_tallies', '_tt_map', passes) USING (run, pass_kind)
),
_tt_growth AS (
    SELECT run, first_pass AS pass_id, greatest(0, access_bytes - coalesce(max(access_bytes) OVER earlier, 0)) AS grown
    FROM _tt_counted_totals
    WHERE range_id IS NOT NULL
    WINDOW earlier AS (PARTITION BY run, range_id ORDER BY first_pass ASC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
)
SELECT
    run, pass_id, token_id,
    pass_bytes::BIGINT AS bytes_read,
    coalesce(grown, 0)::BIGINT AS new_bytes,
    (sum(new_bytes) OVER so_far)::BIGINT AS distinct_bytes,
    bool_and(is_complete) OVER so_far AS experts_complete
FROM _tt_counted_totals
LEFT JOIN (SELECT run, pass_id, sum(grown) AS grown FROM _tt_growth GROUP BY ALL) USING (run, pass_id)
WHERE range_id IS NULL
WINDOW so_far AS (PARTITION BY run ORDER BY pass_id ASC)
ORDER BY run ASC, pass_id ASC;

-- Ten cache sizes: three below one pass's working set, that set, and six more up to all keys.
CREATE MACRO tt.main._default_slots(pass_keys, all_keys) AS
list_sort(list_distinct(
    list_transform([0.5, 0.75, 0.9], lambda part: greatest(1, floor(part * pass_keys))::BIGINT)
    || list_transform(range(7), lambda step: round(pass_keys * pow(all_keys / pass_keys, step / 6))::BIGINT)
), 'ASC');

-- One row per policy and cache size. A key is one expert's slice of a weight that a MUL_MAT_ID
-- reads; keys come in op order, then rank order, and the cache starts empty. `slots` is a list, by
-- default ten sizes from half of one token's working set to all keys. `scope := 'layer'` gives each
-- layer a cache of that size. [Cache policies](caches.md) defines the policies.
-- - run, policy, slots: the simulation.
-- - accesses, hits, hit_rate: over all its caches, first uses included.
-- - experts_complete: false where some accesses weren't logged.
-- Example: FROM tt.cache_simulation('tensor_trace.bin', slots := [500, 1000], policies := ['lru', 'belady'])
CREATE MACRO tt.main.cache_simulation(
    trace, slots := NULL, policies := ['lru', 'fifo', 'lfu', 'lfu_aging', 'arc', 'wtinylfu', 'belady'],
    scope := 'global', passes := NULL
) AS TABLE
WITH _tt_expert_ops AS MATERIALIZED (
    SELECT
        run, pass_id, pass_kind, entry_id, experts_complete,
        if(scope = 'layer', layer_id, 0) AS cache_id,
        -- Adding an expert's id to 62 bits of hash makes a key.
        (hash(normalize_tensor_name(src0_name)) >> 2)::BIGINT AS weight_key,
        if(operation_type = 'MUL_MAT_ID', expert_ids, NULL) AS expert_ids
    FROM tt.main._ops_with('experts', trace, passes)
    WHERE num_experts > 0 OR _tt_may_open_pass(run, pass_id::INTEGER)
),
_tt_pass_keys AS (
    SELECT
        run, cache_id, pass_id,
        flatten(list(list_transform(expert_ids, lambda id: weight_key + id) ORDER BY entry_id ASC)) AS keys,
        bool_and(experts_complete) AS is_complete
    FROM _tt_expert_ops
    JOIN tt.main._counted_passes('_tt_expert_ops', passes) USING (run, pass_id)
    WHERE expert_ids IS NOT NULL
    GROUP BY ALL
),
_tt_caches AS MATERIALIZED (
    SELECT
        run,
        flatten(list(keys ORDER BY pass_id ASC)) AS log,
        max(list_unique(keys)) AS pass_keys,
        bool_and(is_complete) AS is_complete
    FROM _tt_pass_keys
    GROUP BY run, cache_id
),
_tt_sizes AS (
    SELECT
        run,
        CASE WHEN slots IS NULL THEN tt.main._default_slots(max(pass_keys), max(list_unique(log)))
            ELSE _tt_amounts(slots::VARCHAR, 'slots') END AS sizes
    FROM _tt_caches, tt.main._require(
        scope IN ('global', 'layer') AND _tt_policies(policies) <> ''
            AND len(_tt_amounts(coalesce(slots::VARCHAR, '1'), 'slots')) > 0,
        'scope must be ''global'' or ''layer''')
    GROUP BY run
),
_tt_results AS (
    SELECT
        run, sizes, len(log) AS cache_accesses, is_complete,
        unnest(_tt_sweep(log, NULL, _tt_policies(policies), sizes), recursive := true)
    FROM _tt_caches
    JOIN _tt_sizes USING (run)
)
SELECT
    run,
    split_part(_tt_policies(policies), ',', policy_number) AS policy,
    sizes[size_number] AS slots,
    sum(cache_accesses)::BIGINT AS accesses,
    sum(r.hits)::BIGINT AS hits,
    sum(r.hits) / sum(cache_accesses) AS hit_rate,
    bool_and(is_complete) AS experts_complete
FROM _tt_results AS r
GROUP BY run, policy_number, size_number, sizes
ORDER BY run ASC, policy_number ASC, size_number ASC;

-- One row per budget and policy: what that much RAM buys when the dense weights stay resident and
-- the rest caches expert slices. `budgets` lists bytes, or sizes like `'8 GB'`.
-- - run, budget_bytes, policy: the simulation.
-- - dense_bytes: all that the map holds besides expert slices.
-- - dense_fits: whether the budget covers those.
-- - slots: what is left, divided by the map's mean slice.
-- - hit_rate: of slice accesses, from an empty cache; NULL for a dense model.
-- - disk_bytes_per_token: each missed slice at its own size. Dense bytes that a pass reads beyond
--   the budget are added, which is the least that they can cost; an experts-only trace has none.
-- - experts_complete: false where some accesses weren't logged.
-- Example: FROM tt.ram_budget('tensor_trace.bin', 'model.gguf', ['6 GB', '8 GB', '12 GB'])
CREATE MACRO tt.main.ram_budget(
    trace, map, budgets, policies := ['lru', 'fifo', 'lfu', 'lfu_aging', 'arc', 'wtinylfu', 'belady'],
    passes := NULL
) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_model AS (
    SELECT
        coalesce(sum(size_bytes) FILTER (expert_id IS NULL), 0)::BIGINT AS dense_bytes,
        avg(size_bytes) FILTER (expert_id IS NOT NULL) AS mean_slice,
        _tt_amounts(budgets::VARCHAR, 'budgets') AS amounts,
        list_transform(amounts, lambda amount: coalesce(floor(greatest(amount - dense_bytes, 0) / nullif(mean_slice, 0)), 0)::BIGINT)
            AS sizes
    FROM _tt_map, tt.main._require(_tt_policies(policies) <> '' AND len(_tt_amounts(budgets::VARCHAR, 'budgets')) > 0, '')
),
_tt_logs AS (
    SELECT
        run,
        list({entry_id: entry_id, place: place, key: range_id, bytes: bytes_read}) FILTER (expert_id IS NOT NULL) AS log,
        count(DISTINCT pass_id) AS pass_count,
        sum(if(expert_id IS NULL AND range_id > 0, bytes_read, 0)) AS dense_read,
        -- Slices that the trace doesn't name can't be simulated, so they count as misses.
        sum(if(range_id < 0, bytes_read, 0)) AS unnamed_read,
        bool_and(experts_complete) AS is_complete
    FROM tt.main._accesses(trace, '_tt_map', passes)
    GROUP BY run
),
_tt_results AS (
    SELECT * EXCLUDE (log), len(log) AS accesses, unnest(_tt_sweep(
        list_transform(log, lambda access: access.key), list_transform(log, lambda access: access.bytes),
        _tt_policies(policies), sizes
    ), recursive := true)
    FROM (SELECT * REPLACE (list_sort(log, 'ASC') AS log) FROM _tt_logs), _tt_model
)
SELECT
    run,
    amounts[size_number] AS budget_bytes,
    split_part(_tt_policies(policies), ',', policy_number) AS policy,
    dense_bytes,
    dense_bytes <= budget_bytes AS dense_fits,
    sizes[size_number] AS slots,
    hits / accesses AS hit_rate,
    (missed_bytes + unnamed_read) / pass_count + greatest(dense_read / pass_count - budget_bytes, 0) AS disk_bytes_per_token,
    is_complete AS experts_complete
FROM _tt_results
ORDER BY run ASC, budget_bytes ASC, policy ASC;

-- The byte ranges to lock in RAM: whole pages, merged, in file order, and together within the
-- budget. Map rows are taken by bytes read per byte of their size, and one that no longer fits is
-- passed over. `test` is another trace to score the same plan on; its runs are pooled. An
-- experts-only trace gives a plan for the experts alone, so take the dense weights off the budget.
-- - run, shard, offset_start, offset_end, size_bytes: the range, ready for `mlock`.
-- - read_share, plan_read_share: of the bytes that the trace reads, those inside this range, and
--   those inside any.
-- - test_read_share, plan_test_read_share: the same for `test`; NULL without it.
-- - experts_complete: false where some of the trace's accesses weren't logged.
-- Example: FROM tt.pin_plan('runs/code', 'model.gguf', '6 GB', test := 'runs/story')
CREATE MACRO tt.main.pin_plan(trace, map, budget_bytes, test := NULL, page_bytes := 4096, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_test_ops AS (FROM query(_tt_optional_source(test, 'test', 'read_tensor_trace'))),
_tt_fitted AS MATERIALIZED (FROM tt.main._range_totals(trace, '_tt_map', passes)),
_tt_tested AS MATERIALIZED (FROM tt.main._range_totals('_tt_test_ops', '_tt_map', passes)),
_tt_plan AS (
    SELECT
        run, sum(bytes_read) AS run_bytes, bool_and(experts_complete) AS is_complete,
        unnest(_tt_pin(
            list(struct_pack(shard, offset_start, offset_end)
                ORDER BY bytes_read / (offset_end - offset_start) DESC, shard ASC, offset_start ASC),
            _tt_amounts(budget_bytes::VARCHAR, 'budget_bytes')[1], page_bytes::BIGINT
        ), recursive := true)
    FROM _tt_fitted, tt.main._require(
        len(_tt_amounts(budget_bytes::VARCHAR, 'budget_bytes')) = 1 AND page_bytes >= 1,
        'budget_bytes must be one size, and page_bytes at least 1')
    GROUP BY run
),
_tt_scored AS (
    SELECT run AS for_run, shard, offset_start, offset_end, bytes_read AS own_bytes, 0 AS test_bytes FROM _tt_fitted
    UNION ALL
    SELECT r.run, shard, offset_start, offset_end, 0, bytes_read FROM _tt_tested, (SELECT DISTINCT run FROM _tt_fitted) AS r
),
_tt_served AS MATERIALIZED (
    SELECT
        p.*,
        sum(own_bytes) / run_bytes AS own_share,
        sum(test_bytes) / (SELECT sum(bytes_read) FROM _tt_tested) AS test_share
    FROM _tt_scored AS s
    JOIN _tt_plan AS p ON p.run = s.for_run AND p.shard = s.shard AND p.offset_start <= s.offset_start AND s.offset_end <= p.offset_end
    GROUP BY p.run, p.run_bytes, p.is_complete, p.shard, p.offset_start, p.offset_end
)
SELECT
    run, shard::INTEGER AS shard, offset_start, offset_end,
    offset_end - offset_start AS size_bytes,
    own_share AS read_share,
    round(sum(own_share) OVER (PARTITION BY run), 12) AS plan_read_share,
    test_share AS test_read_share,
    round(sum(test_share) OVER (PARTITION BY run), 12) AS plan_test_read_share,
    is_complete AS experts_complete
FROM _tt_served
ORDER BY run ASC, shard ASC, offset_start ASC;
