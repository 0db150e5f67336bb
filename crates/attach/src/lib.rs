//! Preloaded into a llama.cpp program, this stands between libllama and ggml's scheduler.
//!
//! The program comes first. Every call is passed on as it came, no thread or signal handler is added,
//! and any fault of ours ends the recording alone.

#![cfg(unix)]

mod context;
mod files;
mod graph;
mod hooks;
mod models;
mod process;
mod settings;
