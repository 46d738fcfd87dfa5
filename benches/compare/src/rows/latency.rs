//! How long single async puts take. Each time includes making the key and one read of the clock.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use pocketmq::Geometry;

use super::append::{PEER_COUNT, SMALL_COUNT};
use crate::common::pairs::Summary;
use crate::common::workload::{async_options, body, for_each_key, message, time_puts, warm_memory};
use crate::lab::Lab;
use crate::line::Line;
use crate::peers::commitlog;

const QUANTILES: [(&str, f64); 3] = [("p50", 0.5), ("p99", 0.99), ("p99.9", 0.999)];
/// In nanoseconds.
const P999_AIM: f64 = 10_000.0;
/// A put that takes longer than this has stalled.
const STALL: f64 = 100_000.0;

/// Of one round, in nanoseconds.
struct Latencies {
    quantiles: [f64; QUANTILES.len()],
    worst: f64,
    /// Of the puts that began a segment.
    rolls: Vec<u64>,
}

pub fn row(lab: &Lab) -> Result<Vec<Line>> {
    let body = body(128);
    let rounds = lab.in_turns(&[&|dir| ours(dir, &body), &|dir| peer(dir, &body)]);
    let quantiles = QUANTILES.iter().enumerate().map(|(index, (name, _))| {
        let pairs = rounds.iter().map(|pair| (pair[0].quantiles[index], pair[1].quantiles[index]));
        Line::new(Summary::of_costs(pairs), "commitlog").suffix(name)
    });

    // The worst and the rolls are those of all rounds together.
    let worst = |side: usize| rounds.iter().map(|pair| pair[side].worst).fold(0.0, f64::max);
    let mut rolls: Vec<_> = rounds.iter().flat_map(|pair| &pair[0].rolls).collect();
    rolls.sort_unstable();
    let roll = |at: usize| Line::new(Summary::of_costs([(*rolls[at] as f64, STALL)]), "a stall");
    let tails = rounds.iter().map(|pair| (pair[0].quantiles[2], P999_AIM));
    let worsts = [
        Line::new(Summary::of_costs(tails), "the aim").suffix("p99.9_aim"),
        Line::new(Summary::of_costs([(worst(0), worst(1))]), "commitlog").suffix("worst"),
        roll(rolls.len() / 2).suffix("roll_p50"),
        roll(rolls.len() - 1).suffix("roll_worst"),
    ];
    Ok(quantiles.chain(worsts).map(|line| line.unit("ns")).collect())
}

fn ours(dir: &Path, body: &[u8]) -> Latencies {
    let store = async_options().open(dir).unwrap();
    let (mut laps, mut rolls) = (Laps::new(SMALL_COUNT), Vec::new());
    let segment_bytes = Geometry::default().segment_bytes;
    time_puts(&store, 0..SMALL_COUNT, body, |numbers| {
        let mut next_segment = segment_bytes;
        laps.start();
        for_each_key(numbers, |key| {
            let receipt = store.put_message(&message(key, body)).unwrap();
            let nanos = laps.lap();
            if receipt.position.0 == next_segment {
                next_segment += segment_bytes;
                rolls.push(nanos);
            }
        });
    });
    Latencies { rolls, ..laps.finish() }
}

fn peer(dir: &Path, body: &[u8]) -> Latencies {
    let (mut writer, mut laps) = (commitlog::Writer::new(dir, PEER_COUNT), Laps::new(PEER_COUNT));
    warm_memory(PEER_COUNT, body);
    laps.start();
    for _ in 0..PEER_COUNT {
        writer.append(body);
        laps.lap();
    }
    writer.assert_holds(PEER_COUNT, body);
    laps.finish()
}

struct Laps {
    nanos: Vec<u64>,
    last: Instant,
}

impl Laps {
    fn new(count: u64) -> Self {
        // Touched now, so that no lap holds a page fault of ours.
        let mut nanos = std::hint::black_box(vec![1; count as usize]);
        nanos.clear();
        Self { nanos, last: Instant::now() }
    }

    fn start(&mut self) {
        self.last = Instant::now();
    }

    #[inline]
    fn lap(&mut self) -> u64 {
        let now = Instant::now();
        let nanos = (now - self.last).as_nanos() as u64;
        self.last = now;
        self.nanos.push(nanos);
        nanos
    }

    fn finish(mut self) -> Latencies {
        self.nanos.sort_unstable();
        let at = |share: f64| self.nanos[((self.nanos.len() - 1) as f64 * share) as usize] as f64;
        let quantiles = QUANTILES.map(|(_, share)| at(share));
        Latencies { quantiles, worst: at(1.0), rolls: Vec::new() }
    }
}
