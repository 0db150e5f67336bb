//! Whole numbers as spreadsheets and scripts write them.

use crate::error::excerpt;

/// Takes `4096`, `4096.0`, `4096,0` and `1,048,576`, and refuses what could mean two numbers.
pub fn parse_whole(text: &str) -> Result<i128, String> {
    let text = text.trim();
    if let Some(number) = text.parse().ok().or_else(|| with_every_digit(text)) {
        return Ok(number);
    }
    let without_fraction = text
        .rsplit_once(['.', ','])
        .filter(|(_, fraction)| !fraction.is_empty() && fraction.bytes().all(|digit| digit == b'0'))
        .filter(|(whole, _)| !whole.contains(&text[whole.len()..=whole.len()]))
        .and_then(|(whole, _)| whole.parse().ok().or_else(|| ungroup(whole)));
    let problem = match (without_fraction, ungroup(text)) {
        (Some(number), None) | (None, Some(number)) => return Ok(number),
        (Some(_), Some(_)) => "is ambiguous: its mark may be a decimal or a thousands separator",
        _ if text.parse::<f64>().is_ok() && text.contains(['e', 'E']) => {
            "is in scientific notation, which may have lost digits"
        }
        _ => "isn't a whole number",
    };
    Err(format!("{} {problem}; write it in plain digits", excerpt(text)))
}

/// `1.4014E+04`, but not `1.4E+04`, which may have been rounded.
fn with_every_digit(text: &str) -> Option<i128> {
    let (digits, exponent) = text.split_once(['e', 'E'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (moved, rest) = fraction.split_at_checked(exponent.parse().ok()?)?;
    format!("{whole}{moved}").parse().ok().filter(|_| rest.bytes().all(|digit| digit == b'0'))
}

fn ungroup(text: &str) -> Option<i128> {
    let mark = text.chars().find(|c| !c.is_ascii_digit())?;
    let mut groups = text.split(mark);
    let first = groups.next()?;
    let is_grouped = matches!(mark, ',' | '.' | ' ' | '\'' | '\u{a0}' | '\u{202f}')
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3);
    text.replace(mark, "").parse().ok().filter(|_| is_grouped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_with_one_meaning_are_read() {
        for text in
            ["4096", " 4096 ", "4096.0", "4096,00", "4096.000", "4,096", "4.096,00", "4 096"]
        {
            assert_eq!(parse_whole(text), Ok(4096), "{text}");
        }
        assert_eq!(parse_whole("4.0960E+03"), Ok(4096));
        assert_eq!(parse_whole("-1.0"), Ok(-1));
        assert_eq!(parse_whole("0.000"), Ok(0));
        assert_eq!(parse_whole("1,234,000"), Ok(1_234_000));
    }

    #[test]
    fn the_others_say_why_not() {
        for (text, cause) in
            [("4.000", "ambiguous"), ("1.2E+09", "scientific"), ("4096.5", "whole")]
        {
            assert!(parse_whole(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
