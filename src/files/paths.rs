//! Turns what the user typed into paths: `~`, globs and folders. Those that come out have `/` as their
//! separator on Windows too.

use std::fs;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use super::Files;
use crate::error::{Error, InFile, Result};

const MAX_FILES: usize = 50_000;

impl Files {
    /// The files, folders and URLs that the patterns name, in order and each once.
    pub fn expand(&self, patterns: &[String]) -> Result<Vec<String>> {
        let mut seen = std::collections::HashSet::new();
        let mut paths = Vec::new();
        for pattern in patterns.iter().flat_map(|pattern| {
            if is_url(pattern) { vec![pattern.clone()] } else { self.locate(pattern) }
        }) {
            paths.extend(self.expand_one(pattern)?.into_iter().filter(|p| seen.insert(p.clone())));
        }
        Ok(paths)
    }

    /// What a path or pattern stands for. As in DuckDB, a relative one that finds nothing is tried
    /// in each folder of the search path, and stands for all that it finds there.
    pub fn locate(&self, pattern: &str) -> Vec<String> {
        let with_home = |path: &str| {
            with_slashes(&match &self.places.home {
                Some(home) => shellexpand::tilde_with_context(path, || Some(home)),
                None => shellexpand::tilde(path),
            })
        };
        let finds = |pattern: &String| {
            Path::new(pattern).exists()
                || glob::glob(pattern).is_ok_and(|mut paths| paths.next().is_some())
        };
        let pattern = with_home(pattern);
        let is_searched = !self.places.search_path.is_empty()
            && Path::new(&pattern).is_relative()
            && !finds(&pattern);
        let folders = self.places.search_path.iter().filter(|_| is_searched);
        let found: Vec<_> = folders
            .map(|folder| format!("{}/{pattern}", with_home(folder).trim_end_matches('/')))
            .filter(finds)
            .collect();
        if found.is_empty() { vec![pattern] } else { found }
    }

    fn expand_one(&self, pattern: String) -> Result<Vec<String>> {
        if is_url(&pattern) {
            return Ok(vec![pattern]);
        }
        self.permit(&pattern)?;
        if Path::new(&pattern).exists() {
            return Ok(vec![pattern]);
        }
        if !pattern.contains(['*', '?', '[']) {
            let hint = where_relative_paths_start();
            return Err(Error::in_file(&pattern, format!("no such file or folder ({hint})")));
        }
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths = sorted(&pattern, glob::glob_with(&pattern, options).in_file(&pattern)?)?;
        if paths.is_empty() {
            return Err(Error::in_file(&pattern, "no files match this pattern"));
        }
        paths.iter().try_for_each(|path| self.permit(path))?;
        Ok(paths)
    }

    /// A folder's entries, without the hidden ones.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.permit(folder)?;
        let entries = fs::read_dir(folder).in_file(folder)?;
        let mut paths = sorted(folder, entries.map(|entry| entry.map(|entry| entry.path())))?;
        paths.retain(|path| !file_name(path).starts_with('.'));
        Ok(paths)
    }
}

fn sorted(
    origin: &str,
    paths: impl Iterator<Item = Result<PathBuf, impl std::fmt::Display>>,
) -> Result<Vec<String>> {
    let as_text = |path: PathBuf| {
        let not_text = |name| Error::in_file(origin, format!("{name:?} isn't UTF-8; rename it"));
        path.into_os_string().into_string().map(|path| with_slashes(&path)).map_err(not_text)
    };
    let paths = paths.take(MAX_FILES + 1).map(|path| as_text(path.in_file(origin)?));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    if paths.len() > MAX_FILES {
        let problem = format!("more files than the limit of {MAX_FILES}; narrow the pattern");
        return Err(Error::in_file(origin, problem));
    }
    alphanumeric_sort::sort_str_slice(&mut paths);
    Ok(paths)
}

fn with_slashes(path: &str) -> String {
    path.replace(MAIN_SEPARATOR, "/")
}

pub fn where_relative_paths_start() -> String {
    format!("relative paths start from {}", std::env::current_dir().unwrap_or_default().display())
}

pub fn is_url(path: &str) -> bool {
    // One letter is a drive.
    let is_scheme =
        |scheme: &str| scheme.len() != 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

pub fn is_folder(path: &str) -> bool {
    Path::new(path).is_dir()
}

pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some(("", _)) => "/",
        Some((folder, _)) => folder,
        None => ".",
    }
}

/// Without the ending of its compression.
pub fn uncompressed(path: &str) -> &str {
    [".zst", ".zstd", ".gz"].iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path)
}
