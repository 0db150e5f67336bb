//! Finds the runs behind the user's paths, and tells each file's format.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Seek, SeekFrom};
use std::ops::Range;

use super::damage::is_zero;
use super::sniff::{Sniffed, sniff};
use super::{Layout, export};
use crate::error::{Error, InFile, Result};
use crate::files::{self, Files, Head, Stamp, Stream};
use crate::formats::recording;
use crate::formats::trace::Options;

/// How far below a folder its runs may lie.
const MAX_FOLDER_DEPTH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Binary(Layout),
    Export,
}

impl Format {
    const NAMES: [(&str, Self); 3] = [
        ("bin1024", Self::Binary(Layout::Full)),
        ("bin256", Self::Binary(Layout::Short)),
        ("json", Self::Export),
    ];

    /// `None` for `'auto'`.
    pub fn parse(name: &str) -> Result<Option<Self>> {
        match Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, format)) => Ok(Some(*format)),
            None if name.eq_ignore_ascii_case("auto") => Ok(None),
            None => Err(Error::new(format!(
                "unknown format '{name}': use 'auto', 'bin1024', 'bin256' or 'json'"
            ))),
        }
    }

    fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, format)| *format == self).map_or("", |(name, _)| name)
    }
}

/// A binary file, or the exports of one folder. Two equal ones look the same from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunFiles {
    pub name: String,
    pub files: Vec<TraceFile>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceFile {
    pub path: String,
    pub format: Format,
    pub is_compressed: bool,
    /// `None` for a URL.
    pub stamp: Option<Stamp>,
    data: Vec<Range<u64>>,
    sample_hash: u64,
    /// Whether it is long enough for one op.
    has_content: bool,
}

pub fn find_runs(files: &Files, patterns: &[String], options: Options) -> Result<Vec<RunFiles>> {
    let mut paths = Vec::new();
    for path in files.expand(patterns)? {
        if !files::is_folder(&path) {
            paths.push(path);
        } else if !add_folder(files, &path, MAX_FOLDER_DEPTH, &mut paths)? {
            let problem = "this folder holds no *.bin, *.bin.zst, *.bin.gz or token-*.json, and no recording; \
                           name the file, or use a glob for files of another kind";
            let of_recordings =
                "this folder holds recordings without ops; use read_routing, or record with --ops";
            let has_recordings = !recording::in_folder(files, &path).is_empty();
            return Err(Error::in_file(
                &path,
                if has_recordings { of_recordings } else { problem },
            ));
        }
    }
    let mut seen = std::collections::HashSet::new();
    let mut runs: Vec<RunFiles> = Vec::new();
    for path in paths.iter().filter(|path| seen.insert(*path)) {
        let file = TraceFile::inspect(files, path, options)?;
        let is_export = file.format == Format::Export;
        let name = if is_export { files::parent(path) } else { path };
        match is_export.then(|| runs.iter_mut().rfind(|run| run.name == name)).flatten() {
            Some(run) => run.files.push(file),
            None => runs.push(RunFiles { name: name.to_owned(), files: vec![file] }),
        }
    }
    runs.iter_mut().try_for_each(order_exports)?;
    Ok(runs)
}

/// Adds a folder's exports, else those in its `traces/`, else its binary traces, else those of the
/// folders in it. Tells whether there were any.
fn add_folder(files: &Files, folder: &str, depth: usize, found: &mut Vec<String>) -> Result<bool> {
    let (mut folders, paths): (Vec<_>, Vec<_>) =
        files.list(folder)?.into_iter().partition(|path| files::is_folder(path));
    folders.retain(|folder| depth > 0 && files::file_name(folder) != "graphs");
    let named = |prefix: &str, extension: &str| -> Vec<String> {
        let fits = |name: &str| name.starts_with(prefix) && name.ends_with(extension);
        paths
            .iter()
            .filter(|path| fits(files::file_name(files::uncompressed(path))))
            .cloned()
            .collect()
    };
    let before = found.len();
    found.extend(named("token-", ".json"));
    if found.len() == before
        && let Some(traces) = folders.iter().find(|folder| files::file_name(folder) == "traces")
    {
        add_folder(files, traces, 0, found)?;
    }
    if found.len() == before {
        found.extend(named("", ".bin"));
    }
    // A trace that was begun and never written doesn't stand for the folder.
    let is_empty = |path: &String| {
        TraceFile::inspect(files, path, Options::default()).is_ok_and(|file| !file.has_content)
    };
    if found[before..].iter().all(is_empty) {
        for folder in folders.iter() {
            add_folder(files, folder, depth - 1, found)?;
        }
    }
    Ok(found.len() > before)
}

