//! The scalar functions that users call, on the `duckdb` crate's `VScalar`.

use std::marker::PhantomData;

use duckdb::core::{DataChunkHandle, FlatVector, Inserter, LogicalTypeHandle, LogicalTypeId};
use duckdb::vscalar::{ScalarFunctionSignature, VScalar};
use duckdb::vtab::arrow::WritableVector;

use super::{Input, SqlType};
use crate::error::Result;

/// A function that takes a row at a time.
pub trait RowFunction: 'static {
    const NAME: &'static str;
    const PARAMETERS: &'static [(&'static str, SqlType)];
    type Value<'a>: Plain;

    /// `None` is NULL.
    fn of_row<'a>(arguments: &[Input<'a>], row: usize) -> Result<Option<Self::Value<'a>>>;
}

/// What such a function can give.
pub trait Plain {
    const TYPE: SqlType;

    /// # Safety
    /// `vector` must be of `TYPE`, with room for `row`.
    unsafe fn write(self, vector: &mut FlatVector, row: usize);
}

impl Plain for &str {
    const TYPE: SqlType = SqlType::Varchar;

    unsafe fn write(self, vector: &mut FlatVector, row: usize) {
        vector.insert(row, self);
    }
}

macro_rules! written_as_is {
    ($($rust:ty => $sql:ident),*) => {$(
        impl Plain for $rust {
            const TYPE: SqlType = SqlType::$sql;

            unsafe fn write(self, vector: &mut FlatVector, row: usize) {
                // SAFETY: as the caller promises.
                unsafe { vector.as_mut_ptr::<Self>().add(row).write(self) }
            }
        }
    )*};
}

written_as_is!(i16 => SmallInt, i64 => BigInt);

pub fn register_row_function<F: RowFunction>(connection: &duckdb::Connection) -> Result<()> {
    Ok(connection.register_scalar_function::<Vectorized<F>>(F::NAME)?)
}

struct Vectorized<F>(PhantomData<F>);

impl<F: RowFunction> VScalar for Vectorized<F> {
    type State = ();

    fn signatures() -> Vec<ScalarFunctionSignature> {
        let parameters = F::PARAMETERS.iter().map(|(_, sql_type)| handle(*sql_type)).collect();
        vec![ScalarFunctionSignature::exact(parameters, handle(<F::Value<'_>>::TYPE))]
    }

    fn invoke(
        (): &(),
        chunk: &mut DataChunkHandle,
        output: &mut dyn WritableVector,
    ) -> Result<(), Box<dyn std::error::Error>> {
        // SAFETY: the host has flattened the arguments, which outlive this call.
        let arguments = unsafe { Input::all_of(chunk.get_ptr()) };
        let mut vector = output.flat_vector();
        for row in 0..chunk.len() {
            match F::of_row(&arguments, row)? {
                // SAFETY: the result has the declared type, and a row for each of the arguments'.
                Some(value) => unsafe { value.write(&mut vector, row) },
                None => vector.set_null(row),
            }
        }
        Ok(())
    }
}

fn handle(sql_type: SqlType) -> LogicalTypeHandle {
    match sql_type {
        SqlType::List(item) => LogicalTypeHandle::list(&handle(*item)),
        simple => LogicalTypeId::from(simple.id()).into(),
    }
}
