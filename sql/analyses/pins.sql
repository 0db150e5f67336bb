-- Expert and cache research
-- Needs: base/parameters, inputs/maps, model/reads, analyses/memory

CREATE MACRO tt.main._is_dense_alone(budget) AS lower(budget::VARCHAR) IS NOT DISTINCT FROM 'dense';

-- As a list. The dense weights get all the room that they take.
CREATE MACRO tt.main._pin_budget(budget) AS _tt_amounts(if(tt.main._is_dense_alone(budget), ['1 PB'], tt.main._list(budget)), 'budget_bytes');

-- The byte ranges to lock in RAM: whole pages, merged, in file order, and together within the
-- budget. Map rows are taken by bytes read per byte of their size, and one that no longer fits is
-- passed over, as lookup tables always are. `page_bytes` is by default this machine's page size, and
-- `test` is another trace to score the same plan on; its runs are pooled. An
-- experts-only trace gives a plan for the experts alone, so take the dense weights off the budget, or pass
-- `dense_first := true` to have all of them before any expert. A budget of `'dense'` takes those and
-- nothing else. [`tensor-trace run`](faster.md) applies a plan.
-- - run VARCHAR, shard INTEGER, offset_start BIGINT, offset_end BIGINT, size_bytes BIGINT: the range, ready for
--   `mlock`.
-- - read_share DOUBLE, plan_read_share DOUBLE: of the bytes that the trace reads, those inside this range, and those
--   inside any.
-- - test_read_share DOUBLE, plan_test_read_share DOUBLE: the same for `test`; NULL without it.
-- - experts_complete BOOLEAN: false where some of the trace's accesses weren't logged.
-- - plan_expert_share DOUBLE, plan_test_expert_share DOUBLE: the plan's two shares for the experts alone. These are the
--   ones to set beside a cache's hit rate, which leaves the dense weights out too.
-- - shard_end BIGINT: where the shard's last tensor ends, by which a plan for another file is told.
-- Example: FROM tt.pin_plan('runs/code', 'model.gguf', '6 GB', test := 'runs/story')
CREATE MACRO tt.main.pin_plan(trace, map, budget_bytes, test := NULL, page_bytes := NULL, passes := NULL, dense_first := false) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_totals AS MATERIALIZED (
    SELECT run, range_id, part, shard, offset_start, offset_end, bytes_read, experts_complete FROM tt.main._read_totals(trace, '_tt_map', passes)
),
_tt_fitted AS MATERIALIZED (
    FROM _tt_totals
    UNION ALL
    SELECT run, range_id, part, shard, offset_start, offset_end, 0, true
    FROM (FROM (SELECT DISTINCT run FROM _tt_totals), _tt_map WHERE (dense_first OR tt.main._is_dense_alone(budget_bytes)) AND is_row AND part = 'dense')
    ANTI JOIN _tt_totals USING (run, range_id)
),
_tt_tested AS MATERIALIZED (FROM tt.main._read_totals({'test': test, may_be_null: true}, '_tt_map', passes)),
_tt_plan AS (
    SELECT
        run, sum(bytes_read) AS run_bytes, sum(if(part = 'experts', bytes_read, 0)) AS expert_bytes, bool_and(experts_complete) AS is_complete,
        unnest(_tt_pin(
            list(struct_pack(shard, offset_start, offset_end)
                ORDER BY dense_first AND part = 'dense' DESC, bytes_read / (offset_end - offset_start) DESC, shard ASC, offset_start ASC)
                FILTER (if(tt.main._is_dense_alone(budget_bytes), part = 'dense', part <> 'lookup')),
            tt.main._pin_budget(budget_bytes)[1],
            tt.main._size(page_bytes, 'page_bytes')
        ), recursive := true)
    FROM _tt_fitted
    WHERE tt.main._require(
        len(tt.main._pin_budget(budget_bytes)) = 1 AND _tt_amounts([coalesce(page_bytes::VARCHAR, '1')], 'page_bytes')[1] >= 1,
        'budget_bytes must be one size, and page_bytes at least 1')
    GROUP BY run
),
_tt_scored AS (
    SELECT run AS for_run, part, shard, offset_start, offset_end, bytes_read AS own_bytes, 0 AS test_bytes FROM _tt_fitted
    UNION ALL
    SELECT r.run, part, shard, offset_start, offset_end, 0, bytes_read FROM _tt_tested, (SELECT DISTINCT run FROM _tt_fitted) AS r
),
_tt_served AS MATERIALIZED (
    SELECT
        p.*,
        sum(own_bytes) / run_bytes AS own_share,
        sum(test_bytes) / (SELECT sum(bytes_read) FROM _tt_tested) AS test_share,
        sum(if(part = 'experts', own_bytes, 0)) / nullif(expert_bytes, 0) AS own_expert_share,
        sum(if(part = 'experts', test_bytes, 0)) / (SELECT sum(bytes_read) FROM _tt_tested WHERE part = 'experts') AS test_expert_share
    FROM _tt_scored AS s
    ASOF JOIN _tt_plan AS p ON p.run = s.for_run AND p.shard = s.shard AND p.offset_start <= s.offset_start
    WHERE s.offset_end <= p.offset_end
    GROUP BY p.run, p.run_bytes, p.expert_bytes, p.is_complete, p.shard, p.offset_start, p.offset_end
)
SELECT
    run, shard, offset_start, offset_end,
    offset_end - offset_start AS size_bytes,
    own_share AS read_share,
    round(sum(own_share) OVER (PARTITION BY run), 12) AS plan_read_share,
    test_share AS test_read_share,
    round(sum(test_share) OVER (PARTITION BY run), 12) AS plan_test_read_share,
    is_complete AS experts_complete,
    round(sum(own_expert_share) OVER (PARTITION BY run), 12) AS plan_expert_share,
    round(sum(test_expert_share) OVER (PARTITION BY run), 12) AS plan_test_expert_share,
    shard_end
