-- Checks and help
-- Needs: base/parameters


-- One row per layer of a run recorded with `--stats`. Medians are over the
-- counted passes; the rest take every kind of pass by default. A table must have the columns of
-- `read_activation_stats`.
-- - run VARCHAR, layer_id SMALLINT: the layer. NULL stands for the ops outside the layers, if the first NaN is there.
-- - output_rms DOUBLE: the median root mean square of the layer's output, `l_out`; NULL without one.
-- - growth DOUBLE: `output_rms` over that of the layer before.
-- - max_abs DOUBLE: the largest magnitude in any of its results.
-- - gate_share DOUBLE: the median share of its gated FFN's units whose gate is positive.
-- - attention_peak DOUBLE: the median of a head's largest attention weight, averaged over heads: 1 if each looks at one
--   token. NULL with flash attention, which never stores the weights.
-- - nonfinite_count BIGINT: the NaN and infinite values in its results, without the infinities of masks.
-- - first_nan_entry BIGINT, first_nan_op VARCHAR: the `entry_id` and `dst_name` of its first result with a NaN.
-- - finding VARCHAR: any of `first NaN`, `norm explodes` (growth over 10), `norm vanishes` (under 0.1), `gate nearly
--   all off` (share under 0.01) and `gate nearly all on` (over 0.99); else NULL. Norms are judged on decode passes
--   alone: in healthy models a prompt's first token grows a hundredfold.
-- Example: FROM tt.layer_health('recorded.bin') WHERE finding IS NOT NULL
CREATE MACRO tt.main.layer_health(trace, passes := NULL) AS TABLE
WITH _tt_stats AS (
    FROM query(_tt_source(trace, {
        form: 'statistics',
        'passes': passes,
        required: ['run', 'entry_id', 'pass_id', 'pass_kind', 'layer_id', 'dst_name'],
        optional: ['value_count', 'l2_norm', 'min', 'max', 'mean_row_max', 'nonfinite_count', 'nan_count', 'gate_share', 'operation_type']
    }))
),
_tt_layer_passes AS MATERIALIZED (
    SELECT
        run, layer_id, pass_kind,
        arg_max_null(l2_norm / sqrt(nullif(value_count - s.nonfinite_count, 0)), entry_id) FILTER (prefix(dst_name, 'l_out')) AS output_rms,
        max(greatest(-s.min, s.max)) AS max_abs,
        sum(s.gate_share * value_count) / sum(value_count) FILTER (s.gate_share IS NOT NULL) AS gate_share,
        avg(mean_row_max) FILTER (prefix(dst_name, 'kq_soft_max')) AS attention_peak,
        -- Routing and attention rule choices out with minus infinity.
        sum(if(operation_type = 'FILL' OR contains(dst_name, 'mask'), nan_count, s.nonfinite_count)) AS nonfinite_count,
        min((entry_id, dst_name)) FILTER (nan_count > 0) AS first_nan,
        count(value_count) AS measured
    FROM _tt_stats AS s
    GROUP BY GROUPING SETS ((run, layer_id, pass_id, pass_kind), ())
    -- The total is a row even where there are no others. Only the report's input is optional, and so a struct.
    HAVING CASE
        WHEN measured = 0 AND NOT prefix(typeof(trace), 'STRUCT') THEN error(
            'trace has no statistics; record the run with tensor-trace-record --stats, and pass that file or a table '
            || 'made from read_activation_stats')
        ELSE grouping(run) = 0 AND tt.main._is_shown(passes, pass_kind)
    END
),
_tt_marked AS (
    SELECT *, tt.main._is_counted(passes, pass_kind, bool_or(pass_kind = 'decode') OVER (PARTITION BY run)) AS is_counted
    FROM _tt_layer_passes
),
_tt_layers AS MATERIALIZED (
    SELECT
        run, layer_id,
        median(output_rms) FILTER (is_counted) AS output_rms,
        bool_and(pass_kind = 'decode') FILTER (is_counted) AS is_decoding,
        max(max_abs) AS max_abs,
        median(gate_share) FILTER (is_counted) AS gate_share,
        median(attention_peak) FILTER (is_counted) AS attention_peak,
        sum(nonfinite_count)::BIGINT AS nonfinite_count,
        min(first_nan)[1] AS first_nan_entry,
        min(first_nan)[2] AS first_nan_op
    FROM _tt_marked
    GROUP BY run, layer_id
),
_tt_compared AS (
    SELECT
        *,
        output_rms / nullif(lag(output_rms) OVER (PARTITION BY run ORDER BY layer_id ASC), 0) AS growth,
        first_nan_entry = min(first_nan_entry) OVER (PARTITION BY run) AS has_first_nan
    FROM _tt_layers
)
SELECT
    run, layer_id, output_rms, growth, max_abs, gate_share, attention_peak, nonfinite_count, first_nan_entry, first_nan_op,
    nullif(concat_ws(', ',
        if(has_first_nan, 'first NaN', NULL),
        CASE WHEN NOT is_decoding THEN NULL WHEN growth > 10 THEN 'norm explodes' WHEN growth < 0.1 THEN 'norm vanishes' END,
        CASE WHEN gate_share < 0.01 THEN 'gate nearly all off' WHEN gate_share > 0.99 THEN 'gate nearly all on' END
    ), '') AS finding
FROM _tt_compared
WHERE layer_id IS NOT NULL OR has_first_nan
ORDER BY run ASC, layer_id ASC;
