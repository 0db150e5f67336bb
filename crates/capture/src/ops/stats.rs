//! The statistics of an op's result.

use tensor_trace_format::Stats;

use crate::ggml::Tensor;

/// `None` unless the result holds floats.
pub fn of(op: Tensor, threshold: f32) -> Option<Stats> {
    let result = op.written();
    result.holds_floats().then(|| Stats {
        gate_share: gate_share(op).unwrap_or(f32::NAN).into(),
        ..summarize(result.fetch().float_rows(), threshold)
    })
}

fn gate_share(op: Tensor) -> Option<f32> {
    let (gate, columns) = op.gate()?;
    let gate = gate.fetch();
    let inputs = gate.float_rows().flat_map(|row| row.skip(columns.start).take(columns.len()));
    let inputs = inputs.filter(|input| !input.is_nan());
    let (positive, all) =
        inputs.fold((0, 0), |(positive, all), x| (positive + u64::from(x > 0.0), all + 1));
    Some(ratio(positive as f64, all))
}

fn summarize(rows: impl Iterator<Item = impl Iterator<Item = f32>>, threshold: f32) -> Stats {
    let (mut finite, mut nans, mut infinities, mut above, mut finite_rows) =
        (0, 0_u64, 0_u64, 0_u64, 0);
    let (mut sum, mut squares, mut row_maxima) = (0.0, 0.0, 0.0);
    let (mut min, mut max) = (f32::INFINITY, f32::NEG_INFINITY);
    for row in rows {
        let mut row_max = f32::NEG_INFINITY;
        for value in row {
            above += u64::from(value > threshold);
            if value.is_finite() {
                finite += 1;
                sum += f64::from(value);
                squares += f64::from(value).powi(2);
                (min, row_max) = (min.min(value), row_max.max(value));
            } else if value.is_nan() {
                nans += 1;
            } else {
                infinities += 1;
            }
        }
        if row_max.is_finite() {
            finite_rows += 1;
            row_maxima += f64::from(row_max);
            max = max.max(row_max);
        }
    }
    let values = finite + nans + infinities;
    let count = |count| u32::try_from(count).unwrap_or(u32::MAX).into();
    let extreme = |value: f32| if finite > 0 { value } else { f32::NAN }.into();
    Stats {
        values: values.into(),
        nans: count(nans),
        infinities: count(infinities),
        l2_norm: f64::sqrt(squares).into(),
        mean: ratio(sum, finite).into(),
        min: extreme(min),
        max: extreme(max),
        mean_row_max: ratio(row_maxima, finite_rows).into(),
        threshold: threshold.into(),
        share_above: ratio(above as f64, values).into(),
        gate_share: f32::NAN.into(),
    }
}

fn ratio(total: f64, count: u64) -> f32 {
    (total / count as f64) as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_rows<const N: usize>(rows: &[[f32; N]]) -> Stats {
        summarize(rows.iter().map(|row| row.iter().copied()), 0.0)
    }

    #[test]
    fn values_that_are_not_finite_are_counted_and_left_out() {
        let stats = of_rows(&[[3.0, f32::NAN], [-4.0, f32::INFINITY], [f32::NAN; 2]]);
        assert_eq!((stats.values.get(), stats.nans.get(), stats.infinities.get()), (6, 3, 1));
        assert_eq!(stats.l2_norm.get(), 5.0);
        assert_eq!([stats.mean, stats.min, stats.max].map(f32::from), [-0.5, -4.0, 3.0]);
        assert_eq!((stats.mean_row_max.get(), stats.share_above.get()), (-0.5, 1.0 / 3.0));
    }

    #[test]
    fn a_norm_may_be_past_the_range_of_its_values() {
        assert_eq!(of_rows(&[[f32::MAX; 4]]).l2_norm.get(), 2.0 * f64::from(f32::MAX));
    }

    #[test]
    fn without_a_finite_value_there_is_no_mean_or_extreme() {
        let stats = of_rows(&[[f32::NEG_INFINITY]]);
        assert!(
            [stats.mean, stats.min, stats.max, stats.mean_row_max].iter().all(|x| x.get().is_nan())
        );
    }
}
