-- The model of a run
-- Needs: inputs/count_tables, model/routing

-- Counts, from an input that has routing.
CREATE MACRO tt.main._counts_of_routing(trace, passes) AS TABLE
SELECT
    run, layer_id, expert_id,
    count(*) AS token_count, token_total,
    if(pass_total = token_total, token_count, _tt_count_distinct([list(pass_id) FILTER (pass_total < token_total)])) AS pass_count,
    pass_total,
    round(avg(len(stacks)) * pass_count)::BIGINT AS access_count,
    bool_and(experts_complete) AS experts_complete,
    list(token_number) AS token_numbers,
    count(*) FILTER (opens_sequence) AS opening_count,
    sum(weight) AS weight_sum,
    NULL::DOUBLE AS energy_sum, NULL::BIGINT AS down_columns
FROM (SELECT *, unnest(expert_ids) AS expert_id, unnest(weights) AS weight FROM tt.main._routing(trace, passes) WHERE is_choice)
GROUP BY run, layer_id, expert_id, token_total, pass_total;

-- A row for each expert that was chosen, by `run, layer_id, expert_id`. What an input can't tell is NULL.
--   token_count, token_total: the tokens that chose it, and all that are counted.
--   pass_count, pass_total: the same in passes, since a batch reads an expert once.
--   access_count: the reads of its slices.
--   token_numbers, opening_count: those tokens as in `_routing`, and how many open a sequence.
--   weight_sum, energy_sum: over its tokens, the router's weight and its down projection's squared input.
--   down_columns: the length of that input, by which an imatrix tells its model.
CREATE MACRO tt.main._counts(trace, passes) AS TABLE
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._counts_of_routing',
    routing: 'tt.main._counts_of_routing',
    counts: 'tt.main._counts_of_table'
}, {'passes': passes}));
