//! An open run, with whatever has been learnt about it so far.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::{Error, Result};
use crate::files::Files;
use crate::formats::trace::passes::{Index, Survey};
use crate::formats::trace::records::{Block, Format, RunFiles, Snapshot, Streamed};

pub struct Run {
    pub found: RunFiles,
    pub ignore_errors: bool,
    pub source: Source,
    index: OnceLock<Index>,
}

pub enum Source {
    Mapped(Mapped),
    /// The surveys take a reading of their own, since pass kinds depend on the whole run.
    Streamed(OnceLock<Result<Vec<Survey>>>),
}

pub struct Mapped {
    pub snapshot: Snapshot,
    surveys: Vec<OnceLock<Result<Survey>>>,
    next_to_survey: AtomicUsize,
}

impl Run {
    pub fn open(files: &Files, found: RunFiles, ignore_errors: bool) -> Result<Self> {
        let source = match (&found.files[..], found.files[0].format) {
            ([file], Format::Binary(layout)) if file.is_mappable() => {
                let opened = files.open_local(&file.path)?;
                let snapshot = Snapshot::take(&file.path, &opened, layout, ignore_errors)?;
                let surveys = (0..snapshot.blocks()).map(|_| OnceLock::new()).collect();
                Source::Mapped(Mapped { snapshot, surveys, next_to_survey: AtomicUsize::new(0) })
            }
            _ => Source::Streamed(OnceLock::new()),
        };
        Ok(Self { found, ignore_errors, source, index: OnceLock::new() })
    }

    pub fn is_current(&self) -> bool {
        match &self.source {
            Source::Mapped(mapped) => mapped.snapshot.is_current(),
            Source::Streamed(_) => true,
        }
    }

    pub fn estimated_records(&self) -> u64 {
        match &self.source {
            Source::Mapped(mapped) => mapped.snapshot.estimated_records(),
            Source::Streamed(_) => {
                self.found.files.iter().map(|file| file.estimated_records()).sum()
            }
        }
    }

    /// The most memory that its surveys and index take, as far as is known.
    pub fn kept_bytes(&self) -> u64 {
        const PER_RECORD: u64 = 4;
        const PER_PASS: u64 = 160;
        let passes = self.index.get().map_or(0, Index::passes) as u64;
        self.estimated_records() * PER_RECORD + passes * PER_PASS
    }

    pub fn stream(&self, files: &Files) -> Streamed {
        Streamed::new(files, &self.found.files, self.ignore_errors)
    }

    /// A block's survey, if it is kept or this run keeps it from now on.
    pub fn survey(&self, number: usize, block: &Block) -> Result<Option<&Survey>> {
        let survey = match &self.source {
            Source::Mapped(mapped) => {
                let survey =
                    mapped.surveys[number].get_or_init(|| Survey::of(block, self.ignore_errors));
                survey.as_ref().map_err(Error::clone)?
            }
            Source::Streamed(surveys) => match surveys.get() {
                Some(Ok(surveys)) => {
                    surveys.get(number).ok_or_else(|| Error::file_changed(block.path))?
                }
                _ => return Ok(None),
            },
        };
        if survey.fits(block) { Ok(Some(survey)) } else { Err(Error::file_changed(block.path)) }
    }

    /// Threads that ask at the same time share the work.
    pub fn index(&self, files: &Files) -> Result<&Index> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let surveys = match &self.source {
            Source::Mapped(mapped) => mapped.survey_all(self.ignore_errors)?,
            Source::Streamed(surveys) => {
                let surveys = surveys.get_or_init(|| self.survey_stream(files));
                surveys.as_ref().map_err(Error::clone)?.iter().collect()
            }
        };
        Ok(self.index.get_or_init(|| Index::join(&surveys)))
    }

    fn survey_stream(&self, files: &Files) -> Result<Vec<Survey>> {
        let (mut stream, mut surveys) = (self.stream(files), Vec::new());
        while let Some(block) = stream.next_block()? {
            surveys.push(Survey::of(&block, self.ignore_errors)?);
        }
        Ok(surveys)
    }
}

impl Mapped {
    fn survey_all(&self, ignore_errors: bool) -> Result<Vec<&Survey>> {
        let mut scratch = Vec::new();
        let mut survey = |number: usize| {
            let look = |block: &Block| Survey::of(block, ignore_errors);
            let slot = &self.surveys[number];
            let survey = slot.get_or_init(|| self.snapshot.with_block(number, &mut scratch, look));
            survey.as_ref().map_err(Error::clone)
        };
        let claims = std::iter::repeat_with(|| self.next_to_survey.fetch_add(1, Ordering::Relaxed));
        // An error ends the claiming; the loop below then reports the earliest one.
        let _ = claims
            .take_while(|number| *number < self.surveys.len())
            .try_for_each(|n| survey(n).map(drop));
        (0..self.surveys.len()).map(survey).collect()
    }
}