FROM _tt_served
JOIN (SELECT shard, max(m.offset_end) AS shard_end FROM _tt_map AS m GROUP BY shard) USING (shard)
ORDER BY run ASC, shard ASC, offset_start ASC;

-- The ranges of a saved pin plan, checked. `pin` is a CSV, a Parquet file or a table with these columns.
-- - shard BIGINT, offset_start BIGINT, offset_end BIGINT, shard_end BIGINT: as in `tt.pin_plan`.
-- Example: WITH plan AS (FROM tt.pin_plan('tensor_trace.bin', 'model.gguf', '3 GB')) FROM tt.read_plan('plan')
CREATE MACRO tt.main.read_plan(pin) AS TABLE
SELECT *
FROM query(_tt_source({'pin': pin}, {form: 'plan', required: ['shard', 'offset_start', 'offset_end', 'shard_end']}))
-- Spreadsheets leave empty rows.
WHERE coalesce(shard, offset_start, offset_end, shard_end) IS NOT NULL
QUALIFY CASE WHEN shard >= 0 AND shard_end >= 0 AND offset_end > offset_start
        AND offset_start >= lag(offset_end, 1, 0) OVER (PARTITION BY shard ORDER BY offset_start ASC) THEN true
    ELSE error('pin has a range that is incomplete, or that overlaps another, as when it is the plans of several runs; make it anew')
END
ORDER BY shard ASC, offset_start ASC;

-- The experts to keep in RAM, the hottest first, in the two columns that other engines take. They are
-- those that fit in the budget beside the dense weights and what `context` and `overhead` take, which
-- are as in `tt.ram_budget`. Several runs count together.
-- - layer SMALLINT, expert SMALLINT: an expert, in the model's own numbering.
-- Example: COPY (FROM tt.chosen_experts('tensor_trace.bin', 'model.gguf', '6 GB')) TO 'experts.csv'
CREATE MACRO tt.main.chosen_experts(trace, map, budget_bytes, context := NULL, kv_type := 'f16', overhead := NULL, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_heat AS MATERIALIZED (SELECT range_id, sum(token_count) AS heat FROM tt.main._read_totals(trace, '_tt_map', passes) GROUP BY range_id),
_tt_ranked AS (
    SELECT layer_id, expert_id, sum(sum(size_bytes)) OVER (ORDER BY max(heat) DESC NULLS LAST, layer_id ASC, expert_id ASC) AS bytes_so_far
    FROM _tt_map
    LEFT JOIN _tt_heat USING (range_id)
    WHERE EXISTS (FROM _tt_heat) AND part = 'experts' AND expert_id IS NOT NULL AND NOT contains(base_name, 'chexps')
    GROUP BY layer_id, expert_id
)
SELECT layer_id AS layer, expert_id AS expert
FROM _tt_ranked, tt.main._overhead(map, context, kv_type, overhead)
WHERE tt.main._require(tt.main._size(budget_bytes, 'budget_bytes') >= 0, 'budget_bytes must be one size')
    AND bytes_so_far <= tt.main._size(budget_bytes, 'budget_bytes') - overhead_bytes - (
        SELECT coalesce(sum(size_bytes), 0) FROM _tt_map WHERE is_row AND (part = 'dense' OR contains(base_name, 'chexps')))
ORDER BY bytes_so_far ASC, layer_id ASC, expert_id ASC;
