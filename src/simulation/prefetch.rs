//! Guesses a layer's experts before its router has chosen, from what came before.

use foldhash::HashMap;

use super::history::{Step, Turn};

pub enum Predictor {
    PreviousToken,
    PreviousLayer,
    /// A user's guesses, by token and layer.
    Given(HashMap<(i32, Option<i16>), Vec<i32>>),
}

impl Predictor {
    /// Fills in the guess of each scored turn.
    pub fn guess(&self, turns: &mut [Turn]) {
        let (mut by_layer, mut followers) = (HashMap::<_, &Step>::default(), Followers::default());
        let mut last: Option<&Step> = None;
        for Turn { step, is_scored, guess } in turns {
            let above = last
                .replace(step)
                .filter(|last| last.pass_id == step.pass_id && last.layer < step.layer);
            // A batch's experts say nothing of which token chose which.
            let before = by_layer
                .insert(step.layer, step)
                .filter(|before| !(before.is_prompt && before.is_batch));
            match (self, *is_scored) {
                (Self::PreviousLayer, false) => above
                    .filter(|_| !step.is_batch)
                    .into_iter()
                    .for_each(|above| followers.learn(above, step)),
                (_, false) => {}
                (Self::PreviousLayer, true) => {
                    *guess = above.map(|above| followers.likeliest(above)).unwrap_or_default()
                }
                (Self::PreviousToken, true) => {
                    *guess = before.map(Step::experts).unwrap_or_default()
                }
                (Self::Given(table), true) => {
                    *guess = step
                        .token_id
                        .and_then(|token| table.get(&(token, step.layer)))
                        .cloned()
                        .unwrap_or_default()
                }
            }
        }
    }
}

/// For an expert of a layer: how often it was chosen, and how often each expert of the next layer followed.
#[derive(Default)]
struct Followers(HashMap<(Option<i16>, i32), Counts>);

type Counts = (u32, HashMap<i32, u32>);

impl Followers {
    fn learn(&mut self, above: &Step, below: &Step) {
        let following = below.experts();
        for expert in above.experts() {
            let (chosen, counts) = self.0.entry((above.layer, expert)).or_default();
            *chosen += 1;
            following.iter().for_each(|next| *counts.entry(*next).or_default() += 1);
        }
    }

    /// As many as the layer above chose, by the sum of their chances after each of those.
    fn likeliest(&self, above: &Step) -> Vec<i32> {
        let (experts, mut scores) = (above.experts(), HashMap::<i32, f64>::default());
        for (chosen, counts) in
            experts.iter().filter_map(|expert| self.0.get(&(above.layer, *expert)))
        {
            for (next, count) in counts {
                *scores.entry(*next).or_default() += f64::from(*count) / f64::from(*chosen);
            }
        }
        let mut ranked = Vec::from_iter(scores);
        ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
        ranked.iter().take(experts.len()).map(|(expert, _)| *expert).collect()
    }
}
