//! What goes to stderr. anstream leaves out the colours off a terminal, and with `NO_COLOR`.

use std::io::Write;

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::options::Options;

pub struct Console {
    shows_stages: bool,
    shows_bars: bool,
}

impl Console {
    pub fn new(options: &Options) -> Self {
        Self { shows_stages: !options.quiet, shows_bars: !options.quiet && options.verbose == 0 }
    }

    pub fn stage(&self, name: &str, summary: &str) {
        if self.shows_stages {
            line(AnsiColor::Green.on_default().bold(), &format!("{name:>10}"), summary);
        }
    }

    pub fn warning(&self, message: &str) {
        if self.shows_stages {
            line(AnsiColor::Yellow.on_default().bold(), "warning:", message);
        }
    }

    /// It shows only on a terminal, and goes when it is dropped.
    pub fn bar(&self, name: &'static str, length: usize) -> ProgressBar {
        if !self.shows_bars {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{prefix:>10} [{bar:40}] {percent}%, {eta} left");
        ProgressBar::new(length as u64)
            .with_style(style.expect("the template is valid").progress_chars("=> "))
            .with_prefix(name)
            .with_finish(ProgressFinish::AndClear)
    }
}

pub fn detail(label: &str, text: &str) {
    line(Style::new().dimmed(), label, text);
}

pub fn error(error: &anyhow::Error) {
    line(AnsiColor::Red.on_default().bold(), "error:", &format!("{error:#}"));
}

fn line(style: Style, label: &str, text: &str) {
    // A closed stderr is no reason to lose a recording.
    let _ = anstream::stderr().write_all(format!("{style}{label}{style:#} {text}\n").as_bytes());
}
