//! Writes a synthetic run of gpt-oss-20b: its real layout and graph, with invented routing and times.

mod graph;
mod model;
mod routing;

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::Parser;
use zerocopy::IntoBytes;

use self::graph::{Pass, Tracer};
use self::model::Model;

/// Writes a synthetic tensor_trace.bin, memory-map.json and model.gguf (the header alone).
#[derive(Parser)]
struct Arguments {
    /// Where to write them
    folder: PathBuf,
    /// Records to write, rounded up to whole passes; a warm-up and a prompt always come first
    #[arg(long, default_value_t = 170_000)]
    records: usize,
    /// The same seed gives the same bytes
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Tokens in the prompt
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u32).range(2..=4096))]
    prompt_tokens: u32,
    /// Leave the file as the tracer does: at least 2 GiB, with a sparse tail
    #[arg(long)]
    sparse_tail: bool,
}

fn main() -> io::Result<()> {
    let arguments = Arguments::parse();
    let model = Model::gpt_oss_20b();
    fs::create_dir_all(&arguments.folder)?;
    fs::write(arguments.folder.join("model.gguf"), model.gguf_header())?;
    fs::write(arguments.folder.join("memory-map.json"), model.memory_map().to_string())?;

    let file = File::create(arguments.folder.join("tensor_trace.bin"))?;
    let mut output = BufWriter::with_capacity(4 << 20, &file);
    let mut tracer = Tracer::new(&model, arguments.seed);
    let opening = [Pass::Warmup, Pass::Prompt { tokens: arguments.prompt_tokens }];
    let mut written = 0;
    for pass in opening.into_iter().chain((1..).map(|token_id| Pass::Decode { token_id })) {
        if written >= arguments.records && matches!(pass, Pass::Decode { .. }) {
            break;
        }
        let records = tracer.run(pass);
        output.write_all(records.as_bytes())?;
        written += records.len();
    }
    output.flush()?;
    if arguments.sparse_tail {
        file.set_len(file.metadata()?.len().max(2 << 30))?;
    }
    Ok(())
}
