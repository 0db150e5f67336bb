//! The SQL types that our functions take and give.

use std::fmt;

use libduckdb_sys as ffi;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlType {
    /// For parameters only: the function inspects what it is given.
    Any,
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    UBigInt,
    Double,
    Varchar,
    Blob,
    List(&'static SqlType),
    /// A struct with these fields.
    BigInts(&'static [&'static str]),
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "{item}[]"),
            simple => f.write_str(&format!("{simple:?}").to_uppercase()),
        }
    }
}

/// An owned handle to a type of the host's.
pub(super) struct LogicalType(pub ffi::duckdb_logical_type);

impl From<SqlType> for LogicalType {
    fn from(sql_type: SqlType) -> Self {
        let id = match sql_type {
            SqlType::Any => ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY,
            SqlType::Boolean => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN,
            SqlType::TinyInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_TINYINT,
            SqlType::SmallInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_SMALLINT,
            SqlType::Integer => ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTEGER,
            SqlType::BigInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT,
            SqlType::UBigInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT,
            SqlType::Double => ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE,
            SqlType::Varchar => ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR,
            SqlType::Blob => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB,
            SqlType::BigInts(names) => {
                let (names, field): (Vec<_>, _) = (
                    names.iter().map(|name| super::c_string(name)).collect(),
                    Self::from(SqlType::BigInt),
                );
                let mut pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
                let (mut types, count) = (vec![field.0; names.len()], names.len() as u64);
                // SAFETY: both arrays have `count` items, which the host copies.
                return Self(unsafe {
                    ffi::duckdb_create_struct_type(types.as_mut_ptr(), pointers.as_mut_ptr(), count)
                });
            }
            SqlType::List(item) => {
                let item = Self::from(*item);
                // SAFETY: the host copies the item type.
                return Self(unsafe { ffi::duckdb_create_list_type(item.0) });
            }
        };
        // SAFETY: each of these ids names a type without parameters.
        Self(unsafe { ffi::duckdb_create_logical_type(id) })
    }
}

impl Drop for LogicalType {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its last use.
        unsafe { ffi::duckdb_destroy_logical_type(&mut self.0) }
    }
}
