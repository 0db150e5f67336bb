//! `tensor-trace-record`: a tensor trace from stock llama.cpp, through its evaluation callback.

mod console;
mod llama;
mod narrator;
mod options;
mod output;
mod routing;
mod run;
mod watcher;

use std::cell::RefCell;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use indicatif::{DecimalBytes, HumanCount};
use signal_hook::consts::{SIGINT, SIGTERM, SIGXFSZ};
use tensor_trace_capture::machine;
use tensor_trace_capture::model::{self as files, shard_paths};

use crate::console::Console;
use crate::llama::{Model, Session};
use crate::narrator::Narrator;
use crate::options::Options;
use crate::output::{Output, Written};
use crate::routing::RoutingFile;
use crate::run::Run;
use crate::watcher::Watcher;

/// What a shell reports after Ctrl-C.
const INTERRUPTED: u8 = 130;

fn main() -> ExitCode {
    let (options, interrupted) = (Options::parse(), Arc::default());
    let mut output = None;
    let outcome = run(&options, &interrupted, &mut output);
    // However the run ended, the passes so far are kept.
    let written = output.as_mut().map(|output| finish(output, &options)).transpose();
    let (error, code) = match (outcome, written) {
        (Ok(()), Ok(_)) => return ExitCode::SUCCESS,
        (_, Err(error)) => (error, ExitCode::FAILURE),
        (Err(_), Ok(kept)) if interrupted.load(Ordering::Relaxed) => {
            let routing = options.routing.as_ref().filter(|path| path.exists());
            let kept =
                kept.or(routing.map(|path| format!("{} holds whole passes", path.display())));
            let kept = kept.unwrap_or_else(|| "nothing was written".to_owned());
            (anyhow!("interrupted; {kept}"), INTERRUPTED.into())
        }
        (Err(error), Ok(_)) => (error, ExitCode::FAILURE),
    };
    console::error(&error);
    code
}

fn catch_signals(interrupted: &Arc<AtomicBool>) -> Result<()> {
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(interrupted))?;
    }
    // Caught, a limit on file size fails the write as a full disk does.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

fn run(
    options: &Options,
    interrupted: &Arc<AtomicBool>,
    output: &mut Option<Output>,
) -> Result<()> {
    let (console, prompt) = (Console::new(options), options.prompt()?);
    ensure!(
        options.routing.is_none() || options.routing != options.output,
        "-o and --routing name the same file; name two"
    );
    for path in options.output.iter().chain(&options.routing) {
        let inputs = [shard_paths(&options.model), Vec::from_iter(options.prompt_file.clone())];
        Output::check(path, options.force, &inputs.concat())?;
    }
    catch_signals(interrupted)?;
    let room = machine::room();
    let model = load(options, &console, interrupted)?;
    let prompt = model.tokenize(&prompt)?;
    ensure!(!prompt.is_empty(), "the prompt is empty; give some text to continue");
    let (settings, trained) = (options.settings(prompt.len())?, model.trained_context_tokens());
    if settings.context_tokens > trained {
        console.warning(&format!(
            "the model is trained on {trained} tokens, and may go astray after them"
        ));
    }

    let layout = Arc::new(files::Model::read(&options.model, false)?);
    let watcher = RefCell::new(Watcher::new(&layout, options));
    let observer = options.output.as_ref().or(options.routing.as_ref()).map(|_| &watcher);
    let session = Session::new(&model, &settings, observer, interrupted)
        .context("can't set up llama.cpp for this many tokens")?;
    // Last, so that an earlier trace outlives a failed start.
    *output =
        options.output.as_ref().map(|path| Output::create(path, options.force)).transpose()?;
    let recording = options
        .routing
        .as_ref()
        .map(|path| RoutingFile::create(path, options.force, &layout, &settings, room))
        .transpose()?;

    let mut run = Run {
        model: &model,
        session,
        console: &console,
        narrator: Narrator::new(options.verbose),
        watcher: &watcher,
        trace: output.as_mut(),
        recording,
        passes: 0,
        position: 0,
    };
    run.read_prompt(&prompt)?;
    run.generate(options.tokens)
}

fn load(options: &Options, console: &Console, interrupted: &AtomicBool) -> Result<Model> {
    let (start, bar) = (Instant::now(), console.bar("Loading", 100));
    let progress = move |share: f32| {
        bar.set_position((100.0 * share) as u64);
        !interrupted.load(Ordering::Relaxed)
    };
    let path = options.model.display();
    let model = Model::load(&options.model, !options.no_repack, progress)
        .with_context(|| format!("can't load {path} as a whole GGUF model"))?;
    let (layers, size, seconds) =
        (model.layers(), DecimalBytes(model.bytes()), start.elapsed().as_secs_f64());
    console.stage("Loaded", &format!("{path}: {layers} layers, {size}, in {seconds:.1} s"));
    Ok(model)
}

/// Tells what the trace holds.
fn finish(output: &mut Output, options: &Options) -> Result<String> {
    let Written { passes, records, bytes } = output.flush()?;
    let (path, ops, size) = (output.path().display(), HumanCount(records), DecimalBytes(bytes));
    let summary = format!("{path} holds {passes} whole passes: {ops} ops, {size}");
    Console::new(options).stage("Recorded", &summary);
    Ok(summary)
}
