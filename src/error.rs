//! The one error type. Its message is what the user reads: the file, the place and the cure.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub fn in_file(path: &str, problem: impl fmt::Display) -> Self {
        Self(format!("\"{path}\": {problem}"))
    }

    pub fn file_changed(path: &str) -> Self {
        Self::in_file(
            path,
            "the file was truncated or rewritten during the query; run the query again",
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Names the file that a failure came from.
pub trait InFile<T> {
    fn in_file(self, path: &str) -> Result<T>;
}

impl<T, E: fmt::Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &str) -> Result<T> {
        self.map_err(|problem| Error::in_file(path, problem))
    }
}

/// The start of a value from a file, short enough to quote in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
