//! Keeps llama.cpp's log off the terminal, and its errors for our own messages.

use std::ffi::{c_char, c_void};
use std::sync::{Mutex, PoisonError};

use anyhow::{Error, anyhow};
use llama_cpp_sys_2 as sys;

static FIRST_ERROR: Mutex<Option<String>> = Mutex::new(None);

pub fn capture() {
    // SAFETY: the callback needs no data, and may be called from any thread.
    unsafe { sys::llama_log_set(Some(keep_error), std::ptr::null_mut()) }
}

/// Why a call failed. The errors after the first only repeat that it did.
pub fn failure() -> Error {
    let cause = FIRST_ERROR.lock().unwrap_or_else(PoisonError::into_inner).take();
    anyhow!(cause.unwrap_or_else(|| "llama.cpp gave no reason".to_owned()))
}

unsafe extern "C" fn keep_error(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    if level == sys::GGML_LOG_LEVEL_ERROR {
        // SAFETY: llama.cpp passes a C string that outlives the call.
        let text = String::from_utf8_lossy(unsafe { super::bytes(text) });
        let mut first = FIRST_ERROR.lock().unwrap_or_else(PoisonError::into_inner);
        first.get_or_insert_with(|| text.trim().to_owned());
    }
}
