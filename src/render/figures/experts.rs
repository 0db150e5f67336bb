//! Layer by expert.

use std::collections::HashMap;

use serde::Deserialize;

use super::canvas::{Canvas, cell_ticks};
use super::scales::Scale;
use super::{Figure, Panel};

/// More than any model has; ids beyond come from damage.
const MOST_CELLS_A_SIDE: i64 = 1024;

pub struct Experts;

/// A row of `tt.expert_hotness`.
#[derive(Deserialize)]
pub struct Row {
    layer_id: i64,
    expert_id: i64,
    token_count: f64,
    token_share: Option<f64>,
}

impl Figure for Experts {
    type Row = Row;
    const TITLE: &'static str = "How often each expert is chosen";
    const WHY_EMPTY: &'static str =
        "Nothing to draw: the counted passes log no experts, as in a dense model.";

    fn draw(panels: &[Panel<Row>], canvas: &mut Canvas) {
        let all = || panels.iter().flat_map(|panel| &panel.rows);
        let count = |id: fn(&Row) -> i64| {
            all().map(id).filter(|id| *id < MOST_CELLS_A_SIDE).fold(0, i64::max) as usize + 1
        };
        let (layers, experts) = (count(|row| row.layer_id), count(|row| row.expert_id));
        let knows_tokens = all().all(|row| row.token_share.is_some());
        let shares: Vec<_> = panels.iter().map(|panel| shares(&panel.rows, knows_tokens)).collect();
        let scale = Scale::linear(0.0, shares.iter().flatten().copied().fold(0.0, f64::max));
        for (panel, shares) in panels.iter().zip(shares) {
            let mut grid = vec![vec![scale.colour(0.0); experts]; layers];
            for (row, share) in panel.rows.iter().zip(shares) {
                if let Some(cell) = grid
                    .get_mut(row.layer_id as usize)
                    .and_then(|line| line.get_mut(row.expert_id as usize))
                {
                    *cell = scale.colour(share);
                }
            }
            canvas.panel(panel);
            let area = canvas.area((layers as f64 * 18.0).clamp(60.0, 560.0));
            let height = area.height / layers as f64;
            for (layer, colours) in grid.iter().enumerate() {
                canvas.cells(
                    [area.left, area.top + layer as f64 * height, area.width, height],
                    colours,
                );
            }
            canvas.x_axis(area, "Expert", cell_ticks(0, experts, 32));
            canvas.y_axis(
                area,
                "Layer",
                cell_ticks(0, layers, 32).map(|(place, label)| (1.0 - place, label)),
            );
        }
        let legend = match knows_tokens {
            true => "Share of tokens that choose the expert",
            false => "Share of the layer's choices",
        };
        canvas.colour_bar(scale, legend, "never chosen");
    }
}

fn shares(rows: &[Row], knows_tokens: bool) -> Vec<f64> {
    let mut choices = HashMap::<i64, f64>::new();
    rows.iter().for_each(|row| *choices.entry(row.layer_id).or_default() += row.token_count);
    let of_choices = |row: &Row| row.token_count / choices[&row.layer_id];
    rows.iter()
        .map(|row| row.token_share.filter(|_| knows_tokens).unwrap_or(of_choices(row)))
        .collect()
}
