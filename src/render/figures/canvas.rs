//! A page that grows downwards, 1,000 units wide, and its export.

use super::scales::{self, COLD, Scale};
use super::{Format, Panel};
use crate::error::{Error, Result};
use crate::render::escape;

const WIDTH: f64 = 1000.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = 970.0;
const MAX_PIXELS: u64 = 200_000_000;
pub const INK: &str = "#222222";

pub struct Canvas {
    shapes: String,
    /// All wording, for searches and screen readers: what is drawn becomes outlines.
    wording: Vec<String>,
    bottom: f64,
}

/// A plotting area.
#[derive(Clone, Copy)]
pub struct Area {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Area {
    pub fn x(self, place: f64) -> f64 {
        self.left + place * self.width
    }

    /// `place` grows upwards.
    pub fn y(self, place: f64) -> f64 {
        self.top + (1.0 - place) * self.height
    }
}

impl Canvas {
    pub fn new(title: &str) -> Self {
        let mut canvas = Self { shapes: String::new(), wording: Vec::new(), bottom: 10.0 };
        canvas.line_of_text(title, 20.0, INK);
        canvas
    }

    pub fn note(&mut self, text: &str) {
        self.line_of_text(text, 14.0, "#555555");
    }

    pub fn panel<Row>(&mut self, panel: &Panel<Row>) {
        let skipped = panel.run.chars().count().saturating_sub(110);
        self.note(&format!(
            "{}{}",
            if skipped > 0 { "…" } else { "" },
            panel.run.chars().skip(skipped).collect::<String>()
        ));
        if !panel.is_complete {
            self.line_of_text("Drawn from incomplete expert ids: these passes used more experts than the trace logs.", 14.0, "#b03000");
        }
    }

    fn line_of_text(&mut self, text: &str, size: f64, colour: &str) {
        self.bottom += size * 1.5;
        self.shapes += &format!(
            r#"<text x="{LEFT}" y="{}" font-size="{size}" fill="{colour}">{}</text>"#,
            self.bottom,
            escape(text)
        );
        self.wording.push(text.to_owned());
    }

    /// Takes the next `height` units, and room for an axis below them.
    pub fn area(&mut self, height: f64) -> Area {
        let area = Area { left: LEFT, top: self.bottom + 14.0, width: RIGHT - LEFT, height };
        self.bottom = area.top + height + 44.0;
        area
    }

    pub fn rect(&mut self, [x, y, width, height]: [f64; 4], colour: &str) {
        self.shapes += &format!(
            r#"<rect x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}" fill="{colour}" shape-rendering="crispEdges"/>"#
        );
    }

    /// Equal cells across a band; neighbours of one colour become one shape.
    pub fn cells(&mut self, [x, y, width, height]: [f64; 4], colours: &[String]) {
        let (cell, mut drawn) = (width / colours.len() as f64, 0.0);
        for same in colours.chunk_by(|a, b| a == b) {
            if !same[0].is_empty() {
                // The overlap leaves no seam where edges round apart.
                self.rect(
                    [x + drawn * cell, y, same.len() as f64 * cell + 0.05, height + 0.05],
                    &same[0],
                );
            }
            drawn += same.len() as f64;
        }
    }

    pub fn line(&mut self, points: &[(f64, f64)], colour: &str, width: f64, is_dashed: bool) {
        let points: String = points.iter().map(|(x, y)| format!("{x:.2},{y:.2} ")).collect();
        let dashes = if is_dashed { "6 4" } else { "none" };
        self.shapes += &format!(
            r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes}"/>"#
        );
    }

