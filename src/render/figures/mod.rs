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

/// `panels` is NULL or a list of `{run, is_complete, rows}`.
pub fn draw(name: &str, panels: &Value, format: Format, width: u32) -> Result<Vec<u8>> {
    let canvas = match name {
        "heatmap" => lay_out::<heatmap::Heatmap>(panels),
        "experts" => lay_out::<experts::Experts>(panels),
        "timeline" => lay_out::<timeline::Timeline>(panels),
        "cache" => lay_out::<curves::CacheCurves>(panels),
        "reuse" => lay_out::<curves::ReuseCurve>(panels),
        _ => Err(Error::new(format!("no figure is called {name}"))),
    };
    canvas?.finish(format, width)
}

fn lay_out<F: Figure>(panels: &Value) -> Result<Canvas> {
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
        F::draw(&panels, &mut canvas);
    }
    Ok(canvas)
}
