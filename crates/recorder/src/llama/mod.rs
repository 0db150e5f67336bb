//! llama.cpp's C API behind safe types. This is the only folder with `unsafe` in it.

#![allow(unsafe_code)]

mod log;
mod model;
mod session;
#[cfg(test)]
mod tests;

use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

pub use self::model::{Model, Token};
pub use self::session::{Observer, Session, Settings};

fn c_path(path: &Path) -> Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// # Safety
/// `text` must be a C string that lives for `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}
