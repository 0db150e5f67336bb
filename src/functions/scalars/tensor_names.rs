//! The scalar functions on tensor names.

use super::Documented;
use crate::error::Result;
use crate::formats::names;
use crate::host::{Input, RowFunction, SqlType};

macro_rules! of_name {
    ($type:ident, $name:literal -> $value:ty, $function:path, $description:literal, $example:literal) => {
        pub struct $type;

        impl RowFunction for $type {
            const NAME: &'static str = $name;
            const PARAMETERS: &'static [(&'static str, SqlType)] = &[("name", SqlType::Varchar)];
            type Value<'a> = $value;

            fn of_row<'a>(arguments: &[Input<'a>], row: usize) -> Result<Option<$value>> {
                Ok(arguments[0].text(row).and_then(|name| $function(name).into()))
            }
        }

        impl Documented for $type {
            const DESCRIPTION: &'static str = $description;
            const EXAMPLE: &'static str = $example;
        }
    };
}

of_name! {
    Normalize, "normalize_tensor_name" -> &'a str, names::normalize,
    "The name without surrounding spaces or ggml's suffixes, such as `(view)`, \
     even if the last is cut short. It keeps `[e]`.",
    "SELECT normalize_tensor_name('Qcur-0 (view) (permuted)')"
}

of_name! {
    Layer, "tensor_layer" -> i16, names::layer,
    "The layer in a name like `blk.5.attn_q.weight`, `Qcur-5 (view)` or \
     `cache_k_l5`; NULL for others, such as `node_5`.",
    "SELECT tensor_layer('blk.5.attn_q.weight')"
}

of_name! {
    Expert, "tensor_expert" -> i16, names::expert,
    "The expert in a slice's name, or NULL.",
    "SELECT tensor_expert('blk.0.ffn_up_exps.weight[7]')"
}

of_name! {
    Category, "tensor_category" -> &'a str, names::category,
    "The first that fits of `norm`, `embedding`, `attention`, `ffn`, `output` \
     and `other`.",
    "SELECT tensor_category('blk.0.attn_norm.weight')"
}

of_name! {
    Component, "tensor_component" -> &'a str, names::component,
    "The first that fits of `norm`, `router`, `query_key_value`, `key_value`, `query`, `key`, `value`, \
     `output`, `gate`, `up`, `down` and `other`.",
    "SELECT tensor_component('blk.0.ffn_gate_inp.weight')"
}
