//! What the scalar functions share.

use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::help::Help;
use crate::host::{Cell, Input, Output, ScalarFunction, Value};

/// A scalar function that users call.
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

/// For functions that see few rows, where convenience beats speed.
pub fn each_row<const N: usize, T: Cell>(
    arguments: &[Input],
    output: &mut Output,
    compute: impl Fn(&[Value; N]) -> Result<T>,
) -> Result<()> {
    for row in arguments[0].rows() {
        let mut values = [const { Value::Null }; N];
        for (value, argument) in values.iter_mut().zip(arguments) {
            *value = argument.value(row)?;
        }
        output.push(compute(&values)?);
    }
    Ok(())
}

/// Reads what a macro has gathered in lists and structs.
pub fn from_sql<T: DeserializeOwned>(value: impl std::borrow::Borrow<Value>) -> Result<T> {
    serde_path_to_error::deserialize(value.borrow())
        .map_err(|error| Error::new(format!("unexpected value in a macro's input: {error}")))
}
