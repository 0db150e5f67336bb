//! Where each weight lies in the model's files. Its address can't tell, once it is repacked.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use llama_cpp_sys_2 as sys;

use super::{bytes, c_path, log};

/// By name; each is within its own shard.
pub struct Offsets(pub(super) HashMap<Vec<u8>, u64>);

impl Offsets {
    pub fn read(model: &Path) -> Result<Self> {
        let mut offsets = Self(HashMap::new());
        for shard in shards(model) {
            offsets.add(&shard).with_context(|| format!("can't read {}", shard.display()))?;
        }
        Ok(offsets)
    }

    pub fn of(&self, name: &[u8]) -> Option<u64> {
        self.0.get(name).copied()
    }

    fn add(&mut self, shard: &Path) -> Result<()> {
        let header_only = sys::gguf_init_params { no_alloc: true, ctx: std::ptr::null_mut() };
        // SAFETY: the header is checked before use, and names are copied before it is freed.
        unsafe {
            let header = sys::gguf_init_from_file(c_path(shard)?.as_ptr(), header_only);
            if header.is_null() {
                return Err(log::failure());
            }
            for id in 0..sys::gguf_get_n_tensors(header) {
                let offset =
                    sys::gguf_get_data_offset(header) + sys::gguf_get_tensor_offset(header, id);
                self.0.insert(bytes(sys::gguf_get_tensor_name(header, id)).to_vec(), offset as u64);
            }
            sys::gguf_free(header);
        }
        Ok(())
    }
}

/// All the files of the model whose first is `model`.
pub fn shards(model: &Path) -> Vec<PathBuf> {
    let split = || {
        let (stem, count) = model.to_str()?.strip_suffix(".gguf")?.rsplit_once("-00001-of-")?;
        let shard = |number| PathBuf::from(format!("{stem}-{number:05}-of-{count}.gguf"));
        Some((1..=count.parse::<u16>().ok()?).map(shard).collect())
    };
    split().unwrap_or_else(|| vec![model.to_owned()])
}
