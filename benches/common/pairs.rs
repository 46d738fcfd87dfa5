//! Measuring things in turns. A machine's speed drifts within minutes, so only ratios of rounds
//! that ran next to each other mean anything.

use std::time::{Duration, Instant};

/// Runs one round of each side, backwards in every other pair. The results are in the sides' order.
pub fn take_turns<Side, T>(pair: usize, sides: &[Side], round: impl Fn(&Side) -> T) -> Vec<T> {
    if pair.is_multiple_of(2) {
        return sides.iter().map(round).collect();
    }
    let mut results: Vec<_> = sides.iter().rev().map(round).collect();
    results.reverse();
    results
}

/// The pair with the median ratio, and how far the others lay from it.
#[derive(Clone, Copy)]
pub struct Summary {
    pub ours: f64,
    pub peer: f64,
    /// Above 1, ours is ahead.
    pub ratio: f64,
    pub range: [f64; 2],
    pub pairs: usize,
}

impl Summary {
    /// From pairs of our figure and the peer's, where more is better.
    pub fn of_rates(pairs: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let mut pairs: Vec<_> =
            pairs.into_iter().map(|(ours, peer)| (ours / peer, ours, peer)).collect();
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        // Of two in the middle, the one that is worse for us.
        let (ratio, ours, peer) = pairs[(pairs.len() - 1) / 2];
        let range = [pairs[0].0, pairs[pairs.len() - 1].0];
        Self { ours, peer, ratio, range, pairs: pairs.len() }
    }

    /// The same where less is better.
    pub fn of_costs(pairs: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let swapped = Self::of_rates(pairs.into_iter().map(|(ours, peer)| (peer, ours)));
        Self { ours: swapped.peer, peer: swapped.ours, ..swapped }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn time(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}
