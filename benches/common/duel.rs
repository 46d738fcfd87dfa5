//! Pairs of rounds under criterion.

use std::path::Path;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};

use crate::common::pairs::{Summary, take_turns};

/// Does one round of work in an empty directory, and returns the time that counts.
pub type Round<'a> = &'a dyn Fn(&Path) -> Duration;

/// Criterion measures `ours`. Each of its rounds is paired with one of `peer`, and the median of
/// the pairs' ratios is printed: above 1, ours is faster.
pub fn duel(
    criterion: &mut Criterion,
    name: &str,
    messages: u64,
    ours: Round,
    (peer_name, peer): (&str, Round),
) {
    let mut times: Vec<Vec<Duration>> = Vec::new();
    let mut group = criterion.benchmark_group(name);
    group
        .sampling_mode(SamplingMode::Flat)
        .sample_size(10)
        .measurement_time(Duration::from_secs(20))
        .warm_up_time(Duration::from_millis(1))
        .throughput(Throughput::Elements(messages));
    group.bench_function("pocketmq", |bencher| {
        bencher.iter_custom(|rounds| {
            let first = times.len();
            let pairs = first..first + rounds as usize;
            times.extend(pairs.map(|pair| take_turns(pair, &[ours, peer], in_fresh_directory)));
            times[first..].iter().map(|pair| pair[0]).sum()
        });
    });
    group.finish();

    // None ran if a filter left this benchmark out.
    if !times.is_empty() {
        let rate = |took: Duration| messages as f64 / took.as_secs_f64();
        let Summary { ours, peer, ratio, range: [least, most], pairs } =
            Summary::of_rates(times.iter().map(|pair| (rate(pair[0]), rate(pair[1]))));
        println!(
            "{name}: {ours:.0} messages/s against {peer:.0} for {peer_name}; ratio {ratio:.2} \
             [{least:.2} to {most:.2}] over {pairs} pairs\n"
        );
    }
}

fn in_fresh_directory(round: &Round) -> Duration {
    // Under target/, because the system's temporary folder may be in memory.
    round(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap().path())
}
