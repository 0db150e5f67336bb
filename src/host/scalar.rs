//! The scalar functions behind the macros. They see NULLs and any type, which `VScalar` can't.

use libduckdb_sys as ffi;

use super::connection::succeeded;
use super::types::LogicalType;
use super::{Input, Output, RawConnection, SqlType, c_string, guard};
use crate::error::Result;

pub struct ScalarFunction {
    pub name: &'static str,
    pub parameters: &'static [(&'static str, SqlType)],
    pub returns: SqlType,
    /// Gives one value for each row of the arguments. It sees NULLs too.
    pub run: fn(&[Input], &mut Output) -> Result<()>,
}

impl RawConnection {
    pub fn register_scalar(&self, function: &'static ScalarFunction) -> Result<()> {
        // SAFETY: the host copies names and types, and the declaration that it keeps is static.
        let state = unsafe {
            let mut raw = ffi::duckdb_create_scalar_function();
            ffi::duckdb_scalar_function_set_name(raw, c_string(function.name).as_ptr());
            for (_, sql_type) in function.parameters {
                ffi::duckdb_scalar_function_add_parameter(raw, LogicalType::from(*sql_type).0);
            }
            ffi::duckdb_scalar_function_set_return_type(raw, LogicalType::from(function.returns).0);
            ffi::duckdb_scalar_function_set_special_handling(raw);
            let declaration = std::ptr::from_ref(function).cast_mut().cast();
            ffi::duckdb_scalar_function_set_extra_info(raw, declaration, None);
            ffi::duckdb_scalar_function_set_function(raw, Some(call));
            let state = ffi::duckdb_register_scalar_function(self.raw, raw);
            ffi::duckdb_destroy_scalar_function(&mut raw);
            state
        };
        succeeded(state, &format!("register {}", function.name))
    }
}

unsafe extern "C" fn call(
    info: ffi::duckdb_function_info,
    chunk: ffi::duckdb_data_chunk,
    result: ffi::duckdb_vector,
) {
    // SAFETY: the extra info is the declaration, the host has flattened the arguments, and the
    // result has the declared type and room for as many rows.
    unsafe {
        let work = || {
            let function =
                &*ffi::duckdb_scalar_function_get_extra_info(info).cast::<ScalarFunction>();
            let rows = ffi::duckdb_data_chunk_get_size(chunk) as usize;
            let arguments = Input::all_of(chunk);
            let mut output = Output::new(result, function.returns, rows);
            (function.run)(&arguments, &mut output)?;
            assert_eq!(output.finish(), rows, "{} left rows out", function.name);
            Ok(())
        };
        guard(work, |message| ffi::duckdb_scalar_function_set_error(info, message));
    }
}
