//! The prompt's passes, then one for each generated token.

use std::cell::RefCell;
use std::io::{IsTerminal, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use crate::console::Console;
use crate::llama::{Model, Session, Token};
use crate::output::Output;
use crate::record;
use crate::tracer::Tracer;

pub struct Run<'a> {
    pub model: &'a Model,
    pub session: Session<'a>,
    pub console: &'a Console,
    pub recording: Option<(&'a RefCell<Tracer>, &'a mut Output)>,
    pub passes: u32,
}

impl Run<'_> {
    pub fn read_prompt(&mut self, prompt: &[Token]) -> Result<()> {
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

    fn pass(&mut self, tokens: &[Token], token_id: u32) -> Result<()> {
        if let Some((tracer, _)) = &self.recording {
            let text = (tokens.len() == 1).then(|| self.model.text_of(tokens[0]));
            let template =
                record::template(self.passes, tokens.len() as u16, token_id, text.as_deref());
            tracer.borrow_mut().start_pass(template);
        }
        self.session.run_pass(tokens).with_context(|| format!("pass {} failed", self.passes))?;
        self.passes += 1;
        let Some((tracer, output)) = &mut self.recording else { return Ok(()) };
        let mut tracer = tracer.borrow_mut();
        let records = tracer.end_pass();
        ensure!(
            !records.is_empty(),
            "no op read experts; record a dense model without --experts-only"
        );
        output.add_pass(records)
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
