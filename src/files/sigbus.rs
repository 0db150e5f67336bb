//! Survives the SIGBUS that reading a truncated mapping raises.
//!
//! A fault inside a watched range gets pages of zeros and a flag. Any other goes to the handler
//! that was there before ours, which gets the signal back as soon as nothing is watched.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;
use std::ptr::{self, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, PoisonError};

/// A slot is in use while its flag is set, and matches faults while its end is.
struct Slot {
    flag: AtomicPtr<AtomicBool>,
    start: AtomicUsize,
    end: AtomicUsize,
    thread: AtomicUsize,
}

static SLOTS: [Slot; 1024] = [const {
    Slot {
        flag: AtomicPtr::new(null_mut()),
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        thread: AtomicUsize::new(0),
    }
}; 1024];
static PREVIOUS: AtomicPtr<libc::sigaction> = AtomicPtr::new(null_mut());

static WATCHES: Mutex<usize> = Mutex::new(0);
/// The thread that is inside the previous handler.
static FORWARDING: AtomicUsize = AtomicUsize::new(0);

/// Protects this thread's reads of a whole mapping until it is dropped.
pub struct Watch<'a>(&'static Slot, PhantomData<&'a AtomicBool>);

impl<'a> Watch<'a> {
    pub fn start(mapping: &'a [u8], has_faulted: &'a AtomicBool) -> Self {
        install();
        let flag = ptr::from_ref(has_faulted).cast_mut();
        let claim =
            |slot: &&Slot| slot.flag.compare_exchange(null_mut(), flag, SeqCst, SeqCst).is_ok();
        let slot = SLOTS.iter().cycle().find(claim).expect("a cycle has no end");
        slot.thread.store(this_thread(), SeqCst);
        slot.start.store(mapping.as_ptr_range().start.addr(), SeqCst);
        slot.end.store(mapping.as_ptr_range().end.addr(), SeqCst);
        Self(slot, PhantomData)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.end.store(0, SeqCst);
        self.0.thread.store(0, SeqCst);
        self.0.flag.store(null_mut(), SeqCst);
        uninstall();
    }
}

fn this_thread() -> usize {
    // SAFETY: it has no preconditions, and may be called in a signal handler.
    unsafe { libc::pthread_self() as usize }
}

/// Checked at every use, since others (Python's `faulthandler`) may have taken the signal since.
fn install() {
    let mut watches = WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
    *watches += 1;
    let handler = on_sigbus as *const () as usize;
    // SAFETY: zeros are a valid `sigaction`. One that is replaced is leaked, because a handler that
    // is running may still be reading it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut action);
        if action.sa_sigaction != handler {
            let is_same = |known: &libc::sigaction| {
                (known.sa_sigaction, known.sa_flags) == (action.sa_sigaction, action.sa_flags)
            };
            if !PREVIOUS.load(SeqCst).as_ref().is_some_and(is_same) {
                PREVIOUS.store(Box::into_raw(Box::new(action)), SeqCst);
            }
            FORWARDING.store(0, SeqCst);
            action.sa_sigaction = handler;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
            libc::sigaction(libc::SIGBUS, &action, null_mut());
        }
    }
}

/// Leaves alone a handler that someone has put in the place of ours.
fn uninstall() {
    let mut watches = WATCHES.lock().unwrap_or_else(PoisonError::into_inner);
    *watches -= 1;
    // SAFETY: zeros are a valid `sigaction`, and `install` has set `PREVIOUS`.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGBUS, ptr::null(), &mut action);
        if *watches == 0 && action.sa_sigaction == on_sigbus as *const () as usize {
            libc::sigaction(libc::SIGBUS, PREVIOUS.load(SeqCst), null_mut());
        }
    }
}

unsafe extern "C" fn on_sigbus(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`. A slot of this thread can't be released while we
    // interrupt it, so its flag is alive and its range is our own mapping.
    unsafe {
        let address = (*info).si_addr().addr();
        for slot in SLOTS.iter().filter(|slot| slot.thread.load(SeqCst) == this_thread()) {
            let range = slot.start.load(SeqCst)..slot.end.load(SeqCst);
            if range.contains(&address) {
                (*slot.flag.load(SeqCst)).store(true, SeqCst);
                let start = ptr::without_provenance_mut(range.start);
                let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_FIXED;
                if libc::mmap(start, range.len(), libc::PROT_READ, flags, -1, 0) == start {
                    return;
                }
            }
        }
        forward(signal, info, context);
    }
}

/// # Safety
/// The arguments must be those of the running handler.
unsafe fn forward(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // A displaced handler may hand the signal back to us by raising it, which would go on for ever.
    // SAFETY: the kernel passes a valid `info`, in which a raised signal has no positive code.
    let is_stuck =
        FORWARDING.swap(this_thread(), SeqCst) == this_thread() && unsafe { (*info).si_code } <= 0;

    type Simple = unsafe extern "C" fn(c_int);
    type Detailed = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: `install` set `PREVIOUS` before our handler, and its flags give its signature.
    unsafe {
        let previous = &*PREVIOUS.load(SeqCst);
        if is_stuck || [libc::SIG_DFL, libc::SIG_IGN].contains(&previous.sa_sigaction) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else if previous.sa_flags & libc::SA_SIGINFO != 0 {
            std::mem::transmute::<usize, Detailed>(previous.sa_sigaction)(signal, info, context);
        } else {
            std::mem::transmute::<usize, Simple>(previous.sa_sigaction)(signal);
        }
    }
    FORWARDING.store(0, SeqCst);
}
