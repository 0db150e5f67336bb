-- Checks and help
-- Needs: inputs/maps, analyses/op_findings, analyses/routing_findings

-- One row per reason to doubt an input or its map, the gravest first. No rows means none was found.
-- - run: as in `read_tensor_trace`.
-- - severity: `error` (results are wrong), `warning` (they may be) or `note`.
-- - code: one of those in [Formats](formats.md#what-ttdiagnose-finds).
-- - message: what was found, and what to do about it.
-- Example: FROM tt.diagnose('tensor_trace.bin', 'model.gguf')
CREATE MACRO tt.main.diagnose(trace, map := NULL) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map({'map': map, may_be_null: true})),
_tt_findings AS MATERIALIZED (
    FROM query(_tt_adapt(trace, {
        ops: 'tt.main._findings_of_ops',
        routing: 'tt.main._findings_of_routing',
        counts: 'tt.main._findings_of_counts'
    }, {ranges: '_tt_map', has_map: map IS NOT NULL}))
),
_tt_named_runs AS MATERIALIZED (
    SELECT run, run IN (SELECT run FROM _tt_findings) AS has_rows FROM query(_tt_source(trace, {form: 'ops', lists_runs: true}))
),
_tt_all_findings AS (
    FROM _tt_findings WHERE code IS NOT NULL
    UNION ALL
    SELECT run, 'error', 'map_overlaps', format(
        '{} rows of the map, such as {}, overlap an earlier one: quantized tensors were probably sized as F32. '
        || 'Pass the model''s GGUF as the map.', count(*), min(tensor_name))
    FROM (SELECT DISTINCT run FROM _tt_findings), (FROM _tt_map WHERE is_overlapping)
    GROUP BY run
    UNION ALL
    SELECT run, 'error', 'no_records', 'It holds nothing, so macros give no rows for it. Check that the run started and was logged.'
    FROM _tt_named_runs
    WHERE NOT has_rows AND (EXISTS (FROM _tt_named_runs WHERE has_rows) OR NOT EXISTS (FROM _tt_findings))
)
FROM _tt_all_findings
ORDER BY run ASC, list_position(['error', 'warning', 'note'], severity) ASC, code ASC;
