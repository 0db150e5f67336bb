-- The model of a run
-- Needs: base/parameters, inputs/ops, inputs/routing_tables

-- For each run, all that its routing is made from, as one value. Files of routing are just named.
CREATE MACRO tt.main._gathered(trace, passes) AS TABLE
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._gathered_ops', routing: 'tt.main._gathered_rows', routing_files: 'SELECT {} AS paths'
}, {'passes': passes}));

-- `_view` of a table.
CREATE MACRO tt.main._view_of_table(trace, name, passes, spread) AS TABLE
WITH _tt_runs_gathered AS (FROM tt.main._gathered(trace, passes))
FROM query(format('SELECT unnest(_tt_{}(g, {}, {}), recursive := true) FROM _tt_runs_gathered AS g', name, _tt_literal(passes), _tt_literal(spread)));

-- As SQL, `_view` of files. The rows without a run are there for DuckDB to notice an interrupt.
CREATE MACRO tt.main._view_of_files(are_traces, name, passes, spread) AS
format('FROM _tt_scan_{}({{}}, are_traces := {}, passes := {}, spread := {}, threads := {}) WHERE run IS NOT NULL',
    name, are_traces, _tt_literal(passes), _tt_literal(spread), current_setting('threads'));

-- One of the summaries of routing in `model/views`. With a `spread` of `[tokens, stretches]`, at most that many
-- tokens are taken, in stretches that start evenly far apart.
CREATE MACRO tt.main._view(trace, name, passes, spread := NULL) AS TABLE
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._view_of_table', ops_files: tt.main._view_of_files(true, name, passes, spread),
    routing: 'tt.main._view_of_table', routing_files: tt.main._view_of_files(false, name, passes, spread)
}, {'name': name, 'passes': passes, 'spread': spread}));

-- A row for each counted token in each layer, and for each rejected draft that was a cost of those. It has the
-- columns of `read_routing` and these:
--   ranked_count: how many of the first ids come best first.
--   is_batch: whether the ids are those of several tokens together.
--   is_choice: false for further ids that only say which slices are read.
--   is_counted: false for those drafts.
--   step: the order of tokens in a run.
--   token_number: counts through each sequence in turn, and skips one between two of them.
--   pass_tokens: the counted tokens of its pass.
CREATE MACRO tt.main._decisions(trace, passes, spread := NULL) AS TABLE
FROM tt.main._view(trace, 'decisions', passes, spread := spread);

-- Those of the counted tokens, each of which must have its own ids.
CREATE MACRO tt.main._routing(trace, passes) AS TABLE
-- A caller's filter on `is_batch` may run first, and must not hide the error.
SELECT * REPLACE (CASE WHEN summed_tokens IS NULL THEN is_batch ELSE tt.main._needs_text(run) END AS is_batch)
FROM tt.main._decisions(trace, passes)
WHERE CASE WHEN summed_tokens IS NULL THEN is_counted ELSE tt.main._needs_text(run) END;

-- One row per token and layer: which experts the router chose. Every macro on experts takes this,
-- or any table like it. A trace doesn't tell a batch's tokens apart, and gives them one row.
-- - run VARCHAR, pass_id INTEGER, pass_kind VARCHAR, token_id INTEGER: as in `read_tensor_trace`.
-- - sequence_id INTEGER, position INTEGER: which text the token belongs to, and its place there; NULL if unknown.
-- - vocab_id INTEGER, token_text VARCHAR: the token itself; NULL if unknown.
-- - layer_id SMALLINT: the layer.
-- - expert_ids INTEGER[]: the experts, best first where the input ranks them. A trace ranks 16 at most.
-- - weights DOUBLE[]: the router's weight for each; NULL if unknown.
-- - experts_complete BOOLEAN: false where more experts were used than logged, or the row is a whole batch's.
-- - is_ranked BOOLEAN: false where `expert_ids` are in no telling order, as in a recording without `--text`.
-- - mean_weights DOUBLE[]: as in `read_routing`.
-- Example: FROM tt.routing('tensor_trace.bin') WHERE layer_id = 0
CREATE MACRO tt.main.routing(trace, passes := NULL) AS TABLE
SELECT
    run, pass_id, pass_kind, token_id, sequence_id, position, vocab_id, token_text, layer_id, expert_ids, weights,
    experts_complete, is_ranked, mean_weights
FROM tt.main._routing(trace, passes)
WHERE is_choice
ORDER BY run ASC, step ASC, layer_id ASC;

-- One row per expert that a token chose in a layer: `tt.routing` with its lists spelled out.
-- - run VARCHAR, pass_id INTEGER, token_id INTEGER, layer_id SMALLINT: as in `read_tensor_trace`.
-- - rank INTEGER: the router's order, from 1; NULL where it is unknown, as for a whole batch, or a recording without `--text`.
-- - expert_id INTEGER: the expert.
-- - experts_complete BOOLEAN: as in `tt.routing`.
-- Example: FROM tt.expert_selections('tensor_trace.bin') WHERE token_id = 1
CREATE MACRO tt.main.expert_selections(trace, passes := NULL) AS TABLE
SELECT run, pass_id, token_id, layer_id, if(place <= ranked_count, place, NULL)::INTEGER AS rank, expert_id, experts_complete
FROM (
    SELECT *, unnest(expert_ids) AS expert_id, generate_subscripts(expert_ids, 1) AS place
    FROM tt.main._routing(trace, passes)
    WHERE is_choice
)
ORDER BY run ASC, step ASC, layer_id ASC, rank ASC, expert_id ASC;
