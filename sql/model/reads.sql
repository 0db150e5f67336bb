-- The model of a run
-- Needs: inputs/maps, inputs/op_reads, model/routing, model/counts

-- Reads, from an input that has routing but no ops. A pass reads each dense weight whole, a row of
-- each lookup table for each token, and the slices and bias rows of the experts that it chose.
CREATE MACRO tt.main._reads_of_routing(trace, ranges, passes) AS TABLE
WITH _tt_chosen AS (
    SELECT
        run, pass_id, layer_id, expert_id, 1::BIGINT AS pass_count, bool_and(experts_complete) AS experts_complete,
        min(step * 65536::BIGINT + rank) AS first_choice, max(pass_kind) AS pass_kind, min(token_id) AS token_id, max(pass_tokens) AS pass_tokens
    FROM (
        SELECT *, unnest(ids) AS expert_id, generate_subscripts(ids, 1) AS rank
        FROM (
            SELECT * REPLACE (replace(pass_kind, 'rejected', 'decode') AS pass_kind), coalesce(expert_ids, summed_ids) AS ids
            FROM tt.main._decisions(trace, passes)))
    GROUP BY run, pass_id, layer_id, expert_id
),
_tt_passes AS MATERIALIZED (
    SELECT
        run, pass_id, max(pass_kind) AS pass_kind, min(token_id) AS token_id, max(pass_tokens) AS pass_tokens,
        list_sort(list(struct_pack(first_choice, layer_id, expert_id, pass_count, experts_complete, down_columns := NULL::BIGINT)), 'ASC') AS chosen,
        list(DISTINCT layer_id) AS layers,
        bool_and(experts_complete) AS has_every_token,
        (dense_rank() OVER (ORDER BY run ASC))::INTEGER AS run_number,
        row_number() OVER (PARTITION BY run ORDER BY pass_id ASC) AS pass_number
    FROM _tt_chosen
    GROUP BY run, pass_id
)
SELECT
    run, run_number, pass_id, pass_kind, if(has_every_token, pass_tokens, NULL) AS pass_tokens, token_id, read.layer_id,
    pass_number * range_count + read.usual_turn AS turn, place::INTEGER AS place, read.range_id, read.bytes_read, read.experts_complete,
    NULL::BIGINT AS entry_id, NULL::BIGINT AS timestamp_ns, NULL::VARCHAR AS operation_type
FROM (
    SELECT *, unnest(reads) AS read, generate_subscripts(reads, 1) AS place
    FROM (
        SELECT *, _tt_expected_reads(packed_map, run, run_layers, chosen, 1, pass_tokens) AS reads
        FROM _tt_passes
        JOIN (SELECT run, list_distinct(flatten(list(layers))) AS run_layers FROM _tt_passes GROUP BY run) USING (run),
            (SELECT max(packed_map) AS packed_map, count(*) + 1 AS range_count FROM query_table(ranges)))
);

-- A row for each range of the CTE named `ranges` that a counted pass reads, with that range's
-- columns. `run_number, turn, place` is their order.
CREATE MACRO tt.main._reads(trace, ranges, passes) AS TABLE
SELECT r.*, m.* EXCLUDE (range_id, layer_id, packed_map), m.layer_id AS weight_layer_id
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._reads_of_ops',
    routing: 'tt.main._reads_of_routing'
}, {'ranges': ranges, 'passes': passes})) AS r
JOIN query_table(ranges) AS m USING (range_id);

-- The sums of `_reads_of_routing`, which need no order.
CREATE MACRO tt.main._read_totals_of_counts(trace, ranges, passes) AS TABLE
WITH _tt_expected AS (
    SELECT run, unnest(_tt_expected_reads(
        (SELECT max(packed_map) FROM query_table(ranges)), run, list(DISTINCT layer_id),
        list(struct_pack(layer_id, expert_id, pass_count, experts_complete, down_columns)), pass_total, token_total
    ), recursive := true)
    FROM tt.main._read_counts(trace, passes)
    GROUP BY run, pass_total, token_total
)
SELECT
    run, range_id, sum(read_count)::BIGINT AS access_count, max(read_count) AS token_count,
    sum(bytes_read)::BIGINT AS bytes_read, bool_and(experts_complete) AS experts_complete
FROM _tt_expected
GROUP BY run, range_id;

-- `_reads` summed by run and range, with that range's columns.
CREATE MACRO tt.main._read_totals(trace, ranges, passes) AS TABLE
FROM query(_tt_adapt(trace, {
    ops: 'tt.main._read_totals_of_ops',
    routing: 'tt.main._read_totals_of_counts',
    counts: 'tt.main._read_totals_of_counts'
}, {'ranges': ranges, 'passes': passes}))
JOIN query_table(ranges) USING (range_id);

-- One row per map row that is read, in the order of reading. Where a trace doesn't say which rows
-- of a tensor were read, the range is the whole tensor. Routing has no ops, so there the dense
-- weights follow from the map, and the order within a layer is llama.cpp's usual one.
-- - run VARCHAR, entry_id BIGINT, pass_id INTEGER, token_id INTEGER, timestamp_ns BIGINT, layer_id SMALLINT: the op's,
--   as in `read_tensor_trace`.
-- - tensor_name VARCHAR, expert_id SMALLINT, shard INTEGER, offset_start BIGINT, offset_end BIGINT: the map row's.
-- - bytes_read BIGINT: what the op touches: a slice, some rows, a view's own size, or the whole.
-- - experts_complete BOOLEAN: false where the op read more than it logged.
-- Example: FROM tt.weight_accesses('tensor_trace.bin', 'model.gguf') WHERE token_id = 1
CREATE MACRO tt.main.weight_accesses(trace, map, passes := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map))
SELECT
    run, entry_id, pass_id, token_id, timestamp_ns, layer_id, tensor_name, expert_id, shard,
    offset_start, offset_end, bytes_read, experts_complete
FROM tt.main._reads(trace, '_tt_map', passes)
ORDER BY run_number ASC, turn ASC, place ASC;
