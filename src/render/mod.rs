//! Turns the macros' answers into pictures. Nothing here counts anything.

pub mod figures;
pub mod flame;
pub mod report;

/// Text that stays text in XML, which has no way to write most control characters.
fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}")
}
