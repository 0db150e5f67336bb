//! memory-map.json.

use serde::Deserialize;

use super::{MAX_NAME_BYTES, MAX_ROWS, MapRow};
use crate::files::Head;
use crate::files::json::{self, AtMost, Whole};

#[derive(Deserialize)]
struct Document {
    tensors: AtMost<Tensor, MAX_ROWS>,
}

#[derive(Deserialize)]
struct Tensor {
    name: String,
    offset_start: Whole<u64>,
    offset_end: Option<Whole<u64>>,
    size_bytes: Whole<u64>,
    #[serde(default)]
    shape: AtMost<Whole<u32>, 4>,
    layer_id: Option<Whole<i16>>,
    expert_id: Option<Whole<i16>>,
    category: Option<String>,
    component: Option<String>,
}

pub fn is_json_map(head: &Head) -> bool {
    head.has_any_key(&["tensors"])
}

pub fn parse(text: &str) -> Result<Vec<MapRow>, String> {
    let tensors = json::parse::<Document>(text, "")?.tensors.0.into_iter().enumerate();
    tensors.map(|(at, tensor)| tensor.row().map_err(|e| format!("at tensors[{at}]: {e}"))).collect()
}

impl Tensor {
    fn row(self) -> Result<MapRow, String> {
        let (Whole(start), Whole(size)) = (self.offset_start, self.size_bytes);
        let shape = self.shape.0.iter().map(|len| len.0.into()).collect();
        let row = MapRow::new(&self.name, start, Some(size), shape)?;
        if let Some(Whole(end)) = self.offset_end.filter(|end| end.0 != start + size) {
            return Err(format!(
                "offset_end {end} isn't offset_start {start} plus size_bytes {size}; \
                 read the model's GGUF"
            ));
        }
        if [&self.category, &self.component]
            .into_iter()
            .flatten()
            .any(|label| label.len() > MAX_NAME_BYTES)
        {
            return Err(format!("a label is over the limit of {MAX_NAME_BYTES} bytes"));
        }
        let id = |given: Option<Whole<i16>>| given.map(|id| id.0).filter(|id| *id >= 0);
        Ok(MapRow {
            layer_id: id(self.layer_id).or(row.layer_id),
            expert_id: row.expert_id.or(id(self.expert_id)),
            category: self.category.unwrap_or(row.category),
            component: self.component.unwrap_or(row.component),
            ..row
        })
    }
}
