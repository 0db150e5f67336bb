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
    Timestamp,
    Varchar,
    Blob,
    List(&'static SqlType),
    Struct(&'static [(&'static str, SqlType)]),
}

impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(item) => write!(f, "{item}[]"),
            simple => f.write_str(&format!("{simple:?}").to_uppercase()),
        }
    }
}

impl SqlType {
    pub(super) fn id(self) -> ffi::duckdb_type {
        match self {
            Self::Any => ffi::DUCKDB_TYPE_DUCKDB_TYPE_ANY,
            Self::Boolean => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BOOLEAN,
            Self::TinyInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_TINYINT,
            Self::SmallInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_SMALLINT,
            Self::Integer => ffi::DUCKDB_TYPE_DUCKDB_TYPE_INTEGER,
            Self::BigInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BIGINT,
            Self::UBigInt => ffi::DUCKDB_TYPE_DUCKDB_TYPE_UBIGINT,
            Self::Double => ffi::DUCKDB_TYPE_DUCKDB_TYPE_DOUBLE,
            Self::Timestamp => ffi::DUCKDB_TYPE_DUCKDB_TYPE_TIMESTAMP,
            Self::Varchar => ffi::DUCKDB_TYPE_DUCKDB_TYPE_VARCHAR,
            Self::Blob => ffi::DUCKDB_TYPE_DUCKDB_TYPE_BLOB,
            Self::List(_) => ffi::DUCKDB_TYPE_DUCKDB_TYPE_LIST,
            Self::Struct(_) => ffi::DUCKDB_TYPE_DUCKDB_TYPE_STRUCT,
        }
    }
}

/// An owned handle to a type of the host's.
pub(super) struct LogicalType(pub ffi::duckdb_logical_type);

impl From<SqlType> for LogicalType {
    fn from(sql_type: SqlType) -> Self {
        match sql_type {
            SqlType::Struct(fields) => {
                let owned =
                    |(name, field): &(&str, SqlType)| (super::c_string(name), Self::from(*field));
                let fields: Vec<_> = fields.iter().map(owned).collect();
                let (mut names, mut types): (Vec<_>, Vec<_>) =
                    fields.iter().map(|(name, field)| (name.as_ptr(), field.0)).unzip();
                let count = fields.len() as u64;
                // SAFETY: both arrays have `count` items, which the host copies.
                Self(unsafe {
                    ffi::duckdb_create_struct_type(types.as_mut_ptr(), names.as_mut_ptr(), count)
                })
            }
            SqlType::List(item) => {
                // SAFETY: the host copies the item type.
                Self(unsafe { ffi::duckdb_create_list_type(Self::from(*item).0) })
            }
            // SAFETY: the other types have no parameters.
            simple => Self(unsafe { ffi::duckdb_create_logical_type(simple.id()) }),
        }
    }
}

impl Drop for LogicalType {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and this is its last use.
        unsafe { ffi::duckdb_destroy_logical_type(&mut self.0) }
    }
}
