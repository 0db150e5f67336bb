-- Expert and cache research
-- Needs: base/parameters, analyses/simulation

-- One row per policy and cache size. `slots` is a list, by default ten sizes from half of one token's
-- working set to all keys, the same for all runs of a call. [Caches](caches.md) defines the policies
-- and the other parameters. In short: `scope := 'layer'` gives each layer a cache of that size,
-- `unit := 'expert'` caches whole experts and not slices, and `hold` spares those that a layer is using.
-- `after_prompt`, `train` and `folds` say what is replayed or learnt from first, and isn't scored.
-- `prefetch` is `'previous_token'` or `'previous_layer'`, and `predictions` is routing with your own guesses.
-- - run VARCHAR, policy VARCHAR, slots BIGINT: the simulation.
-- - accesses BIGINT, hits BIGINT, hit_rate DOUBLE: over all its caches, first uses included.
-- - experts_complete BOOLEAN: false where some accesses weren't logged.
-- - first_uses BIGINT: the misses of keys that nothing had asked for before.
-- - steady_hit_rate DOUBLE: of the other accesses.
-- - recall DOUBLE: the share of the chosen experts that were guessed. This and the next two need a prefetcher.
-- - prefetch_hits BIGINT, wasted_prefetches BIGINT: the misses that a prefetch served, and the prefetches that weren't
--   used.
-- - fold INTEGER, mean_hit_rate DOUBLE, hit_rate_spread DOUBLE: with `folds`, the run's, and the mean and standard
--   deviation of all folds' hit rates.
-- Example: FROM tt.cache_simulation('tensor_trace.bin', slots := [12], policies := ['lru', 'belady'], scope := 'layer', unit := 'expert', hold := true)
CREATE MACRO tt.main.cache_simulation(
    trace, slots := NULL, policies := NULL, scope := 'global', passes := NULL, unit := 'slice', hold := false, after_prompt := false,
    train := NULL, folds := NULL, prefetch := NULL, predictions := NULL
) AS TABLE
WITH _tt_histories AS (FROM tt.main._histories_of_routing(trace, '', tt.main._replayed(passes, after_prompt))),
_tt_simulated AS (
    FROM tt.main._simulation(
        '_tt_histories', 'tt.main._histories_of_routing', '',
        if(slots IS NULL, NULL, _tt_amounts(if(slots IS NULL, ['1'], tt.main._list(slots)), 'slots')), NULL, NULL, NULL, train, predictions,
        {'policies': policies, 'scope': scope, 'unit': unit, 'hold': hold, 'after_prompt': after_prompt, 'folds': folds, 'prefetch': prefetch})
    WHERE accesses > 0 AND tt.main._require(len(_tt_amounts(if(slots IS NULL, ['1'], tt.main._list(slots)), 'slots')) > 0, '')
)
SELECT
    run, policy, slot_count AS slots, accesses, hits, hits / accesses AS hit_rate, experts_complete,
    first_uses, hits / nullif(accesses - first_uses, 0) AS steady_hit_rate,
    recall, prefetch_hits, wasted_prefetches, fold, mean_hit_rate, hit_rate_spread
FROM _tt_simulated
ORDER BY run ASC, policy ASC, slot_count ASC;
