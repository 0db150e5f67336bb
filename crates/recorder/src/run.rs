//! The prompt's passes, then one for each generated token.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use tensor_trace_capture::cost::{Meter, now_us};
use tensor_trace_capture::ops::record;
use tensor_trace_capture::vocabulary::printable;
use tensor_trace_format::recording::{self, Kind, Pass};

use crate::console::Console;
use crate::llama::{Model, Session, Token};
use crate::narrator::Narrator;
use crate::output::Output;
use crate::routing::RoutingFile;
use crate::watcher::Watcher;

pub struct Run<'a> {
    pub model: &'a Model,
    pub session: Session<'a>,
    pub console: &'a Console,
    pub narrator: Narrator,
    pub watcher: &'a RefCell<Watcher>,
    pub trace: Option<&'a mut Output>,
    pub recording: Option<RoutingFile>,
    pub passes: u32,
    pub position: i32,
}

impl Run<'_> {
    pub fn read_prompt(&mut self, prompt: &[Token]) -> Result<()> {
        self.narrator.prompt(self.model, prompt);
        let (start, bar) = (Instant::now(), self.console.bar("Prompt", prompt.len()));
        for batch in prompt.chunks(self.session.batch_tokens()) {
            self.pass(batch, 0)?;
            bar.inc(batch.len() as u64);
        }
        drop(bar);
        self.console.stage("Prompt", &speed(prompt.len() as u32, start));
        Ok(())
    }

    /// As in llama.cpp's own tools, the last token gets no pass, since nothing would use it.
    pub fn generate(&mut self, most: u32) -> Result<()> {
        let (start, mut count) = (Instant::now(), 0);
        // On a terminal the text shows the progress, and a bar would write over it.
        let bar = match std::io::stdout().is_terminal() {
            true => ProgressBar::hidden(),
            false => self.console.bar("Generating", most as usize),
        };
        let mut next = || -> Result<()> {
            while count < most {
                let token = self.session.sample()?.context(
                    "the model's output isn't finite; tt.layer_health shows where that starts, in a run with --stats",
                )?;
                self.narrator.step(self.model, count + 1, self.session.scores()?, token);
                if self.model.ends_text(token) {
                    break;
                }
                print(&self.model.text_of(token))?;
                count += 1;
                bar.inc(1);
                if count < most {
                    self.pass(&[token], count)?;
                }
            }
            Ok(())
        };
        let outcome = next();
        drop(bar);
        outcome.and(print(b"\n"))?;
        self.console.stage("Generated", &speed(count, start));
        if count < most {
            self.console.warning("the model ended the text early; --ignore-eos makes it go on");
        }
        Ok(())
    }

    fn pass(&mut self, ids: &[Token], token_id: u32) -> Result<()> {
        let token = |(at, id): (usize, &Token)| recording::Token {
            kind: if token_id == 0 { Kind::Prompt } else { Kind::Decode },
            is_output: at + 1 == ids.len(),
            sequence: Some(0),
            position: Some(self.position + at as i32),
            vocab_id: Some(*id),
            text: Some(printable(&self.model.text_of(*id))),
            summed: None,
        };
        let tokens: Vec<_> = ids.iter().enumerate().map(token).collect();
        let only_text = tokens[0].text.as_deref().filter(|_| ids.len() == 1);
        self.watcher.borrow_mut().start_pass(record::template(
            self.passes,
            ids.len() as u16,
            token_id,
            only_text,
        ));
        let (mut pass, meter) = (Pass::new(now_us(), tokens), Meter::start());
        self.session.run_pass(ids).with_context(|| format!("pass {} failed", self.passes))?;
        pass.cost = meter.stop();
        let mut watcher = self.watcher.borrow_mut();
        self.passes += 1;
        self.position += ids.len() as i32;
        let records = watcher.end_pass(&mut pass)?;
        if let Some(trace) = &mut self.trace {
            ensure!(
                !records.is_empty(),
                "no op read experts; record a dense model without --experts-only"
            );
            trace.add_pass(records)?;
        }
        self.recording.as_mut().map_or(Ok(()), |recording| recording.add(pass))
    }
}

fn print(text: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout();
    stdout.write_all(text).and_then(|()| stdout.flush()).context("can't write the text to stdout")
}

fn speed(tokens: u32, start: Instant) -> String {
    let seconds = start.elapsed().as_secs_f64();
    format!("{tokens} tokens in {seconds:.3} s, {:.1} a second", f64::from(tokens) / seconds)
}
