//! Finds files that are copies of each other, whose rows would count twice.

use std::collections::HashMap;
use std::hash::Hash;

use super::Files;
use crate::error::{Error, Result};

/// Fails for two paths with the same key.
pub fn refuse_copies<'a, K: Hash + Eq>(
    keyed: impl IntoIterator<Item = (&'a str, K)>,
) -> Result<()> {
    let mut seen = HashMap::new();
    keyed.into_iter().try_for_each(|(path, key)| match seen.insert(key, path) {
        Some(first) => Err(Error::in_file(
            path,
            format!("its rows would count twice, with those of \"{first}\"; remove one, or use a glob that leaves it out"),
        )),
        None => Ok(()),
    })
}

impl Files {
    /// For formats in which two files never start alike, since they start with times.
    pub fn refuse_copies(&self, paths: &[String]) -> Result<()> {
        let starts = paths
            .iter()
            .filter(|_| paths.len() > 1)
            .map(|path| Ok((path.as_str(), self.stream(path)?.first_bytes().to_vec())));
        let starts = starts.collect::<Result<Vec<_>>>()?;
        refuse_copies(starts.into_iter().filter(|(_, start)| !start.is_empty()))
    }
}
