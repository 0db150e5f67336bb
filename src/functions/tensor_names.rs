//! The scalar functions on tensor names.

use super::scalar::PublicScalar;
use crate::host::{ScalarFunction, SqlType};
use crate::names;

macro_rules! of_name {
    ($name:literal -> $returns:ident, $function:expr) => {
        ScalarFunction {
            name: $name,
            parameters: &[("name", SqlType::Varchar)],
            returns: SqlType::$returns,
            run: |arguments, output| {
                let names = &arguments[0];
                output.extend(names.rows().map(|row| names.text(row).map($function)));
                Ok(())
            },
        }
    };
}

pub const ALL: &[PublicScalar] = &[
    PublicScalar {
        function: of_name!("normalize_tensor_name" -> Varchar, names::normalize),
        description: "The name without surrounding spaces or ggml's suffixes, such as `(view)`, \
                      even if the last is cut short. It keeps `[e]`.",
        example: "SELECT normalize_tensor_name('Qcur-0 (view) (permuted)')",
    },
    PublicScalar {
        function: of_name!("tensor_layer" -> SmallInt, names::layer),
        description: "The layer in a name like `blk.5.attn_q.weight`, `Qcur-5 (view)` or \
                      `cache_k_l5`; NULL for others, such as `node_5`.",
        example: "SELECT tensor_layer('blk.5.attn_q.weight')",
    },
    PublicScalar {
        function: of_name!("tensor_expert" -> SmallInt, names::expert),
        description: "The expert in a slice's name, or NULL.",
        example: "SELECT tensor_expert('blk.0.ffn_up_exps.weight[7]')",
    },
    PublicScalar {
        function: of_name!("tensor_category" -> Varchar, names::category),
        description: "The first that fits of `norm`, `embedding`, `attention`, `ffn`, `output` \
                      and `other`.",
        example: "SELECT tensor_category('blk.0.attn_norm.weight')",
    },
    PublicScalar {
        function: of_name!("tensor_component" -> Varchar, names::component),
        description: "The first that fits of `norm`, `router`, `query`, `key`, `value`, `output`, \
                      `gate`, `up`, `down` and `other`.",
        example: "SELECT tensor_component('blk.0.ffn_gate_inp.weight')",
    },
];
