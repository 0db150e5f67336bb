//! CSV and TSV, which DuckDB parses. Its own guesses fail on titles and stray lines, so it is told
//! where the headings are and what they say.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::files::{Files, text};
use crate::functions::arguments::{as_sql, quote};
use crate::host::SqlType;

/// A query of all the files, each a run.
pub fn relation(files: &Files, paths: &[String]) -> Result<String> {
    let mut by_options = BTreeMap::<_, Vec<&str>>::new();
    for path in paths {
        by_options.entry(options(files, path)?).or_default().push(path);
    }
    let query = |((options, has_headings), paths): ((String, bool), Vec<&str>)| {
        let call = format!(
            "read_csv({}, header = true, filename = true, {options})",
            as_sql(&paths.into())
        );
        match has_headings {
            true => format!(
                "SELECT * EXCLUDE (_tt_beyond) FROM {call} WHERE CASE WHEN trim(_tt_beyond) <> '' \
                 THEN error(format('\"{{}}\": a line has more cells than headings; quote cells that hold the \
                 separator', filename)) ELSE true END"
            ),
            // Only so that the error can list its columns.
            false => format!("FROM {call}"),
        }
    };
    Ok(format!(
        "({})",
        by_options.into_iter().map(query).collect::<Vec<_>>().join(" UNION ALL BY NAME ")
    ))
}

/// With whether the file has our headings.
fn options(files: &Files, path: &str) -> Result<(String, bool)> {
    let stream = files.stream(path)?;
    let compression = quote(stream.compression().unwrap_or("none"));
    let encoding = if stream.first_bytes().starts_with(b"\xFF\xFE") { "utf-16" } else { "utf-8" };
    let options = format!("compression = {compression}, encoding = '{encoding}'");
    let start = stream.head().text.unwrap_or_default();
    let headings = start.lines().enumerate().find_map(|(number, line)| {
        Some((
            number,
            ["layer_id", "offset_start"]
                .iter()
                .find_map(|heading| text::headings(line, heading))?,
        ))
    });
    let Some((skipped, (separator, names))) = headings else { return Ok((options, false)) };
    let column = |(at, name): (usize, &String)| match name.is_empty() || name == "filename" {
        true => format!("_tt_column_{at}: 'VARCHAR'"),
        false => format!("{}: 'VARCHAR'", quote(name)),
    };
    let columns = names.iter().enumerate().map(column).collect::<Vec<_>>().join(", ");
    let options = format!(
        "{options}, auto_detect = false, skip = {skipped}, delim = '{}', quote = '\"', escape = '\"', strict_mode = false, \
         null_padding = true, parallel = false, columns = {{{columns}, _tt_beyond: 'VARCHAR'}}",
        char::from(separator)
    );
    Ok((options, true))
}

/// A plain cast would round `1.234`, which may mean a thousand and more.
pub fn cast(column: &str, sql_type: SqlType) -> String {
    let text = format!("nullif(trim({column}::VARCHAR), '')");
    match sql_type {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => {
            format!("_tt_whole({text}, '{column}', filename)::{sql_type}")
        }
        SqlType::Double => format!("replace({text}, ',', '.')::DOUBLE"),
        SqlType::Varchar => format!("{column}::VARCHAR"),
        _ => format!("{text}::{sql_type}"),
    }
}
