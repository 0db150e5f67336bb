-- Checks and help
-- Needs: inputs/maps, analyses/op_findings, analyses/routing_findings

-- The rows of `diagnose`, and for each run that has rows some whose code is NULL.
CREATE MACRO tt.main._findings(trace, ranges, has_map) AS TABLE
WITH _tt_found AS MATERIALIZED (
    FROM query(_tt_adapt(trace, {
        ops: 'tt.main._findings_of_ops',
        routing: 'tt.main._findings_of_routing',
        counts: 'tt.main._findings_of_counts'
    }, {'ranges': ranges, 'has_map': has_map}))
),
_tt_named_runs AS MATERIALIZED (
    SELECT run, run IN (SELECT run FROM _tt_found) AS has_rows FROM (SELECT unnest(_tt_about(trace)).run AS run)
)
FROM _tt_found
UNION ALL
SELECT run, 'error', 'map_overlaps', format(
    '{} rows of the map, such as {}, overlap an earlier one: quantized tensors were probably sized as F32. '
    || 'Pass the model''s GGUF as the map.', count(*), min(tensor_name))
FROM (SELECT DISTINCT run FROM _tt_found), (FROM query_table(ranges) WHERE is_overlapping)
GROUP BY run
UNION ALL
SELECT run, 'error', 'no_records', 'It holds nothing, so macros give no rows for it. Check that the run started and was logged.'
FROM _tt_named_runs
WHERE NOT has_rows AND (EXISTS (FROM _tt_named_runs WHERE has_rows) OR NOT EXISTS (FROM _tt_found));

-- One row per reason to doubt an input or its map, the gravest first. No rows means none was found.
-- - run VARCHAR: as in `read_tensor_trace`.
-- - severity VARCHAR: `error` (results are wrong), `warning` (they may be) or `note`.
-- - code VARCHAR: one of those in [Formats](formats.md#what-ttdiagnose-finds).
-- - message VARCHAR: what was found, and what to do about it.
-- Example: FROM tt.diagnose('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.diagnose(trace, map := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true}))
FROM tt.main._findings(trace, '_tt_map', map IS NOT NULL)
WHERE code IS NOT NULL
ORDER BY run ASC, list_position(['error', 'warning', 'note'], severity) ASC, code ASC;
