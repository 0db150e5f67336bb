//! A connection for what the `duckdb` crate can't register. It lives only while loading.

use libduckdb_sys as ffi;

use crate::error::{Error, Result};

pub struct RawConnection {
    pub(super) raw: ffi::duckdb_connection,
    pub(super) database: ffi::duckdb_database,
}

impl RawConnection {
    /// # Safety
    /// `database` must stay valid until the connection is dropped.
    pub(super) unsafe fn open(database: ffi::duckdb_database) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: as the caller promises.
        let state = unsafe { ffi::duckdb_connect(database, &mut raw) };
        succeeded(state, "connect to the database").map(|()| Self { raw, database })
    }
}

impl Drop for RawConnection {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its last use.
        unsafe { ffi::duckdb_disconnect(&mut self.raw) }
    }
}

pub(super) fn succeeded(state: ffi::duckdb_state, action: &str) -> Result<()> {
    match state {
        ffi::DuckDBSuccess => Ok(()),
        _ => Err(Error::new(format!("tensor_trace could not {action}"))),
    }
}
