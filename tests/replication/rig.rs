//! Small stores on simulated disks, and comparing them.

use std::ops::Range;

use pocketmq::disk::SimDisk;
use pocketmq::replication::{Follower, LogIntake};
use pocketmq::store::Receipt;
use pocketmq::{
    Filter, Geometry, LogPosition, Message, MessageStore, StoreOptions, StoredMessage, inspect,
};

pub use crate::expect::{PATIENCE, eventually};

pub const DIR: &str = "store";
pub const SEGMENT: u64 = 4096;

/// A disk of its own.
pub struct Machine {
    pub disk: SimDisk,
    pub options: StoreOptions,
}

impl Machine {
    pub fn new() -> Self {
        Self::on(SimDisk::new(1).with_sector_bytes(64))
    }

    pub fn on(disk: SimDisk) -> Self {
        let options =
            StoreOptions::new().disk(&disk).geometry(Geometry::with_segment_bytes(SEGMENT));
        Self { disk, options }
    }

    pub fn with(self, change: impl FnOnce(StoreOptions) -> StoreOptions) -> Self {
        Self { options: change(self.options), ..self }
    }

    pub fn open(&self) -> MessageStore {
        self.options.open(DIR).unwrap()
    }

    pub fn intake(&self) -> LogIntake {
        self.options.open_intake(DIR).unwrap()
    }

    pub fn follow(&self, leader: &MessageStore) -> Follower {
        self.options.follow(leader, DIR).unwrap()
    }

    /// Flips a bit of the log.
    pub fn spoil(&self, at: LogPosition) {
        let path = format!("{DIR}/commitlog/{:020}", at.0 - at.0 % SEGMENT);
        let mut bytes = self.disk.read_file(&path).unwrap();
        bytes[(at.0 % SEGMENT) as usize] ^= 1;
        self.disk.write_file(path, &bytes).unwrap();
    }

    #[track_caller]
    pub fn assert_verifies(&self) {
        let report = inspect::open_on(&self.disk, DIR).unwrap().verify().unwrap();
        assert!(report.is_clean(), "{report}");
    }
}

pub fn numbered(n: u32) -> Message<'static> {
    let body = format!("order {n}{}", ".".repeat(n as usize * 37 % 200));
    Message::new("orders", body).queue(n % 3).tag("paid").key(format!("order-{n}"))
}

/// Returns the last receipt. About 15 messages fill a segment.
pub fn put(store: &MessageStore, numbers: Range<u32>) -> Receipt {
    numbers.map(|n| store.put_message(&numbered(n)).unwrap()).reduce(|_, last| last).unwrap()
}

pub fn log_bytes(store: &MessageStore, from: LogPosition) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(range) = store.read_log(from + bytes.len() as u64).unwrap() {
        bytes.extend_from_slice(&range.bytes);
    }
    bytes
}

/// Gives the intake all that it wants of `leader`'s log, and syncs it.
pub fn copy(leader: &MessageStore, intake: &mut LogIntake) {
    let from = intake.position();
    intake.append(from, &log_bytes(leader, from)).unwrap();
    assert_eq!(intake.sync().unwrap(), Some(leader.stats().log.end));
}

/// Every queued message, queue by queue.
pub fn messages(store: &MessageStore) -> Vec<StoredMessage> {
    let read = |queue: pocketmq::store::QueueState| {
        let (topic, from) = (&queue.topic, queue.bounds.start);
        let got = store.get_message(topic, queue.queue, from, usize::MAX, &Filter::ALL).unwrap();
        assert_eq!(got.next_offset, queue.bounds.end);
        got.messages.iter().map(StoredMessage::detached).collect::<Vec<_>>()
    };
    store.stats().queues.into_iter().flat_map(read).collect()
}

/// The same log bytes and queue bounds, and the same answers by offset and by key.
#[track_caller]
pub fn assert_same(leader: &MessageStore, follower: &MessageStore) {
    let (ours, theirs) = (follower.stats(), leader.stats());
    assert_eq!((&ours.log, &ours.queues), (&theirs.log, &theirs.queues));
    assert!(log_bytes(follower, ours.log.start) == log_bytes(leader, ours.log.start));
    let all = messages(leader);
    assert_eq!(messages(follower), all);
    for message in &all {
        for key in message.indexed_keys() {
            let query = |store: &MessageStore| -> Vec<_> {
                store.query_by_key(message.topic(), key).map(Result::unwrap).collect()
            };
            assert_eq!(query(follower), query(leader));
        }
    }
}

#[track_caller]
pub fn catch_up(follower: &Follower, leader: &MessageStore) {
    let arrived = follower.wait_for(leader.stats().log.end).wait(PATIENCE).unwrap();
    assert!(arrived, "{follower:?}");
}
