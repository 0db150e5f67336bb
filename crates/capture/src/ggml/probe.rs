//! Has ggml build a tiny graph, to see that its tensors are laid out as [`Raw`] says.

use anyhow::{Result, ensure};

use super::tensor::{COMPUTE, I32, INPUT, OUTPUT, Raw};
use super::{ContextParameters, Functions, op_name};

/// Tells whether this ggml flags the nodes that it computes.
pub fn check(ggml: &Functions) -> Result<bool> {
    let parameters =
        ContextParameters { bytes: 1 << 20, memory: std::ptr::null_mut(), no_alloc: true };
    // SAFETY: the context has room for two tensors and a graph. Whatever their layout, reading a
    // `Raw` there stays within it, and no pointer that is read so is followed.
    unsafe {
        let context = (ggml.ggml_init)(parameters);
        ensure!(!context.is_null(), "it made no context");
        let whole = (ggml.ggml_new_tensor_2d)(context, I32, 3, 5);
        let view = (ggml.ggml_view_1d)(context, whole, 2, 8);
        (ggml.ggml_set_input)(whole);
        (ggml.ggml_set_output)(view);
        (ggml.ggml_build_forward_expand)((ggml.ggml_new_graph)(context), view);
        let (ours, part): (&Raw, &Raw) = (&*whole, &*view);
        let is_known = (ggml.ggml_get_name)(whole) == ours.name.as_ptr().cast()
            && (ours.kind, ours.lengths, ours.strides) == (I32, [3, 5, 1, 1], [4, 12, 60, 60])
            && (part.sources[0], part.view_source, part.view_offset) == (whole, whole, 8)
            && (ours.flags & INPUT, part.flags & (INPUT | OUTPUT)) == (INPUT, OUTPUT)
            && op_name(ggml, part.op) == "VIEW";
        let selects_nodes = part.flags & COMPUTE != 0;
        (ggml.ggml_free)(context);
        ensure!(is_known, "its tensors have another layout");
        Ok(selects_nodes)
    }
}
