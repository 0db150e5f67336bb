//! A loaded model, and its vocabulary.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::{self, NonNull};

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;

use super::{c_path, log};

pub type Token = sys::llama_token;

pub struct Model {
    pub(super) raw: NonNull<sys::llama_model>,
}

impl Model {
    /// `progress` is told the share that is loaded, and says whether to go on.
    pub fn load<P: FnMut(f32) -> bool>(path: &Path, repack: bool, mut progress: P) -> Result<Self> {
        unsafe extern "C" fn report<P: FnMut(f32) -> bool>(share: f32, data: *mut c_void) -> bool {
            // SAFETY: `data` is `progress`, which nothing else uses while the model loads.
            unsafe { (*data.cast::<P>())(share) }
        }
        log::capture();
        let path = c_path(path)?;
        // Without devices, every op runs on the CPU, where its result can be read.
        let mut no_devices = [ptr::null_mut()];
        // SAFETY: what the parameters point to is used only while the model loads.
        let raw = unsafe {
            sys::llama_backend_init();
            let parameters = sys::llama_model_params {
                devices: no_devices.as_mut_ptr(),
                n_gpu_layers: 0,
                use_extra_bufts: repack,
                progress_callback: Some(report::<P>),
                progress_callback_user_data: (&raw mut progress).cast(),
                ..sys::llama_model_default_params()
            };
            sys::llama_model_load_from_file(path.as_ptr(), parameters)
        };
        let model = Self { raw: NonNull::new(raw).ok_or_else(log::failure)? };
        // SAFETY: the model is loaded.
        let continues_text = unsafe {
            !sys::llama_model_has_encoder(raw)
                && sys::llama_vocab_type(model.vocabulary()) != sys::LLAMA_VOCAB_TYPE_NONE
        };
        ensure!(continues_text, "it has an encoder or no vocabulary; pass one that continues text");
        Ok(model)
    }

    fn vocabulary(&self) -> *const sys::llama_vocab {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_get_vocab(self.raw.as_ptr()) }
    }

    pub fn layers(&self) -> i32 {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_n_layer(self.raw.as_ptr()) }
    }

    pub fn trained_context_tokens(&self) -> u32 {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_n_ctx_train(self.raw.as_ptr()) }.unsigned_abs()
    }

    pub fn bytes(&self) -> u64 {
        // SAFETY: the model is loaded.
        unsafe { sys::llama_model_size(self.raw.as_ptr()) }
    }

    pub(super) fn tokens(&self) -> std::ops::Range<Token> {
        // SAFETY: the vocabulary lives as long as the model.
        0..unsafe { sys::llama_vocab_n_tokens(self.vocabulary()) }
    }

    pub fn ends_text(&self, token: Token) -> bool {
        // SAFETY: the vocabulary lives as long as the model.
        unsafe { sys::llama_vocab_is_eog(self.vocabulary(), token) }
    }

    /// With the model's start token, if it has one. Special tokens may be written out in `text`.
    pub fn tokenize(&self, text: &str) -> Result<Vec<Token>> {
        let (start, length) = (text.as_ptr().cast(), i32::try_from(text.len())?);
        // SAFETY: both lengths are those of their buffers.
        Ok(sized(|tokens, room| unsafe {
            sys::llama_tokenize(self.vocabulary(), start, length, tokens, room, true, true)
        }))
    }

    /// It may be just a part of a character.
    pub fn text_of(&self, token: Token) -> Vec<u8> {
        assert!(self.tokens().contains(&token));
        // SAFETY: the token was just checked, and `room` is the buffer's length.
        sized(|text: *mut u8, room| unsafe {
            sys::llama_token_to_piece(self.vocabulary(), token, text.cast(), room, 0, true)
        })
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: sessions borrow the model, so none is left.
        unsafe { sys::llama_model_free(self.raw.as_ptr()) }
    }
}

/// For a function that fills a buffer, or gives minus the length that it needs.
fn sized<T: Clone + Default>(fill: impl Fn(*mut T, i32) -> i32) -> Vec<T> {
    let mut items = Vec::new();
    let needed = fill(items.as_mut_ptr(), 0).unsigned_abs();
    items.resize(needed as usize, T::default());
    fill(items.as_mut_ptr(), needed as i32);
    items
}