fn order_exports(run: &mut RunFiles) -> Result<()> {
    run.files.sort_by(|a, b| alphanumeric_sort::compare_str(&a.path, &b.path));
    let number = |file: &TraceFile| {
        let name = files::file_name(&file.path).strip_prefix("token-")?;
        name.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    files::refuse_copies(
        run.files.iter().filter_map(|file| Some((file.path.as_str(), number(file)?))),
    )?;
    files::refuse_copies(
        run.files.iter().map(|file| (file.path.as_str(), files::uncompressed(&file.path))),
    )?;
    let has_entries = |file: &&TraceFile| file.has_content;
    files::refuse_copies(
        run.files.iter().filter(has_entries).map(|file| (file.path.as_str(), file.sample_hash)),
    )
}

impl TraceFile {
    fn inspect(files: &Files, path: &str, options: Options) -> Result<Self> {
        let stamp = Stamp::of(path);
        let mut stream = files.stream(path)?;
        let is_compressed = stream.is_compressed();
        let mut data = Vec::new();
        if stamp.is_some() && !is_compressed {
            let mut file = files.open_local(path)?;
            data = files::data_ranges(&file).in_file(path)?;
            if is_zero(stream.first_bytes()) {
                let start =
                    data.first().map_or(SeekFrom::End(0), |d| SeekFrom::Start(d.start & !1023));
                file.seek(start).in_file(path)?;
                stream = Stream::new(Box::new(file));
            }
        }
        let sample = first_bytes_after_zeros(stream);
        // What was read while a writer replaced the file says nothing of its format.
        let format = tell_format(path, &sample, options).map_err(|error| {
            if Stamp::of(path) == stamp { error } else { Error::file_changed(path) }
        })?;
        let mut hasher = DefaultHasher::new();
        sample.hash(&mut hasher);
        let (path, sample_hash) = (path.to_owned(), hasher.finish());
        Ok(Self {
            path,
            format,
            is_compressed,
            stamp,
            data,
            sample_hash,
            has_content: sample.len() >= Layout::Short.record_bytes(),
        })
    }

    pub fn is_mappable(&self) -> bool {
        self.stamp.is_some() && !self.is_compressed && self.format != Format::Export
    }

    /// A guess for files that can't be mapped, from sizes that real ones have.
    pub fn estimated_records(&self) -> u64 {
        let bytes_per_record = if self.is_compressed { 8 } else { 900 };
        self.stamp.map_or(100_000, |stamp| stamp.len / bytes_per_record)
    }
}

/// A read error is left for the scan, which knows the record that it falls in.
fn first_bytes_after_zeros(mut stream: Stream) -> Vec<u8> {
    let mut sample = vec![0; stream.first_bytes().len()];
    loop {
        let (len, outcome) = stream.fill(&mut sample);
        if len == 0 || outcome.is_err() || !is_zero(&sample[..len]) {
            sample.truncate(len);
            return sample;
        }
    }
}

fn tell_format(path: &str, sample: &[u8], options: Options) -> Result<Format> {
    let head = Head::of(sample);
    let is_export = export::is_export(&head)
        || (files::file_name(path).starts_with("token-") && export::is_start_of_export(&head))
        || (head.is_json() && options.format == Some(Format::Export));
    let found = match (sniff(sample), options.format) {
        _ if is_export => Format::Export,
        _ if head.text.is_some() && !head.is_blank() => return Err(Error::foreign(path)),
        (Sniffed::Early, _) => return Err(Error::foreign(path)),
        (Sniffed::Records(layout), _) => Format::Binary(layout),
        (_, Some(format @ Format::Binary(_))) => format,
        (Sniffed::Blank, _) => Format::Binary(Layout::Full),
        (Sniffed::Unknown, _) => return Err(no_sound_record(path, sample)),
    };
    match options.format {
        Some(asked) if asked != found => Err(Error::in_file(
            path,
            format!("its format is '{}', not '{}'; leave format out", found.name(), asked.name()),
        )),
        _ => Ok(found),
    }
}

fn no_sound_record(path: &str, sample: &[u8]) -> Error {
    let first =
        Layout::Full.records(sample, &mut Vec::new()).first().map(super::damage::check_record);
    let detail = match first {
        Some(Err(damage)) => format!("record 0 at byte offset 0 {damage}"),
        Some(Ok(())) => "its start isn't that of a record, as after a cut with tail".to_owned(),
        None => "it is shorter than one record".to_owned(),
    };
    let cure = "if it is a damaged trace, pass format := 'bin1024' or 'bin256' \
                and ignore_errors := true";
    Error::in_file(path, format!("not a tensor trace: {detail}; {cure}"))
}
