//! Which bytes of the model an op reads. A trace says only which whole tensors it was given.

use foldhash::HashMap;

use crate::names;

/// A map row, as the macros number them from 1.
#[derive(Debug)]
pub struct Row {
    pub row_id: i64,
    pub base_name: String,
    pub expert_id: Option<i32>,
    pub offset_start: i64,
    pub size_bytes: i64,
    /// The length of its last dimension.
    pub parts: Option<i64>,
}

/// A map, indexed for looking up what a trace logs.
#[derive(Default)]
pub struct Weights {
    tensors: Vec<Tensor>,
    by_name: HashMap<String, usize>,
    by_offset: HashMap<i64, Vec<usize>>,
}

pub struct Tensor {
    /// Its first row's.
    pub id: i64,
    name: String,
    offset: i64,
    size: i64,
    parts: Option<i64>,
    /// Each expert's id, row and size, in the order of ids; empty unless the tensor is split.
    slices: Vec<(i32, i64, i64)>,
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub name: &'a str,
    pub offset: i64,
    pub size: i64,
}

/// How much of a source an op touches.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Everything,
    Slices(&'a [i32]),
    /// This many rows or slices, where the trace doesn't say which.
    Parts(i64),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Read {
    /// A row's id; minus the tensor's for somewhere in a split one; 0 for a source the map lacks.
    pub range_id: i64,
    pub bytes: i64,
    /// The tensor's id if more than its name agrees with the map, since models share names; else 0.
    pub tensor_fitted: i64,
    /// Whether it is a slice that an expert id picks.
    pub is_chosen: bool,
}

impl<'a> Reach<'a> {
    /// `size_of` gives the logged size of the op's other sources.
    pub fn of(
        operation: &str,
        slot: usize,
        experts: &'a [i32],
        size_of: impl Fn(usize) -> i64,
    ) -> Self {
        let ids_in = |slot| Self::Parts(size_of(slot) / 4);
        match (slot, operation) {
            (0, "GET_ROWS") => ids_in(1),
            (0, "MUL_MAT_ID") | (1, "ADD_ID") if experts.is_empty() => ids_in(2),
            (0, "MUL_MAT_ID") => Self::Slices(experts),
            (1, "ADD_ID") => Self::Parts(experts.len() as i64),
            _ => Self::Everything,
        }
    }
}

impl Weights {
    pub fn new(rows: Vec<Row>) -> Self {
        let mut weights = Self::default();
        for Row { row_id, base_name, expert_id, offset_start, size_bytes, parts } in rows {
            let at = *weights.by_name.entry(base_name).or_insert_with_key(|name| {
                let (name, slices) = (name.clone(), Vec::new());
                weights.tensors.push(Tensor {
                    id: row_id,
                    name,
                    offset: offset_start,
                    size: 0,
                    parts,
                    slices,
                });
                weights.tensors.len() - 1
            });
            let tensor = &mut weights.tensors[at];
            tensor.id = tensor.id.min(row_id);
            tensor.offset = tensor.offset.min(offset_start);
            tensor.size = tensor.size.saturating_add(size_bytes);
            if let Some(expert) = expert_id {
                tensor.slices.push((expert, row_id, size_bytes));
                tensor.parts = Some(tensor.slices.len() as i64);
            }
        }
        for (at, tensor) in weights.tensors.iter_mut().enumerate() {
            tensor.slices.sort_unstable();
            weights.by_offset.entry(tensor.offset).or_default().push(at);
        }
        weights
    }

    /// By name, else by offset. Shards share offsets, so the cut name or the size must agree too.
    pub fn find(&self, source: Source) -> Option<&Tensor> {
        let named = |name| self.by_name.get(name).map(|at| &self.tensors[*at]);
        named(source.name).or_else(|| {
            let name = names::normalize(source.name);
            let at_offset = self.by_offset.get(&source.offset).filter(|_| source.offset != 0);
            let candidates = || at_offset.into_iter().flatten().map(|at| &self.tensors[*at]);
            named(name)
                .or_else(|| candidates().find(|tensor| tensor.name.starts_with(name)))
                .or_else(|| candidates().find(|tensor| tensor.has_size(source.size)))
        })
    }

    pub fn reads(&self, source: Source, reach: Reach, reads: &mut Vec<Read>) {
        let Some(tensor) = self.find(source) else {
            return reads.push(Read { range_id: 0, bytes: 0, tensor_fitted: 0, is_chosen: false });
        };
        let is_view = source.offset == 0 || source.name.len() > tensor.name.len();
        let is_whole = tensor.has_size(source.size);
        let fits = is_view || is_whole || source.offset == tensor.offset;
        let tensor_fitted = if fits { tensor.id } else { 0 };
        let is_chosen = matches!(reach, Reach::Slices(_));
        let slice = |&(_, range_id, bytes): &(i32, i64, i64)| Read {
            range_id,
            bytes,
            tensor_fitted,
            is_chosen,
        };
        let is_split = !tensor.slices.is_empty();
        let somewhere = |bytes| Read {
            range_id: if is_split { -tensor.id } else { tensor.id },
            bytes,
            tensor_fitted,
            is_chosen: false,
        };
        match reach {
            Reach::Slices(experts) if is_split => {
                reads.extend(experts.iter().filter_map(|expert| tensor.slice(*expert)).map(slice));
            }
            Reach::Slices(experts) => {
                reads.push(somewhere(tensor.size_of_parts(experts.len() as i64)))
            }
            Reach::Parts(count) => reads.push(somewhere(tensor.size_of_parts(count))),
            Reach::Everything if is_view && !is_whole => {
                reads.push(somewhere(source.size.min(tensor.size)))
            }
            Reach::Everything if is_split => reads.extend(tensor.slices.iter().map(slice)),
            Reach::Everything => reads.push(somewhere(tensor.size)),
        }
    }
}

impl Tensor {
    /// Logged sizes wrap at 4 GiB.
    fn has_size(&self, logged: i64) -> bool {
        self.size as u32 == logged as u32
    }

    fn size_of_parts(&self, count: i64) -> i64 {
        match self.parts {
            Some(parts @ 1..) => count.clamp(0, parts) * (self.size / parts),
            _ => self.size,
        }
    }

    fn slice(&self, expert: i32) -> Option<&(i32, i64, i64)> {
        let in_place = self.slices.get(expert as usize).filter(|slice| slice.0 == expert);
        in_place.or_else(|| self.slices.iter().find(|slice| slice.0 == expert))
    }
}
