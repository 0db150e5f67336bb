//! A graph for what no model that is small enough to test with does.

use llama_cpp_sys_2 as sys;

use tensor_trace_capture::ggml::{self, Tensor};
use tensor_trace_capture::model::Model;
use tensor_trace_capture::ops::record;
use tensor_trace_format::gguf::{Header, TensorInfo};
use tensor_trace_format::recording::Shard;
use tensor_trace_format::{MEMORY_DISK, Record, Source};

/// An op that is newer than the table. It reads 8 floats from 64 bytes into `blk.2.mix.weight`,
/// which is at offset 1000, through a view that is named `slice`.
fn new_op_on_a_view() -> Record {
    ggml::use_linked().unwrap();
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
        Tensor::new(op.cast())
    };
    let weight =
        TensorInfo { name: "blk.2.mix.weight".to_owned(), shape: vec![32], type_id: 0, offset: 0 };
    let header =
        Header { metadata: Vec::new(), tensors: vec![weight], end: 1000, data_start: 1000 };
    let model = Model::of(vec![Shard { file_name: String::new(), file_bytes: 0, header }], false);
    let mut record = record::template(0, 1, 0, None);
    record::describe(&mut record, op, &model);
    record
}

#[test]
fn a_view_has_its_weights_name_and_its_own_range() {
    let record = new_op_on_a_view();
    let Source { name, data } = &record.sources[0];
    assert_eq!(name.bytes(), b"blk.2.mix.weight (view)");
    assert_eq!((data.memory, data.offset.get(), data.size.get()), (MEMORY_DISK, 1064, 32));
    assert_eq!(record.header.layer(), Some(2));
}

#[test]
fn an_op_past_the_table_is_named() {
    let record = new_op_on_a_view();
    assert_eq!(record.header.op, 255);
    assert_eq!(record.trailer.op_name(), Some(&b"GATED_DELTA_NET"[..]));
}
