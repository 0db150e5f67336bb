//! A fallback for table names that the catalog doesn't know.

use std::ffi::{c_char, c_void};

use libduckdb_sys as ffi;

use super::{RawConnection, boxed, c_string, copy_c_string, drop_boxed, guard};
use crate::error::Result;

/// Gives the table function, if any, to call with the unknown name as its argument.
type Choose = fn(&str) -> Result<Option<String>>;

impl RawConnection {
    pub fn register_table_fallback(&self, choose: Choose) {
        let (choose, drop) = (boxed(choose), drop_boxed::<Choose>);
        // SAFETY: the database handle is valid while loading.
        unsafe {
            ffi::duckdb_add_replacement_scan(self.database, Some(replace), choose, Some(drop))
        }
    }
}

unsafe extern "C" fn replace(
    info: ffi::duckdb_replacement_scan_info,
    name: *const c_char,
    choose: *mut c_void,
) {
    // SAFETY: `choose` is the box from above, and the host copies the name and the value.
    unsafe {
        let work = || {
            if let Some(function) = (*choose.cast::<Choose>())(&copy_c_string(name))? {
                ffi::duckdb_replacement_scan_set_function_name(info, c_string(&function).as_ptr());
                let mut argument = ffi::duckdb_create_varchar(name);
                ffi::duckdb_replacement_scan_add_parameter(info, argument);
                ffi::duckdb_destroy_value(&mut argument);
            }
            Ok(())
        };
        guard(work, |message| ffi::duckdb_replacement_scan_set_error(info, message));
    }
}
