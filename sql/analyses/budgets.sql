-- Expert and cache research
-- Needs: base/parameters, inputs/maps, model/reads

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
-- the rest caches expert slices. `budgets` lists bytes, or sizes like `'8 GB'`. `policies` is as in
-- `tt.cache_simulation`.
-- - run, budget_bytes, policy: the simulation.
-- - dense_bytes: the weights besides expert slices, without lookup tables and layers that never run.
-- - dense_fits: whether the budget covers those.
-- - slots: what is left, divided by the map's mean slice.
-- - hit_rate: of slice accesses, from an empty cache; NULL for a dense model.
-- - disk_bytes_per_token: each missed slice at its own size, and the rows of lookup tables. Dense bytes
--   that a pass reads beyond the budget are added, which is the least that they can cost; an
--   experts-only trace has none. A batch's reads are shared among its tokens, and where the input
--   doesn't tell how many those are, this is NULL.
-- - experts_complete: false where some accesses weren't logged.
-- Example: FROM tt.ram_budget('tensor_trace.bin', 'model.gguf', ['6 GB', '8 GB', '12 GB'])
CREATE MACRO tt.main.ram_budget(trace, map, budgets, policies := NULL, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_model AS (
    SELECT
        coalesce(sum(size_bytes) FILTER (part = 'dense'), 0)::BIGINT AS dense_bytes,
        avg(size_bytes) FILTER (part = 'experts') AS mean_slice,
        unnest(_tt_amounts(tt.main._list(budgets), 'budgets')) AS budget_bytes
    FROM _tt_map
    -- A sweep of nothing checks both lists.
    WHERE is_row AND tt.main._require(len(_tt_sweep([], NULL, policies, _tt_amounts(tt.main._list(budgets), 'budgets'))) > 0, '')
),
_tt_budgets AS MATERIALIZED (
    SELECT *, coalesce(floor(greatest(budget_bytes - dense_bytes, 0) / nullif(mean_slice, 0)), 0)::BIGINT AS slot_count
    FROM _tt_model
),
_tt_logs AS (
    SELECT
        run,
        list(struct_pack(turn, place, range_id, bytes_read)) FILTER (expert_id IS NOT NULL) AS log,
        list(DISTINCT struct_pack(pass_id, tokens := pass_tokens)) AS pass_sizes,
        sum(if(part = 'dense', bytes_read, 0)) AS dense_read,
        -- Slices that the trace doesn't name can't be simulated, so they count as misses.
        sum(if(part <> 'dense' AND expert_id IS NULL, bytes_read, 0)) AS uncached_read,
        bool_and(experts_complete) AS is_complete
    FROM tt.main._reads(trace, '_tt_map', passes)
    GROUP BY run
),
_tt_results AS (
    SELECT * EXCLUDE (log, pass_sizes), len(log) AS accesses, len(pass_sizes) AS pass_count, [size.tokens FOR size IN pass_sizes] AS tokens, unnest(_tt_sweep(
        list_transform(log, lambda access: access.range_id), list_transform(log, lambda access: access.bytes_read), policies, sizes
    ), recursive := true)
    FROM (SELECT * REPLACE (list_sort(log, 'ASC') AS log) FROM _tt_logs), (SELECT list(DISTINCT slot_count) AS sizes FROM _tt_budgets)
)
SELECT
    run, budget_bytes, policy, dense_bytes,
    dense_bytes <= budget_bytes AS dense_fits,
    slot_count AS slots,
    hits / accesses AS hit_rate,
    (missed_bytes + uncached_read + greatest(dense_read - budget_bytes::HUGEINT * pass_count, 0))
        / if(list_count(tokens) = pass_count, list_sum(tokens), NULL) AS disk_bytes_per_token,
    is_complete AS experts_complete
FROM _tt_results
JOIN _tt_budgets USING (slot_count)
ORDER BY run ASC, budget_bytes ASC, policy ASC;

-- The byte ranges to lock in RAM: whole pages, merged, in file order, and together within the
-- budget. Map rows are taken by bytes read per byte of their size, and one that no longer fits is
-- passed over, as lookup tables always are. `page_bytes` is by default this machine's page size, and
-- `test` is another trace to score the same plan on; its runs are pooled. An
-- experts-only trace gives a plan for the experts alone, so take the dense weights off the budget.
-- - run, shard, offset_start, offset_end, size_bytes: the range, ready for `mlock`.
-- - read_share, plan_read_share: of the bytes that the trace reads, those inside this range, and
--   those inside any.
-- - test_read_share, plan_test_read_share: the same for `test`; NULL without it.
-- - experts_complete: false where some of the trace's accesses weren't logged.
-- Example: FROM tt.pin_plan('runs/code', 'model.gguf', '6 GB', test := 'runs/story')
CREATE MACRO tt.main.pin_plan(trace, map, budget_bytes, test := NULL, page_bytes := NULL, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_fitted AS MATERIALIZED (FROM tt.main._read_totals(trace, '_tt_map', passes)),
_tt_tested AS MATERIALIZED (FROM tt.main._read_totals({'test': test, may_be_null: true}, '_tt_map', passes)),
_tt_plan AS (
    SELECT
        run, sum(bytes_read) AS run_bytes, bool_and(experts_complete) AS is_complete,
        unnest(_tt_pin(
            list(struct_pack(shard, offset_start, offset_end)
                ORDER BY bytes_read / (offset_end - offset_start) DESC, shard ASC, offset_start ASC) FILTER (part <> 'lookup'),
            _tt_amounts(tt.main._list(budget_bytes), 'budget_bytes')[1],
            if(page_bytes IS NULL, NULL, _tt_amounts([page_bytes::VARCHAR], 'page_bytes')[1])
        ), recursive := true)
    FROM _tt_fitted
    WHERE tt.main._require(
        len(_tt_amounts(tt.main._list(budget_bytes), 'budget_bytes')) = 1 AND _tt_amounts([coalesce(page_bytes::VARCHAR, '1')], 'page_bytes')[1] >= 1,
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
    run, shard, offset_start, offset_end,
    offset_end - offset_start AS size_bytes,
    own_share AS read_share,
    round(sum(own_share) OVER (PARTITION BY run), 12) AS plan_read_share,
    test_share AS test_read_share,
    round(sum(test_share) OVER (PARTITION BY run), 12) AS plan_test_read_share,
    is_complete AS experts_complete
FROM _tt_served
ORDER BY run ASC, shard ASC, offset_start ASC;
