//! Standing in on Linux: a preloaded library's functions are found before any others of their names.

use std::ffi::{CStr, CString, c_int};

use tensor_trace_capture::ggml::Opaque;

macro_rules! hooks {
    ($(fn $name:ident($real:ident, $($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        impl Real {
            fn $name() -> unsafe extern "C-unwind" fn($($type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                static REAL: std::sync::OnceLock<Option<Function>> = std::sync::OnceLock::new();
                // SAFETY: that name is the function of this signature.
                let find = || unsafe { std::mem::transmute::<Opaque, Option<Function>>(linker::find(stringify!($name))) };
                REAL.get_or_init(find).expect("a program that calls ggml has loaded it")
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            let $real = Real::$name();
            // SAFETY: the body has its reason.
            unsafe { $body }
        }
    )*};
}

/// The function that the program would call without us, or null.
pub fn find(name: &str) -> Opaque {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the names are C strings, and no library is loaded that wasn't already.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        if !next.is_null() {
            return next;
        }
        // Python and others open llama.cpp privately, where RTLD_NEXT doesn't look. The handle stays
        // open, so that the function does.
        let in_library = |path: &CString| {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            (!library.is_null()).then(|| libc::dlsym(library, name.as_ptr()))
        };
        let is_ours = |address: Opaque| library_of(address) == library_of(find as Opaque);
        let found = libraries()
            .iter()
            .filter_map(in_library)
            .find(|address| !address.is_null() && !is_ours(*address));
        found.unwrap_or(std::ptr::null_mut())
    }
}

fn library_of(address: Opaque) -> Opaque {
    // SAFETY: all zeros are a valid `Dl_info`, and the address is only looked up.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(address, &mut info);
        info.dli_fbase
    }
}

/// The latest first, so that one which the user preloaded, and which led to us, comes after ggml.
fn libraries() -> Vec<CString> {
    unsafe extern "C" fn add(library: *mut libc::dl_phdr_info, _: usize, paths: Opaque) -> c_int {
        // SAFETY: the linker passes a library with its name, and `paths` as it was given.
        unsafe {
            (*paths.cast::<Vec<CString>>()).insert(0, CStr::from_ptr((*library).dlpi_name).into())
        };
        0
    }
    let mut paths = Vec::new();
    // SAFETY: `add` takes this data, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut paths).cast()) };
    paths
}
