//! `_tt_scan_arrays(path, passes := NULL)`: `read_routing`, with all the columns of `tt._routing`.

use crate::error::Result;
use crate::formats::kind::Wanted;
use crate::functions::arguments;
use crate::functions::column::About;
use crate::functions::readers::read_routing::{self, ReadRouting};
use crate::functions::readers::reading::{Columns, Reader, Rows};
use crate::functions::routing_rows::{FIELDS, Row};
use crate::host::{Call, SqlType};

pub struct ScanArrays;

impl Reader for ScanArrays {
    type Row = Row;
    const NAME: &'static str = "_tt_scan_arrays";
    const ABOUT: About = ReadRouting::ABOUT;
    const NAMED: &'static [(&'static str, SqlType)] = super::PARAMETERS;
    const WANTED: Wanted = ReadRouting::WANTED;
    const TYPICAL_ROWS: u64 = ReadRouting::TYPICAL_ROWS;
    const COLUMNS: Columns<Row> = FIELDS.columns;

    fn rows(call: &Call, paths: &[String]) -> Result<Rows<Row>> {
        read_routing::counted_rows(call, paths, arguments::pass_kinds(call.named("passes"))?)
    }
}
