//! CSV and TSV, which DuckDB parses. It is only told what its own guesses get wrong.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::files::Files;
use crate::functions::arguments::{as_sql, quote};
use crate::host::SqlType;

/// A query of all the files, each a run.
pub fn relation(files: &Files, paths: &[String]) -> Result<String> {
    let mut by_options = BTreeMap::<_, Vec<&str>>::new();
    for path in paths {
        by_options.entry(options(files, path)?).or_default().push(path);
    }
    let call = |(options, paths): (String, Vec<&str>)| {
        let paths = as_sql(&paths.into());
        format!(
            "FROM read_csv({paths}, header = true, all_varchar = true, union_by_name = true, filename = true{options})"
        )
    };
    Ok(format!(
        "({})",
        by_options.into_iter().map(call).collect::<Vec<_>>().join(" UNION ALL BY NAME ")
    ))
}

/// DuckDB goes by the file's name for its compression, and may take a title for the headings.
fn options(files: &Files, path: &str) -> Result<String> {
    let stream = files.stream(path)?;
    let mut options = format!(", compression = {}", quote(stream.compression().unwrap_or("none")));
    if stream.first_bytes().starts_with(b"\xFF\xFE") {
        options += ", encoding = 'utf-16'";
    }
    let text = stream.head().text.unwrap_or_default().to_lowercase();
    if let Some((number, line)) = text
        .lines()
        .enumerate()
        .find(|(_, line)| line.contains("layer_id") && line.contains("expert_id"))
    {
        let separator = line.matches([',', ';', '\t', '|']).next().unwrap_or(" ");
        options += &format!(
            ", skip = {number}, delim = {}, quote = '\"', escape = '\"', comment = ''",
            quote(separator)
        );
    }
    Ok(options)
}

/// A plain cast would round `1.234`, which may mean a thousand and more.
pub fn cast(column: &str, sql_type: SqlType) -> String {
    let text = format!("nullif(trim({column}::VARCHAR), '')");
    match sql_type {
        SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => format!(
            "CASE WHEN NOT regexp_full_match({text}, '-?\\d+([.,]00?)?') \
             THEN error(format('{column} \"{{}}\" isn''t a whole number; write it in plain digits', {text})) \
             ELSE replace({text}, ',', '.')::{sql_type} END"
        ),
        SqlType::Double => format!("replace({text}, ',', '.')::DOUBLE"),
        SqlType::Varchar => format!("{column}::VARCHAR"),
        _ => format!("{text}::{sql_type}"),
    }
}
