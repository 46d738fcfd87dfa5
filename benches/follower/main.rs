//! What a follower in the same process costs its leader, and how fast it catches up.
//! `docs/performance.md` has the method and the current figures.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/duel.rs"]
mod duel;

use std::path::Path;
use std::time::{Duration, Instant};

use criterion::Criterion;
use pocketmq::replication::Follower;
use pocketmq::{MessageStore, StoreOptions, inspect};

use crate::common::workload::{assert_readable, async_options, body, put_all, warm_memory};
use crate::duel::duel;

const COUNT: u64 = 800_000;

criterion::criterion_group!(benches, run);
criterion::criterion_main!(benches);

fn run(criterion: &mut Criterion) {
    let body = body(128);
    let followed = |dir: &Path| append(dir, &body, true);
    duel(
        criterion,
        "follower_append",
        COUNT,
        &followed,
        ("no follower", &|dir| append(dir, &body, false)),
    );
    let verifying = |dir: &Path| verify(dir, &body);
    duel(
        criterion,
        "follower_catch_up",
        COUNT,
        &|dir| catch_up(dir, &body),
        ("verify", &verifying),
    );
}

fn open_leader(dir: &Path) -> MessageStore {
    async_options().open(dir.join("leader")).unwrap()
}

fn follow(leader: &MessageStore, dir: &Path) -> Follower {
    StoreOptions::new().follow(leader, dir.join("follower")).unwrap()
}

fn wait_for_all(follower: &Follower, leader: &MessageStore) {
    assert!(follower.wait_for(leader.stats().log.end).wait(Duration::MAX).unwrap());
}

/// Until the leader, and its follower if it has one, have synced everything.
fn append(dir: &Path, body: &[u8], is_followed: bool) -> Duration {
    let leader = open_leader(dir);
    let follower = is_followed.then(|| follow(&leader, dir));
    warm_memory(2 * COUNT, body);
    let started = Instant::now();
    put_all(&leader, 0..COUNT, body);
    leader.flush().unwrap();
    follower.iter().for_each(|follower| wait_for_all(follower, &leader));
    let took = started.elapsed();
    assert_readable(follower.as_ref().map_or(&leader, Follower::store), 0..COUNT, body);
    took
}

/// A leader with nothing left to do in the background.
fn settled_leader(dir: &Path, body: &[u8]) -> MessageStore {
    put_all(&open_leader(dir), 0..COUNT, body);
    warm_memory(2 * COUNT, body);
    open_leader(dir)
}

fn catch_up(dir: &Path, body: &[u8]) -> Duration {
    let leader = settled_leader(dir, body);
    let started = Instant::now();
    let follower = follow(&leader, dir);
    wait_for_all(&follower, &leader);
    let took = started.elapsed();
    assert_readable(follower.store(), 0..COUNT, body);
    took
}

fn verify(dir: &Path, body: &[u8]) -> Duration {
    let _leader = settled_leader(dir, body);
    let started = Instant::now();
    let report = inspect::open(dir.join("leader")).unwrap().verify().unwrap();
    let took = started.elapsed();
    assert!(report.is_clean());
    took
}
