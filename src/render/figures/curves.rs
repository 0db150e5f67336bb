//! Shares against a size or a distance.

use serde::Deserialize;

use super::canvas::{Canvas, ticks};
use super::scales::{SERIES, Scale};
use super::{Figure, Panel};

const MOST_DOTS: usize = 40;

#[derive(Deserialize)]
pub struct Point {
    series: String,
    x: f64,
    y: f64,
}

pub struct CacheCurves;

impl Figure for CacheCurves {
    type Row = Point;
    const TITLE: &'static str = "Hit rate by cache size and policy";
    const WHY_EMPTY: &'static str =
        "Nothing to draw: the counted passes log no experts, as in a dense model.";

    fn draw(panels: &[Panel<Point>], canvas: &mut Canvas) {
        let largest =
            panels.iter().flat_map(|panel| &panel.rows).map(|point| point.x).fold(0.0, f64::max);
        let legend = draw_curves(
            panels,
            Scale::linear(0.0, largest),
            ["Cache size (expert slices)", "Hit rate"],
            canvas,
        );
        canvas.legend(&legend);
        if panels.iter().flat_map(|panel| &panel.rows).all(|point| point.y == 0.0) {
            canvas.note(
                "No hits at any of these sizes, as in a single pass, which reads no slice twice.",
            );
        }
    }
}

pub struct ReuseCurve;

impl Figure for ReuseCurve {
    type Row = Point;
    const TITLE: &'static str = "How soon a layer chooses the same expert again";
    const WHY_EMPTY: &'static str =
        "Nothing to draw: no expert is chosen twice, as in a dense model or a single pass.";

    fn draw(panels: &[Panel<Point>], canvas: &mut Canvas) {
        let distances = Scale::log(
            panels.iter().flat_map(|panel| &panel.rows).map(|point| point.x).chain([1.0, 10.0]),
        );
        draw_curves(
            panels,
            distances,
            ["Reuse distance (passes, log scale)", "Cumulative share of reuses"],
            canvas,
        );
    }
}

/// Gives each series' name and colour.
fn draw_curves<'a>(
    panels: &'a [Panel<Point>],
    across: Scale,
    titles: [&str; 2],
    canvas: &mut Canvas,
) -> Vec<(&'a str, &'static str)> {
    let mut names: Vec<_> =
        panels.iter().flat_map(|panel| &panel.rows).map(|point| point.series.as_str()).collect();
    // The upper bound is drawn last, as a black dashed line.
    names.sort_by_key(|name| (*name == "belady", *name));
    names.dedup();
    let colours = names.into_iter().zip(SERIES.into_iter().cycle());
    let legend: Vec<_> = colours
        .map(|(name, colour)| (name, if name == "belady" { "#000000" } else { colour }))
        .collect();
    for panel in panels {
        canvas.panel(panel);
        let area = canvas.area(if panels.len() > 1 { 260.0 } else { 420.0 });
        canvas.y_scale(area, titles[1], Scale::linear(0.0, 1.0));
        canvas.x_axis(area, titles[0], ticks(across));
        for (name, colour) in &legend {
            let own = panel.rows.iter().filter(|point| point.series == *name);
            let mut points: Vec<_> =
                own.map(|point| (area.x(across.place(point.x)), area.y(point.y))).collect();
            points.sort_by(|a, b| a.0.total_cmp(&b.0));
            canvas.line(&points, colour, 2.0, *name == "belady");
            points
                .iter()
                .take(if points.len() > MOST_DOTS { 9 } else { MOST_DOTS })
                .for_each(|point| canvas.dot(*point, colour));
        }
    }
    legend
}
