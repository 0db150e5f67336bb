//! Routing from a recording. It is never held whole: it is read for its census, and then in parts.

mod findings;
mod means;
mod reading;
mod survey;
mod tallies;
mod version_1;

use std::sync::Arc;

use self::reading::Reading;
use self::survey::{Found, Survey};
use super::counted::Census;
use super::{Parts, Run, Selection};
use crate::error::Result;
use crate::formats::recording::Source;

pub async fn run(source: Source, selection: &Selection) -> Result<Run> {
    let (survey, Found { labels, findings, tallies }) = Survey::of(&source, selection).await?;
    let (survey, census) = (Arc::new(survey), Arc::new(Census::of(&labels, selection)));
    Ok(Run {
        name: source.name.as_str().into(),
        census: census.clone(),
        has_losses: findings.has_losses(),
        findings: findings.into_list(),
        tallies,
        read: Box::new(move |with_weights| -> Result<Parts> {
            Ok(Box::new(Reading::of(&source, survey.clone(), census.clone(), with_weights)))
        }),
    })
}
