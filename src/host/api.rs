//! Start-up: takes as much of the host's function table as that host really has.

use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::sync::OnceLock;

use libduckdb_sys::{self as ffi, duckdb_ext_api_v1 as Table};

use super::{c_string, copy_c_string};
use crate::error::{Error, Result};

/// The version in the binary's footer; every host since then offers this block of the table.
const BASE_VERSION: &str = "v1.2.0";
const BASE_BLOCK_END: usize = offset_of!(Table, duckdb_create_instance_cache);
const SECOND_BLOCK_SINCE: [u32; 3] = [1, 5, 6];
/// As far as we use the second block.
const SECOND_BLOCK_END: usize = offset_of!(Table, duckdb_vector_copy_sel);

static HAS_SECOND_BLOCK: OnceLock<bool> = OnceLock::new();
static PADDED: OnceLock<Table> = OnceLock::new();

/// Whether client contexts and the host's file system can be used.
pub fn has_second_block() -> bool {
    HAS_SECOND_BLOCK.get() == Some(&true)
}

/// Gives `access` again, leading to a copy of the table that is padded to the length which the
/// bindings read.
///
/// # Safety
/// `info` and `access` must come from the host's call of the entry point.
pub unsafe fn start(
    info: ffi::duckdb_extension_info,
    access: &ffi::duckdb_extension_access,
) -> Result<ffi::duckdb_extension_access> {
    let unsupported = || Error::new("tensor_trace needs DuckDB 1.4 or later");
    let get_api = access.get_api.ok_or_else(unsupported)?;
    // SAFETY: the host's table is at least as long as the blocks that its version has, and a table
    // of zeros is a table of `None`s.
    unsafe {
        let host_table = get_api(info, c_string(BASE_VERSION).as_ptr()).cast::<u8>();
        if host_table.is_null() {
            return Err(unsupported());
        }
        let mut table: Table = std::mem::zeroed();
        host_table.copy_to((&raw mut table).cast(), BASE_BLOCK_END);
        let version = copy_c_string(table.duckdb_library_version.ok_or_else(unsupported)?());
        if *HAS_SECOND_BLOCK.get_or_init(|| is_at_least(&version, SECOND_BLOCK_SINCE)) {
            host_table.copy_to((&raw mut table).cast(), SECOND_BLOCK_END);
        }
        PADDED.get_or_init(|| table);
        let access = ffi::duckdb_extension_access { get_api: Some(padded_table), ..*access };
        ffi::duckdb_rs_extension_api_init(info, &access, BASE_VERSION).map_err(Error::new)?;
        Ok(access)
    }
}

extern "C" fn padded_table(_: ffi::duckdb_extension_info, _: *const c_char) -> *const c_void {
    PADDED.get().map_or(std::ptr::null(), |table| std::ptr::from_ref(table).cast())
}

/// A development build (`v1.5.6-dev12`) comes before its release.
fn is_at_least(version: &str, wanted: [u32; 3]) -> bool {
    let mut parts = version.trim_start_matches('v').split(['.', '-']);
    let found = [(); 3].map(|()| parts.next().and_then(|part| part.parse().ok()).unwrap_or(0));
    found > wanted || (found == wanted && parts.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for version in ["v1.5.6", "v1.5.10", "v1.6.0-dev1", "v2.0.1"] {
            assert!(is_at_least(version, SECOND_BLOCK_SINCE), "{version}");
        }
        for version in ["v1.4.5", "v1.5.5", "v1.5.6-dev12", "8f1c2ab"] {
            assert!(!is_at_least(version, SECOND_BLOCK_SINCE), "{version}");
        }
    }
}
