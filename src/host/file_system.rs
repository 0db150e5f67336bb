//! The host's file system, which knows the connection's permissions and how to read URLs.

use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use libduckdb_sys as ffi;

use super::{api, c_string, copy_c_string, value};
use crate::error::{Error, Result};
use crate::files::{Files, Gatekeeper, Places};

/// # Safety
/// `get_context` must give a live context, and the result must not outlive the statement being bound.
pub(super) unsafe fn files_of(get_context: impl FnOnce(*mut ffi::duckdb_client_context)) -> Files {
    if !api::has_second_block() {
        return Files::local();
    }
    // SAFETY: the host has these functions, and the file system belongs to the connection, not to
    // the context handle.
    unsafe {
        let mut context = std::ptr::null_mut();
        get_context(&mut context);
        let raw = ffi::duckdb_client_context_get_file_system(context);
        let setting = |name| {
            let raw = ffi::duckdb_client_context_get_config_option(
                context,
                c_string(name).as_ptr(),
                std::ptr::null_mut(),
            );
            value::take(raw).as_str().filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let folders = setting("file_search_path").unwrap_or_default();
        let places = Places {
            home: setting("home_directory"),
            search_path: folders
                .split(',')
                .filter(|folder| !folder.is_empty())
                .map(str::to_owned)
                .collect(),
        };
        ffi::duckdb_destroy_client_context(&mut context);
        Files::behind(Arc::new(FileSystem(Mutex::new(Handle(raw)))), places)
    }
}

/// Locked because the handle holds its last error.
struct FileSystem(Mutex<Handle>);

struct Handle(ffi::duckdb_file_system);

// SAFETY: DuckDB's own scans use a connection's file system from any thread.
unsafe impl Send for Handle {}

struct File(ffi::duckdb_file_handle);

// SAFETY: a file handle is tied to no thread.
unsafe impl Send for File {}

struct Failure {
    is_refusal: bool,
    message: String,
}

impl FileSystem {
    fn open(&self, path: &str) -> Result<File, Failure> {
        let handle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the handle is live and locked, and the options are destroyed after their use.
        unsafe {
            let mut options = ffi::duckdb_create_file_open_options();
            let read = ffi::duckdb_file_flag_DUCKDB_FILE_FLAG_READ;
            ffi::duckdb_file_open_options_set_flag(options, read, true);
            let mut file = std::ptr::null_mut();
            let state =
                ffi::duckdb_file_system_open(handle.0, c_string(path).as_ptr(), options, &mut file);
            ffi::duckdb_destroy_file_open_options(&mut options);
            match state {
                ffi::DuckDBSuccess => Ok(File(file)),
                _ => Err(take_failure(ffi::duckdb_file_system_error_data(handle.0))),
            }
        }
    }
}

impl Gatekeeper for FileSystem {
    fn refusal(&self, path: &str) -> Option<String> {
        self.open(path).err().filter(|failure| failure.is_refusal).map(|failure| failure.message)
    }

    fn open_url(&self, url: &str) -> Result<Box<dyn Read + Send>> {
        let file = self.open(url).map_err(|failure| Error::in_file(url, failure.message))?;
        Ok(Box::new(file))
    }
}

impl Read for File {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // SAFETY: the handle is live, and the host writes at most the buffer's length.
        unsafe {
            let (data, len) = (buffer.as_mut_ptr().cast(), buffer.len() as i64);
            usize::try_from(ffi::duckdb_file_handle_read(self.0, data, len)).map_err(|_| {
                io::Error::other(take_failure(ffi::duckdb_file_handle_error_data(self.0)).message)
            })
        }
    }
}

/// # Safety
/// The caller must own `error`.
unsafe fn take_failure(mut error: ffi::duckdb_error_data) -> Failure {
    // SAFETY: the message is copied before its owner is destroyed.
    unsafe {
        let kind = ffi::duckdb_error_data_error_type(error);
        let message = copy_c_string(ffi::duckdb_error_data_message(error));
        ffi::duckdb_destroy_error_data(&mut error);
        Failure { is_refusal: kind == ffi::duckdb_error_type_DUCKDB_ERROR_PERMISSION, message }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its last use.
        unsafe { ffi::duckdb_destroy_file_system(&mut self.0) }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its last use.
        unsafe { ffi::duckdb_destroy_file_handle(&mut self.0) }
    }
}
