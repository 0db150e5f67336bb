//! The ops of one forward pass, named and labelled as the tracer logs them.

use std::collections::HashMap;

use fastrand::Rng;
use tensor_trace_format::{self as format, Name, Record, op};
use zerocopy::FromZeros;

use crate::model::{EXPERTS, KEY_WIDTH, LAYERS, Model, QUERY_WIDTH, Tensor, WIDTH};
use crate::routing::{EXPERTS_PER_TOKEN, Router};

const MODEL_ADDRESS: u64 = 0x7000_0000_0000;
const BUFFER_ID: u64 = 0x5500_0000_1000;
const BYTES_PER_NS: u64 = 12;

#[derive(Clone, Copy)]
pub enum Pass {
    Warmup,
    Prompt { tokens: u32 },
    Decode { token_id: u32 },
}

pub struct Tracer<'a> {
    weights: HashMap<&'a str, &'a Tensor>,
    routers: Vec<Router>,
    rng: Rng,
    clock_ns: u64,
    pass: Pass,
    /// The tokens that the current ops run on.
    tokens: u64,
    records: Vec<Record>,
    /// The sizes of the activations so far, by name.
    sizes: HashMap<String, u64>,
}

impl<'a> Tracer<'a> {
    pub fn new(model: &'a Model, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            weights: model.tensors().iter().map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            routers: (0..LAYERS).map(|_| Router::new(&mut rng)).collect(),
            clock_ns: rng.u64(1_000_000_000_000..2_000_000_000_000),
            rng,
            pass: Pass::Warmup,
            tokens: 0,
            records: Vec::new(),
            sizes: HashMap::new(),
        }
    }

    pub fn run(&mut self, pass: Pass) -> &[Record] {
        self.pass = pass;
        self.tokens = match pass {
            Pass::Warmup => 2,
            Pass::Prompt { tokens } => tokens.into(),
            Pass::Decode { .. } => 1,
        };
        self.records.clear();
        self.clock_ns += self.rng.u64(200_000..900_000);
        let mut hidden = self.log("GET_ROWS", "inp_embd", WIDTH, &["token_embd.weight", "leaf_2"]);
        for layer in 0..LAYERS {
            hidden = self.attention(layer, &hidden);
            hidden = self.experts(layer, &hidden);
        }
        self.log("RMS_NORM", "norm", WIDTH, &[&hidden]);
        self.log("MUL", "result_norm", WIDTH, &["norm", "output_norm.weight"]);
        self.log("MUL_MAT", "result_output", WIDTH, &["output.weight", "result_norm"]);
        &self.records
    }

    fn attention(&mut self, layer: u16, input: &str) -> String {
        let normed = self.normalize(layer, input, "attn_norm", "attn_norm");
        for (name, part, width) in
            [("Qcur", "q", QUERY_WIDTH), ("Kcur", "k", KEY_WIDTH), ("Vcur", "v", KEY_WIDTH)]
        {
            let name = format!("{name}-{layer}");
            self.project(&format!("blk.{layer}.attn_{part}"), &normed, [&name, &name], width);
            if part != "v" {
                self.log("ROPE", &name, width, &[&format!("{name} (reshaped)"), "leaf_5"]);
            }
        }
        let [keys, values] = ["k", "v"].map(|part| {
            let cache = format!("cache_{part}_l{layer}");
            let rows = format!("{}cur-{layer} (view)", part.to_uppercase());
            self.log(
                "SET_ROWS",
                &format!("{cache} (view)"),
                KEY_WIDTH,
                &[&rows, "leaf_10", &cache],
            );
            format!("{cache} (view) (permuted)")
        });
        if layer < 2 {
            self.log("CPY", " (copy)", 256, &["leaf_14", " (copy)"]);
        }
        let query = format!("Qcur-{layer} (view) (permuted)");
        let sources = [&query, &keys, &values, " (copy)"];
        self.log("FLASH_ATTN_EXT", &format!("__fattn__-{layer}"), QUERY_WIDTH, &sources);
        let (node, mut output, mut input) =
            (self.node(), format!("attn_out-{layer}"), input.to_owned());
        self.project(
            &format!("blk.{layer}.attn_output"),
            &format!("kqv_out-{layer}"),
            [&node, &output],
            WIDTH,
        );
        if layer == LAYERS - 1 {
            // The rest runs on the final token alone.
            self.tokens = 1;
            output = self.log("GET_ROWS", &self.node(), WIDTH, &[&output, "leaf_505"]);
            input = self.log("GET_ROWS", &self.node(), WIDTH, &[&input, "leaf_505"]);
        }
        self.log("ADD", &format!("ffn_inp-{layer}"), WIDTH, &[&output, &input])
    }

    fn experts(&mut self, layer: u16, input: &str) -> String {
        let name = |stem: &str| format!("ffn_moe_{stem}-{layer}");
        let normed = self.normalize(layer, input, "post_attention_norm", "attn_post_norm");
        let (probs, top) = (name("probs"), name("topk"));
        self.project(
            &format!("blk.{layer}.ffn_gate_inp"),
            &normed,
            [&name("logits"), &probs],
            EXPERTS as u64,
        );
        self.log("ARGSORT", &name("argsort"), EXPERTS as u64, &[&probs]);

        let router = &mut self.routers[usize::from(layer)];
        let ids = match self.pass {
            Pass::Warmup => router.by_popularity.clone(),
            _ => router.choose(&mut self.rng),
        };
        // The ids are a view with the stride of all experts; only its first row is logged.
        self.sizes.insert(top.clone(), 4 * ((self.tokens - 1) * EXPERTS as u64 + ids.len() as u64));
        let used = ids.len() as u64;
        self.log("GET_ROWS", &name("weights"), used, &[&format!("{probs} (reshaped)"), &top]);
        self.log("SOFT_MAX", &self.node(), used, &[&format!("{} (reshaped)", name("weights"))]);
        let mut activation = format!("{normed} (reshaped)");
        for part in ["gate", "up", "down"] {
            if part == "down" {
                let halves: [&str; 2] = [&name("gate_biased"), &name("up_biased")];
                activation = self.log("GLU", &name("weighted"), used * WIDTH, &halves);
            }
            let [weight, bias] =
                ["weight", "bias"].map(|kind| format!("blk.{layer}.ffn_{part}_exps.{kind}"));
            let product =
                self.log("MUL_MAT_ID", &name(part), used * WIDTH, &[&weight, &activation, &top]);
            self.log_ids(&ids);
            self.log(
                "ADD_ID",
                &name(&format!("{part}_biased")),
                used * WIDTH,
                &[&product, &bias, &top],
            );
            self.log_ids(&ids);
        }
        let scaled = self.log(
            "MUL",
            &self.node(),
            used * WIDTH,
            &[&name("down_biased"), &name("weights_softmax")],
        );
        let mut sum = " (view)".to_owned();
        for term in 1..EXPERTS_PER_TOKEN {
            let result = if term + 1 == EXPERTS_PER_TOKEN { name("out") } else { self.node() };
            sum = self.log("ADD", &result, WIDTH, &[&sum, &format!("{scaled} (view)")]);
        }
        self.log("ADD", &format!("l_out-{layer}"), WIDTH, &[&sum, input])
    }

    fn normalize(&mut self, layer: u16, input: &str, weight: &str, result: &str) -> String {
        let normed = self.log("RMS_NORM", &format!("norm-{layer}"), WIDTH, &[input]);
        let weight = format!("blk.{layer}.{weight}.weight");
        self.log("MUL", &format!("{result}-{layer}"), WIDTH, &[&normed, &weight])
    }

    fn project(&mut self, stem: &str, input: &str, [product, result]: [&str; 2], width: u64) {
        self.log("MUL_MAT", product, width, &[&format!("{stem}.weight"), input]);
        self.log("ADD", result, width, &[product, &format!("{stem}.bias")]);
    }

    fn node(&self) -> String {
        format!("node_{}", self.records.len() * 3 / 2)
    }

    /// Logs an op whose result has `width` floats a token, and gives the result's name.
    fn log(&mut self, operation: &str, result: &str, width: u64, sources: &[&str]) -> String {
        let mut record = Record::new_zeroed();
        let header = &mut record.header;
        header.timestamp_ns = self.clock_ns.into();
        header.layer_id = format::NO_LAYER.into();
        header.thread_id = 40_123.into();
        header.op = op::code(operation).expect("the graph uses known ops");
        header.num_sources = sources.len() as u8;
        (header.phase, header.token_id) = match self.pass {
            Pass::Warmup => (format::PHASE_PROMPT, 0.into()),
            Pass::Prompt { .. } => (format::PHASE_GENERATE, 0.into()),
            Pass::Decode { token_id } => (format::PHASE_GENERATE, token_id.into()),
        };
        record.dst_name = Name::new(result);
        let mut bytes_read = 0;
        for (slot, name) in record.sources.iter_mut().zip(sources) {
            slot.name = Name::new(name);
            let data = &mut slot.data;
            data.registry_index = format::NO_REGISTRY_INDEX.into();
            data.layer_id = format::NO_LAYER.into();
            if let Some(weight) = self.weights.get(name) {
                (data.offset, data.size) = (weight.offset.into(), (weight.size as u32).into());
                data.ptr = (MODEL_ADDRESS + weight.offset).into();
                data.layer_id = weight.layer.unwrap_or(format::NO_LAYER).into();
                header.layer_id = data.layer_id;
                bytes_read += match operation {
                    "GET_ROWS" => 0,
                    "MUL_MAT_ID" => weight.size / (EXPERTS / EXPERTS_PER_TOKEN) as u64,
                    _ => weight.size,
                };
            } else {
                let base = name.split(" (").next().unwrap_or(name);
                let size = self.sizes.get(base).copied().unwrap_or(4 * self.tokens);
                (data.memory, data.offset) = (format::MEMORY_BUFFER, BUFFER_ID.into());
                (data.ptr, data.size) = ((BUFFER_ID + 64 * size).into(), (size as u32).into());
            }
        }
        let typical_ns = (2_000 + bytes_read / BYTES_PER_NS) * (3 + self.tokens) / 4;
        self.clock_ns += self.rng.u64(typical_ns..typical_ns * 5 / 4);
        self.sizes.insert(result.to_owned(), 4 * width * self.tokens);
        self.records.push(record);
        result.to_owned()
    }

    fn log_ids(&mut self, ids: &[i32]) {
        let record = self.records.last_mut().expect("an op was just logged");
        record.num_experts = ids.len().min(format::MAX_LOGGED_EXPERTS) as u8;
        record.expert_ids.iter_mut().zip(ids).for_each(|(slot, id)| *slot = (*id).into());
    }
}
