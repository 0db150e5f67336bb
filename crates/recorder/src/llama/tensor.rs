//! A node of the graph that is running: an op with its result, or one of its sources.

use half::{bf16, f16};
use llama_cpp_sys_2 as sys;
use zerocopy::{FromBytes, IntoBytes};

use super::bytes;

#[derive(Clone, Copy)]
pub struct Tensor<'a>(&'a sys::ggml_tensor);

impl<'a> Tensor<'a> {
    /// # Safety
    /// The tensor must be in an allocated graph, and nothing may compute or free it during `'a`.
    /// Its values may be read only once it has been computed.
    pub(super) unsafe fn new(raw: &'a sys::ggml_tensor) -> Self {
        Self(raw)
    }

    fn linked(self, link: *mut sys::ggml_tensor) -> Option<Self> {
        // SAFETY: a link is null or another tensor of the same graph.
        unsafe { link.as_ref() }.map(Self)
    }

    pub fn name(self) -> &'a [u8] {
        self.0.name.as_bytes().split(|byte| *byte == 0).next().unwrap_or_default()
    }

    /// Names outlast ggml's numbering.
    pub fn op_name(self) -> &'static str {
        // SAFETY: the names are static.
        str::from_utf8(unsafe { bytes(sys::ggml_op_name(self.0.op)) }).unwrap_or_default()
    }

    /// Whether it picks rows or slices by the expert ids in its third source.
    pub fn is_routed(self) -> bool {
        matches!(self.0.op, sys::GGML_OP_MUL_MAT_ID | sys::GGML_OP_ADD_ID)
    }

    pub(super) fn does_work(self) -> bool {
        use sys::{
            GGML_OP_NONE, GGML_OP_PERMUTE, GGML_OP_RESHAPE, GGML_OP_TRANSPOSE, GGML_OP_VIEW,
        };
        let views =
            [GGML_OP_NONE, GGML_OP_RESHAPE, GGML_OP_VIEW, GGML_OP_PERMUTE, GGML_OP_TRANSPOSE];
        let is_selected = self.0.flags & sys::GGML_TENSOR_FLAG_COMPUTE as i32 != 0;
        is_selected && !views.contains(&self.0.op) && !self.0.ne.contains(&0)
    }

    pub fn sources(self) -> impl Iterator<Item = Self> {
        self.0.src.iter().filter_map(move |source| self.linked(*source))
    }

    /// The values that the op writes. The result of a SET_ROWS is the whole cache that it adds to.
    pub fn written(self) -> Self {
        self.sources().next().filter(|_| self.0.op == sys::GGML_OP_SET_ROWS).unwrap_or(self)
    }

    /// For a GLU, the tensor and the columns that hold its gate's inputs.
    pub fn gate(self) -> Option<(Self, std::ops::Range<usize>)> {
        let first = self.sources().next().filter(|_| self.0.op == sys::GGML_OP_GLU)?;
        let (width, is_swapped) = (self.0.ne[0] as usize, self.0.op_params[1] != 0);
        let start = if is_swapped && self.sources().count() == 1 { width } else { 0 };
        Some((first, start..start + width))
    }

    /// The weight that this is, or is a view of, and how many bytes into it.
    pub fn weight(self) -> Option<(Self, u64)> {
        let whole = self.linked(self.0.view_src).unwrap_or(self);
        // SAFETY: a tensor's buffer outlives it.
        let usage = (!whole.0.buffer.is_null())
            .then(|| unsafe { sys::ggml_backend_buffer_get_usage(whole.0.buffer) });
        (usage == Some(sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS))
            .then_some((whole, self.0.view_offs as u64))
    }

    pub fn address(self) -> u64 {
        self.0.data as u64
    }

    pub fn buffer_id(self) -> u64 {
        self.0.buffer as u64
    }

    pub fn size(self) -> usize {
        // SAFETY: it reads only the tensor's own fields.
        unsafe { sys::ggml_nbytes(self.0) }
    }

    pub fn shape(self) -> &'a [i64] {
        &self.0.ne[..self.0.ne.iter().rposition(|length| *length != 1).unwrap_or(0) + 1]
    }

    pub fn holds_floats(self) -> bool {
        matches!(self.0.type_, sys::GGML_TYPE_F32 | sys::GGML_TYPE_F16 | sys::GGML_TYPE_BF16)
    }

    /// No rows unless it holds floats.
    pub fn float_rows(self) -> impl Iterator<Item = impl Iterator<Item = f32>> {
        let kind = self.0.type_;
        self.rows(self.holds_floats()).map(move |row| {
            row.map(move |value| match kind {
                sys::GGML_TYPE_F16 => f16::from_bits(first(value)).to_f32(),
                sys::GGML_TYPE_BF16 => bf16::from_bits(first(value)).to_f32(),
                _ => first(value),
            })
        })
    }

    /// No rows unless it holds 32-bit integers.
    pub fn integer_rows(self) -> impl Iterator<Item = impl Iterator<Item = i32>> {
        self.rows(self.0.type_ == sys::GGML_TYPE_I32).map(|row| row.map(first))
    }

    /// Each value comes as the bytes from its own to the tensor's end.
    fn rows(self, is_wanted: bool) -> impl Iterator<Item = impl Iterator<Item = &'a [u8]>> {
        let data = self.data().filter(|_| is_wanted);
        let ([width, height, depth, count], strides) = (self.0.ne.map(|n| n as usize), self.0.nb);
        (0..data.map_or(0, |_| height * depth * count)).map(move |row| {
            let (y, z, w) = (row % height, row / height % depth, row / height / depth);
            let row = &data.unwrap_or_default()[y * strides[1] + z * strides[2] + w * strides[3]..];
            (0..width).map(move |x| &row[x * strides[0]..])
        })
    }

    fn data(self) -> Option<&'a [u8]> {
        let sys::ggml_tensor { buffer, data, .. } = *self.0;
        // SAFETY: in a host buffer, an allocated tensor spans `size` bytes, and none are being written.
        unsafe {
            (!buffer.is_null() && !data.is_null() && sys::ggml_backend_buffer_is_host(buffer))
                .then(|| std::slice::from_raw_parts(data.cast(), self.size()))
        }
    }
}

fn first<T: FromBytes + Default>(bytes: &[u8]) -> T {
    T::read_from_prefix(bytes).map(|(value, _)| value).unwrap_or_default()
}
