//! The start of a file, by which each format tells its own.

use super::{json, text};

pub struct Head<'a> {
    pub bytes: &'a [u8],
    /// `None` for binary data.
    pub text: Option<String>,
}

impl<'a> Head<'a> {
    pub fn of(bytes: &'a [u8]) -> Self {
        Self { bytes, text: text::preview(bytes) }
    }

    pub fn is_blank(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.trim().is_empty())
    }

    pub fn is_json(&self) -> bool {
        self.text.as_ref().is_some_and(|text| text.trim_start().starts_with(['{', '[']))
    }

    /// The keys of the first JSON object, as far as the head reaches.
    pub fn keys(&self) -> Vec<String> {
        self.text.as_deref().map(json::first_keys).unwrap_or_default()
    }

    pub fn has_any_key(&self, keys: &[&str]) -> bool {
        self.keys().iter().any(|key| keys.contains(&key.as_str()))
    }
}
