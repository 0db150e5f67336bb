//! The one error type. Its message is what the user reads: the file, the place and the cure.

use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
    fault: Option<Box<Fault>>,
}

/// The file that an error is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub path: String,
    /// Whether the reader saw no more than that the file isn't of its format.
    pub is_foreign: bool,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), fault: None }
    }

    pub fn in_file(path: &str, problem: impl fmt::Display) -> Self {
        Self::about(path, problem, false)
    }

    /// For a file of another format. `formats::kind::explain` adds what it looks like.
    pub fn foreign(path: &str) -> Self {
        Self::about(path, "not in a format that this function reads", true)
    }

    fn about(path: &str, problem: impl fmt::Display, is_foreign: bool) -> Self {
        let fault = Some(Box::new(Fault { path: path.to_owned(), is_foreign }));
        Self { message: format!("\"{path}\": {problem}"), fault }
    }

    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_deref()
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
        f.write_str(&self.message)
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
