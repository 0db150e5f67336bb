//! The scalar functions that users call.

mod cache_hits;
mod tensor_names;

use super::help::Help;
use crate::error::Result;
use crate::host::{self, Plain, RowFunction};

pub const ALL: &[PublicScalar] = &[
    scalar::<tensor_names::Normalize>(),
    scalar::<tensor_names::Layer>(),
    scalar::<tensor_names::Expert>(),
    scalar::<tensor_names::Category>(),
    scalar::<tensor_names::Component>(),
    scalar::<cache_hits::CacheHits>(),
];

trait Documented: RowFunction {
    const DESCRIPTION: &'static str;
    const EXAMPLE: &'static str;
}

pub struct PublicScalar {
    pub register: fn(&duckdb::Connection) -> Result<()>,
    pub help: fn() -> Help,
}

const fn scalar<F: Documented>() -> PublicScalar {
    PublicScalar { register: host::register_row_function::<F>, help: help::<F> }
}

fn help<F: Documented>() -> Help {
    let parameters = F::PARAMETERS.iter().map(|(name, sql_type)| format!("{name} {sql_type}"));
    let parameters = parameters.collect::<Vec<_>>().join(", ");
    Help {
        topic: "Scalar functions".to_owned(),
        name: F::NAME.to_owned(),
        signature: format!("{}({parameters}) -> {}", F::NAME, <F::Value<'_>>::TYPE),
        description: F::DESCRIPTION.to_owned(),
        example: F::EXAMPLE.to_owned(),
        columns: Vec::new(),
    }
}
