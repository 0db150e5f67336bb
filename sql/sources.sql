-- Sources
--
-- These rules hold in every file:
--   CTE names start with _tt_, since a macro's CTE hides a user's table of the same name.
--   A column that is named like a parameter is qualified, or the parameter replaces it.
--   Every sort key has ASC or DESC, since users can change the default.
--   A scan under a window is MATERIALIZED: DuckDB 2.0 may make a self-join of it, and scan twice.

-- One row from a hash table. A scan that is joined to it has no order to keep, so DuckDB 2.0 uses
-- all threads to materialize it.
CREATE MACRO tt.main._in_any_order() AS TABLE
SELECT DISTINCT range AS _tt_any_order FROM range(1);

-- A trace's ops, from files or a table. It checks `passes`, but leaves the filtering to the caller.
CREATE MACRO tt.main._ops(trace, passes) AS TABLE
FROM query(_tt_source(trace, 'trace', 'read_tensor_trace') || _tt_check_passes(passes));

-- Whether `read_tensor_trace` reads it: it is no table or Parquet.
CREATE MACRO tt.main._is_trace_file(trace) AS
prefix(_tt_source(trace, 'trace', 'read_tensor_trace'), 'FROM read_tensor_trace');

-- The same as `_ops`, where files may leave out ops that have no 'experts', or read no 'weights'.
CREATE MACRO tt.main._ops_with(needs, trace, passes) AS TABLE
FROM query(if(
    tt.main._is_trace_file(trace),
    'FROM read_tensor_trace(' || _tt_literal(trace) || ', _needs := ' || _tt_literal(needs) || ')',
    _tt_source(trace, 'trace', 'read_tensor_trace')
) || _tt_check_passes(passes));

-- The ops that read weights, where a row may stand for several: one for each of its `pass_ids`.
CREATE MACRO tt.main._folded_ops(trace, passes) AS TABLE
FROM query(if(
    tt.main._is_trace_file(trace),
    'FROM _tt_folded_ops(' || _tt_literal(trace) || ')',
    'SELECT [pass_id::INTEGER] AS pass_ids, NULL::BOOLEAN AS is_slice, * ' || _tt_source(trace, 'trace', 'read_tensor_trace')
) || _tt_check_passes(passes));

-- One row, or an error as the query is bound: an error() in WHERE never fires on empty input.
CREATE MACRO tt.main._require(holds, message) AS TABLE
FROM query('SELECT true AS _tt_holds' || _tt_require(holds, message));

-- Whether a macro that shows every kind by default shows this one.
CREATE MACRO tt.main._is_shown(passes, kind) AS
passes IS NULL OR contains(passes::VARCHAR, kind);

-- `passes` for a macro that counts, on behalf of one that shows every kind by default.
CREATE MACRO tt.main._or_every_kind(passes) AS
coalesce(string_split(trim(passes::VARCHAR, '[]'), ', '), ['warmup', 'prompt', 'decode']);

-- Whether a macro that counts takes this kind: only one-token passes log all their experts.
CREATE MACRO tt.main._is_counted(passes, kind, has_decode) AS
CASE
    WHEN passes IS NOT NULL THEN contains(passes::VARCHAR, kind)
    WHEN has_decode THEN kind = 'decode'
    ELSE kind = 'prompt'
END;

-- The counted passes of the CTE named `ops`, numbered from 1 without gaps.
CREATE MACRO tt.main._counted_passes(ops, passes) AS TABLE
WITH _tt_counted AS (
    SELECT run, pass_id
    FROM (SELECT DISTINCT run, pass_id, pass_kind FROM query_table(ops))
    QUALIFY tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run))
)
SELECT
    run, pass_id,
    row_number() OVER (PARTITION BY run ORDER BY pass_id ASC) AS pass_number,
    count(*) OVER (PARTITION BY run) AS pass_count
FROM _tt_counted;

-- A map's rows, numbered, with each stack of experts split even if the table had it whole.
CREATE MACRO tt.main._map(map) AS TABLE
WITH _tt_listed AS (
    SELECT
        tensor_name, base_name, expert_id, layer_id, shard, offset_start, size_bytes, shape, ggml_type,
        coalesce(traced_offset - offset_start, 0) AS to_traced,
        if(expert_id IS NULL AND suffix(base_name, '_exps.weight'), nullif(shape[3], 0), NULL) AS experts,
        unnest(range(coalesce(experts, 1))) AS slice
    -- Only a map from execution_order_map has this column.
    FROM query(_tt_source(map, 'map', 'read_memory_map') || ' UNION ALL BY NAME SELECT NULL::BIGINT AS traced_offset WHERE false')
)
SELECT
    row_number() OVER () AS row_id,
    tensor_name || if(experts IS NULL, '', '[' || slice || ']') AS tensor_name,
    base_name,
    if(experts IS NULL, expert_id, slice)::SMALLINT AS expert_id,
    layer_id,
    shard,
    (offset_start + coalesce(slice * (size_bytes // experts), 0))::BIGINT AS offset_start,
    coalesce(size_bytes // coalesce(experts, 1), 0)::BIGINT AS size_bytes,
    if(experts IS NULL, shape, shape[:2]) AS shape,
    ggml_type,
    (l.offset_start + coalesce(slice * (l.size_bytes // experts), 0) + to_traced)::BIGINT AS traced_offset
FROM _tt_listed AS l;

-- The same, and no rows where `map` is NULL.
CREATE MACRO tt.main._optional_map(map) AS TABLE
WITH _tt_given_map AS (FROM query(_tt_optional_source(map, 'map', 'read_memory_map')))
FROM tt.main._map('_tt_given_map');

-- One row for each whole tensor in the CTE named `map_rows`.
CREATE MACRO tt.main._tensors(map_rows) AS TABLE
SELECT
    base_name,
    min(row_id) AS tensor_id,
    min(shard) AS shard,
    min(offset_start) AS offset_start,
    max(offset_start + size_bytes) AS offset_end,
    sum(size_bytes)::BIGINT AS size_bytes,
    count(expert_id) > 0 AS is_split,
    max(expert_id) AS last_expert,
    count(shape[1]) > 0 AS has_shape
FROM query_table(map_rows)
GROUP BY base_name;

-- The CTE named `map_rows` as one value, for _tt_reads and _tt_tensor_id. It is a text because a
-- list would be copied for every op that it is passed with.
CREATE MACRO tt.main._weights(map_rows) AS TABLE
SELECT string_agg(
    concat(row_id, ' ', traced_offset, ' ', size_bytes, ' ', expert_id, ' ', shape[-1], ' ', replace(base_name, chr(10), ' ')),
    chr(10)
) AS weights
FROM query_table(map_rows);

-- True, or an error if `runs` is more than one.
CREATE MACRO tt.main._is_one_run(runs, parameter) AS
CASE WHEN runs <= 1 THEN true ELSE error(parameter || ' holds several runs; name just one') END;
