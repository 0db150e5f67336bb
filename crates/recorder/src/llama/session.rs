//! One text being continued: forward passes, with an observer of their ops, and sampling.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;
use tensor_trace_capture::ggml::{self, Tensor};

use super::{Model, Token, log};

/// Sees each node of a pass's graph. It may keep them until the next pass starts.
pub trait Observer {
    /// Whether to stop after the next op. The ops since the last stop haven't run yet.
    fn stops_after(&mut self, op: Tensor) -> bool;
    fn has_run(&mut self, op: Tensor);
}

pub struct Settings {
    pub context_tokens: u32,
    pub batch_tokens: u16,
    pub threads: u16,
    pub flash_attention: bool,
    pub seed: u32,
    pub temperature: f32,
    pub may_end_text: bool,
}

pub struct Session<'a> {
    context: *mut sys::llama_context,
    threads: *mut sys::ggml_threadpool,
    sampler: *mut sys::llama_sampler,
    batch_tokens: usize,
    model: &'a Model,
}

impl<'a> Session<'a> {
    /// Setting `interrupted` fails the pass that is running.
    pub fn new<O: Observer>(
        model: &'a Model,
        settings: &Settings,
        observer: Option<&'a RefCell<O>>,
        interrupted: &'a AtomicBool,
    ) -> Result<Self> {
        ggml::use_linked()?;
        let threads = i32::from(settings.threads);
        // SAFETY: the session borrows what the callbacks are given, and frees what is made here.
        unsafe {
            let parameters = sys::llama_context_params {
                n_ctx: settings.context_tokens,
                // With both the same, each call is one pass.
                n_batch: settings.batch_tokens.into(),
                n_ubatch: settings.batch_tokens.into(),
                n_threads: threads,
                n_threads_batch: threads,
                flash_attn_type: match settings.flash_attention {
                    true => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
                    false => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
                },
                cb_eval: observer.and(Some(observe::<O>)),
                cb_eval_user_data: observer.map_or(ptr::null(), ptr::from_ref).cast_mut().cast(),
                abort_callback: Some(is_set),
                abort_callback_data: ptr::from_ref(interrupted).cast_mut().cast(),
                op_offload: false,
                ..sys::llama_context_default_params()
            };
            let context = sys::llama_init_from_model(model.raw.as_ptr(), parameters);
            if context.is_null() {
                return Err(log::failure());
            }
            // Without a pool of its own, ggml would start new threads at every stop.
            let threads =
                sys::ggml_threadpool_new(&mut sys::ggml_threadpool_params_default(threads));
            sys::llama_attach_threadpool(context, threads, threads);
            let batch_tokens = sys::llama_n_ubatch(context) as usize;
            Ok(Self { context, threads, sampler: sampler(model, settings), batch_tokens, model })
        }
    }

    /// The most that one pass takes.
    pub fn batch_tokens(&self) -> usize {
        self.batch_tokens
    }

    pub fn run_pass(&mut self, tokens: &[Token]) -> Result<()> {
        assert!(tokens.len() <= self.batch_tokens);
        // SAFETY: llama.cpp only reads the tokens, and only during the call.
        let status = unsafe {
            let batch = sys::llama_batch_get_one(tokens.as_ptr().cast_mut(), tokens.len() as i32);
            sys::llama_decode(self.context, batch)
        };
        if status == 0 { Ok(()) } else { Err(log::failure()) }
    }

    /// The model's score for each token that could come next.
    pub fn scores(&self) -> Result<&[f32]> {
        // SAFETY: there is a score for each token, if there are any, until the next pass.
        unsafe {
            let scores = sys::llama_get_logits_ith(self.context, -1);
            ensure!(
                !scores.is_null(),
                "the model predicts no tokens; pass one that continues text"
            );
            Ok(std::slice::from_raw_parts(scores, self.model.tokens().len()))
        }
    }

    /// `None` where those scores aren't all numbers.
    pub fn sample(&mut self) -> Result<Option<Token>> {
        let is_sound =
            !self.scores()?.iter().any(|score| score.is_nan() || *score == f32::INFINITY);
        // SAFETY: there are scores to draw from.
        Ok(is_sound.then(|| unsafe { sys::llama_sampler_sample(self.sampler, self.context, -1) }))
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        // SAFETY: the session owns all three, and the context goes before the threads that it uses.
        unsafe {
            sys::llama_sampler_free(self.sampler);
            sys::llama_free(self.context);
            sys::ggml_threadpool_free(self.threads);
        }
    }
}

/// The chain that llama.cpp's own tools use by default.
fn sampler(model: &Model, settings: &Settings) -> *mut sys::llama_sampler {
    let banned = model.tokens().filter(|token| !settings.may_end_text && model.ends_text(*token));
    let banned: Vec<_> =
        banned.map(|token| sys::llama_logit_bias { token, bias: f32::NEG_INFINITY }).collect();
    // SAFETY: the biases are copied, and the chain owns its stages.
    unsafe {
        let chain = sys::llama_sampler_chain_init(sys::llama_sampler_chain_default_params());
        for stage in [
            sys::llama_sampler_init_logit_bias(
                model.tokens().end,
                banned.len() as i32,
                banned.as_ptr(),
            ),
            sys::llama_sampler_init_top_k(40),
            sys::llama_sampler_init_top_p(0.95, 1),
            sys::llama_sampler_init_min_p(0.05, 1),
            sys::llama_sampler_init_temp(settings.temperature),
            sys::llama_sampler_init_dist(settings.seed),
        ] {
            sys::llama_sampler_chain_add(chain, stage);
        }
        chain
    }
}

unsafe extern "C" fn observe<O: Observer>(
    op: *mut sys::ggml_tensor,
    asks: bool,
    data: *mut c_void,
) -> bool {
    // SAFETY: `data` is the session's observer, and nothing computes while this call lasts.
    let (op, mut observer) =
        unsafe { (Tensor::new(op.cast()), (*data.cast::<RefCell<O>>()).borrow_mut()) };
    if asks {
        return observer.stops_after(op);
    }
    observer.has_run(op);
    true
}

unsafe extern "C" fn is_set(flag: *mut c_void) -> bool {
    // SAFETY: `flag` is the session's `interrupted`.
    unsafe { &*flag.cast::<AtomicBool>() }.load(Ordering::Relaxed)
}
