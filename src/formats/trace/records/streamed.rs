//! Reads the traces that can't be mapped, from front to back: compressed, remote or exported.

use tensor_trace_format::Record;

use super::block::BLOCK_RECORDS;
use super::damage::is_zero;
use super::export::Export;
use super::find::{Format, TraceFile};
use super::{Block, Layout};
use crate::error::{Error, Result};
use crate::files::{Files, Stamp, Stream};

pub struct Streamed {
    files: Files,
    waiting: std::vec::IntoIter<TraceFile>,
    open: Option<(TraceFile, Decoder)>,
    ignore_errors: bool,
    next_entry: u64,
    bytes: Vec<u8>,
    records: Vec<Record>,
}

enum Decoder {
    Binary(Layout, Stream),
    Export(Export),
    Finished,
}

impl Streamed {
    pub fn new(files: &Files, run: &[TraceFile], ignore_errors: bool) -> Self {
        Self {
            files: files.clone(),
            waiting: Vec::from(run).into_iter(),
            open: None,
            ignore_errors,
            next_entry: 0,
            bytes: Vec::new(),
            records: Vec::new(),
        }
    }

    pub fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        while matches!(self.open, None | Some((_, Decoder::Finished))) {
            let Some(file) = self.waiting.next() else { return Ok(None) };
            let decoder = self.files.stream(&file.path).and_then(|stream| match file.format {
                Format::Binary(layout) => Ok(Decoder::Binary(layout, stream)),
                Format::Export => {
                    Export::read(&file.path, stream, self.ignore_errors).map(Decoder::Export)
                }
            });
            let decoder = unless_changed(&file, decoder)?;
            self.open = Some((file, decoder));
        }
        let Some((file, decoder)) = &mut self.open else { return Ok(None) };
        let (path, first_entry) = (file.path.as_str(), self.next_entry);
        let (layout, records, outcome) = match decoder {
            Decoder::Binary(layout, stream) => {
                let (len, outcome) =
                    read_binary(path, *layout, first_entry, stream, &mut self.bytes);
                (*layout, layout.records(&self.bytes[..len], &mut self.records), outcome)
            }
            Decoder::Export(export) => {
                let outcome = export.next_records(path, &mut self.records);
                (Layout::Full, &self.records[..], outcome)
            }
            Decoder::Finished => return Ok(None),
        };
        if records.len() < BLOCK_RECORDS {
            *decoder = Decoder::Finished;
        }
        unless_changed(file, if self.ignore_errors { Ok(()) } else { outcome })?;
        self.next_entry += records.len() as u64;
        Ok(Some(Block { path, layout, first_entry, records }))
    }
}

fn unless_changed<T>(file: &TraceFile, outcome: Result<T>) -> Result<T> {
    if Stamp::of(&file.path) == file.stamp { outcome } else { Err(Error::file_changed(&file.path)) }
}

/// Gives the bytes read, and what stopped the file early if something did.
fn read_binary(
    path: &str,
    layout: Layout,
    first_entry: u64,
    stream: &mut Stream,
    bytes: &mut Vec<u8>,
) -> (usize, Result<()>) {
    let size = layout.record_bytes();
    bytes.resize(BLOCK_RECORDS * size, 0);
    let (len, outcome) = stream.fill(bytes);
    let (entry, rest) = (first_entry + (len / size) as u64, &bytes[len - len % size..len]);
    let outcome = match outcome {
        Err(error) => Err(layout.damaged(path, entry, format!("can't be read: {error}"))),
        Ok(()) if !is_zero(rest) => Err(layout.cut_off(path, entry, rest.len())),
        Ok(()) => Ok(()),
    };
    (len, outcome)
}
