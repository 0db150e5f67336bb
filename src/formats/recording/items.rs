//! The items of one file, and the places where it is damaged.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read};
use std::ops::Range;

use minicbor::{Decode, Decoder};
use tensor_trace_format::recording::block::{FRAME_BYTES, Frame, MARKER};
use tensor_trace_format::recording::{Item, MAGIC, VERSION, v1};

use crate::error::{Error, InFile, Result};
use crate::files::Stream;

const MAX_ITEM_MEGABYTES: usize = 128;
/// The first reads are short, since often only a file's start is wanted.
const READ_BYTES: [usize; 2] = [4 << 10, 256 << 10];

pub enum Found {
    Item(Item),
    Damage(Range<usize>),
    /// An item at this offset is still being written, or was when the program was killed.
    CutOff(usize),
}

pub struct Items {
    path: String,
    stream: Stream,
    buffer: Vec<u8>,
    /// Of the buffer's bytes, and of the file's.
    used: usize,
    offset: usize,
    /// Where the last item starts.
    item_offset: usize,
    /// Known from the first sound block on. Version 1 has none.
    pub run: Option<u64>,
    version_1: Option<(v1::Upgrade, VecDeque<Item>)>,
}

impl Items {
    pub fn open(path: &str, stream: Stream) -> Result<Self> {
        if !super::is_at(path, &stream.head()) {
            return Err(Error::foreign(path));
        }
        let version = stream.first_bytes().strip_prefix(MAGIC).and_then(<[u8]>::first).copied();
        let mut items = Self {
            path: path.to_owned(),
            stream,
            buffer: Vec::new(),
            used: 0,
            offset: 0,
            item_offset: 0,
            run: None,
            version_1: None,
        };
        // A block's marker names its version too, and has a checksum.
        let has_blocks =
            items.stream.first_bytes().get(MAGIC.len() + 1..).and_then(Frame::at_start_of);
        match version.filter(|_| has_blocks.is_none()) {
            None | Some(VERSION) => {}
            Some(v1::VERSION) => {
                items.has(MAGIC.len() + 1)?;
                items.advance(MAGIC.len() + 1);
                let cut_off = "the recording is cut off before its first pass; copy all of it";
                let model = Item::Model(items.unframed()?.ok_or(cut_off).in_file(path)?);
                items.version_1 = Some((v1::Upgrade::default(), [items.checked(model)?].into()));
            }
            Some(version) => {
                return Err(Error::in_file(
                    path,
                    format!(
                        "a recording of version {version}, and this extension reads up to {VERSION}; get a later tensor_trace"
                    ),
                ));
            }
        }
        Ok(items)
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn version(&self) -> u8 {
        if self.version_1.is_some() { v1::VERSION } else { VERSION }
    }

    /// For a last item that makes no sense, though no checksum showed that.
    pub fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        let offset = self.item_offset;
        let cure = format!("head -c {offset} keeps all that comes before it");
        Error::in_file(
            &self.path,
            format!("the recording is damaged at byte {offset}: {problem}; {cure}"),
        )
    }

    fn checked(&self, item: Item) -> Result<Item> {
        match &item {
            Item::Model(shards) if !shards.iter().all(|shard| shard.header.is_within_limits()) => {
                Err(self.refusal("its model's layout is impossible"))
            }
            _ => Ok(item),
        }
    }

