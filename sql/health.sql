-- Checks and help

-- One row per layer of a run recorded with `--stats`, and none for other runs. It takes every pass
-- kind by default, and medians over the passes, since a prompt's first token is often far larger
-- than the rest. A table must have the columns of `read_activation_stats`.
-- - run, layer_id: the layer. NULL stands for the ops outside the layers, if the first NaN is there.
-- - output_rms: the root mean square of the layer's output.
-- - growth: `output_rms` over that of the layer before.
-- - max_abs: the largest magnitude in any of its results.
-- - gate_share: the share of its gated FFN's units whose gate is positive.
-- - attention_peak: the largest attention weight of a head, on average: 1 if each looks at one
--   token. NULL with flash attention, which never stores the weights.
-- - nonfinite_count: the NaN and infinite values in its results.
-- - first_nan_entry, first_nan_op: the `entry_id` and `dst_name` of its first result with a NaN.
-- - finding: any of `first NaN`, `norm explodes` (growth over 10), `norm vanishes` (under 0.1),
--   `gate nearly all off` (share under 0.01) and `gate nearly all on` (over 0.99); else NULL.
-- Example: FROM tt.layer_health('tensor_trace.bin') WHERE finding IS NOT NULL
CREATE MACRO tt.main.layer_health(trace, passes := NULL) AS TABLE
WITH _tt_layer_passes AS (
    SELECT
        run, layer_id, pass_id,
        -- llama.cpp names a layer's output so in nearly every model; else it is the last result.
        arg_max(l2_norm / sqrt(nullif(value_count - nonfinite_count, 0)), (prefix(dst_name, 'l_out'), entry_id)) AS output_rms,
        max(greatest(-s.min, s.max)) AS max_abs,
        sum(s.gate_share * value_count) / sum(value_count) FILTER (s.gate_share IS NOT NULL) AS gate_share,
        avg(mean_row_max) FILTER (prefix(dst_name, 'kq_soft_max')) AS attention_peak,
        sum(s.nonfinite_count) AS nonfinite_count,
        min((entry_id, dst_name)) FILTER (nan_count > 0) AS first_nan
    FROM query(_tt_source(trace, 'trace', 'read_activation_stats') || _tt_check_passes(passes)) AS s
    WHERE tt.main._is_shown(passes, pass_kind)
    GROUP BY run, layer_id, pass_id
),
_tt_layers AS MATERIALIZED (
    SELECT
        run, layer_id,
        if(layer_id IS NULL, NULL, median(output_rms)) AS output_rms,
        max(max_abs) AS max_abs,
        median(gate_share) AS gate_share,
        median(attention_peak) AS attention_peak,
        sum(nonfinite_count)::BIGINT AS nonfinite_count,
        min(first_nan)[1] AS first_nan_entry,
        min(first_nan)[2] AS first_nan_op
    FROM _tt_layer_passes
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
        CASE WHEN growth > 10 THEN 'norm explodes' WHEN growth < 0.1 THEN 'norm vanishes' END,
        CASE WHEN gate_share < 0.01 THEN 'gate nearly all off' WHEN gate_share > 0.99 THEN 'gate nearly all on' END
    ), '') AS finding
FROM _tt_compared
WHERE layer_id IS NOT NULL OR has_first_nan
ORDER BY run ASC, layer_id ASC;
