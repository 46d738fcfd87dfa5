//! Appends that wait for no sync.

use std::array;
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use pocketmq::MessageStore;
use pocketmq::disk::SimDisk;

use crate::common::pairs::Summary;
use crate::common::workload::{
    advance, async_options, body, for_each_key, key, message, put_all, time_puts,
};
use crate::lab::{Lab, Side};
use crate::line::Line;
use crate::peers::jvm::Jvm;
use crate::peers::{bare, commitlog, yaque};

/// Of 128 bytes. They fill 16 segments.
pub const SMALL_COUNT: u64 = 4_000_000;
/// Of 1 KiB, for 22 segments.
const LARGE_COUNT: u64 = 1_280_000;
/// The peers never sync. In a round this short the kernel does not start to either, which suits them.
pub const PEER_COUNT: u64 = 500_000;
const BATCH: usize = 64;

pub fn small(lab: &Lab) -> Result<Vec<Line>> {
    Ok(vec![beside_crates(lab, SMALL_COUNT, &body(128))])
}

pub fn large(lab: &Lab) -> Result<Vec<Line>> {
    Ok(vec![beside_crates(lab, LARGE_COUNT, &body(1024))])
}

fn beside_crates(lab: &Lab, count: u64, body: &[u8]) -> Line {
    let peers = [
        Side::timed("commitlog", PEER_COUNT, |dir| commitlog::append(dir, PEER_COUNT, body)),
        Side::timed("yaque", PEER_COUNT, |dir| yaque::append(dir, PEER_COUNT, body)),
    ];
    lab.race(Side::ours(count, |dir| one_by_one(dir, count, body)), peers)
}

fn one_by_one(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let store = async_options().open(dir).unwrap();
    time_with_syncs(&store, 0..count, body, |numbers| put_all(&store, numbers, body))
}

/// The time lasts until several segments are synced. A burst into the page cache would flatter.
fn time_with_syncs(
    store: &MessageStore,
    numbers: Range<u64>,
    body: &[u8],
    put: impl FnOnce(Range<u64>),
) -> Duration {
    const MIN_SYNCED_SEGMENTS: u64 = 4;
    time_puts(store, numbers, body, |numbers| {
        put(numbers);
        let stats = store.stats();
        let enough = MIN_SYNCED_SEGMENTS * stats.geometry.segment_bytes;
        assert!(stats.log.end.0 > enough, "the round is too short");
        while store.stats().synced.0 < enough {
            thread::sleep(Duration::from_millis(1));
        }
    })
}

pub fn java(lab: &Lab) -> Result<Vec<Line>> {
    beside_jvm(lab, "rocketmq", SMALL_COUNT / 4)
}

pub fn chronicle(lab: &Lab) -> Result<Vec<Line>> {
    beside_jvm(lab, "chronicle", SMALL_COUNT)
}

fn beside_jvm(lab: &Lab, peer: &str, count: u64) -> Result<Vec<Line>> {
    const WARM_UP_ROUNDS: usize = 2;
    let (jvm, body) = (Jvm::start(peer)?, body(128));
    for _ in 0..WARM_UP_ROUNDS {
        jvm.append(lab.folder().path(), count / 2, &body)?;
    }
    let peer = Side::timed(&jvm.name, count, |dir| jvm.append(dir, count, &body).unwrap());
    Ok(vec![lab.race(Side::ours(SMALL_COUNT, |dir| one_by_one(dir, SMALL_COUNT, &body)), [peer])])
}

pub fn limit(lab: &Lab) -> Result<Vec<Line>> {
    let ours = body(1024);
    let batch = &body(BATCH * record_bytes(&ours));
    let copy = |name, pages| {
        let batches = LARGE_COUNT / BATCH as u64;
        Side::timed(name, LARGE_COUNT, move |dir| bare::copy(dir, batches, batch, pages))
    };
    let peers = [
        copy("a bare copy", bare::Pages::Default),
        copy("a bare copy into huge pages", bare::Pages::Huge),
        copy("a bare copy into huge pages, faulted in ahead", bare::Pages::HugeAhead),
    ];
    Ok(vec![lab.race(Side::ours(LARGE_COUNT, |dir| in_batches(dir, &ours)), peers)])
}

fn in_batches(dir: &Path, body: &[u8]) -> Duration {
    let store = async_options().open(dir).unwrap();
    time_with_syncs(&store, 0..LARGE_COUNT, body, |numbers| {
        let mut next = key(numbers.start);
        let mut keys: [String; BATCH] = array::from_fn(|_| String::new());
        for _ in numbers.step_by(BATCH) {
            for key in &mut keys {
                key.clone_from(&next);
                advance(&mut next);
            }
            let batch: Vec<_> = keys.iter().map(|key| message(key, body)).collect();
            store.put_messages(&batch).unwrap();
        }
    })
}

pub fn many_queues(lab: &Lab) -> Result<Vec<Line>> {
    let body = body(128);
    let one = Side::timed("one queue", SMALL_COUNT, |dir| over_queues(dir, 1, &body));
    Ok(vec![lab.race(Side::ours(SMALL_COUNT, |dir| over_queues(dir, 1000, &body)), [one])])
}

/// Each queue has its first message, and so its directory, before the clock starts.
fn over_queues(dir: &Path, queues: u32, body: &[u8]) -> Duration {
    let first = u64::from(queues);
    put_in_turn(&async_options().open(dir).unwrap(), 0..first, queues, body);
    let store = async_options().open(dir).unwrap();
    time_with_syncs(&store, first..first + SMALL_COUNT, body, |numbers| {
        put_in_turn(&store, numbers, queues, body);
    })
}

/// Each message goes to the next queue.
pub fn put_in_turn(store: &MessageStore, numbers: Range<u64>, queues: u32, body: &[u8]) {
    let mut queues = (0..queues).cycle();
    for_each_key(numbers, |key| {
        store.put_message(&message(key, body).queue(queues.next().unwrap())).unwrap();
    });
}

pub fn writers(lab: &Lab) -> Result<Vec<Line>> {
    const COUNT: u64 = SMALL_COUNT / 4;
    let body = &body(128);
    let with = |writers| {
        move |dir: &Path| {
            let store = async_options().open(dir).unwrap();
            COUNT as f64 / put_in_parallel(&store, COUNT, writers, body).as_secs_f64()
        }
    };
    let rates = lab.in_turns(&[&with(1), &with(2), &with(16)]);
    let line = |side: usize, suffix| {
        let summary = Summary::of_rates(rates.iter().map(|pair| (pair[side], pair[0])));
        Line::new(summary, "one writer").suffix(suffix)
    };
    Ok(vec![line(1, "2"), line(2, "16")])
}

pub fn put_in_parallel(store: &MessageStore, count: u64, writers: u64, body: &[u8]) -> Duration {
    time_puts(store, 0..count, body, |_| {
        in_parallel(count, writers, |numbers| put_all(store, numbers, body));
    })
}

/// Shares the numbers below `count` among threads.
pub fn in_parallel(count: u64, threads: u64, work: impl Fn(Range<u64>) + Sync) {
    let work = &work;
    thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || work(count * thread / threads..count * (thread + 1) / threads));
        }
    });
}

/// What a message with this body takes in pocketmq's log.
pub fn record_bytes(body: &[u8]) -> usize {
    let store = async_options().disk(SimDisk::new(0)).open("store").unwrap();
    store.put_message(&message(&key(0), body)).unwrap().size as usize
}
