//! From values to positions, colours and tick labels.

/// What was never touched. It is no colour of the palette, so it can't pass for lukewarm.
pub const COLD: &str = "#e8e8e8";
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const SERIES: [&str; 7] =
    ["#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#777777"];

#[derive(Clone, Copy)]
pub struct Scale {
    low: f64,
    high: f64,
    is_log: bool,
}

impl Scale {
    pub fn linear(low: f64, high: f64) -> Self {
        Self { low, high: if high > low { high } else { low + 1.0 }, is_log: false }
    }

    /// Covers the positive values.
    pub fn log(values: impl IntoIterator<Item = f64>) -> Self {
        let values = values.into_iter().filter(|value| *value > 0.0 && value.is_finite());
        let (low, high) = values
            .map(|v| (v, v))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
            .unwrap_or((1.0, 1.0));
        Self { low, high: high.max(low * 2.0), is_log: true }
    }

    /// Covers the positive values but for the outermost fiftieths, which would leave the rest one colour.
    pub fn log_of_most(values: impl IntoIterator<Item = f64>) -> Self {
        let mut values: Vec<_> = values.into_iter().filter(|value| *value > 0.0).collect();
        values.sort_by(f64::total_cmp);
        let at = |place: usize| values.get(place).copied().unwrap_or(1.0);
        let high = at(values.len() * 49 / 50);
        Self::log([at(values.len() / 50).min(high / 4.0), high])
    }

    /// From 0 to 1.
    pub fn place(self, value: f64) -> f64 {
        let warp = |value: f64| if self.is_log { value.max(self.low).ln() } else { value };
        ((warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))).clamp(0.0, 1.0)
    }

    pub fn colour(self, value: f64) -> String {
        if value > 0.0 { viridis(self.place(value)) } else { COLD.to_owned() }
    }

    /// At most `most` places, with their labels.
    pub fn ticks(self, most: usize) -> Vec<(f64, String)> {
        let (most, decades) = (most.min(10), (self.high / self.low).log10());
        let ticks: Vec<_> = if self.is_log && decades > 0.7 {
            let steps: &[f64] = if 3.0 * decades > most as f64 { &[1.0] } else { &[1.0, 2.0, 5.0] };
            let powers = self.low.log10().floor() as i32..=self.high.log10().ceil() as i32;
            let powers = powers.step_by((decades / most as f64).ceil() as usize);
            powers
                .flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)))
                .collect()
        } else {
            let step = round_up((self.high - self.low) / (most - 1).min(8) as f64);
            (0..10).map(|count| ((self.low / step).ceil() + f64::from(count)) * step).collect()
        };
        let slack = self.high.abs() * 1e-9;
        let shown =
            ticks.into_iter().filter(|tick| (self.low - slack..=self.high + slack).contains(tick));
        shown.map(|tick| (self.place(tick), number(tick))).collect()
    }
}

pub fn viridis(place: f64) -> String {
    format!("#{:x}", colorous::VIRIDIS.eval_continuous(place))
}

/// The next 1, 2 or 5 times a power of ten.
pub fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|step| step * decade >= value).unwrap_or(10.0) * decade
}

pub fn number(value: f64) -> String {
    let text = format!("{value:.6}");
    text.trim_end_matches('0')
        .trim_end_matches('.')
        .trim_start_matches(|c| c == '-' && value == 0.0)
        .to_owned()
}

/// The decimal unit that suits a number of bytes.
pub fn byte_unit(bytes: f64) -> (f64, &'static str) {
    [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")]
        .into_iter()
        .find(|(unit, _)| bytes >= *unit)
        .unwrap_or((1.0, "B"))
}
