//! A file that grows by whole pieces, whatever goes wrong.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use nix::sys::resource::{Resource, getrlimit};

pub struct Log {
    path: PathBuf,
    file: File,
    bytes: u64,
}

impl Log {
    /// A new file that only its owner can read.
    pub fn create_private(path: &Path) -> io::Result<Self> {
        Ok(Self::new(path, File::options().write(true).create_new(true).mode(0o600).open(path)?))
    }

    /// `file` must be empty.
    pub fn new(path: &Path, file: File) -> Self {
        Self { path: path.to_owned(), file, bytes: 0 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Nothing is held back, so a program that is killed loses no piece.
    pub fn append(&mut self, piece: &[u8]) -> io::Result<()> {
        let end = self.bytes + piece.len() as u64;
        // Writing past this limit would raise a signal that ends the program.
        if end > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        if let Err(error) = self.file.write_all(piece) {
            // Should this fail too, readers take the rest for a piece that is still being written.
            let _ = self.file.set_len(self.bytes);
            return Err(error);
        }
        self.bytes = end;
        Ok(())
    }
}
