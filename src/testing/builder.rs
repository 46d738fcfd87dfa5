//! A fixture's settings.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::site::Site;
use super::{TestBroker, TestError};
use crate::broker::BrokerOptions;
use crate::format::{Geometry, Timestamp};
use crate::store::StoreOptions;
use crate::time::{Clock, ManualClock};

/// Brokers are named by letter.
pub(super) const MAX_BROKERS: usize = 26;

/// 2030-01-01T00:00:00Z.
const START: Timestamp = Timestamp(1_893_456_000_000);

/// A segment holds the largest message, and the other files are small enough to cost nothing.
const GEOMETRY: Geometry = Geometry {
    segment_bytes: 8 << 20,
    queue_entries: 4 << 10,
    index_slots: 2 << 10,
    index_entries: 16 << 10,
};

/// How to start a [`TestBroker`].
///
/// ```
/// use pocketmq::testing::TestBroker;
///
/// let orders = r#"{"topic": "orders", "body": "tea"}"#;
/// let broker = TestBroker::builder().seed(7).topic("orders", 4).preload(orders).start()?;
/// assert_eq!(broker.consumer("kitchen", "orders").open()?.recv().wait()?.text()?, "tea");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct TestBrokerBuilder {
    pub(super) seed: u64,
    pub(super) patience: Duration,
    pub(super) preloaded: Vec<Arc<[u8]>>,
    brokers: usize,
    /// `None` on the system's clock.
    start_time: Option<Timestamp>,
    in_folder: bool,
    store: StoreOptions,
    broker: BrokerOptions,
}

impl TestBrokerBuilder {
    pub(super) fn new() -> Self {
        Self {
            seed: 0,
            patience: Duration::from_secs(30),
            preloaded: Vec::new(),
            brokers: 1,
            start_time: Some(START),
            in_folder: false,
            store: StoreOptions::new().geometry(GEOMETRY),
            broker: BrokerOptions::new().create_topics_on_lookup(true),
        }
    }

    /// Decides message ids, the choice of queues, and what a power cut takes. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Declares a topic, with this many queues on each broker. Others are made on first use.
    pub fn topic(self, name: &str, queues: u32) -> Self {
        self.broker_options(|options| options.topic(name, queues))
    }

    /// Has these JSON Lines [loaded](super::load) at the start, and after each reset.
    pub fn preload(mut self, jsonl: impl AsRef<[u8]>) -> Self {
        self.preloaded.push(jsonl.as_ref().into());
        self
    }

    /// Sets the number of brokers, which are named `broker-a`, `broker-b` and so on.
    pub fn brokers(self, brokers: usize) -> Self {
        Self { brokers, ..self }
    }

    /// Sets the time at which the manual clock starts. The default is the start of 2030, in UTC.
    pub fn start_time(self, time: Timestamp) -> Self {
        Self { start_time: Some(time), ..self }
    }

    /// Runs on the system's clock, which cannot be advanced.
    pub fn system_clock(self) -> Self {
        Self { start_time: None, ..self }
    }

    /// Keeps the stores in a temporary folder, which goes when the fixture does. The real disk
    /// cannot be made to fail or lose power.
    pub fn temp_dir(self) -> Self {
        Self { in_folder: true, ..self }
    }

    /// Sets how much real time the fixture's waits take to fail. The default is 30 s.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Changes each store's settings. The fixture chooses the disk and the clock.
    pub fn store_options(self, change: impl FnOnce(StoreOptions) -> StoreOptions) -> Self {
        Self { store: change(self.store), ..self }
    }

    /// Changes each broker's settings. The fixture chooses the name and the store.
    pub fn broker_options(self, change: impl FnOnce(BrokerOptions) -> BrokerOptions) -> Self {
        Self { broker: change(self.broker), ..self }
    }

    /// Starts the fixture, which is ready when this returns.
    ///
    /// # Errors
    /// If a setting is invalid, or the temporary folder cannot be used.
    pub fn start(&self) -> Result<TestBroker, TestError> {
        if !(1..=MAX_BROKERS).contains(&self.brokers) {
            return Err(TestError::BrokerCount(self.brokers));
        }
        let manual = self.start_time.map(ManualClock::new);
        let store = self.store.clone().clock(manual.as_ref().map_or(Clock::system(), Clock::from));
        let site = |(letter, index): (char, u64)| {
            let seed = (!self.in_folder).then_some(self.seed.wrapping_add(index));
            Site::open(format!("broker-{letter}"), seed, store.clone(), self.broker.clone())
        };
        let sites = ('a'..='z').zip(0..).take(self.brokers).map(site).collect::<Result<_, _>>()?;
        TestBroker::assemble(self, manual, sites)
    }
}

impl fmt::Debug for TestBrokerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestBrokerBuilder")
            .field("seed", &self.seed)
            .field("brokers", &self.brokers)
            .field("start_time", &self.start_time)
            .finish_non_exhaustive()
    }
}
