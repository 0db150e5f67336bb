//! A scalar function that users call, with its documentation.

use crate::help::Help;
use crate::host::ScalarFunction;

pub struct PublicScalar {
    pub function: ScalarFunction,
    pub description: &'static str,
    pub example: &'static str,
}

impl PublicScalar {
    pub fn help(&self) -> Help {
        let ScalarFunction { name, parameters, returns, .. } = self.function;
        let parameters = parameters.iter().map(|(name, sql_type)| format!("{name} {sql_type}"));
        Help {
            topic: "Scalar functions".to_owned(),
            name: name.to_owned(),
            signature: format!(
                "{name}({}) -> {returns}",
                parameters.collect::<Vec<_>>().join(", ")
            ),
            description: self.description.to_owned(),
            example: self.example.to_owned(),
            columns: Vec::new(),
        }
    }
}
