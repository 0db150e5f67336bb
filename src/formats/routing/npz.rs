//! NumPy's `.npz`: a zip archive of `.npy` files.

use std::io::{Cursor, Read};

use zip::ZipArchive;

use super::npy::Header;
use super::{MAX_MEGABYTES, Options, Sequence, Sequences, held};
use crate::error::{Error, InFile, Result, excerpt};
use crate::files::{Head, Stream};

const PROMPT_LENGTHS: [&str; 4] = ["prompt_tokens", "prompt_len", "prompt_length", "n_prompt"];

type Archive = ZipArchive<Cursor<Vec<u8>>>;

/// By the name of its first member.
pub fn is_npz(head: &Head) -> bool {
    let name = || match *head.bytes.get(26..28)? {
        [low, high] => head.bytes.get(30..30 + usize::from(u16::from_le_bytes([low, high]))),
        _ => None,
    };
    head.bytes.starts_with(b"PK\x03\x04") && name().is_some_and(|name| name.ends_with(b".npy"))
}

pub fn read(path: &str, stream: Stream, options: &Options) -> Result<Sequences> {
    let mut bytes = Vec::new();
    stream.take(MAX_MEGABYTES * 1_000_000 + 1).read_to_end(&mut bytes).in_file(path)?;
    if bytes.len() as u64 > MAX_MEGABYTES * 1_000_000 {
        return Err(Error::in_file(path, format!("over the limit of {MAX_MEGABYTES} MB")));
    }
    let archive = ZipArchive::new(Cursor::new(bytes))
        .map_err(|error| format!("{error}; copy all of the file"));
    held(vec![archive.and_then(|mut archive| sequence(&mut archive, options)).in_file(path)?])
}

fn sequence(archive: &mut Archive, options: &Options) -> Result<Sequence, String> {
    let names: Vec<_> = (0..archive.len())
        .filter_map(|at| {
            Some(archive.by_index_raw(at).ok()?.name().ok()?.strip_suffix(".npy")?.to_owned())
        })
        .collect();
    let name = match &options.member {
        Some(name) => name.clone(),
        None => only_routing(archive, &names)?,
    };
    let ids = member(archive, &name, |header, mut data| header.ids(&mut data))?;
    let stated = names.iter().find(|name| PROMPT_LENGTHS.contains(&name.as_str())).map(|name| {
        member(archive, name, |header, mut data| match header.integers(&mut data)?[..] {
            [count @ (0..)] => Ok(count as usize),
            _ => Err("it should be one number, the prompt's length".to_owned()),
        })
    });
    Sequence::new(ids, stated.transpose()?.or(options.prompt_tokens).unwrap_or(0))
}

fn only_routing(archive: &mut Archive, names: &[String]) -> Result<String, String> {
    let is_routing =
        |header: Header, _: &mut dyn Read| Ok(header.holds_integers() && header.shape.len() == 3);
    let found: Vec<_> =
        names.iter().filter(|name| member(archive, name, is_routing) == Ok(true)).collect();
    match (&found[..], names) {
        // Reading the only array says what is wrong with it.
        (&[name], _) | ([], [name]) => Ok(name.clone()),
        _ => Err(format!(
            "{} of its arrays {} are integers of three dimensions; pick one with read_routing(path, member := 'name')",
            found.len(),
            excerpt(&names.join(", "))
        )),
    }
}

fn member<T>(
    archive: &mut Archive,
    name: &str,
    read: impl FnOnce(Header, &mut dyn Read) -> Result<T, String>,
) -> Result<T, String> {
    let whole = || {
        let mut file =
            archive.by_name(&format!("{name}.npy")).map_err(|error| error.to_string())?;
        read(Header::read(&mut file)?, &mut file)
    };
    whole().map_err(|problem| format!("in the array {}: {problem}", excerpt(name)))
}
