-- Expert and cache research
-- Needs: base/parameters, model/routing

-- One row per policy and cache size. A key is one expert's slice of one weight, and an input that
-- doesn't name the weights is taken to have three. Keys come in the order of reading, and the cache
-- starts empty. `slots` is a list, by default ten sizes from half of one token's working set to all
-- keys, the same for all runs of a call. `policies` is by default all that [Cache policies](caches.md) defines. `scope := 'layer'`
-- gives each layer a cache of that size.
-- - run, policy, slots: the simulation.
-- - accesses, hits, hit_rate: over all its caches, first uses included.
-- - experts_complete: false where some accesses weren't logged.
-- Example: FROM tt.cache_simulation('tensor_trace.bin', slots := [500, 1000], policies := ['lru', 'belady'])
CREATE MACRO tt.main.cache_simulation(trace, slots := NULL, policies := NULL, scope := 'global', passes := NULL) AS TABLE
WITH _tt_requests AS (
    SELECT
        run, if(scope = 'layer', layer_id, 0) AS cache_id, pass_id, turn, layer_id, stacks,
        flatten(list_transform(list_sort(list(struct_pack(step, expert_ids)), 'ASC'), lambda token: token.expert_ids)) AS batch_ids,
        bool_and(experts_complete) AS is_complete
    FROM tt.main._routing(trace, passes)
    WHERE len(stacks) > 0 AND tt.main._require(scope IN ('global', 'layer'), $$scope must be 'global' or 'layer'$$)
    GROUP BY ALL
),
_tt_request_keys AS (
    SELECT
        *,
        -- A batch reads an expert once.
        list_filter(batch_ids, lambda id, place: list_position(batch_ids, id) = place) AS ids,
        flatten(list_transform(stacks, lambda stack: list_transform(ids, lambda id: stack * 65536 + id))) AS keys
    FROM _tt_requests
),
_tt_pass_keys AS (
    SELECT run, cache_id, pass_id, flatten(list(keys ORDER BY turn ASC, layer_id ASC)) AS keys, bool_and(is_complete) AS is_complete
    FROM _tt_request_keys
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
    SELECT if(slots IS NULL,
        -- Three below one pass's working set, that set, and six more up to all keys.
        list_distinct(
            list_transform([0.5, 0.75, 0.9], lambda part: greatest(1, floor(part * most_in_pass))::BIGINT)
            || list_transform(range(7), lambda step: round(most_in_pass * pow(all_keys / most_in_pass, step / 6))::BIGINT)),
        _tt_amounts(tt.main._list(slots), 'slots')) AS sizes
    FROM (SELECT max(pass_keys) AS most_in_pass, max(list_unique(log)) AS all_keys FROM _tt_caches)
    -- A sweep of nothing checks both lists.
    WHERE tt.main._require(len(_tt_sweep([], NULL, policies, _tt_amounts(if(slots IS NULL, ['1'], tt.main._list(slots)), 'slots'))) > 0, '')
),
_tt_results AS (
    SELECT run, len(log) AS cache_accesses, is_complete, unnest(_tt_sweep(log, NULL, policies, sizes), recursive := true)
    FROM _tt_caches, _tt_sizes
)
SELECT
    run, policy, slot_count AS slots,
    sum(cache_accesses)::BIGINT AS accesses,
    sum(r.hits)::BIGINT AS hits,
    sum(r.hits) / sum(cache_accesses) AS hit_rate,
    bool_and(is_complete) AS experts_complete
FROM _tt_results AS r
GROUP BY run, policy, slot_count
ORDER BY run ASC, policy ASC, slot_count ASC;
