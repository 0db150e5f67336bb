//! The evaluation callback that traces ops, in front of the program's own.

use tensor_trace_capture::ggml::{Opaque, Raw, Tensor};
use tensor_trace_capture::ops::Tracer;

use crate::process::{guarded, with_context};

/// It is asked whether to stop after an op, and is then shown that op's result.
pub type Function =
    Option<unsafe extern "C-unwind" fn(op: *mut Raw, asks: bool, data: Opaque) -> bool>;

/// The program's callback, and who wants the next stop.
#[derive(Clone, Copy, Default)]
pub struct Callback {
    function: Function,
    data: usize,
    is_their_stop: bool,
    is_our_stop: bool,
}

impl Callback {
    pub fn new(function: Function, data: Opaque) -> Self {
        Self { function, data: data.expose_provenance(), ..Self::default() }
    }
}

/// # Safety
/// The scheduler must be the caller, with its context's key as `key`.
pub unsafe extern "C-unwind" fn in_front(raw: *mut Raw, asks: bool, key: Opaque) -> bool {
    let Callback { function, data, is_their_stop, is_our_stop } =
        with_context(key.addr(), |context| context.callback);
    // SAFETY: the program's callback gets just the calls that it would without us.
    let theirs = || {
        function.map(|function| unsafe {
            function(raw, asks, std::ptr::with_exposed_provenance_mut(data))
        })
    };
    // SAFETY: nothing computes while a callback lasts, and the tracer keeps no tensor.
    let op = unsafe { Tensor::new(raw) };
    let ours = |work: fn(&mut Tracer, Tensor) -> bool| {
        guarded(|_| {
            Ok(with_context(key.addr(), |context| {
                context.tracer.as_mut().is_some_and(|tracer| work(tracer, op))
            }))
        }) == Some(true)
    };
    // Ours is the nearer to the op on both sides, so that their work isn't timed.
    if asks {
        let is_their_stop = theirs() == Some(true);
        let is_our_stop = ours(|tracer, op| op.does_work() && tracer.stops_after(op));
        with_context(key.addr(), |context| {
            context.callback = Callback { function, data, is_their_stop, is_our_stop }
        });
        return is_their_stop || is_our_stop;
    }
    if is_our_stop {
        ours(|tracer, op| tracer.has_run(op).is_some());
    }
    !is_their_stop || theirs() != Some(false)
}
