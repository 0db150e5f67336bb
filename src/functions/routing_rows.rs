//! A run's routing as rows: one for each token and layer.

use super::column::{Columns, Fields};
use crate::host::List;
use crate::model::views::decisions::Row;

/// Those of `read_routing`.
pub const PUBLIC: Columns<Row> = FIELDS.columns.split_at(16).0;

/// `sql/model/routing.sql` says what the others mean.
pub const FIELDS: Fields<Row> = fields! { Row;
    /// The file's path.
    run: &str = |row| row.run(),
    /// From 0. In an array, a prompt is one pass, and so is each token after it.
    pass_id: i32 = |row| row.token().pass_id,
    /// `prompt` or `decode`, or in a recording `warmup`. It is the token's own, since a server's pass may mix them.
    pass_kind: &str = |row| row.token().kind.name(),
    /// The token's number in its file, from 0.
    token_id: i32 = |row| row.token().id,
    /// Which text, response or choice of the file, from 0; NULL for a warm-up.
    sequence_id: i32 = |row| row.token().sequence,
    /// The token's place in its sequence, from 0.
    position: i32 = |row| row.token().position,
    /// The token's place in the vocabulary; NULL unless it was recorded with `--text`.
    vocab_id: i32 = |row| row.token().vocab_id,
    /// Its text; NULL likewise.
    token_text: &str = |row| row.token().text.as_deref(),
    /// The layer. Those without routing have no rows.
    layer_id: i16 = |row| row.decision().facts.layer,
    /// Without padding, in the file's order.
    expert_ids: List<[i32; 0]> = |row| List(row.routing().ids(row.decision()).iter().copied()),
    /// What each expert's output is multiplied by, to three digits; NULL but in a recording.
    weights: List<[f64; 0]> = |row| row.routing().weights(row.decision()).map(|all| List(all.iter().copied())),
    /// Always true.
    experts_complete: bool = |row| row.decision().facts.is_complete,
    /// When its pass began, on the monotonic clock. This and the next three are NULL but in a recording.
    timestamp_ns: i64 = |row| row.token().cost.start_ns,
    /// How long its pass took.
    pass_ns: i64 = |row| row.token().cost.duration_ns,
    /// The process's page faults during its pass that had to wait for the disk.
    major_faults: i64 = |row| row.token().cost.major_faults,
    /// What the process read from disks during its pass; NULL on macOS.
    disk_bytes: i64 = |row| row.token().cost.disk_bytes,
    ranked_count: i32 = |row| row.decision().facts.ranked,
    is_batch: bool = |row| row.decision().facts.is_batch,
    is_choice: bool = |row| row.decision().facts.is_choice,
    step: i32 = |row| row.step() as i32,
    token_number: i32 = |row| row.place.number,
    pass_tokens: i32 = |row| row.place.pass_tokens,
};
