//! Checks the parameters that the cache macros share.

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::functions::arguments::{as_sql, texts};
use crate::host::Value;
use crate::simulation::experiment::Experiment;
use crate::simulation::policy::Policy;
use crate::simulation::prefetch::Predictor;
use crate::simulation::workload::Unit;

/// What the user gave is a `Value`, so that a wrong one gets our message.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    policies: Value,
    /// Policies beside the user's.
    more_policies: Vec<String>,
    unit: Value,
    scope: Value,
    hold: Value,
    after_prompt: Value,
    folds: Value,
    prefetch: Value,
    starts_warm: bool,
    overlap_bytes: Option<f64>,
    threads: usize,
    pub has_map: bool,
    pub has_train: bool,
    pub has_predictions: bool,
}

/// The value that a name stands for. NULL stands for the first.
fn one_of<T: Copy>(parameter: &str, given: &Value, choices: [(Value, T); 2]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name == given || given.is_null());
    let [first, second] = choices.each_ref().map(|(name, _)| as_sql(name));
    found.map(|(_, value)| *value).ok_or_else(|| {
        Error::new(format!("{parameter} must be {first} or {second}, not {}", as_sql(given)))
    })
}

fn is_on(parameter: &str, given: &Value) -> Result<bool> {
    one_of(parameter, given, [(false.into(), false), (true.into(), true)])
}

impl Settings {
    /// Each once, with its name.
    fn policies(&self) -> Result<(Vec<String>, Vec<Policy>)> {
        let problem = || {
            Error::new(format!(
                "policies must list at least one name, unlike {}",
                as_sql(&self.policies)
            ))
        };
        let mut names = match self.policies {
            Value::Null => Policy::usual_names().map(str::to_owned).collect(),
            _ => texts(&self.policies).ok_or_else(problem)?,
        };
        names.extend_from_slice(&self.more_policies);
        names.sort();
        names.dedup();
        let learns = self.has_train || !self.folds.is_null() || self.after_prompt == true;
        let policy = |name: &String| match name.parse()? {
            Policy::Static if !learns => Err(Error::new(
                "the policy static keeps what was hottest before; pass train, a run to learn that from",
            )),
            Policy::PageCache { .. } if !self.has_map => Err(Error::new(
                "the policy page_cache needs a map; use tt.ram_budget(trace, map, budgets)",
            )),
            policy => Ok(policy),
        };
        let policies = names.iter().map(policy).collect::<Result<_>>()?;
        Ok((names, policies))
    }

    fn predictor(&self) -> Result<Option<Predictor>> {
        let choices = [("previous_token".into(), false), ("previous_layer".into(), true)];
        match one_of("prefetch", &self.prefetch, choices)? {
            _ if self.prefetch.is_null() => Ok(None),
            false => Ok(Some(Predictor::PreviousToken)),
            true if self.has_train || !self.folds.is_null() => Ok(Some(Predictor::PreviousLayer)),
            true => Err(Error::new(
                "prefetch := 'previous_layer' learns from other tokens; pass train or folds",
            )),
        }
    }

    pub fn check_runs(&self, runs: usize) -> Result<()> {
        let fits = |folds| folds >= 2 && (runs == 0 || folds <= runs as u64);
        if !self.folds.is_null() && !self.folds.as_u64().is_some_and(fits) {
            return Err(Error::new(format!(
                "folds must be from 2 to the number of runs, not {}",
                as_sql(&self.folds)
            )));
        }
        if self.has_predictions && (runs > 1 || !self.prefetch.is_null()) {
            return Err(Error::new(
                "predictions are the guesses for one run; name just one, and leave prefetch out",
            ));
        }
        Ok(())
    }

    /// One that has yet to be given its data, with the names of its policies.
    pub fn experiment(&self) -> Result<(Vec<String>, Experiment)> {
        let (names, policies) = self.policies()?;
        let predictor = self.predictor()?;
        self.check_runs(0)?;
        let experiment = Experiment {
            unit: one_of(
                "unit",
                &self.unit,
                [("slice".into(), Unit::Slice), ("expert".into(), Unit::Expert)],
            )?,
            is_by_layer: one_of(
                "scope",
                &self.scope,
                [("global".into(), false), ("layer".into(), true)],
            )?,
            holds: is_on("hold", &self.hold)?,
            after_prompt: is_on("after_prompt", &self.after_prompt)?,
            starts_warm: self.starts_warm,
            folds: self.folds.as_u64().map(|folds| folds as usize),
            overlap_bytes: self.overlap_bytes.unwrap_or(0.0),
            threads: self.threads,
            policies,
            predictor,
            sizes: None,
            map: None,
            train: None,
        };
        Ok((names, experiment))
    }
}