    pub fn dot(&mut self, (x, y): (f64, f64), colour: &str) {
        self.shapes += &format!(r#"<circle cx="{x:.2}" cy="{y:.2}" r="3" fill="{colour}"/>"#);
    }

    /// `anchor` is `start`, `middle` or `end`.
    pub fn text(&mut self, (x, y): (f64, f64), size: f64, anchor: &str, text: &str) {
        self.shapes += &format!(
            r#"<text x="{x:.2}" y="{y:.2}" font-size="{size}" text-anchor="{anchor}" fill="{INK}">{}</text>"#,
            escape(text)
        );
    }

    /// Ticks are places from 0 to 1, with their labels.
    pub fn x_axis(
        &mut self,
        area: Area,
        title: &str,
        ticks: impl IntoIterator<Item = (f64, String)>,
    ) {
        let y = area.y(0.0);
        for (place, label) in ticks {
            self.line(&[(area.x(place), y), (area.x(place), y + 4.0)], INK, 0.8, false);
            self.text((area.x(place), y + 17.0), 12.0, "middle", &label);
        }
        self.text((area.x(0.5), y + 36.0), 14.0, "middle", title);
        self.wording.push(title.to_owned());
    }

    pub fn y_axis(
        &mut self,
        area: Area,
        title: &str,
        ticks: impl IntoIterator<Item = (f64, String)>,
    ) {
        for (place, label) in ticks {
            self.text((area.left - 7.0, area.y(place) + 4.0), 12.0, "end", &label);
        }
        self.shapes += &format!(r#"<g transform="translate(24 {}) rotate(-90)">"#, area.y(0.5));
        self.text((0.0, 0.0), 14.0, "middle", title);
        self.shapes += "</g>";
        self.wording.push(title.to_owned());
    }

    /// A value axis, with grid lines.
    pub fn y_scale(&mut self, area: Area, title: &str, scale: Scale) {
        for (place, _) in ticks(scale) {
            self.line(
                &[(area.x(0.0), area.y(place)), (area.x(1.0), area.y(place))],
                "#dddddd",
                0.8,
                false,
            );
        }
        self.line(
            &[(area.x(0.0), area.y(1.0)), (area.x(0.0), area.y(0.0)), (area.x(1.0), area.y(0.0))],
            INK,
            0.8,
            false,
        );
        self.y_axis(area, title, ticks(scale));
    }

    pub fn colour_bar(&mut self, scale: Scale, title: &str, cold: &str) {
        let area = Area { left: 300.0, width: 450.0, ..self.area(12.0) };
        let colours: Vec<_> =
            (0..100).map(|step| scales::viridis(f64::from(step) / 99.0)).collect();
        self.cells([area.left, area.top, area.width, area.height], &colours);
        self.x_axis(area, title, ticks(scale));
        if !cold.is_empty() {
            self.rect([210.0, area.top, 30.0, area.height], COLD);
            self.text((225.0, area.y(0.0) + 17.0), 12.0, "middle", cold);
        }
    }

    pub fn legend(&mut self, entries: &[(&str, &str)]) {
        for row in entries.chunks(7) {
            self.bottom += 20.0;
            for (place, (label, colour)) in (0..).zip(row) {
                let x = LEFT + f64::from(place) * 127.0;
                self.rect([x, self.bottom - 8.0, 20.0, 6.0], colour);
                self.text((x + 26.0, self.bottom), 13.0, "start", label);
                self.wording.push((*label).to_owned());
            }
        }
    }

    /// Text becomes outlines of an embedded font, so it shows where no font is installed.
    pub fn finish(self, format: Format, width: u32) -> Result<Vec<u8>> {
        let page_height = self.bottom + 16.0;
        let height = (page_height * f64::from(width) / WIDTH).ceil() as u32;
        let source = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {WIDTH} {page_height}" font-family="Noto Sans"><rect x="-9" y="-9" width="2000" height="{}" fill="white"/>{}</svg>"#,
            page_height + 20.0,
            self.shapes
        );
        let mut fonts = usvg::fontdb::Database::new();
        fonts.load_font_data(ttf_noto_sans::REGULAR.to_vec());
        let resolvers =
            usvg::Resolvers { font: &usvg::FontdbResolver::new(|| fonts), ..Default::default() };
        let tree = usvg::Tree::from_str(&source, &usvg::Options::default(), &resolvers)
            .map_err(|error| Error::new(format!("can't draw: {error}")))?;
        if format == Format::Svg {
            let options = usvg::WriteOptions {
                coordinates_precision: 2,
                indent: usvg::Indent::None,
                ..Default::default()
            };
            let (title, rest) = (escape(&self.wording[0]), escape(&self.wording[1..].join(" | ")));
            let about = format!(
                r#" viewBox="0 0 {width} {height}"><title>{title}</title><desc>{rest}</desc>"#
            );
            return Ok(tree.to_string(&options).replacen('>', &about, 1).into_bytes());
        }
        let pixmap = (u64::from(width) * u64::from(height) <= MAX_PIXELS)
            .then(|| resvg::tiny_skia::Pixmap::new(width, height));
        let too_large = || {
            Error::new(format!(
                "{width} by {height} pixels is over the limit of 200 million; lower width"
            ))
        };
        let mut pixmap = pixmap.flatten().ok_or_else(too_large)?;
        resvg::render(&tree, usvg::Transform::identity(), &mut pixmap.as_mut());
        pixmap.encode_png().map_err(|error| Error::new(format!("can't encode the PNG: {error}")))
    }
}

pub fn ticks(scale: Scale) -> impl Iterator<Item = (f64, String)> {
    scale.ticks().into_iter().map(move |tick| (scale.place(tick), scales::number(tick)))
}

/// Labels for the middles of `count` cells numbered from `first`, at most about `most` of them.
pub fn cell_ticks(first: i64, count: usize, most: usize) -> impl Iterator<Item = (f64, String)> {
    let step = scales::round_up(count as f64 / most as f64).max(1.0) as i64;
    let shown = (0..count as i64).filter(move |cell| (first + cell) % step == 0);
    shown.map(move |cell| ((cell as f64 + 0.5) / count as f64, (first + cell).to_string()))
}
