//! Every policy at every size, for each run, after what it is trained on.

use foldhash::{HashMap, HashSet};

use super::device::Device;
use super::history::{Slice, Step, Turn};
use super::pinning::Span;
use super::policy::Policy;
use super::prefetch::Predictor;
use super::replay::{Setup, Tally};
use super::store::Capacity;
use super::workload::{Placed, Unit, Workload};

pub struct Experiment {
    pub policies: Vec<Policy>,
    /// Bytes with a map, and else slots. Without any, a sweep is chosen.
    pub sizes: Option<Vec<u64>>,
    /// The map's slices, in order.
    pub map: Option<Vec<Placed>>,
    pub unit: Unit,
    pub is_by_layer: bool,
    pub holds: bool,
    pub after_prompt: bool,
    pub starts_warm: bool,
    pub train: Vec<Step>,
    pub folds: Option<usize>,
    pub predictor: Option<Predictor>,
    /// What the disk can read while one token is computed.
    pub overlap_bytes: f64,
}

pub struct Outcome {
    /// Places in the runs and in the policies.
    pub run: usize,
    pub policy: usize,
    pub fold: Option<usize>,
    pub size: u64,
    pub slots: u64,
    pub tally: Tally,
    /// The share of the chosen experts that were guessed.
    pub recall: Option<f64>,
    /// The mean and standard deviation of the folds' hit rates.
    pub over_folds: Option<(f64, f64)>,
}

impl Experiment {
    pub fn run(&self, runs: &[Vec<Step>]) -> Vec<Outcome> {
        let sizes = self.sizes.clone().unwrap_or_else(|| self.sweep(runs));
        let mut outcomes = Vec::new();
        for run in 0..runs.len() {
            let mut turns = self.turns(runs, run);
            let recall = self.predictor.as_ref().and_then(|predictor| {
                predictor.guess(&mut turns);
                recall(&turns)
            });
            let layers = HashSet::from_iter(runs[run].iter().map(|step| step.layer)).len();
            let device = Device { overlap_bytes: self.overlap_bytes / layers.max(1) as f64 };
            let (mut own_caches, mut of_pages) = (None, None);
            for (at, &policy) in self.policies.iter().enumerate() {
                let is_of_pages = matches!(policy, Policy::PageCache { .. });
                let caches: &Vec<_> = match is_of_pages {
                    true => {
                        of_pages.get_or_insert_with(|| self.workloads(&turns, Unit::Slice, false))
                    }
                    false => own_caches
                        .get_or_insert_with(|| self.workloads(&turns, self.unit, self.is_by_layer)),
                };
                for &size in &sizes {
                    let (mut tally, mut slots) = (Tally::default(), 0);
                    for (workload, share) in caches.iter().zip(self.shares(caches, size)) {
                        let capacity = match self.map {
                            None => Capacity::Slots(share),
                            Some(_) if is_of_pages || self.unit == Unit::Expert => {
                                Capacity::Bytes(share)
                            }
                            Some(_) => Capacity::Slots(workload.slots_in(share)),
                        };
                        Setup { policy, capacity, holds: self.holds, device }
                            .replay(workload, &mut tally);
                        slots += workload.slots_in(share);
                    }
                    let (fold, slots) =
                        (self.fold_of(run), if self.map.is_some() { slots } else { size });
                    outcomes.push(Outcome {
                        run,
                        policy: at,
                        fold,
                        size,
                        slots,
                        tally,
                        recall,
                        over_folds: None,
                    });
                }
            }
        }
        add_spread(&mut outcomes);
        outcomes
    }

    pub fn pinned_bytes(&self) -> u64 {
        self.map
            .iter()
            .flatten()
            .filter(|placed| placed.is_pinned)
            .map(|placed| placed.span.len())
            .sum()
    }

    /// Each cache has `size` slots, or its experts' share of the bytes that pins leave.
    fn shares(&self, caches: &[Workload], size: u64) -> Vec<u64> {
        let (free, all) = (
            size.saturating_sub(self.pinned_bytes()),
            caches.iter().map(Workload::bytes).sum::<f64>(),
        );
        let share = |cache: &Workload| {
            (u128::from(free) * cache.bytes() as u128).checked_div(all as u128).unwrap_or(0) as u64
        };
        caches.iter().map(|cache| if self.map.is_some() { share(cache) } else { size }).collect()
    }

    fn fold_of(&self, run: usize) -> Option<usize> {
        self.folds.map(|folds| run % folds)
    }

