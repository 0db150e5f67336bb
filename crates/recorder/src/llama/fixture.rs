//! A graph for what no model that is small enough to test with does.

use llama_cpp_sys_2 as sys;

use super::{Offsets, Tensor};

/// An op that is newer than the table. It reads 8 floats from 64 bytes into `blk.2.mix.weight`,
/// which is at offset 1000, through a view that is named `slice`.
pub fn new_op_on_a_view() -> (Tensor<'static>, Offsets) {
    let parameters = sys::ggml_init_params {
        mem_size: 1 << 16,
        mem_buffer: std::ptr::null_mut(),
        no_alloc: true,
    };
    // SAFETY: the context has room for these three tensors, and is never freed.
    let op = unsafe {
        let context = sys::ggml_init(parameters);
        let weight = sys::ggml_new_tensor_1d(context, sys::GGML_TYPE_F32, 32);
        sys::ggml_set_name(weight, c"blk.2.mix.weight".as_ptr());
        let view = sys::ggml_set_name(sys::ggml_view_1d(context, weight, 8, 64), c"slice".as_ptr());
        let op = sys::ggml_sqr(context, view);
        (*op).op = sys::GGML_OP_GATED_DELTA_NET;
        let buffer = sys::ggml_backend_alloc_ctx_tensors_from_buft(
            context,
            sys::ggml_backend_cpu_buffer_type(),
        );
        sys::ggml_backend_buffer_set_usage(buffer, sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        Tensor::new(&*op)
    };
    (op, Offsets([(b"blk.2.mix.weight".to_vec(), 1000)].into()))
}
