//! The command line.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{ArgAction, ArgGroup, Parser, value_parser};

use crate::llama::Settings;

/// Runs a GGUF model in llama.cpp on the CPU, and records its tensor ops for tensor_trace.
///
/// The generated text goes to stdout, and everything else to stderr.
#[derive(Parser)]
#[command(version, group = ArgGroup::new("text").required(true))]
pub struct Options {
    /// The GGUF file, or the first of a split model's
    #[arg(short, long)]
    pub model: PathBuf,
    /// The text to continue. No chat template is applied, but special tokens may be written out
    #[arg(short, long, group = "text", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// A UTF-8 file that holds the prompt
    #[arg(short = 'f', long, group = "text", value_name = "FILE")]
    pub prompt_file: Option<PathBuf>,
    /// The most tokens to generate
    #[arg(short = 'n', long, default_value_t = 100, value_parser = value_parser!(u32).range(..=1 << 24))]
    pub tokens: u32,
    /// The trace to write; it is compressed if the name ends in .zst
    #[arg(short, long, required_unless_present_any = ["no_trace", "routing"], value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// A recording to write as well or instead, with the routing of each token of every batch
    #[arg(long, value_name = "FILE")]
    pub routing: Option<PathBuf>,
    /// The tokens to make room for in the KV cache [default: the prompt's, and those to generate]
    #[arg(short, long, visible_alias = "ctx-size", value_parser = value_parser!(u32).range(1..=1 << 24))]
    context_size: Option<u32>,
    /// Overwrite an output that exists
    #[arg(long)]
    pub force: bool,
    /// Record only the ops that read experts
    #[arg(long, requires = "output")]
    pub experts_only: bool,
    /// Add statistics of each float result
    #[arg(long, requires = "output")]
    pub stats: bool,
    /// The statistics count the values above this
    #[arg(long, default_value_t = 0.0, value_parser = finite, requires = "stats", allow_negative_numbers = true)]
    pub threshold: f32,
    /// Record nothing, to compare the text or the speed
    #[arg(long, conflicts_with_all = ["output", "routing", "experts_only", "stats", "verbose"])]
    no_trace: bool,
    /// Compute attention in steps, so that the statistics see its weights
    #[arg(long)]
    no_flash_attn: bool,
    /// Use quantized weights from the mapped file, and not from faster copies in RAM
    #[arg(long)]
    pub no_repack: bool,
    /// Threads to compute with [default: one for each physical core]
    #[arg(short, long, value_parser = value_parser!(u16).range(1..=512))]
    threads: Option<u16>,
    /// The most tokens in one pass of the prompt
    #[arg(short, long, default_value_t = 512, value_parser = value_parser!(u16).range(1..))]
    batch_size: u16,
    /// The same seed gives the same text
    #[arg(short, long, default_value_t = 0, value_parser = value_parser!(u32).range(..i64::from(u32::MAX)))]
    seed: u32,
    /// 0 always takes the likeliest token
    #[arg(long, visible_alias = "temp", default_value_t = 0.8, value_parser = temperature)]
    temperature: f32,
    /// Never choose a token that ends the text
    #[arg(long)]
    ignore_eos: bool,
    /// Print nothing to stderr but errors
    #[arg(short, long, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Print the prompt's tokens, each layer, and each step's likeliest tokens; twice, each op too
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

fn finite(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|number: &f32| number.is_finite()).ok_or("it must be a number")
}

fn temperature(text: &str) -> Result<f32, &'static str> {
    Some(finite(text)?).filter(|number| *number >= 0.0).ok_or("it must be 0 or more")
}

impl Options {
    pub fn prompt(&self) -> Result<String> {
        let Some(path) = &self.prompt_file else {
            return Ok(self.prompt.clone().unwrap_or_default());
        };
        let failed = || format!("can't read the prompt in {}", path.display());
        let bytes = std::fs::read(path).with_context(failed)?;
        // UTF-16 without a mark can pass for UTF-8, but for its zeros.
        let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        let text = text.context("it isn't UTF-8 text; save it as that").with_context(failed)?;
        // What an editor adds isn't meant as tokens.
        let text = text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
    }

    pub fn settings(&self, prompt_tokens: usize) -> Result<Settings> {
        // Where fewer CPUs are allowed than exist, more threads would only wait for each other.
        let cores = num_cpus::get_physical().min(num_cpus::get()).min(512) as u16;
        let needed = u32::try_from(prompt_tokens + self.tokens as usize)?;
        let context_tokens = self.context_size.unwrap_or(needed);
        ensure!(
            context_tokens >= needed,
            "a context of {context_tokens} can't hold the prompt's {prompt_tokens} tokens and {} more; raise -c or lower -n",
            self.tokens
        );
        Ok(Settings {
            context_tokens,
            batch_tokens: self.batch_size,
            threads: self.threads.unwrap_or(cores),
            flash_attention: !self.no_flash_attn,
            seed: self.seed,
            temperature: self.temperature,
            may_end_text: !self.ignore_eos,
        })
    }
}
