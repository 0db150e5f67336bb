//! How each architecture keeps its past. llama.cpp decides that by name, and ignores keys that say otherwise.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recurrence {
    None,
    /// Which layers have a state in place of a cache.
    WithoutHeads,
    WithoutHeadsOrFeedForward,
    BetweenFullLayers,
}

#[derive(Clone, Copy)]
pub struct Family {
    /// Of every so many layers, all but the last have a sliding window, unless the header says which.
    pub window_period: Option<u64>,
    pub fixed_window: Option<u64>,
    pub may_be_latent: bool,
    /// Whether the last layers may use the caches of earlier ones.
    pub shares_caches: bool,
    pub recurrence: Recurrence,
}

const GROUPED: Family = Family {
    window_period: None,
    fixed_window: None,
    may_be_latent: false,
    shares_caches: false,
    recurrence: Recurrence::None,
};

const fn sliding(period: u64) -> Family {
    Family { window_period: Some(period), ..GROUPED }
}

const fn hybrid(recurrence: Recurrence) -> Family {
    Family { recurrence, ..GROUPED }
}

const FAMILIES: &[(&str, Family)] = &[
    (
        "arctic bailingmoe bailingmoe2 dbrx deepseek dots1 ernie4_5 ernie4_5-moe glm4 glm4moe granite granitemoe grok \
         grovemoe hunyuan-moe llama minimax-m2 mistral3 olmoe phi3 phimoe qwen2 qwen2moe qwen3 qwen3moe qwen3vl qwen3vlmoe",
        GROUPED,
    ),
    ("gpt-oss", sliding(2)),
    ("afmoe exaone-moe mimo2 step35", sliding(4)),
    ("gemma3", sliding(6)),
    ("gemma4", Family { shares_caches: true, ..sliding(6) }),
    ("llama4", Family { fixed_window: Some(8192), ..sliding(4) }),
    ("deepseek2 mistral4", Family { may_be_latent: true, ..GROUPED }),
    ("granitehybrid jamba", hybrid(Recurrence::WithoutHeads)),
    ("nemotron_h nemotron_h_moe", hybrid(Recurrence::WithoutHeadsOrFeedForward)),
    ("qwen3next qwen35 qwen35moe", hybrid(Recurrence::BetweenFullLayers)),
];

impl Family {
    pub fn of(architecture: &str) -> Option<Self> {
        FAMILIES
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name == architecture))
            .map(|(_, family)| *family)
    }
}
