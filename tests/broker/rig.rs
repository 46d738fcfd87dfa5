//! A broker on a simulated disk and a manual clock, with one caller.

use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use pocketmq::broker::*;
pub use pocketmq::disk::*;
pub use pocketmq::internals::*;
pub use pocketmq::protocol::*;
pub use pocketmq::store::*;
pub use pocketmq::*;

pub use crate::caller::*;

pub const DIR: &str = "broker";
pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);
pub const MILLI: Duration = Duration::from_millis(1);

pub struct Rig {
    pub disk: SimDisk,
    pub clock: ManualClock,
    pub broker: Broker,
    pub options: BrokerOptions,
    pub store_options: StoreOptions,
    caller: Caller,
}

impl Rig {
    /// It has the topic `orders`, with four queues.
    pub fn new() -> Self {
        Self::with(|store| store, |broker| broker)
    }

    /// Segments of 16 KiB, and nothing kept once it is consumed.
    pub fn small(store: impl FnOnce(StoreOptions) -> StoreOptions) -> Self {
        let geometry = Geometry::with_segment_bytes(16 << 10);
        Self::with(
            |own| store(own.geometry(geometry)),
            |broker| broker.keep_consumed(Duration::ZERO),
        )
    }

    pub fn with(
        store: impl FnOnce(StoreOptions) -> StoreOptions,
        broker: impl FnOnce(BrokerOptions) -> BrokerOptions,
    ) -> Self {
        let (disk, clock) = (SimDisk::new(0), ManualClock::new(START));
        let store_options = store(StoreOptions::new().disk(&disk).clock(&clock));
        let options = broker(BrokerOptions::new().store(store_options.clone()));
        let broker = options.open(DIR).unwrap();
        broker.create_topic(TopicConfig::new("orders", 4)).unwrap();
        Self { caller: Caller::of(&broker), disk, clock, broker, options, store_options }
    }

    pub fn cut_power(&mut self) {
        self.disk.cut_power();
        self.reopen();
    }

    /// Closes the broker, unless it is past that, and opens another.
    pub fn reopen(&mut self) {
        let _ = self.broker.close();
        self.broker = self.options.open(DIR).unwrap();
        self.caller = Caller::of(&self.broker);
    }

    pub fn advance(&self, by: Duration) {
        self.clock.advance(by);
    }

    /// The bodies that a queue holds, whoever has consumed them.
    pub fn stored(&self, topic: &str, queue: u32) -> Vec<String> {
        bodies(&self.records(topic, queue))
    }

    pub fn records(&self, topic: &str, queue: u32) -> Vec<StoredMessage> {
        let store = self.broker.store();
        let start = store.queue_bounds(topic, queue).start;
        let got = store.get_message(topic, queue, start, usize::MAX >> 1, &Filter::ALL).unwrap();
        got.messages.iter().map(StoredMessage::detached).collect()
    }

    /// Backlog, in flight, delayed and dead.
    pub fn counts(&self, group: &str, topic: &str) -> [u64; 4] {
        let stats = self.broker.stats();
        let own = stats.group(group, topic).unwrap();
        [own.backlog, own.in_flight, own.delayed, own.dead]
    }

    pub fn log(&self) -> std::ops::Range<LogPosition> {
        self.broker.store().stats().log
    }
}

impl Deref for Rig {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

/// One message of `orders` at a time, on a lease of a minute.
pub fn workers() -> PopRequest {
    PopRequest::new("workers", "orders", MINUTE)
}

/// The call's outcome, if it has one by now.
pub fn peek(call: &mut Call) -> Option<Outcome> {
    match Pin::new(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => Some(outcome),
        Poll::Pending => None,
    }
}

#[track_caller]
pub fn assert_refused(status: &Status, code: ResultCode, cause: Option<Cause>, mentions: &str) {
    assert_eq!((status.code, status.cause), (code, cause), "{status}");
    assert!(status.remark.contains(mentions), "{status} does not mention {mentions:?}");
}

pub fn leased_bodies(leased: &[Leased]) -> Vec<String> {
    leased.iter().map(|own| body(&own.record)).collect()
}
