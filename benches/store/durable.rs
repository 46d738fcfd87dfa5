//! Appends that are synced before they return, against the bare system calls and `okaywal`.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Seek, Write};
use std::ops::Range;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use criterion::Criterion;
use okaywal::{LogVoid, WriteAheadLog};
use pocketmq::MessageStore;
use pocketmq::store::PendingPut;

use crate::duel::duel;
use crate::workload::{assert_readable, body, for_each_message};

/// About the size of the record that pocketmq makes of a 128-byte body.
const RECORD_BYTES: usize = 270;
const IN_FLIGHT: usize = 1024;

pub fn run(criterion: &mut Criterion) {
    let body = body(128);
    let count = 2_000;
    let ours = |dir: &Path| pocketmq(dir, count, 1, &body);
    duel(criterion, "durable_1", count, &ours, ("pwrite + fdatasync", &|dir| bare(dir, count)));

    let count = 16_000;
    let ours = |dir: &Path| pocketmq(dir, count, 16, &body);
    duel(criterion, "durable_16", count, &ours, ("okaywal", &|dir| okaywal(dir, count, 16, &body)));

    // The bare loop does a hundredth of the work, and its time is scaled up.
    let count = 200_000;
    let peer = |dir: &Path| bare(dir, count / 100) * 100;
    duel(
        criterion,
        "durable_pipelined",
        count,
        &|dir| pipelined(dir, count, &body),
        ("pwrite + fdatasync", &peer),
    );
}

/// Times `writers` threads that share `count` numbers.
fn in_parallel(count: u64, writers: u64, write: impl Fn(Range<u64>) + Sync) -> Duration {
    let (share, write, started) = (count / writers, &write, Instant::now());
    thread::scope(|scope| {
        for writer in 0..writers {
            scope.spawn(move || write(writer * share..(writer + 1) * share));
        }
    });
    started.elapsed()
}

fn pocketmq(dir: &Path, count: u64, writers: u64, body: &[u8]) -> Duration {
    let store = MessageStore::open(dir).unwrap();
    let took = in_parallel(count, writers, |numbers| {
        for_each_message(numbers, body, |message| {
            store.put_message(&message).unwrap();
        });
    });
    assert_readable(&store, count, body);
    took
}

fn pipelined(dir: &Path, count: u64, body: &[u8]) -> Duration {
    let store = MessageStore::open(dir).unwrap();
    let mut in_flight: VecDeque<PendingPut> = VecDeque::new();
    let started = Instant::now();
    for_each_message(0..count, body, |message| {
        if in_flight.len() == IN_FLIGHT {
            in_flight.pop_front().unwrap().wait().unwrap();
        }
        in_flight.push_back(store.submit_message(&message));
    });
    for put in in_flight {
        put.wait().unwrap();
    }
    let took = started.elapsed();
    assert_readable(&store, count, body);
    took
}

/// The fastest that one writer can be: its space is written and synced before the clock starts.
fn bare(dir: &Path, count: u64) -> Duration {
    let mut file = File::create(dir.join("log")).unwrap();
    for _ in 0..(count as usize * RECORD_BYTES).div_ceil(4096) {
        file.write_all(&[0; 4096]).unwrap();
    }
    file.sync_all().unwrap();
    file.rewind().unwrap();
    let record = body(RECORD_BYTES);
    in_parallel(count, 1, |numbers| {
        for number in numbers {
            write_at(&file, number * RECORD_BYTES as u64, &record);
            file.sync_data().unwrap();
        }
    })
}

#[cfg(unix)]
fn write_at(file: &File, offset: u64, bytes: &[u8]) {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset).unwrap();
}

#[cfg(not(unix))]
fn write_at(mut file: &File, _: u64, bytes: &[u8]) {
    file.write_all(bytes).unwrap();
}

fn okaywal(dir: &Path, count: u64, writers: u64, body: &[u8]) -> Duration {
    let log = WriteAheadLog::recover(dir, LogVoid).unwrap();
    let took = in_parallel(count, writers, |numbers| {
        for _ in numbers {
            let mut entry = log.begin_entry().unwrap();
            entry.write_chunk(body).unwrap();
            entry.commit().unwrap();
        }
    });
    log.shutdown().unwrap();
    took
}
