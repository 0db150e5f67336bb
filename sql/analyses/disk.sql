-- Disk
-- Needs: base/parameters, inputs/maps, inputs/ops, model/reads


-- Each read request of a capture, once, with its bytes' place in the partition.
CREATE MACRO tt.main._read_requests(blktrace, device, partition_start, clock_shift_ns) AS TABLE
WITH _tt_events AS MATERIALIZED (
    SELECT timestamp_ns, device_major * 1048576 + device_minor AS device_id, pid, sector, size_bytes,
        strpos('QDRC', action)::TINYINT AS stage
    FROM query(_tt_source(blktrace, {
        form: 'blktrace',
        required: ['timestamp_ns', 'device_major', 'device_minor', 'pid', 'action', 'rwbs', 'sector', 'size_bytes']
    }))
    WHERE action IN ('Q', 'D', 'R', 'C') AND contains(rwbs, 'R') AND sector IS NOT NULL
        AND (device IS NULL OR device_major || ',' || device_minor = replace(device::VARCHAR, ':', ','))
),
-- A request is its issue (D). Where a capture has none, as on a mapped device, it is its Q, or else its C.
_tt_capture AS MATERIALIZED (
    SELECT CASE
        WHEN count(*) = 0 AND device IS NOT NULL THEN error(
            'the capture has no reads of that device; give its major and minor number, as in ''259,0''')
        WHEN min(device_id) <> max(device_id) THEN error(format(
            'the capture has reads of several devices; pick one, as with device := ''{},{}''',
            min(device_id) // 1048576, min(device_id) % 1048576))
        WHEN bool_or(stage = 2) THEN 2 WHEN bool_or(stage = 1) THEN 1 ELSE 4
    END AS request_stage
    FROM _tt_events
),
_tt_requests AS (
    SELECT
        timestamp_ns, pid, sector, size_bytes,
        if(stage < 4 AND lead(stage) OVER same_sector = 4, lead(timestamp_ns) OVER same_sector - timestamp_ns, NULL) AS latency_ns
    FROM _tt_events, _tt_capture
    WHERE stage = request_stage OR stage > 2
    WINDOW same_sector AS (PARTITION BY sector, size_bytes ORDER BY timestamp_ns ASC, stage ASC)
    -- One that is requeued (R) is issued again.
    QUALIFY stage = request_stage AND NOT (stage = 2 AND lead(stage, 1, 0) OVER same_sector = 3)
)
SELECT
    row_number() OVER (ORDER BY r.timestamp_ns ASC, sector ASC) - 1 AS request_id,
    r.timestamp_ns + clock_shift_ns::BIGINT AS timestamp_ns,
    latency_ns, pid, sector,
    size_bytes AS request_bytes,
    (sector - partition_start::BIGINT) * 512 AS first_byte
FROM _tt_requests AS r
WHERE tt.main._require(
    partition_start >= 0 AND clock_shift_ns IS NOT NULL,
    'partition_start must be a number of sectors, and clock_shift_ns a number');

-- The whole partition, cut wherever an extent or a row of the CTE named `ranges` starts or ends.
CREATE MACRO tt.main._partition_segments(extents, ranges) AS TABLE
WITH _tt_extents AS MATERIALIZED (
    SELECT shard, offset_start, size_bytes, physical_start, offset_start - physical_start AS to_file
    FROM query(_tt_source(extents, {form: 'extents', required: ['file', 'shard', 'offset_start', 'size_bytes', 'physical_start']}))
    QUALIFY CASE
        WHEN physical_start IS NULL THEN error(
            'an extent of "' || file || '" has no place on the disk; run sync, or use a file system without compression')
        WHEN min(file) OVER (PARTITION BY shard) <> file THEN error('extents lists several files; name just the model''s')
        ELSE true
    END
),
_tt_cuts AS (
    SELECT -4611686018427387904 AS cut
    UNION SELECT unnest([physical_start, physical_start + size_bytes]) FROM _tt_extents
    UNION SELECT edge - to_file
    FROM (SELECT shard, unnest([offset_start, offset_start + size_bytes]) AS edge FROM query_table(ranges) WHERE is_row) AS m
    ASOF JOIN _tt_extents AS e ON e.shard = m.shard AND e.offset_start <= edge
    WHERE edge < e.offset_start + e.size_bytes
),
_tt_placed AS (
    SELECT
        cut,
        if(cut < physical_start + size_bytes, shard, NULL) AS shard,
        if(cut < physical_start + size_bytes, to_file, NULL) AS to_file
    FROM _tt_cuts
    ASOF LEFT JOIN _tt_extents ON physical_start <= cut
)
SELECT
    row_number() OVER in_order AS segment,
    cut AS segment_start,
    lead(cut, 1, 4611686018427387904) OVER in_order AS segment_end,
    p.shard, to_file,
    if(cut + to_file < m.offset_start + m.size_bytes, tensor_name, NULL) AS tensor_name,
    if(cut + to_file < m.offset_start + m.size_bytes, expert_id, NULL) AS expert_id
FROM _tt_placed AS p
ASOF LEFT JOIN (FROM query_table(ranges) WHERE is_row AND size_bytes > 0) AS m ON m.shard = p.shard AND m.offset_start <= cut + to_file
WINDOW in_order AS (ORDER BY cut ASC);

-- The rows of `disk_reads`, unsorted, for the CTEs named `ops` and `ranges`.
CREATE MACRO tt.main._disk_pieces(ops, ranges, blktrace, extents, device, partition_start, clock_shift_ns, passes) AS TABLE
WITH _tt_read_requests AS MATERIALIZED (FROM tt.main._read_requests(blktrace, device, partition_start, clock_shift_ns)),
_tt_segments AS MATERIALIZED (FROM tt.main._partition_segments(extents, ranges)),
_tt_run AS MATERIALIZED (
    -- The end of a pass's last op isn't logged, but it can't take much longer than a whole pass.
    SELECT min(run) AS run, min(start_ns) AS run_start_ns, max(end_ns - start_ns) AS pass_ns, max(end_ns) + pass_ns AS run_end_ns
    FROM (
        SELECT run, min(timestamp_ns) AS start_ns, max(timestamp_ns + coalesce(duration_ns, 0)) AS end_ns
        FROM query_table(ops)
        GROUP BY run, pass_id
    )
    HAVING count(*) > 0 AND tt.main._is_one_run(count(DISTINCT run), 'trace')
),
_tt_checked_run AS (
    FROM _tt_run, (SELECT min(timestamp_ns) AS first_ns, max(timestamp_ns) AS last_ns FROM _tt_read_requests)
    WHERE CASE WHEN last_ns < run_start_ns OR first_ns > run_end_ns THEN error(format(
        'the clocks don''t overlap: the ops start at {} ns, and the reads run from {} to {} ns. blkparse''s text '
        || 'counts from its first event, so read the binary files, or pass that event''s time as clock_shift_ns',
        run_start_ns, first_ns, last_ns)) ELSE true END
),
_tt_timed_requests AS (
    SELECT
        r.*,
        if(r.timestamp_ns <= o.timestamp_ns + coalesce(o.duration_ns, pass_ns),
            struct_pack(entry_id, pass_id, pass_kind, token_id, layer_id, operation_type, dst_name), NULL) AS op,
        unnest(range(opening.segment, closing.segment + 1)) AS segment
    FROM (SELECT q.*, run, pass_ns FROM _tt_read_requests AS q, _tt_checked_run) AS r
    ASOF JOIN _tt_segments AS opening ON opening.segment_start <= first_byte
    ASOF JOIN _tt_segments AS closing ON closing.segment_start < first_byte + request_bytes
    -- Of ops that share a timestamp, the last is the one that goes on.
    ASOF LEFT JOIN (FROM query_table(ops) WHERE duration_ns IS DISTINCT FROM 0) AS o ON o.timestamp_ns <= r.timestamp_ns
)
SELECT
    * EXCLUDE (op), op.*,
    greatest(first_byte, segment_start) + to_file AS offset_start,
    least(first_byte + request_bytes, segment_end) + to_file AS offset_end,
    least(first_byte + request_bytes, segment_end) - greatest(first_byte, segment_start) AS bytes_read
FROM _tt_timed_requests
JOIN _tt_segments USING (segment)
WHERE tt.main._is_shown(passes, op.pass_kind);

-- Which tensor and op each block read belongs to: one row per read request and map row that it
-- covers, in time order, for passes of every kind by default. It takes one run. `partition_start`
-- is in sectors, `clock_shift_ns` is added to the capture's times, and `device` (`'259,0'`) picks
-- one of several. [Disk](disk.md) says how to capture.
-- - run VARCHAR, request_id BIGINT: the request, numbered from 0.
-- - timestamp_ns BIGINT, latency_ns BIGINT: when it was issued, on the trace's clock, and how long it took.
-- - pid BIGINT, sector BIGINT, request_bytes BIGINT: the whole request's.
-- - shard INTEGER, offset_start BIGINT, offset_end BIGINT: this piece's range; NULL outside the model's file.
-- - bytes_read BIGINT: this piece's size. A request's pieces add up to it.
-- - tensor_name VARCHAR, expert_id SMALLINT: the map row; NULL outside the model, and in its header or padding.
-- - entry_id BIGINT, pass_id INTEGER, pass_kind VARCHAR, token_id INTEGER, layer_id SMALLINT, operation_type VARCHAR,
--   dst_name VARCHAR: the op that was running, or NULL. One whose end isn't logged runs until the next, or for as long
--   as a pass.
-- Example: FROM tt.disk_reads('tensor_trace.bin', 'model.gguf', 'nvme0n1.blktrace.*', 'extents.txt', partition_start := 2048)
CREATE MACRO tt.main.disk_reads(
    trace, map, blktrace, extents, partition_start := 0, clock_shift_ns := 0, device := NULL, passes := NULL
) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_timed_ops AS MATERIALIZED (
    FROM tt.main._ops(trace, passes, [
        'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'pass_id', 'pass_kind', 'token_id', 'layer_id', 'operation_type',
        'dst_name', 'src0_name', 'src0_offset', 'src0_size', 'src0_memory'
    ])
),
-- Some first sources are enough to show that a map is another model's.
_tt_sample_ops AS (
    FROM (FROM _tt_timed_ops LIMIT 5000)
    UNION ALL BY NAME
    FROM tt.main._ops({'trace': NULL, may_be_null: true}, NULL, ['sources', 'expert_ids', 'experts_complete'])
)
SELECT
    run, request_id, timestamp_ns, latency_ns, pid, sector, request_bytes, shard, offset_start, offset_end, bytes_read,
    tensor_name, expert_id, entry_id, pass_id, pass_kind, token_id, layer_id, operation_type, dst_name
FROM tt.main._disk_pieces('_tt_timed_ops', '_tt_map', blktrace, extents, device, partition_start, clock_shift_ns, passes),
    (SELECT count(*) FROM tt.main._read_totals('_tt_sample_ops', '_tt_map', NULL))
ORDER BY request_id ASC, segment ASC;

-- One row for a run and its capture, over passes of every kind by default. The parameters are those
-- of `tt.disk_reads`. The capture should cover the passes that are counted.
-- - run VARCHAR, requests BIGINT, bytes_read BIGINT: all read requests, of the model or not.
-- - mean_request_bytes DOUBLE, p50_request_bytes DOUBLE, max_request_bytes BIGINT: their sizes.
-- - mean_latency_ns DOUBLE, p50_latency_ns DOUBLE, p99_latency_ns DOUBLE: from issue to completion.
-- - sequential_share DOUBLE: of the requests after the first, those that start where the one before ended.
-- - bytes_per_second DOUBLE: from the first issue to the last completion.
-- - model_bytes BIGINT, distinct_bytes BIGINT: those read from the model's file, and the same without repeats.
-- - amplification DOUBLE: `model_bytes` over `distinct_bytes`. Above 1, pages were evicted and read again.
-- - needed_bytes BIGINT: what the ops read, as in `tt.weight_accesses`.
-- - needed_amplification DOUBLE: `model_bytes` over `needed_bytes`. Below 1, the page cache helped; above 1, read-ahead
--   fetched what no op wanted.
-- - experts_complete BOOLEAN: false where `needed_bytes` is a lower bound.
-- Example: FROM tt.disk_summary('tensor_trace.bin', 'model.gguf', 'nvme0n1.blktrace.*', 'extents.txt', partition_start := 2048)
CREATE MACRO tt.main.disk_summary(
    trace, map, blktrace, extents, partition_start := 0, clock_shift_ns := 0, device := NULL, passes := NULL
) AS TABLE
WITH _tt_map AS MATERIALIZED (FROM tt.main._map(map)),
_tt_timed_ops AS MATERIALIZED (
    SELECT *, '' AS dst_name
    FROM tt.main._ops(trace, passes, [
        'run', 'entry_id', 'timestamp_ns', 'duration_ns', 'pass_id', 'pass_kind', 'token_id', 'layer_id', 'operation_type',
        'sources', 'expert_ids', 'experts_complete'
    ], optional := ['pass_tokens'])
),
_tt_read_pieces AS MATERIALIZED (
    SELECT run, request_id, timestamp_ns, latency_ns, first_byte, request_bytes, shard, offset_start, offset_end, bytes_read,
        segment_start <= first_byte AS is_first_piece
    FROM tt.main._disk_pieces('_tt_timed_ops', '_tt_map', blktrace, extents, device, partition_start, clock_shift_ns, passes)
),
_tt_request_totals AS (
    SELECT
        run,
        count(*) AS requests,
        sum(request_bytes)::BIGINT AS bytes_read,
        avg(request_bytes) AS mean_request_bytes,
        quantile_cont(request_bytes, 0.5) AS p50_request_bytes,
        max(request_bytes) AS max_request_bytes,
        avg(latency_ns) AS mean_latency_ns,
        quantile_cont(latency_ns, 0.5) AS p50_latency_ns,
        quantile_cont(latency_ns, 0.99) AS p99_latency_ns,
        avg(is_sequential::INTEGER) AS sequential_share,
        1e9 * sum(request_bytes) / nullif(max(timestamp_ns + coalesce(latency_ns, 0)) - min(timestamp_ns), 0) AS bytes_per_second
    FROM (
        SELECT *, first_byte = lag(first_byte + request_bytes) OVER (ORDER BY request_id ASC) AS is_sequential
        FROM _tt_read_pieces
        WHERE is_first_piece
    )
    GROUP BY run
),
_tt_coverage AS (
    SELECT coalesce(sum(bytes), 0)::BIGINT AS model_bytes, coalesce(sum(greatest(fresh, 0)), 0)::BIGINT AS distinct_bytes
    FROM (
        SELECT sum(bytes_read) AS bytes, offset_end - greatest(offset_start, max(offset_end) OVER earlier) AS fresh
        FROM _tt_read_pieces
        WHERE shard IS NOT NULL
        GROUP BY shard, offset_start, offset_end
        WINDOW earlier AS (PARTITION BY shard ORDER BY offset_start ASC, offset_end ASC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    )
),
_tt_need AS (
    SELECT sum(bytes_read)::BIGINT AS needed_bytes, bool_and(experts_complete) AS experts_complete
    FROM tt.main._read_totals('_tt_timed_ops', '_tt_map', tt.main._kinds(passes))
)
SELECT
    r.*, model_bytes, distinct_bytes,
    model_bytes / nullif(distinct_bytes, 0) AS amplification,
    needed_bytes,
    model_bytes / nullif(needed_bytes, 0) AS needed_amplification,
    experts_complete
FROM _tt_request_totals AS r, _tt_coverage, _tt_need;
