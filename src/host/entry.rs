//! What DuckDB calls on `LOAD`.

use duckdb_loadable_macros::duckdb_entrypoint_c_api;
use libduckdb_sys as ffi;

use super::{RawConnection, api, guard};
use crate::error::{Error, Result};

/// The two steps of registering, in order. Neither may keep its connection, which would hold the
/// user's database open for good.
pub struct Extension {
    pub through_c_api: fn(&RawConnection) -> Result<()>,
    pub through_crate: fn(&duckdb::Connection) -> Result<()>,
}

/// The entry point that this generates reads more of the host's function table than older hosts
/// have, and catches no panics. So it has another name, and ours stands in front of it.
#[duckdb_entrypoint_c_api(ext_name = "tensor_trace_unguarded", min_duckdb_version = "v1.2.0")]
fn load(connection: duckdb::Connection) -> Result<()> {
    (crate::EXTENSION.through_crate)(&connection)
}

/// # Safety
/// `info` and `access` must be those that DuckDB passes to an extension's entry point.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensor_trace_init_c_api(
    info: ffi::duckdb_extension_info,
    access: *const ffi::duckdb_extension_access,
) -> bool {
    // SAFETY: the host's access table is valid for the whole call.
    let access = unsafe { &*access };
    let work = || {
        // SAFETY: as this function requires, and `access` now leads to a table of full length.
        unsafe {
            let access = api::start(info, access)?;
            let database = access.get_database.and_then(|get| get(info).as_ref());
            let database = *database.ok_or_else(|| Error::new("DuckDB gave no database"))?;
            (crate::EXTENSION.through_c_api)(&RawConnection::open(database)?)?;
            match tensor_trace_unguarded_init_c_api_internal(info, &access) {
                Ok(true) => Ok(()),
                Ok(false) => Err(Error::new("DuckDB gave no database")),
                Err(error) => Err(Error::new(error.to_string())),
            }
        }
    };
    let report = |message| {
        if let Some(set_error) = access.set_error {
            // SAFETY: the host copies the message.
            unsafe { set_error(info, message) }
        }
    };
    guard(work, report)
}

impl From<duckdb::Error> for Error {
    fn from(error: duckdb::Error) -> Self {
        Self::new(error.to_string())
    }
}
