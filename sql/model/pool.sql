-- The model of a run
-- Needs: nothing

-- Makes one run of many, for any other macro to take as a view or CTE. The runs follow each other in
-- the order of their names. Each becomes a sequence of its own, so that no reuse or transition is
-- counted from one to the next, while a cache carries over. `label` gives a run for each label
-- instead. It is a regular expression such as `'(code|story)'`, whose first group is taken from
-- each run's name; or else a name, or any expression of `run`. The runs must be of one model.
-- - *: the input's columns. `run` is the label, or `pool`. `sequence_id`, `pass_id`, `entry_id` and
--   `timestamp_ns` count on from run to run, and are NULL where the input has no such thing.
-- Example: WITH everything AS (FROM tt.pool('runs')) FROM tt.expert_hotness('everything')
CREATE MACRO tt.main.pool(trace, label := NULL) AS TABLE
WITH _tt_members AS MATERIALIZED (
    SELECT
        * EXCLUDE (_tt_origin) REPLACE (coalesce(run, _tt_origin) AS run),
        -- Counts have no token_id, and must not gain one.
        coalesce(*COLUMNS('(?i)^(token_id|_tt_none)$'))::BIGINT AS _tt_token
    FROM (
        SELECT *, NULL AS _tt_none
        FROM query(_tt_source(trace, {form: 'ops', optional: ['run', 'sequence_id', 'pass_id', 'entry_id', 'timestamp_ns', '_tt_origin']})))
),
_tt_extents AS MATERIALIZED (
    SELECT
        run,
        -- Not a constant, or DuckDB 1.4 would refuse a name that is no valid pattern before `try` sees it.
        (label || left(run, 0))::VARCHAR AS given_label,
        coalesce(min(sequence_id), 0) AS first_sequence, coalesce(max(sequence_id) - first_sequence, 0) + 1 AS sequences,
        min(_tt_token) AS first_token,
        min(pass_id) AS first_pass,
        -- One number is skipped at each seam, as after a filter.
        coalesce(max(pass_id) - first_pass + 1, (max(_tt_token) - first_token + 1) * sequences) + 1 AS pass_numbers,
        min(entry_id) AS first_entry, max(entry_id) - first_entry + 1 AS entries,
        min(timestamp_ns) AS first_ns, max(timestamp_ns) - first_ns + 1 AS length_ns
    FROM _tt_members
    GROUP BY run
),
_tt_labelled AS (
    SELECT *, CASE
        WHEN matched IS NULL AND count(matched) OVER () > 0 THEN error(format('label doesn''t match "{}"; leave that run out', run))
        ELSE coalesce(matched, given_label, 'pool')
    END AS _tt_label
    FROM (
        SELECT *, CASE WHEN regexp_matches(given_label, '[(|]')
            THEN nullif(try(if(contains(given_label, '('), regexp_extract(run, given_label, 1), regexp_extract(run, given_label))), '')
        END AS matched
        FROM _tt_extents
    )
),
_tt_shifts AS (
    SELECT run, _tt_label, struct_pack(
        first_token, first_sequence, sequences,
        sequence := sum(sequences) OVER so_far - sequences - first_sequence,
        pass := sum(pass_numbers) OVER so_far - pass_numbers - coalesce(first_pass, 0),
        entry := sum(entries) OVER so_far - entries - first_entry,
        ns := first(first_ns) OVER so_far + sum(length_ns) OVER so_far - length_ns - first_ns
    ) AS _tt_shift
    FROM _tt_labelled
    WINDOW so_far AS (PARTITION BY _tt_label ORDER BY run ASC)
)
SELECT * EXCLUDE (_tt_label, _tt_shift, _tt_token, _tt_none) REPLACE (
    _tt_label AS run,
    (coalesce(sequence_id, _tt_shift.first_sequence) + _tt_shift.sequence::BIGINT)::INTEGER AS sequence_id,
    (coalesce(
        pass_id, (_tt_token - _tt_shift.first_token) * _tt_shift.sequences + coalesce(sequence_id - _tt_shift.first_sequence, 0)
    ) + _tt_shift.pass::BIGINT)::INTEGER AS pass_id,
    entry_id + _tt_shift.entry::BIGINT AS entry_id,
    timestamp_ns + _tt_shift.ns::BIGINT AS timestamp_ns
)
FROM _tt_members
JOIN _tt_shifts USING (run);
