//! The columns of each view. The macros that call them say what they mean.

use super::Listed;
use crate::functions::column::Fields;
use crate::functions::routing_rows;
use crate::host::{List, Timestamp};
use crate::model::views::counts::{Count, Counts};
use crate::model::views::decisions::{self, Decisions};
use crate::model::views::layers::{Layer, Layers};
use crate::model::views::passes::{Pass, Passes};
use crate::model::views::reuses::{Reuse, Reuses};

impl Listed for Decisions {
    const NAMES: [&'static str; 2] = ["_tt_decisions", "_tt_scan_decisions"];
    const FIELDS: Fields<decisions::Row> = routing_rows::FIELDS;
}

impl Listed for Counts {
    const NAMES: [&'static str; 2] = ["_tt_counts", "_tt_scan_counts"];
    const FIELDS: Fields<Count> = fields! { Count;
        run: &str = |count| &*count.totals.run,
        layer_id: i16 = |count| count.layer,
        expert_id: i32 = |count| count.expert,
        token_count: i64 = |count| count.tokens,
        token_total: i64 = |count| count.totals.tokens,
        pass_count: i64 = |count| count.passes,
        pass_total: i64 = |count| count.totals.passes,
        access_count: i64 = |count| count.accesses,
        experts_complete: bool = |count| count.is_complete,
        layer_tokens: i64 = |count| count.layer_tokens,
        id_tokens: i64 = |count| count.id_tokens,
        repeated: i64 = |count| count.recurrence.map(|own| i64::from(own.repeated)),
        repeatable: i64 = |count| count.recurrence.map(|own| i64::from(own.repeatable)),
        longest_streak: i64 = |count| count.recurrence.map(|own| i64::from(own.longest_streak)),
        weight_sum: f64 = |count| count.weight_sum,
        energy_sum: f64 = |_| None::<f64>,
        down_columns: i64 = |_| None::<i64>,
    };
}

impl Listed for Passes {
    const NAMES: [&'static str; 2] = ["_tt_passes", "_tt_scan_passes"];
    const FIELDS: Fields<Pass> = fields! { Pass;
        run: &str = |pass| &*pass.run,
        pass_id: i32 = |pass| pass.id,
        pass_kind: &str = |pass| pass.kind.name(),
        token_id: i32 = |pass| pass.first_token,
        pass_tokens: i32 = |pass| pass.tokens,
        start_ns: i64 = |pass| pass.start_ns,
        end_ns: i64 = |pass| pass.end_ns,
        prompt_tokens: i32 = |pass| pass.prompt_tokens,
        major_faults: i64 = |pass| pass.major_faults,
        disk_bytes: i64 = |pass| pass.disk_bytes,
        layers_accessed: i64 = |pass| pass.layers,
        generated_tokens: i32 = |pass| pass.generated_tokens,
        drafts: i32 = |pass| pass.drafts,
        kept_drafts: i32 = |pass| pass.kept_drafts,
        stepped_tokens: i32 = |pass| pass.stepped_tokens,
        stepped_ns: i64 = |pass| pass.stepped_ns,
        time_utc: Timestamp = |pass| pass.time_us.map(Timestamp),
    };
}

impl Listed for Reuses {
    const NAMES: [&'static str; 2] = ["_tt_reuses", "_tt_scan_reuses"];
    const FIELDS: Fields<Reuse> = fields! { Reuse;
        run: &str = |reuse| &*reuse.run,
        distance: i64 = |reuse| reuse.distance,
        reuses: i64 = |reuse| reuse.count,
        experts_complete: bool = |reuse| reuse.is_complete,
    };
}

impl Listed for Layers {
    const NAMES: [&'static str; 2] = ["_tt_layers", "_tt_scan_layers"];
    const FIELDS: Fields<Layer> = fields! { Layer;
        run: &str = |layer| &*layer.run,
        layer_id: i16 = |layer| layer.layer,
        prompt_choices: i64 = |layer| layer.choices.prompt,
        decode_choices: i64 = |layer| layer.choices.decode,
        prompt_tokens: i64 = |layer| layer.tokens.prompt,
        decode_tokens: i64 = |layer| layer.tokens.decode,
        experts: i64 = |layer| i64::from(layer.highest_id) + 1,
        top_k: i64 = |layer| layer.top_k as i64,
        is_complete: bool = |layer| !layer.lacks_ids,
        first_ids: List<[i32; 0]> = |layer| List(layer.first_ids.iter().copied()),
        severity: &str = |layer| layer.finding.as_ref().map(|finding| finding.severity),
        code: &str = |layer| layer.finding.as_ref().map(|finding| finding.code),
        message: &str = |layer| layer.finding.as_ref().map(|finding| finding.message.as_str()),
    };
}
