//! gpt-oss-20b's tensors, in the order of its GGUF: experts first, by alphabetical layer.

use serde_json::{Value, json};

pub const LAYERS: u16 = 24;
pub const EXPERTS: usize = 32;
pub const WIDTH: u64 = 2880;
pub const QUERY_WIDTH: u64 = 4096;
pub const KEY_WIDTH: u64 = 512;
const VOCABULARY: u64 = 201_088;
const ALIGNMENT: u64 = 32;

#[derive(Clone, Copy)]
enum Type {
    F32 = 0,
    F16 = 1,
    Mxfp4 = 39,
}

pub struct Tensor {
    pub name: String,
    shape: Vec<u64>,
    ggml_type: Type,
    pub layer: Option<u16>,
    pub offset: u64,
    pub size: u64,
}

pub struct Model {
    tensors: Vec<Tensor>,
}

impl Model {
    pub fn gpt_oss_20b() -> Self {
        let mut model = Self { tensors: Vec::new() };
        let mut layers: Vec<_> = (0..LAYERS).collect();
        layers.sort_by_key(u16::to_string);
        for &layer in &layers {
            for part in ["down", "gate", "up"] {
                let shape = [WIDTH, WIDTH, EXPERTS as u64];
                model.add(Some(layer), &format!("ffn_{part}_exps.weight"), &shape, Type::Mxfp4);
            }
        }
        for &layer in &layers {
            model.add_dense_part(layer);
        }
        model.add(None, "output.weight", &[WIDTH, VOCABULARY], Type::F16);
        model.add(None, "token_embd.weight", &[WIDTH, VOCABULARY], Type::F16);
        model.add(None, "output_norm.weight", &[WIDTH], Type::F32);
        let data_start = model.gguf_header().len() as u64;
        model.tensors.iter_mut().for_each(|tensor| tensor.offset += data_start);
        model
    }

    fn add_dense_part(&mut self, layer: u16) {
        let (layer, experts) = (Some(layer), EXPERTS as u64);
        for name in ["attn_norm.weight", "post_attention_norm.weight"] {
            self.add(layer, name, &[WIDTH], Type::F32);
        }
        for (part, from, to) in [
            ("q", WIDTH, QUERY_WIDTH),
            ("k", WIDTH, KEY_WIDTH),
            ("v", WIDTH, KEY_WIDTH),
            ("output", QUERY_WIDTH, WIDTH),
        ] {
            self.add(layer, &format!("attn_{part}.weight"), &[from, to], Type::F16);
            self.add(layer, &format!("attn_{part}.bias"), &[to], Type::F32);
        }
        self.add(layer, "attn_sinks.weight", &[64], Type::F32);
        self.add(layer, "ffn_gate_inp.weight", &[WIDTH, experts], Type::F32);
        self.add(layer, "ffn_gate_inp.bias", &[experts], Type::F32);
        for part in ["down", "gate", "up"] {
            self.add(layer, &format!("ffn_{part}_exps.bias"), &[WIDTH, experts], Type::F32);
        }
    }

    fn add(&mut self, layer: Option<u16>, name: &str, shape: &[u64], ggml_type: Type) {
        let values: u64 = shape.iter().product();
        let size = match ggml_type {
            Type::F32 => values * 4,
            Type::F16 => values * 2,
            Type::Mxfp4 => values / 32 * 17,
        };
        let end = self.tensors.last().map_or(0, |last| last.offset + last.size);
        let name = layer.map_or(name.to_owned(), |layer| format!("blk.{layer}.{name}"));
        let (shape, offset) = (shape.to_vec(), end.next_multiple_of(ALIGNMENT));
        self.tensors.push(Tensor { name, shape, ggml_type, layer, offset, size });
    }

    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    pub fn gguf_header(&self) -> Vec<u8> {
        const UINT32: u32 = 4;
        const STRING: u32 = 8;
        const NUMBERS: [(&str, u32); 11] = [
            ("block_count", 24),
            ("context_length", 131_072),
            ("embedding_length", 2880),
            ("feed_forward_length", 2880),
            ("attention.head_count", 64),
            ("attention.head_count_kv", 8),
            ("attention.key_length", 64),
            ("attention.value_length", 64),
            ("attention.sliding_window", 128),
            ("expert_count", 32),
            ("expert_used_count", 4),
        ];
        let text = |text: &str| [&(text.len() as u64).to_le_bytes(), text.as_bytes()].concat();
        let metadata =
            [("general.architecture", "gpt-oss"), ("general.name", "synthetic gpt-oss-20b")];
        let mut header = [&b"GGUF"[..], &3u32.to_le_bytes()].concat();
        header.extend(
            [self.tensors.len(), metadata.len() + NUMBERS.len()]
                .iter()
                .flat_map(|n| (*n as u64).to_le_bytes()),
        );
        for (key, value) in metadata {
            header.extend([text(key), STRING.to_le_bytes().to_vec(), text(value)].concat());
        }
        for (key, value) in NUMBERS {
            header.extend(text(&format!("gpt-oss.{key}")));
            header.extend([UINT32, value].iter().flat_map(|word| word.to_le_bytes()));
        }
        for tensor in &self.tensors {
            header.extend(text(&tensor.name));
            header.extend((tensor.shape.len() as u32).to_le_bytes());
            header.extend(tensor.shape.iter().flat_map(|len| len.to_le_bytes()));
            header.extend((tensor.ggml_type as u32).to_le_bytes());
            header.extend((tensor.offset - self.tensors[0].offset).to_le_bytes());
        }
        header.resize(header.len().next_multiple_of(ALIGNMENT as usize), 0);
        header
    }

    /// In the newer JSON form, with a row for each expert's slice.
    pub fn memory_map(&self) -> Value {
        let rows = self.tensors.iter().flat_map(|tensor| {
            let slices = tensor.shape.get(2).copied();
            let size = tensor.size / slices.unwrap_or(1);
            (0..slices.unwrap_or(1)).map(move |slice| {
                let (start, expert) = (tensor.offset + slice * size, slices.map(|_| slice));
                json!({
                    "name": expert.map_or(tensor.name.clone(), |e| format!("{}[{e}]", tensor.name)),
                    "offset_start": start,
                    "offset_end": start + size,
                    "size_bytes": size,
                    "shape": tensor.shape.iter().take(2).collect::<Vec<_>>(),
                    "layer_id": tensor.layer,
                    "expert_id": expert,
                })
            })
        });
        json!({ "model_name": "synthetic gpt-oss-20b", "tensors": rows.collect::<Vec<_>>() })
    }
}
