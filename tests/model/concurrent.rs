//! Readers that check all they see, while writers, checkpoints and retention run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use pocketmq::disk::{Disk, SimDisk};
use pocketmq::store::GetStatus;
use pocketmq::{
    Filter, FlushMode, Geometry, LogPosition, ManualClock, Message, MessageStore, QueueOffset,
    StoreOptions, StoredMessage, Timestamp,
};

const TOPIC: &str = "numbers";
/// Each queue has its own writer and reader. The keys share a hash.
const KEYS: [&str; 3] = ["AaAa", "AaBB", "BBBB"];
const BATCH: u64 = 3;

/// All of a message follows from its place, so a reader can check it without the writer.
fn body(queue: u32, offset: u64) -> String {
    format!("{queue}/{offset} ").repeat(1 + offset as usize % 7)
}

fn message(queue: u32, offset: u64) -> Message<'static> {
    Message::new(TOPIC, body(queue, offset)).queue(queue).key(KEYS[queue as usize])
}

#[track_caller]
fn assert_run_from(messages: &[StoredMessage], queue: u32, first: QueueOffset) {
    for (message, offset) in messages.iter().zip(first.0..) {
        assert_eq!((message.queue(), message.queue_offset().0), (queue, offset));
        assert_eq!(message.body(), body(queue, offset).as_bytes());
    }
}

fn write(store: &MessageStore, queue: u32, count: u64) {
    for first in (0..count).step_by(BATCH as usize) {
        let messages: Vec<_> = (first..first + BATCH).map(|at| message(queue, at)).collect();
        let receipts = match first / BATCH % 3 {
            0 => messages.iter().map(|message| store.put_message(message)).collect(),
            1 => store.put_messages(&messages),
            _ => store.submit_messages(&messages).wait(),
        };
        let last = *receipts.unwrap().last().unwrap();
        assert_eq!(last.queue_offset.0, first + BATCH - 1);

        let mut by_key = store.query_by_key(TOPIC, KEYS[queue as usize]).start_at(last.position);
        let by_key = by_key.page(2).unwrap().messages;
        let by_offset = store.get_message(TOPIC, queue, last.queue_offset, 2, &Filter::ALL);
        for found in [by_key, by_offset.unwrap().messages] {
            assert_run_from(&found, queue, last.queue_offset);
            assert!(found.len() == 1 || is_expired(store, queue, last.queue_offset));
        }
    }
}

fn is_expired(store: &MessageStore, queue: u32, offset: QueueOffset) -> bool {
    offset < store.queue_bounds(TOPIC, queue).start
}

fn follow(store: &MessageStore, queue: u32, count: u64, mode: FlushMode) {
    let (mut next, mut latest) = (QueueOffset(0), Timestamp::MIN);
    while next.0 < count {
        assert!(store.wait_for_message(TOPIC, queue, next).wait(Duration::from_secs(60)).unwrap());
        let got = store.get_message(TOPIC, queue, next, 5, &Filter::ALL).unwrap();
        let passed = match got.status {
            GetStatus::Found => got.messages.len() as u64,
            GetStatus::OffsetTooSmall { missed } => missed,
            status => panic!("{status:?} at {next}, where a message had arrived"),
        };
        assert!(passed > 0 && got.next_offset == next + passed, "{got:?} at {next}");
        assert_run_from(&got.messages, queue, next);
        for message in &got.messages {
            assert!(message.store_time() >= latest);
            latest = message.store_time();
            assert!(mode == FlushMode::Async || message.end() <= store.stats().synced);
            let since = store.first_offset_since(TOPIC, queue, latest).unwrap();
            let offset = message.queue_offset();
            assert!(since <= offset || is_expired(store, queue, offset));
        }
        next = got.next_offset;
        assert_query_is_complete(store, queue, next);
    }
}

/// A query has every message before `end` that has not expired by the time it is over.
fn assert_query_is_complete(store: &MessageStore, queue: u32, end: QueueOffset) {
    let found: Vec<_> =
        store.query_by_key(TOPIC, KEYS[queue as usize]).map(Result::unwrap).collect();
    assert!(found.iter().all(|message| message.queue() == queue));
    assert!(found.is_sorted_by(|a, b| a.queue_offset() < b.queue_offset()));
    let start = store.queue_bounds(TOPIC, queue).start;
    let kept = &found[found.partition_point(|message| message.queue_offset() < start)..];
    assert_run_from(kept, queue, start);
    assert!(start + kept.len() as u64 >= end);
}

/// Ends the clock's thread, also when another has panicked.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

fn run(disk: Disk, dir: &std::path::Path, mode: FlushMode, count: u64) {
    let clock = ManualClock::new(Timestamp(1_700_000_000_000));
    let geometry =
        Geometry { segment_bytes: 2048, queue_entries: 7, index_slots: 3, index_entries: 12 };
    let options = StoreOptions::new().disk(disk).clock(&clock).geometry(geometry).flush_mode(mode);
    let store = &options.clone().delete_beyond_bytes(8192).open(dir).unwrap();
    let queues = 0..KEYS.len() as u32;

    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                clock.advance(Duration::from_millis(300));
                thread::yield_now();
            }
        });
        let _done = SetOnDrop(&done);
        thread::scope(|scope| {
            for queue in queues.clone() {
                scope.spawn(move || write(store, queue, count));
                scope.spawn(move || follow(store, queue, count, mode));
            }
        });
    });
    clock.advance(Duration::from_secs(1));
    let before = store.stats();
    assert!(before.log.start.0 > 0 && before.failure.is_none(), "{before:?}");
    store.close().unwrap();

    let store = options.open(dir).unwrap();
    assert_eq!((store.stats().queues, &store.recovery_report().rebuilt), (before.queues, &None));
    queues.for_each(|queue| follow(&store, queue, count, mode));
}

#[test]
fn readers_see_only_true_messages_with_sync_flush() {
    run(SimDisk::new(1).into(), "store".as_ref(), FlushMode::Sync, 900);
}

#[test]
fn readers_see_only_true_messages_with_async_flush() {
    run(SimDisk::new(2).into(), "store".as_ref(), FlushMode::Async, 900);
}

/// Long batches over tiny index files keep the writer among the keys for most of its time.
#[test]
fn a_query_finds_every_message_that_the_log_showed_before_it() {
    const PUTS: u64 = 40;
    const PER_PUT: u64 = 200;
    let geometry =
        Geometry { segment_bytes: 4 << 20, queue_entries: 999, index_slots: 1, index_entries: 50 };
    let options = StoreOptions::new().disk(SimDisk::new(3)).geometry(geometry);
    let store = &options.flush_mode(FlushMode::Async).open("store").unwrap();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            let _done = SetOnDrop(&done);
            for put in 0..PUTS {
                let batch: Vec<_> = (0..PER_PUT).map(|n| message(0, put * PER_PUT + n)).collect();
                store.put_messages(&batch).unwrap();
            }
        });
        let mut seen = LogPosition(0);
        while !done.load(Relaxed) {
            let end = store.read_log(seen).unwrap().map_or(seen, |range| range.end());
            let last = store.query_by_key(TOPIC, KEYS[0]).start_at(seen).last();
            let found_until = last.map_or(seen, |message| message.unwrap().end());
            assert!(found_until >= end, "the log reaches {end}, the query {found_until}");
            seen = found_until;
        }
    });
}

#[test]
fn readers_see_only_true_messages_on_the_real_disk() {
    for mode in [FlushMode::Sync, FlushMode::Async] {
        run(Disk::real(), tempfile::tempdir().unwrap().path(), mode, 150);
    }
}
