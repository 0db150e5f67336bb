//! The connection through which the extension registers itself. It lives only while loading.

use libduckdb_sys as ffi;

use super::{c_string, copy_c_string};
use crate::error::{Error, Result};

pub struct Connection {
    pub(super) raw: ffi::duckdb_connection,
    pub(super) database: ffi::duckdb_database,
}

impl Connection {
    /// # Safety
    /// `database` must stay valid until the connection is dropped.
    pub(super) unsafe fn open(database: ffi::duckdb_database) -> Result<Self> {
        let mut raw = std::ptr::null_mut();
        // SAFETY: as the caller promises.
        let state = unsafe { ffi::duckdb_connect(database, &mut raw) };
        succeeded(state, "connect to the database").map(|()| Self { raw, database })
    }

    pub fn execute(&self, sql: &str) -> Result<()> {
        self.count_rows(sql).map(drop)
    }

    /// Runs `sql` and counts the rows of its last statement.
    pub fn count_rows(&self, sql: &str) -> Result<u64> {
        // SAFETY: the host fills in the zeroed result, which is destroyed once, after its last use.
        unsafe {
            let mut result = std::mem::zeroed();
            let outcome = match ffi::duckdb_query(self.raw, c_string(sql).as_ptr(), &mut result) {
                ffi::DuckDBSuccess => Ok(ffi::duckdb_row_count(&mut result)),
                _ => Err(Error::new(copy_c_string(ffi::duckdb_result_error(&mut result)))),
            };
            ffi::duckdb_destroy_result(&mut result);
            outcome
        }
    }
}

impl Drop for Connection {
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
