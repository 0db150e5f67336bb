//! Lists of structs whose fields are all BIGINT.

use libduckdb_sys as ffi;

use super::{Output, SqlType};

/// A list for each row, held by field as the host holds them.
pub struct Structs<const FIELDS: usize> {
    lists: Vec<ffi::duckdb_list_entry>,
    fields: [Vec<i64>; FIELDS],
}

impl<const FIELDS: usize> Default for Structs<FIELDS> {
    fn default() -> Self {
        Self { lists: Vec::new(), fields: [const { Vec::new() }; FIELDS] }
    }
}

impl<const FIELDS: usize> Structs<FIELDS> {
    #[inline]
    pub fn push(&mut self, list: impl Iterator<Item = [i64; FIELDS]>) {
        let offset = self.fields[0].len() as u64;
        for item in list {
            self.fields.iter_mut().zip(item).for_each(|(field, value)| field.push(value));
        }
        self.lists
            .push(ffi::duckdb_list_entry { offset, length: self.fields[0].len() as u64 - offset });
    }
}

impl Output<'_> {
    /// Fills the whole vector.
    pub fn fill_structs<const FIELDS: usize>(&mut self, structs: &Structs<FIELDS>) {
        assert!(
            matches!(self.sql_type, SqlType::List(SqlType::BigInts(names)) if names.len() == FIELDS)
        );
        assert!(structs.lists.len() <= self.capacity(), "a vector was overfilled");
        let items = structs.fields[0].len();
        // SAFETY: the type and the rows were just checked, and the items get room before the copy.
        unsafe {
            let lists = ffi::duckdb_vector_get_data(self.raw).cast::<ffi::duckdb_list_entry>();
            lists.copy_from_nonoverlapping(structs.lists.as_ptr(), structs.lists.len());
            let reserved = ffi::duckdb_list_vector_reserve(self.raw, items as u64);
            assert_eq!(reserved, ffi::DuckDBSuccess, "no room for a list's items");
            let child = ffi::duckdb_list_vector_get_child(self.raw);
            for (index, field) in (0..).zip(&structs.fields).filter(|_| items > 0) {
                let data =
                    ffi::duckdb_vector_get_data(ffi::duckdb_struct_vector_get_child(child, index));
                data.cast::<i64>().copy_from_nonoverlapping(field.as_ptr(), items);
            }
            ffi::duckdb_list_vector_set_size(self.raw, items as u64);
        }
        self.len = structs.lists.len();
    }
}
