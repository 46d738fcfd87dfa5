//! What a follower in the same process costs its leader, and how fast it catches up.

use std::path::Path;
use std::time::{Duration, Instant};

use criterion::Criterion;
use pocketmq::replication::Follower;
use pocketmq::{FlushMode, MessageStore, StoreOptions, inspect};

use crate::duel::{duel, warm_memory};
use crate::workload::{assert_readable, body, for_each_message};

const COUNT: u64 = 800_000;
const WARM_BYTES: usize = 512 << 20;

pub fn run(criterion: &mut Criterion) {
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
    StoreOptions::new().flush_mode(FlushMode::Async).open(dir.join("leader")).unwrap()
}

fn follow(leader: &MessageStore, dir: &Path) -> Follower {
    StoreOptions::new().follow(leader, dir.join("follower")).unwrap()
}

fn fill(leader: &MessageStore, body: &[u8]) {
    for_each_message(0..COUNT, body, |message| {
        leader.put_message(&message).unwrap();
    });
}

fn wait_for_all(follower: &Follower, leader: &MessageStore) {
    assert!(follower.wait_for(leader.stats().log.end).wait(Duration::MAX).unwrap());
}

/// Until the leader, and its follower if it has one, have synced everything.
fn append(dir: &Path, body: &[u8], is_followed: bool) -> Duration {
    let leader = open_leader(dir);
    let follower = is_followed.then(|| follow(&leader, dir));
    warm_memory(WARM_BYTES);
    let started = Instant::now();
    fill(&leader, body);
    leader.flush().unwrap();
    follower.iter().for_each(|follower| wait_for_all(follower, &leader));
    let took = started.elapsed();
    assert_readable(follower.as_ref().map_or(&leader, Follower::store), COUNT, body);
    took
}

/// A leader with nothing left to do in the background.
fn settled_leader(dir: &Path, body: &[u8]) -> MessageStore {
    fill(&open_leader(dir), body);
    warm_memory(WARM_BYTES);
    open_leader(dir)
}

fn catch_up(dir: &Path, body: &[u8]) -> Duration {
    let leader = settled_leader(dir, body);
    let started = Instant::now();
    let follower = follow(&leader, dir);
    wait_for_all(&follower, &leader);
    let took = started.elapsed();
    assert_readable(follower.store(), COUNT, body);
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
