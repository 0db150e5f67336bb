-- The adapter for tables of routing
-- Needs: nothing

-- The rows of `_gathered`, from a row for each token and layer, or for each choice.
CREATE MACRO tt.main._gathered_rows(trace, passes) AS TABLE
SELECT coalesce(run, _tt_origin) AS run, list(r) AS routing_rows
FROM (SELECT * EXCLUDE (time_utc), epoch_us(time_utc) AS time_us FROM query(_tt_source(trace, {
    form: 'routing',
    'passes': passes,
    required: ['token_id', 'layer_id', 'expert_ids or expert_id'],
    optional: [
        'run', 'pass_id', 'pass_kind', 'sequence_id', 'position', 'vocab_id', 'token_text',
        'rank', 'weights', 'weight', 'experts_complete', 'timestamp_ns', 'pass_ns', 'major_faults', 'disk_bytes',
        'time_utc', 'is_draft', 'is_ranked', 'summed_tokens', 'summed_ids', 'summed_counts', 'mean_weights', '_tt_origin'
    ]
}))) AS r
-- Spreadsheets leave empty rows.
WHERE coalesce(token_id, layer_id, expert_id, expert_ids[1]) IS NOT NULL
GROUP BY coalesce(run, _tt_origin);
