-- The model of a run
-- Needs: inputs/count_tables, model/routing

-- Counts, from an input that has routing.
CREATE MACRO tt.main._counts_of_routing(trace, passes) AS TABLE
FROM tt.main._view(trace, 'counts', passes);

-- A row for each expert that was read, by `run, layer_id, expert_id`. What an input can't tell is NULL.
--   token_count, token_total: the tokens that chose it, and all that are counted.
--   pass_count, pass_total: the same in passes, since a batch reads an expert once. A rejected draft's reads count here.
--   access_count: the reads of its slices.
--   layer_tokens, id_tokens: the tokens that reached its layer, and that chose its id in any layer.
--   repeatable, repeated: of its tokens, those that follow another, and those that follow one which chose it too.
--   longest_streak: the most tokens in a row that chose it.
--   weight_sum, energy_sum: over its tokens, the router's weight and its down projection's squared input.
--   down_columns: the length of that input, by which an imatrix tells its model.
CREATE MACRO tt.main._read_counts(trace, passes) AS TABLE
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._counts_of_routing',
    routing: 'tt.main._counts_of_routing',
    counts: 'tt.main._counts_of_table'
}, {'passes': passes}));

-- Those that a counted token chose.
CREATE MACRO tt.main._counts(trace, passes) AS TABLE
FROM tt.main._read_counts(trace, passes) WHERE token_count > 0;
