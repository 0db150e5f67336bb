//! Figures for a paper: a panel for each run, on one scale.

mod canvas;
mod curves;
mod experts;
mod heatmap;
mod scales;
mod timeline;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::canvas::Canvas;
use crate::error::{Error, Result};

const MAX_PANELS: usize = 24;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Svg,
    Png,
}

/// One run's rows of a macro.
#[derive(Deserialize)]
struct Panel<Row> {
    run: String,
    is_complete: bool,
    rows: Vec<Row>,
}

trait Figure {
    type Row: DeserializeOwned;
    const TITLE: &'static str;
    const WHY_EMPTY: &'static str;

    /// Draws every panel, each after a call of [`Canvas::panel`], and the legend.
    fn draw(panels: &[Panel<Self::Row>], canvas: &mut Canvas);
}

/// `panels` is NULL or a list of `{run, is_complete, rows}`. Those of `runs` that have none are named.
pub fn draw(
    name: &str,
    runs: &[String],
    panels: &Value,
    format: Format,
    width: u32,
) -> Result<Vec<u8>> {
    let canvas = match name {
        "heatmap" => lay_out::<heatmap::Heatmap>(runs, panels),
        "experts" => lay_out::<experts::Experts>(runs, panels),
        "timeline" => lay_out::<timeline::Timeline>(runs, panels),
        "cache" => lay_out::<curves::CacheCurves>(runs, panels),
        "reuse" => lay_out::<curves::ReuseCurve>(runs, panels),
        _ => Err(Error::new(format!("no figure is called {name}"))),
    };
    canvas?.finish(format, width)
}

fn lay_out<F: Figure>(runs: &[String], panels: &Value) -> Result<Canvas> {
    let panels = Option::<Vec<Panel<F::Row>>>::deserialize(panels);
    let mut panels = panels
        .map_err(|error| Error::new(format!("can't draw these rows: {error}")))?
        .unwrap_or_default();
    panels.retain(|panel| !panel.rows.is_empty());
    panels.sort_by(|a, b| alphanumeric_sort::compare_str(&a.run, &b.run));
    if panels.len() > MAX_PANELS {
        return Err(Error::new(format!(
            "{} runs are over the limit of {MAX_PANELS} panels; name fewer",
            panels.len()
        )));
    }
    let mut canvas = Canvas::new(F::TITLE);
    if panels.is_empty() {
        canvas.note(F::WHY_EMPTY);
    } else {
        // A title may add a remark to its run's name.
        let has_panel = |run: &String| {
            panels.iter().any(|panel| {
                panel
                    .run
                    .strip_prefix(run)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(", "))
            })
        };
        let are_these_runs = runs.iter().any(has_panel);
        for run in runs.iter().filter(|run| are_these_runs && !has_panel(run)).take(MAX_PANELS) {
            canvas.note(run);
            canvas.note(F::WHY_EMPTY);
        }
        F::draw(&panels, &mut canvas);
    }
    Ok(canvas)
}
