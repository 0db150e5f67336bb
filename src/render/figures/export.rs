//! A laid-out page as SVG, PNG or PDF.

use super::pdf;
use super::style::{Format, PIXELS_PER_INCH, PRINT_DPI, Style};
use crate::error::{Error, Result};
use crate::render::escape;

const MAX_PIXELS: u64 = 200_000_000;

/// Shapes in SVG, on a page as wide as the style says.
pub struct Page {
    pub shapes: String,
    pub height: f64,
    /// The title, and all other wording, for searches and screen readers.
    pub title: String,
    pub wording: Vec<String>,
}

/// Unless real text is asked for, it becomes outlines of an embedded font, so that it shows where no
/// font is installed.
pub fn export(page: &Page, style: &Style) -> Result<Vec<u8>> {
    let is_printed_png = style.format == Format::Png && style.is_physical;
    let zoom =
        style.pixels_per_unit * if is_printed_png { PRINT_DPI / PIXELS_PER_INCH } else { 1.0 };
    let [width, height] = [style.width, page.height].map(|units| match style.format {
        Format::Png => (units * zoom).round(),
        _ => (units * zoom * 100.0).round() / 100.0,
    });
    let about = format!(
        "<title>{}</title><desc>{}</desc>",
        escape(&page.title),
        escape(&page.wording.join(" | "))
    );
    let source = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {} {}" font-family="Noto Sans, Helvetica, Arial, sans-serif">{about}<rect x="-9" y="-9" width="{}" height="{}" fill="white"/>{}</svg>"#,
        style.width,
        page.height,
        style.width + 18.0,
        page.height + 18.0,
        page.shapes
    );
    match style.format {
        Format::Svg if style.options.real_text => Ok(source.into_bytes()),
        Format::Svg => {
            let options = usvg::WriteOptions {
                coordinates_precision: 2,
                indent: usvg::Indent::None,
                ..Default::default()
            };
            let start = format!(r#" viewBox="0 0 {width} {height}">{about}"#);
            Ok(outlined(&source)?.to_string(&options).replacen('>', &start, 1).into_bytes())
        }
        Format::Png => png(&outlined(&source)?, width as u32, height as u32, is_printed_png),
        Format::Pdf => Ok(pdf::write(&outlined(&source)?, &page.title)),
    }
}

fn outlined(source: &str) -> Result<usvg::Tree> {
    let mut fonts = usvg::fontdb::Database::new();
    fonts.load_font_data(ttf_noto_sans::REGULAR.to_vec());
    let resolvers =
        usvg::Resolvers { font: &usvg::FontdbResolver::new(|| fonts), ..Default::default() };
    usvg::Tree::from_str(source, &usvg::Options::default(), &resolvers)
        .map_err(|error| Error::new(format!("can't draw: {error}")))
}

fn png(tree: &usvg::Tree, width: u32, height: u32, is_printed: bool) -> Result<Vec<u8>> {
    let pixmap = (u64::from(width) * u64::from(height) <= MAX_PIXELS)
        .then(|| resvg::tiny_skia::Pixmap::new(width, height));
    let mut pixmap = pixmap.flatten().ok_or_else(|| {
        Error::new(format!(
            "{width} by {height} pixels is over the limit of 200 million; lower width"
        ))
    })?;
    resvg::render(tree, usvg::Transform::identity(), &mut pixmap.as_mut());
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    // The page is opaque, so premultiplied colours are the plain ones.
    encoder.set_color(png::ColorType::Rgba);
    let per_metre = (PRINT_DPI / 0.0254).round() as u32;
    encoder.set_pixel_dims(is_printed.then_some(png::PixelDimensions {
        xppu: per_metre,
        yppu: per_metre,
        unit: png::Unit::Meter,
    }));
    let written =
        encoder.write_header().and_then(|mut writer| writer.write_image_data(pixmap.data()));
    written.map(|()| file).map_err(|error| Error::new(format!("can't encode the PNG: {error}")))
}
