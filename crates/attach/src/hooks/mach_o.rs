//! Standing in on macOS: dyld replaces each function that an inserted library pairs with one of its own.

use std::ffi::CString;

use tensor_trace_capture::ggml::Opaque;

/// The references are weak, since the library is also inserted into programs that have no ggml. dyld
/// leaves them alone within this library, so calling one reaches the real function.
macro_rules! hooks {
    ($(fn $name:ident($real:ident, $($argument:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        impl Real {
            fn $name() -> unsafe extern "C-unwind" fn($($type),*) -> $result {
                unsafe extern "C-unwind" {
                    fn $name($($argument: $type),*) -> $result;
                }
                $name
            }
        }

        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            let $real = Real::$name();
            // SAFETY: the body has its reason.
            unsafe { $body }
        }

        std::arch::global_asm!(
            concat!(".weak_reference _", stringify!($name)),
            ".pushsection __DATA,__interpose,interposing,no_dead_strip",
            ".p2align 3",
            concat!(".quad {}, _", stringify!($name)),
            ".popsection",
            sym $name,
        );
    )*};
}

/// One of ggml's functions that we don't stand in for, or null.
pub fn find(name: &str) -> Opaque {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}
