//! The names of a Parquet file's columns. DuckDB reads its rows.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};

use polars_parquet_format::FileMetaData;
use polars_parquet_format::thrift::protocol::TCompactInputProtocol;

use crate::files::Head;

const MAGIC: &[u8] = b"PAR1";
/// What a damaged footer may make the parser allocate.
const MAX_FOOTER_BYTES: usize = 64 << 20;

pub fn is_parquet(head: &Head) -> bool {
    head.bytes.starts_with(MAGIC)
}

/// `None` for a footer that is damaged or encrypted, about which DuckDB has more to say.
pub fn column_names(mut file: File) -> Option<Vec<String>> {
    let mut end = [0; 8];
    file.seek(SeekFrom::End(-8)).and_then(|_| file.read_exact(&mut end)).ok()?;
    let length = u32::from_le_bytes(end.strip_suffix(MAGIC)?.try_into().ok()?);
    file.seek(SeekFrom::End(-8 - i64::from(length))).ok()?;
    let mut footer = TCompactInputProtocol::new(BufReader::new(file), MAX_FOOTER_BYTES);
    let schema = FileMetaData::read_from_in_protocol(&mut footer).ok()?.schema;
    // The schema is a tree, listed depth first from its root.
    let (mut names, mut nested) = (Vec::new(), 0);
    for node in schema.into_iter().skip(1) {
        match nested {
            0 => names.push(node.name),
            _ => nested -= 1,
        }
        nested += i64::from(node.num_children.unwrap_or(0));
    }
    Some(names)
}
