//! Lists of structs, as the result of a scalar function.

use libduckdb_sys as ffi;

use super::{Output, SqlType};

impl Output<'_> {
    /// Fills the whole vector with lists of these lengths. `fill` is given an output for each
    /// field, and adds the items of all the lists to each.
    pub fn fill_lists(&mut self, lengths: &[usize], fill: impl FnOnce(&mut [Output])) {
        let SqlType::List(SqlType::Struct(fields)) = self.sql_type else {
            panic!("a column was filled with another type");
        };
        assert!(lengths.len() <= self.capacity(), "a vector was overfilled");
        let items: usize = lengths.iter().sum();
        // SAFETY: the type and the rows were just checked, and the fields get room before their
        // outputs are made.
        unsafe {
            let lists = ffi::duckdb_vector_get_data(self.raw).cast::<ffi::duckdb_list_entry>();
            let mut offset = 0;
            for (row, length) in lengths.iter().map(|length| *length as u64).enumerate() {
                lists.add(row).write(ffi::duckdb_list_entry { offset, length });
                offset += length;
            }
            let reserved = ffi::duckdb_list_vector_reserve(self.raw, items as u64);
            assert_eq!(reserved, ffi::DuckDBSuccess, "no room for a list's items");
            let structs = ffi::duckdb_list_vector_get_child(self.raw);
            let output = |(index, (_, sql_type)): (u64, &(&str, SqlType))| {
                Output::new(ffi::duckdb_struct_vector_get_child(structs, index), *sql_type, items)
            };
            let mut outputs: Vec<_> = (0..).zip(*fields).map(output).collect();
            fill(&mut outputs);
            assert!(
                outputs.into_iter().all(|field| field.finish() == items),
                "items were left out"
            );
            ffi::duckdb_list_vector_set_size(self.raw, items as u64);
        }
        self.len = lengths.len();
    }
}
