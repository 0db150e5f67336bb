//! What a run says of itself, near the start of its files.

use tensor_trace_format::recording::{Home, Item, Kind, Setup, Shard, v1};

use super::{Found, Items, Source};
use crate::error::Result;
use crate::formats::layout::gguf::rows_of;

#[derive(Default)]
pub struct Description {
    pub version: u8,
    /// `None` in version 1.
    pub keeps_text: Option<bool>,
    pub start_us: Option<i64>,
    /// The first file that has the model's, and that.
    pub layout: Option<(String, Vec<Shard>)>,
    pub setup: Option<Setup>,
}

impl Description {
    /// A pool is described by the last of its runs that got as far as a setup.
    pub fn of(source: &Source) -> Result<Self> {
        let mut best = Self::default();
        for paths in source.members.iter().rev() {
            let mut own = Self::default();
            for path in paths {
                if own.read(Items::open(path, (source.open)(path)?)?)? {
                    return Ok(own);
                }
            }
            best = if best.layout.is_some() { best } else { own };
        }
        Ok(best)
    }

    /// Tells whether all is known that the run will tell.
    fn read(&mut self, mut items: Items) -> Result<bool> {
        self.version = items.version();
        while let Some(found) = items.next() {
            let Found::Item(item) = found? else { continue };
            match item {
                Item::Start(start) => {
                    self.keeps_text = Some(start.keeps_text);
                    self.start_us = self.start_us.or(start.span.map(|[start, _]| start));
                }
                Item::Model(shards) if self.layout.is_none() && !shards.is_empty() => {
                    self.layout = Some((items.path().to_owned(), shards));
                }
                Item::Setup(setup) => self.setup = Some(*setup),
                // The setup is completed when the program first waits for an output.
                Item::Pass(pass)
                    if pass.time_us.is_none()
                        || self.setup.as_ref().is_some_and(|setup| setup.context.is_some())
                        || pass.tokens.iter().any(|token| token.kind == Kind::Decode) =>
                {
                    return Ok(self.layout.is_some() && self.setup.is_some());
                }
                _ => {}
            }
        }
        Ok(false)
    }

    /// The name and size of its first file. Runs of version 1 may be taken together whatever theirs are.
    pub fn model(&self) -> Option<(String, u64)> {
        let (_, shards) = self.layout.as_ref().filter(|_| self.version > v1::VERSION)?;
        Some((shards[0].file_name.clone(), shards[0].file_bytes))
    }

    /// The names of the weights that were there.
    pub fn weights_in(&self, home: Home) -> impl Iterator<Item = &String> {
        let buffers = self.setup.iter().flat_map(move |setup| setup.buffers_in(home));
        buffers.flat_map(|buffer| &buffer.weights)
    }

    /// `None` if the recording doesn't tell where its weights were.
    pub fn bytes_in(&self, home: Home) -> Option<i64> {
        self.setup.as_ref().filter(|setup| !setup.buffers.is_empty())?;
        let (names, mut bytes) = (foldhash::HashSet::from_iter(self.weights_in(home)), 0_i64);
        for Shard { header, file_bytes, .. } in &self.layout.as_ref()?.1 {
            for row in rows_of(header, Some(*file_bytes)).ok()? {
                if names.contains(&row.base_name) {
                    bytes = bytes.checked_add(row.size_bytes?)?;
                }
            }
        }
        Some(bytes)
    }
}
