//! NumPy's `.npy`, of integers only. Nothing is ever unpickled.

use std::io::Read;

use super::{Ids, MAX_IDS, Options, Sequence};
use crate::error::{InFile, Result, excerpt};
use crate::files::{Head, Stream};

pub const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: u32 = 10_000;

pub struct Header {
    /// Such as `<i4`: byte order, kind and width.
    descr: String,
    is_fortran: bool,
    pub shape: Vec<usize>,
}

pub fn is_npy(head: &Head) -> bool {
    head.bytes.starts_with(MAGIC)
}

pub fn read(path: &str, mut stream: Stream, options: &Options) -> Result<Vec<Sequence>> {
    let ids = read_ids(&mut stream).in_file(path)?;
    Ok(vec![Sequence::new(ids, options.prompt_tokens.unwrap_or(0)).in_file(path)?])
}

pub fn read_ids(source: &mut impl Read) -> Result<Ids, String> {
    Header::read(source)?.ids(source)
}

fn bytes(source: &mut impl Read, len: usize, what: &str) -> Result<Vec<u8>, String> {
    // The vector grows with the bytes that really come, not with the length that is claimed.
    let mut bytes = Vec::new();
    source.take(len as u64).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    match bytes.len() == len {
        true => Ok(bytes),
        false => Err(format!(
            "{what} should have {len} bytes, but the file ends after {}; copy all of it",
            bytes.len()
        )),
    }
}

impl Header {
    pub fn read(source: &mut impl Read) -> Result<Self, String> {
        let len_bytes = match bytes(source, 8, "the header")?.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            _ => return Err("not a .npy of version 1 to 3".to_owned()),
        };
        let len = bytes(source, len_bytes, "the header")?
            .iter()
            .rfold(0, |len, byte| len << 8 | u32::from(*byte));
        if len > MAX_HEADER_BYTES {
            return Err(format!("the header is over the limit of {MAX_HEADER_BYTES} bytes"));
        }
        let text =
            String::from_utf8_lossy(&bytes(source, len as usize, "the header")?).into_owned();
        Self::parse(&text)
            .ok_or_else(|| format!("the header {} isn't that of a plain array", excerpt(&text)))
    }

    /// `{'descr': '|u1', 'fortran_order': False, 'shape': (21, 3, 2), }`
    fn parse(text: &str) -> Option<Self> {
        let text = text.replace('"', "'").replace(' ', "");
        let between = |start, end| Some(text.split_once(start)?.1.split_once(end)?.0);
        let lengths = between("'shape':(", ')')?.split_terminator(',');
        Some(Self {
            descr: between("'descr':'", '\'')?.to_owned(),
            is_fortran: text.split_once("'fortran_order':")?.1.starts_with("True"),
            shape: lengths
                .map(|len| len.trim_end_matches('L').parse().ok())
                .collect::<Option<_>>()?,
        })
    }

    pub fn holds_integers(&self) -> bool {
        matches!(
            self.descr.as_bytes(),
            [b'<' | b'>' | b'|' | b'=', b'i' | b'u', b'1' | b'2' | b'4' | b'8']
        )
    }

    /// In the order of the file. One too large for an id becomes the largest `i32`.
    pub fn integers(&self, source: &mut impl Read) -> Result<Vec<i32>, String> {
        let (true, &[order, kind, width]) = (self.holds_integers(), self.descr.as_bytes()) else {
            let holds = if self.descr.contains('O') {
                "Python objects, which are never unpickled"
            } else {
                &self.descr
            };
            return Err(format!(
                "the array holds {holds}; save one of integers, with -1 as padding"
            ));
        };
        let count = self.shape.iter().fold(1usize, |count, len| count.saturating_mul(*len));
        if count > MAX_IDS {
            return Err(format!(
                "its shape {:?} is over the limit of {MAX_IDS} ids; split it by tokens",
                self.shape
            ));
        }
        let width = usize::from(width - b'0');
        let number = |bytes: &[u8]| {
            let add = |number: i128, byte: &u8| number << 8 | i128::from(*byte);
            let number =
                if order == b'>' { bytes.iter().fold(0, add) } else { bytes.iter().rfold(0, add) };
            let is_negative = kind == b'i' && number >> (8 * width - 1) == 1;
            let number = if is_negative { number - (1 << (8 * width)) } else { number };
            number.clamp(i32::MIN.into(), i32::MAX.into()) as i32
        };
        Ok(bytes(source, count * width, "by its header, the array")?
            .chunks_exact(width)
            .map(number)
            .collect())
    }

    pub fn ids(&self, source: &mut impl Read) -> Result<Ids, String> {
        let mut values = self.integers(source)?;
        let [tokens, layers, top_k] = self.shape[..] else {
            return Err(format!(
                "its shape is {:?}; reshape it to (tokens, MoE layers, top k)",
                self.shape
            ));
        };
        // This also makes an archive check its sum.
        if source.read(&mut [0]).map_err(|error| error.to_string())? > 0 {
            return Err("more bytes follow the array; save one array to a file".to_owned());
        }
        if self.is_fortran {
            let stored = |at: usize| {
                (at % top_k * layers + at / top_k % layers) * tokens + at / (layers * top_k)
            };
            values = (0..values.len()).map(|at| values[stored(at)]).collect();
        }
        Ids::new(values, layers, top_k)
    }
}
