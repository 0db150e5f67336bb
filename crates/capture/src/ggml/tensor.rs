//! A node of a graph: an op with its result, or one of its sources.

use std::ffi::{CStr, c_int};
use std::ops::Range;

use half::{bf16, f16};
use zerocopy::FromBytes;

use super::{Opaque, ggml, op_name};

const F32: c_int = 0;
const F16: c_int = 1;
pub(super) const I32: c_int = 26;
const I64: c_int = 27;
const BF16: c_int = 30;

pub(super) const INPUT: i32 = 1;
pub(super) const OUTPUT: i32 = 2;
pub(super) const COMPUTE: i32 = 16;

const USED_FOR_WEIGHTS: c_int = 1;

/// `ggml_tensor`, as far as we read it.
#[repr(C)]
pub struct Raw {
    pub(super) kind: c_int,
    buffer: Opaque,
    pub(super) lengths: [i64; 4],
    pub(super) strides: [usize; 4],
    pub(super) op: c_int,
    op_parameters: [i32; 16],
    pub(super) flags: i32,
    pub(super) sources: [*mut Raw; 10],
    pub(super) view_source: *mut Raw,
    pub(super) view_offset: usize,
    data: Opaque,
    pub(super) name: [u8; 64],
}

/// Two are equal if they are the same node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tensor(*mut Raw);

// SAFETY: a graph is tied to no thread, and `new` requires that no other uses it meanwhile.
unsafe impl Send for Tensor {}

impl Tensor {
    /// # Safety
    /// `raw` must be a tensor. It, and any that is reached from it, may be used only until its graph
    /// is built anew or freed, and only while nothing computes that graph.
    pub unsafe fn new(raw: *mut Raw) -> Self {
        Self(raw)
    }

    fn raw(&self) -> &Raw {
        // SAFETY: as `new` requires.
        unsafe { &*self.0 }
    }

    fn linked(link: *mut Raw) -> Option<Self> {
        (!link.is_null()).then_some(Self(link))
    }

    /// For the copy that a device is given, which is named `DEVICE#name#0`, that of the original.
    pub fn name(&self) -> &[u8] {
        let name = self.raw().name.split(|byte| *byte == 0).next().unwrap_or_default();
        name.split(|byte| *byte == b'#').nth(1).unwrap_or(name)
    }

    /// Names outlast ggml's numbering.
    pub fn op_name(self) -> &'static str {
        op_name(&ggml().functions, self.raw().op)
    }

    /// Such as `f16` or `q8_0`.
    pub fn type_name(self) -> &'static str {
        // SAFETY: the type is a tensor's, and the names are static.
        let name = unsafe { CStr::from_ptr((ggml().functions.ggml_type_name)(self.raw().kind)) };
        name.to_str().unwrap_or_default()
    }

    /// Whether it picks rows or slices by the expert ids in its third source.
    pub fn is_routed(self) -> bool {
        matches!(self.op_name(), "MUL_MAT_ID" | "ADD_ID")
    }

    pub fn is_input(self) -> bool {
        self.raw().flags & INPUT != 0
    }

    pub fn is_computed(self) -> bool {
        self.raw().flags & COMPUTE != 0 || !ggml().selects_nodes
    }

    /// False for views, and for ops with an empty result.
    pub fn does_work(self) -> bool {
        let is_view =
            matches!(self.op_name(), "NONE" | "RESHAPE" | "VIEW" | "PERMUTE" | "TRANSPOSE");
        self.is_computed() && !is_view && !self.lengths().contains(&0)
    }

    pub fn source(self, slot: usize) -> Option<Self> {
        Self::linked(self.raw().sources[slot])
    }

    pub fn sources(self) -> impl Iterator<Item = Self> {
        self.raw().sources.into_iter().filter_map(Self::linked)
    }

    /// The tensor whose memory it has: itself, unless it is a view.
    pub fn whole(self) -> Self {
        Self::linked(self.raw().view_source).unwrap_or(self)
    }

    /// How many bytes into [`Self::whole`] it starts.
    pub fn view_offset(self) -> usize {
        self.raw().view_offset
    }

    /// Whether it is in a buffer of weights, or is a device's copy of something.
    pub fn may_be_weight(self) -> bool {
        let Raw { buffer, name, .. } = self.raw();
        // SAFETY: a tensor's buffer outlives it.
        let usage = || unsafe { (ggml().functions.ggml_backend_buffer_get_usage)(*buffer) };
        name.contains(&b'#') || (!buffer.is_null() && usage() == USED_FOR_WEIGHTS)
    }

    /// Such as `CPU_Mapped` or `CUDA0`; empty before it is allocated.
    pub fn buffer_name(&self) -> &[u8] {
        let buffer = self.whole().raw().buffer;
        if buffer.is_null() {
            return &[];
        }
        // SAFETY: a tensor's buffer outlives it, and has its name for life.
        unsafe { CStr::from_ptr((ggml().functions.ggml_backend_buffer_name)(buffer)) }.to_bytes()
    }

    /// Flags it as an output, whose memory no later op is given. Tells whether that was a change.
    pub fn set_output(self, is_output: bool) -> bool {
        let flags = self.raw().flags;
        let wanted = if is_output { flags | OUTPUT } else { flags & !OUTPUT };
        // SAFETY: as `new` requires, nothing else is using the tensor.
        unsafe { (*self.0).flags = wanted };
        wanted != flags
    }

    /// The values that the op writes. The result of a SET_ROWS is the whole cache that it adds to.
    pub fn written(self) -> Self {
        self.source(0).filter(|_| self.op_name() == "SET_ROWS").unwrap_or(self)
    }

    /// For a GLU, the tensor and the columns that hold its gate's inputs.
    pub fn gate(self) -> Option<(Self, Range<usize>)> {
        let first = self.source(0).filter(|_| self.op_name() == "GLU")?;
        let (width, is_swapped) = (self.lengths()[0], self.raw().op_parameters[1] != 0);
        let start = if is_swapped && self.sources().count() == 1 { width } else { 0 };
        Some((first, start..start + width))
    }

    pub fn address(self) -> u64 {
        self.raw().data as u64
    }

    pub fn buffer_id(self) -> u64 {
        self.raw().buffer as u64
    }

    pub fn size(self) -> usize {
        // SAFETY: it reads only the tensor's own fields.
        unsafe { (ggml().functions.ggml_nbytes)(self.0) }
    }

    pub fn lengths(self) -> [usize; 4] {
        self.raw().lengths.map(|length| length as usize)
    }

    pub fn count(self) -> usize {
        self.lengths().iter().product()
    }

    pub fn holds_floats(self) -> bool {
        matches!(self.raw().kind, F32 | F16 | BF16)
    }

    /// All its values, from whichever device has them. They mean something only once it is computed.
    pub fn fetch(self) -> Values {
        self.fetch_box([0; 4], self.lengths())
    }

    /// Some values of one row. None if they are out of its range.
    pub fn fetch_in_row(self, columns: Range<usize>, [y, z, w]: [usize; 3]) -> Values {
        self.fetch_box([columns.start, y, z, w], [columns.len(), 1, 1, 1])
    }

    fn fetch_box(self, corner: [usize; 4], lengths: [usize; 4]) -> Values {
        let Raw { kind, strides, data, .. } = *self.raw();
        let value_bytes = match kind {
            F16 | BF16 => 2,
            F32 | I32 => 4,
            I64 => 8,
            _ => return Values::default(),
        };
        let fits = (0..4)
            .all(|axis| lengths[axis] > 0 && corner[axis] + lengths[axis] <= self.lengths()[axis]);
        if !fits || data.is_null() || self.whole().raw().buffer.is_null() {
            return Values::default();
        }
        let offset = |at: [usize; 4]| (0..4).map(|axis| at[axis] * strides[axis]).sum::<usize>();
        let mut bytes = vec![0; offset(lengths.map(|length| length - 1)) + value_bytes];
        // SAFETY: the tensor is allocated, and the box lies within it.
        unsafe {
            (ggml().functions.ggml_backend_tensor_get)(
                self.0,
                bytes.as_mut_ptr(),
                offset(corner),
                bytes.len(),
            )
        };
        Values { kind, lengths, strides, bytes }
    }
}

