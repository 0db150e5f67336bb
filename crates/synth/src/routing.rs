//! Invented routing with the two traits of the real thing: favourites, and repeats.

use fastrand::Rng;

use crate::model::EXPERTS;

pub const EXPERTS_PER_TOKEN: usize = 4;
const CHANCE_TO_STAY: f64 = 0.3;

/// One layer's router.
pub struct Router {
    /// The favourite comes first.
    pub by_popularity: Vec<i32>,
    previous: Vec<i32>,
}

impl Router {
    pub fn new(rng: &mut Rng) -> Self {
        let mut by_popularity: Vec<_> = (0..EXPERTS as i32).collect();
        rng.shuffle(&mut by_popularity);
        Self { by_popularity, previous: Vec::new() }
    }

    pub fn choose(&mut self, rng: &mut Rng) -> Vec<i32> {
        self.previous.retain(|_| rng.f64() < CHANCE_TO_STAY);
        while self.previous.len() < EXPERTS_PER_TOKEN {
            let draw = rng.f64();
            let expert = self.by_popularity[(draw * draw * draw * EXPERTS as f64) as usize];
            if !self.previous.contains(&expert) {
                self.previous.push(expert);
            }
        }
        rng.shuffle(&mut self.previous);
        self.previous.clone()
    }
}
