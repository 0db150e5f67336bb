//! Our evaluation callback, in front of the program's own.

use tensor_trace_capture::ggml::{Opaque, Raw, Tensor};

use crate::process::{guarded, with_context};

/// It is asked whether to stop after an op, and is then shown that op's result.
pub type Function =
    Option<unsafe extern "C-unwind" fn(op: *mut Raw, asks: bool, data: Opaque) -> bool>;

/// The program's callback, and who wants the next stop.
#[derive(Clone, Copy, Default)]
pub struct Callback {
    pub function: Function,
    data: usize,
    is_their_stop: bool,
    our_stops: [bool; 2],
}

impl Callback {
    pub fn new(function: Function, data: Opaque) -> Self {
        Self { function, data: data.expose_provenance(), ..Self::default() }
    }

    pub fn data(self) -> Opaque {
        std::ptr::with_exposed_provenance_mut(self.data)
    }
}

/// # Safety
/// The scheduler must be the caller, with its context's key as `key`.
pub unsafe extern "C-unwind" fn in_front(raw: *mut Raw, asks: bool, key: Opaque) -> bool {
    let (key, callback) = (key.addr(), with_context(key.addr(), |context| context.callback));
    // SAFETY: the program's callback gets just the calls that it would without us.
    let theirs =
        || callback.function.map(|function| unsafe { function(raw, asks, callback.data()) });
    // SAFETY: nothing computes while a callback lasts.
    let op = unsafe { Tensor::new(raw) };
    // Ours is the nearer to the op on both sides, so that their work isn't timed.
    if asks {
        let is_their_stop = theirs() == Some(true);
        return with_context(key, |context| {
            let our_stops = guarded(|_| Ok(context.stops_after(op))).unwrap_or_default();
            context.callback = Callback { is_their_stop, our_stops, ..callback };
            is_their_stop || our_stops.contains(&true)
        });
    }
    guarded(|_| {
        with_context(key, |context| {
            context.has_run(op, callback.our_stops);
            Ok(())
        })
    });
    !callback.is_their_stop || theirs() != Some(false)
}