/// A copy of a tensor's values. A view's rows lie as far apart as those of its whole.
#[derive(Clone, Default)]
pub struct Values {
    kind: c_int,
    lengths: [usize; 4],
    strides: [usize; 4],
    bytes: Vec<u8>,
}

/// A type of four bytes that ggml has too.
pub trait Plain: FromBytes + Default {
    const KIND: c_int;
}

impl Plain for f32 {
    const KIND: c_int = F32;
}

impl Plain for i32 {
    const KIND: c_int = I32;
}

impl Values {
    /// No rows unless they are floats.
    pub fn float_rows(&self) -> impl Iterator<Item = impl Iterator<Item = f32>> {
        self.rows(matches!(self.kind, F32 | F16 | BF16)).map(|row| {
            row.map(|value| match self.kind {
                F16 => f16::from_bits(first(value)).to_f32(),
                BF16 => bf16::from_bits(first(value)).to_f32(),
                _ => first(value),
            })
        })
    }

    /// No rows unless they are integers.
    pub fn integer_rows(&self) -> impl Iterator<Item = impl Iterator<Item = i32>> {
        self.rows(matches!(self.kind, I32 | I64)).map(|row| {
            row.map(
                |value| if self.kind == I64 { first::<i64>(value) as i32 } else { first(value) },
            )
        })
    }

    pub fn floats(&self) -> impl Iterator<Item = f32> {
        self.float_rows().flatten()
    }

    pub fn integers(&self) -> impl Iterator<Item = i32> {
        self.integer_rows().flatten()
    }

    /// Adds them all to `values` if they are of that type, which is quick for a row's neighbours.
    pub fn add_to<T: Plain>(&self, values: &mut Vec<T>) -> bool {
        let ([width, height, depth, count], strides) = (self.lengths, self.strides);
        let is_plain = self.kind == T::KIND && (width == 1 || strides[0] == 4);
        for (w, z) in (0..count).flat_map(|w| (0..depth).map(move |z| (w, z))).filter(|_| is_plain)
        {
            for y in 0..height {
                let row =
                    &self.bytes[y * strides[1] + z * strides[2] + w * strides[3]..][..4 * width];
                values.extend(row.as_chunks::<4>().0.iter().map(|value| first::<T>(value)));
            }
        }
        is_plain
    }

    /// Each value comes as the bytes from its own to the end.
    fn rows(&self, is_wanted: bool) -> impl Iterator<Item = impl Iterator<Item = &[u8]>> {
        let ([width, height, depth, count], strides) = (self.lengths, self.strides);
        (0..if is_wanted { height * depth * count } else { 0 }).map(move |row| {
            let (y, z, w) = (row % height, row / height % depth, row / height / depth);
            let row = &self.bytes[y * strides[1] + z * strides[2] + w * strides[3]..];
            (0..width).map(move |x| &row[x * strides[0]..])
        })
    }
}

fn first<T: FromBytes + Default>(bytes: &[u8]) -> T {
    T::read_from_prefix(bytes).map(|(value, _)| value).unwrap_or_default()
}