    fn turns<'a>(&'a self, runs: &'a [Vec<Step>], run: usize) -> Vec<Turn<'a>> {
        let others = (0..runs.len()).filter(|other| self.fold_of(*other) != self.fold_of(run));
        let learnt = self
            .train
            .iter()
            .chain(others.flat_map(|other| &runs[other]))
            .map(|step| (step, false));
        let own = runs[run].iter().map(|step| (step, !(self.after_prompt && step.is_prompt)));
        learnt
            .chain(own)
            .map(|(step, is_scored)| Turn { step, is_scored, guess: Vec::new() })
            .collect()
    }

    /// One for each cache.
    fn workloads(&self, turns: &[Turn], unit: Unit, is_by_layer: bool) -> Vec<Workload> {
        let cache_of = |layer: Option<i16>| layer.filter(|_| is_by_layer);
        let mut by_cache = HashMap::<_, Vec<_>>::default();
        turns
            .iter()
            .for_each(|turn| by_cache.entry(cache_of(turn.step.layer)).or_default().push(turn));
        let workload = |own: &[Placed]| {
            let turns = by_cache.get(&cache_of(own[0].slice.layer));
            Workload::of(own, turns.map_or(&[], Vec::as_slice), unit, self.starts_warm)
        };
        let slices = self.map.clone().unwrap_or_else(|| slices_of(turns));
        slices
            .chunk_by(|a, b| cache_of(a.slice.layer) == cache_of(b.slice.layer))
            .map(workload)
            .collect()
    }

    /// Three sizes below one pass's working set, that set, and six more up to all keys.
    fn sweep(&self, runs: &[Vec<Step>]) -> Vec<u64> {
        let caches = (0..runs.len())
            .flat_map(|run| self.workloads(&self.turns(runs, run), self.unit, self.is_by_layer));
        let (pass, all) = caches.fold((1, 1), |(pass, all), cache| {
            (cache.most_in_a_pass.max(pass), cache.items.len().max(all))
        });
        let (pass, all) = (pass as f64, all as f64);
        let below = [0.5, 0.75, 0.9].map(|part| (part * pass).floor().max(1.0));
        let above = (0..=6).map(|step| (pass * (all / pass).powf(f64::from(step) / 6.0)).round());
        let mut sizes: Vec<_> = below.into_iter().chain(above).map(|size| size as u64).collect();
        sizes.dedup();
        sizes
    }
}

/// Stands in for a map. A guess may name an expert that is never chosen, and that has slices too.
fn slices_of(turns: &[Turn]) -> Vec<Placed> {
    let mut slices = HashSet::<Slice>::default();
    for Turn { step, guess, .. } in turns {
        slices.extend(&step.slices);
        for &expert in guess {
            let alike = step
                .slices
                .iter()
                .filter(|slice| !slice.is_extra && slice.expert == step.slices[0].expert);
            slices.extend(alike.map(|slice| Slice { expert, ..*slice }));
        }
    }
    let mut slices = Vec::from_iter(slices);
    slices.sort_unstable();
    slices
        .into_iter()
        .map(|slice| Placed {
            slice,
            span: Span { offset_end: 1, ..Span::default() },
            is_pinned: false,
        })
        .collect()
}

fn recall(turns: &[Turn]) -> Option<f64> {
    let (mut guessed, mut chosen) = (0, 0);
    for Turn { step, guess, .. } in turns.iter().filter(|turn| turn.is_scored) {
        let experts = step.experts();
        guessed += experts.iter().filter(|expert| guess.contains(expert)).count();
        chosen += experts.len();
    }
    (chosen > 0).then(|| guessed as f64 / chosen as f64)
}

fn add_spread(outcomes: &mut [Outcome]) {
    let mut folds = HashMap::<_, std::collections::BTreeMap<_, (f64, f64)>>::default();
    for outcome in
        outcomes.iter().filter(|outcome| outcome.fold.is_some() && outcome.tally.accesses > 0)
    {
        let sums = folds
            .entry((outcome.policy, outcome.size))
            .or_default()
            .entry(outcome.fold)
            .or_default();
        *sums = (sums.0 + outcome.tally.hits as f64, sums.1 + outcome.tally.accesses as f64);
    }
    for outcome in outcomes {
        let own = folds.get(&(outcome.policy, outcome.size)).filter(|own| own.len() > 1);
        outcome.over_folds = own.map(|own| {
            let (rates, count) =
                (|| own.values().map(|(hits, accesses)| hits / accesses), own.len() as f64);
            let mean = rates().sum::<f64>() / count;
            (mean, (rates().map(|rate| (rate - mean).powi(2)).sum::<f64>() / (count - 1.0)).sqrt())
        });
    }
}