    fn block(&mut self) -> Result<Option<Found>> {
        self.has(FRAME_BYTES + MAGIC.len())?;
        // Files of a run may have been joined into one.
        if self.rest().strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(&[VERSION])) {
            self.advance(MAGIC.len() + 1);
            self.has(FRAME_BYTES)?;
        }
        self.item_offset = self.offset;
        let Some(frame) = Frame::at_start_of(self.rest()) else {
            let rest = self.rest();
            let is_a_start = |start: &[u8]| rest.iter().zip(start).all(|(a, b)| a == b);
            let may_be_cut = rest.len() < FRAME_BYTES && is_a_start(&MARKER)
                || rest.len() <= MAGIC.len() && is_a_start(MAGIC);
            return if rest.is_empty() { Ok(None) } else { self.skip_damage(may_be_cut).map(Some) };
        };
        let end = FRAME_BYTES.saturating_add(frame.item_bytes());
        if !self.has(end)? {
            return self.skip_damage(true).map(Some);
        }
        let bytes = &self.rest()[FRAME_BYTES..end];
        let item = frame.vouches_for(bytes).then(|| minicbor::decode(bytes));
        self.advance(end);
        let Some(item) = item else {
            return Ok(Some(Found::Damage(self.item_offset..self.offset)));
        };
        if *self.run.get_or_insert(frame.run()) != frame.run() {
            return Err(
                self.refusal("another run starts here, so keep the two in files of their own")
            );
        }
        Ok(Some(Found::Item(self.checked(item.map_err(|error| self.refusal(error))?)?)))
    }

    /// Goes on to the next sound frame.
    fn skip_damage(&mut self, may_be_cut: bool) -> Result<Found> {
        self.advance(1);
        loop {
            if let Some(distance) = Frame::first_in(self.rest()) {
                self.advance(distance);
                return Ok(Found::Damage(self.item_offset..self.offset));
            }
            self.advance(self.rest().len().saturating_sub(FRAME_BYTES));
            if !self.has(self.rest().len() + 1)? {
                self.advance(self.rest().len());
                return Ok(match may_be_cut {
                    true => Found::CutOff(self.item_offset),
                    false => Found::Damage(self.item_offset..self.offset),
                });
            }
        }
    }

    fn of_version_1(&mut self) -> Result<Option<Found>> {
        if self.version_1.as_ref().is_some_and(|(_, ready)| ready.is_empty())
            && let Some(pass) = self.unframed()?
            && let Some((upgrade, ready)) = &mut self.version_1
        {
            ready.extend(upgrade.of(pass));
        }
        Ok(self.version_1.as_mut().and_then(|(_, ready)| ready.pop_front()).map(Found::Item))
    }

    /// `None` for one that isn't whole.
    fn unframed<T: for<'a> Decode<'a, ()>>(&mut self) -> Result<Option<T>> {
        self.item_offset = self.offset;
        loop {
            let (mut decoder, bytes) = (Decoder::new(self.rest()), self.rest().len());
            match decoder.decode() {
                Ok(item) => {
                    self.advance(decoder.position());
                    return Ok(Some(item));
                }
                Err(error) if !error.is_end_of_input() => return Err(self.refusal(error)),
                Err(_) if !self.has(2 * bytes + 1)? && self.rest().len() == bytes => {
                    return Ok(None);
                }
                Err(_) => {}
            }
        }
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    fn advance(&mut self, bytes: usize) {
        self.used += bytes;
        self.offset += bytes;
    }

    /// Whether so many bytes are left, which are then in the buffer.
    #[inline]
    fn has(&mut self, bytes: usize) -> Result<bool> {
        Ok(self.rest().len() >= bytes || self.read_up_to(bytes)?)
    }

    fn read_up_to(&mut self, bytes: usize) -> Result<bool> {
        if bytes > MAX_ITEM_MEGABYTES << 20 {
            return Err(
                self.refusal(format!("a pass is over the limit of {MAX_ITEM_MEGABYTES} MiB"))
            );
        }
        self.buffer.drain(..std::mem::take(&mut self.used));
        let wanted =
            (bytes - self.buffer.len()).max(self.offset.clamp(READ_BYTES[0], READ_BYTES[1]));
        match self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.buffer) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                Err("the compressed file is cut off; copy all of it").in_file(&self.path)
            }
            outcome => outcome.in_file(&self.path).map(|_| self.buffer.len() >= bytes),
        }
    }
}

impl Iterator for Items {
    type Item = Result<Found>;

    fn next(&mut self) -> Option<Result<Found>> {
        if self.version_1.is_some() { self.of_version_1() } else { self.block() }.transpose()
    }
}
