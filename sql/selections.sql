-- Building blocks

-- Each routing decision of the counted passes, once, although several ops repeat it.
CREATE MACRO tt.main._routings(trace, passes) AS TABLE
WITH _tt_routings AS MATERIALIZED (
    SELECT
        run, pass_id, pass_kind, token_id, layer_id, expert_ids,
        count(*) FILTER (operation_type = 'MUL_MAT_ID') AS access_count,
        bool_and(experts_complete) AS experts_complete,
        -- All the experts of a batch come in no order; those of one token come best first.
        bool_or(NOT experts_complete OR src2_size = 4 * num_experts) AS is_ranked
    FROM tt.main._ops_with('experts', trace, passes)
    WHERE num_experts > 0 OR _tt_may_open_pass(run, pass_id::INTEGER)
    GROUP BY ALL
)
FROM _tt_routings
JOIN tt.main._counted_passes('_tt_routings', passes) USING (run, pass_id)
WHERE expert_ids IS NOT NULL;

-- Each expert of each routing. A layer that routes twice in a pass may have an expert twice.
CREATE MACRO tt.main._choices(trace, passes) AS TABLE
SELECT *, unnest(expert_ids) AS expert_id, generate_subscripts(expert_ids, 1) AS place
FROM tt.main._routings(trace, passes);

-- Each expert chosen in a counted pass and layer, once.
CREATE MACRO tt.main._selections(trace, passes) AS TABLE
SELECT
    run, pass_id, layer_id, expert_id,
    min(pass_number) AS pass_number,
    min(pass_count) AS pass_count,
    min(token_id) AS token_id,
    min(if(is_ranked, place, NULL))::INTEGER AS rank,
    bool_and(experts_complete) AS experts_complete
FROM tt.main._choices(trace, passes)
GROUP BY ALL;

-- The same with `distance`: the counted passes since that layer last chose the expert.
CREATE MACRO tt.main._reselections(trace, passes) AS TABLE
SELECT *, pass_number - lag(pass_number) OVER (PARTITION BY run, layer_id, expert_id ORDER BY pass_number ASC) AS distance
FROM tt.main._selections(trace, passes);

-- One row per expert chosen in a pass and layer, once however many ops repeat the choice.
-- - run, pass_id, token_id, layer_id: as in `read_tensor_trace`.
-- - rank: the router's order, from 1; NULL where the ids are those of a whole batch.
-- - expert_id: the expert.
-- - experts_complete: false where the pass used more experts than it logged.
-- Example: FROM tt.expert_selections('tensor_trace.bin') WHERE token_id = 1
CREATE MACRO tt.main.expert_selections(trace, passes := NULL) AS TABLE
SELECT run, pass_id, token_id, layer_id, rank, expert_id, experts_complete
FROM tt.main._selections(trace, passes)
ORDER BY run ASC, pass_id ASC, layer_id ASC, rank ASC, expert_id ASC;
