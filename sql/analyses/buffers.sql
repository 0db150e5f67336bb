-- Checks and help
-- Needs: nothing


-- The bytes allocated over time: one row per event. `events` is a path that `read_buffer_events`
-- takes, or a table with its columns.
-- - run VARCHAR, timestamp_ms DOUBLE, event VARCHAR, buffer_id UBIGINT, name VARCHAR: as in `read_buffer_events`.
-- - change_bytes BIGINT: negative for a release, and 0 if its allocation wasn't logged.
-- - allocated_bytes BIGINT, active_buffers BIGINT: after the event.
-- Example: SELECT max(allocated_bytes) AS peak_bytes FROM tt.buffer_usage('buffer_stats.jsonl')
CREATE MACRO tt.main.buffer_usage(events) AS TABLE
WITH _tt_changes AS (
    SELECT *, CASE WHEN event = 'alloc' THEN 1 WHEN size_bytes IS NULL THEN 0 ELSE -1 END AS direction
    FROM query(_tt_source(events, {
        form: 'events', required: ['run', 'event_id', 'timestamp_ms', 'event', 'buffer_id', 'name', 'size_bytes']
    }))
)
SELECT
    run, timestamp_ms, event, buffer_id, name,
    direction * coalesce(size_bytes, 0) AS change_bytes,
    (sum(change_bytes) OVER so_far)::BIGINT AS allocated_bytes,
    (sum(direction) OVER so_far)::BIGINT AS active_buffers
FROM _tt_changes
WINDOW so_far AS (PARTITION BY run ORDER BY timestamp_ms ASC, event_id ASC ROWS UNBOUNDED PRECEDING)
ORDER BY run ASC, timestamp_ms ASC, event_id ASC;
