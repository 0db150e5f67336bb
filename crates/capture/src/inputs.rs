//! Finds a graph's inputs, and reads from them what is known of a pass's tokens.

use crate::ggml::{Tensor, Values};
use crate::model::Model;
use crate::sequences::{Attention, Entry};

#[derive(Default)]
pub struct Inputs {
    /// The lookup of the tokens. For an image, it is there but isn't computed.
    lookup: Option<(Tensor, bool)>,
    positions: Option<Tensor>,
    outputs: Option<Tensor>,
    /// The first layer that attends has both of these, which are of the same cache.
    keys: Option<Keys>,
    mask: Option<Tensor>,
}

/// The op that stores a pass's keys in the KV cache.
#[derive(Clone, Copy)]
struct Keys {
    op: Tensor,
    /// Older builds have none, and write cells that lie side by side.
    cells: Option<Tensor>,
}

/// Whether the op keeps just the rows of the tokens that are outputs.
pub fn picks_outputs(get_rows: Tensor) -> bool {
    let is_computed = |rows: Tensor| rows.whole().op_name() != "NONE";
    get_rows.source(0).is_some_and(is_computed) && get_rows.source(1).is_some_and(Tensor::is_input)
}

/// The input that this is a view or a cast of.
fn input_behind(tensor: Option<Tensor>) -> Option<Tensor> {
    let is_alias =
        |tensor: &Tensor| matches!(tensor.op_name(), "CPY" | "CONT" | "RESHAPE" | "VIEW");
    std::iter::successors(tensor, |tensor| tensor.source(0).filter(|_| is_alias(tensor)))
        .find(|tensor| tensor.is_input())
}

impl Inputs {
    /// Takes the graph's nodes in order, before the scheduler points their sources at a device's
    /// copies, which are filled only as the graph runs.
    pub fn see(&mut self, node: Tensor) {
        let input = |slot| input_behind(node.source(slot));
        let is_embedding = |table: Tensor| table.name() == b"token_embd.weight";
        match node.op_name() {
            "GET_ROWS" if self.lookup.is_none() && node.source(0).is_some_and(is_embedding) => {
                self.lookup = input(1).map(|tokens| (tokens, node.is_computed()));
            }
            _ if !node.is_computed() => {}
            "GET_ROWS" if picks_outputs(node) => self.outputs = self.outputs.or(input(1)),
            "ROPE" => self.positions = self.positions.or(input(1)),
            "SET_ROWS" | "CPY"
                if self.mask.is_none() && node.whole().name().starts_with(b"cache_k") =>
            {
                self.keys = Some(Keys { op: node, cells: input(1) });
            }
            "SOFT_MAX" if self.keys.is_some() => self.mask = self.mask.or(input(1)),
            "FLASH_ATTN_EXT" if self.keys.is_some() => self.mask = self.mask.or(input(3)),
            _ => {}
        }
    }

    /// `None` for a graph that looks up no tokens.
    pub fn token_count(&self) -> Option<usize> {
        self.lookup.map(|(tokens, _)| tokens.count())
    }

    /// Reads the inputs, which must be done before the graph runs and reuses their memory.
    pub fn read(&self, count: usize, model: &Model) -> (Vec<Entry>, Option<Mask>) {
        let fetch = |tensor: Option<Tensor>| tensor.map(Tensor::fetch).unwrap_or_default();
        let tokens =
            fetch(self.lookup.and_then(|(tokens, is_computed)| is_computed.then_some(tokens)));
        let positions = fetch(self.positions);
        let (mut tokens, mut positions) = (tokens.integers(), positions.integers());
        let entry = |_| {
            let vocab_id = tokens.next();
            Entry {
                vocab_id,
                position: positions.next(),
                is_output: self.outputs.is_none(),
                ends_text: vocab_id.is_some_and(|token| model.ends_text(token)),
            }
        };
        let mut entries: Vec<_> = (0..count).map(entry).collect();
        for row in fetch(self.outputs).integers() {
            if let Some(entry) = entries.get_mut(row as usize) {
                entry.is_output = true;
            }
        }
        (entries, self.read_mask(count))
    }

    fn read_mask(&self, count: usize) -> Option<Mask> {
        let (Keys { op, cells }, tensor) = self.keys.zip(self.mask)?;
        let [_, stream_cells, ..] = op.whole().lengths();
        let cells: Vec<_> = match cells {
            Some(cells) => cells.fetch().integers().map(|cell| cell as usize).collect(),
            None => (op.view_offset().checked_div(op.size().checked_div(count)?)?..)
                .take(count)
                .collect(),
        };
        // The oldest caches have one dimension, and so one stream.
        let stream_cells = if stream_cells > 1 { stream_cells } else { usize::MAX };
        let mask = Mask {
            tensor,
            stream_cells,
            stream_tokens: count.checked_div(tensor.lengths()[3])?,
            cells,
        };
        let is_understood =
            mask.cells.len() == count && mask.stream_tokens > 0 && mask.sees(0, mask.cell(0));
        is_understood.then_some(mask)
    }
}

/// The attention mask: a row for each token, and in it a value for each cell of its stream.
pub struct Mask {
    tensor: Tensor,
    cells: Vec<usize>,
    stream_cells: usize,
    stream_tokens: usize,
}

impl Mask {
    fn visible(&self, token: usize, columns: std::ops::Range<usize>) -> usize {
        let row = [token % self.stream_tokens, 0, token / self.stream_tokens];
        let values: Values = self.tensor.fetch_in_row(columns, row);
        values.floats().filter(|value| value.is_finite()).count()
    }
}

impl Attention for Mask {
    fn cell(&self, token: usize) -> usize {
        self.cells[token]
    }

    fn sees(&self, token: usize, cell: usize) -> bool {
        let column = cell % self.stream_cells;
        cell / self.stream_cells == self.cells[token] / self.stream_cells
            && self.visible(token, column..column + 1) == 1
    }

    fn cells_seen(&self, token: usize) -> Option<usize> {
        Some(self.visible(token, 0..self.tensor.lengths()[0]))
    }
}
