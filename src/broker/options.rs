//! A broker's settings.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Broker, BrokerHook, BrokerOpenError};
use crate::protocol::{GroupConfig, TopicConfig};
use crate::store::StoreOptions;

/// How to open a [`Broker`]. The defaults are Apache RocketMQ's, except that sends are synced and
/// nothing unread is deleted.
///
/// ```
/// use pocketmq::{BrokerOptions, FlushMode, StoreOptions};
///
/// # let dir = tempfile::tempdir()?;
/// let broker = BrokerOptions::new()
///     .store(StoreOptions::new().flush_mode(FlushMode::Async))
///     .topic("orders", 4)
///     .open(&dir)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct BrokerOptions {
    pub(super) store: StoreOptions,
    pub(super) name: Arc<str>,
    pub(super) cluster: String,
    pub(super) topics: Vec<TopicConfig>,
    pub(super) groups: Vec<GroupConfig>,
    pub(super) auto_create_topics: bool,
    pub(super) auto_create_groups: bool,
    pub(super) create_topics_on_lookup: bool,
    pub(super) reject_transactions: bool,
    pub(super) transaction_timeout: Duration,
    pub(super) transaction_check_interval: Duration,
    pub(super) max_transaction_checks: u32,
    pub(super) keep_consumed: Duration,
    pub(super) end_leases_on_open: bool,
    pub(super) hooks: Vec<Arc<dyn BrokerHook>>,
}

impl BrokerOptions {
    /// A broker named `broker-a` in `DefaultCluster`, on a store with its own defaults.
    pub fn new() -> Self {
        Self {
            store: StoreOptions::new(),
            name: "broker-a".into(),
            cluster: "DefaultCluster".into(),
            topics: Vec::new(),
            groups: Vec::new(),
            auto_create_topics: true,
            auto_create_groups: true,
            create_topics_on_lookup: false,
            reject_transactions: false,
            transaction_timeout: Duration::from_secs(6),
            transaction_check_interval: Duration::from_secs(30),
            max_transaction_checks: 15,
            keep_consumed: Duration::from_secs(72 * 3600),
            end_leases_on_open: false,
            hooks: Vec::new(),
        }
    }

    /// Sets the store's options, and with them the flush mode, budget, clock and delay levels.
    ///
    /// The broker applies their age and size policies itself. They then delete unread messages,
    /// but never its state, or messages that are delayed, undecided or dead.
    pub fn store(self, store: StoreOptions) -> Self {
        Self { store, ..self }
    }

    /// Sets the name that routes and queues know the broker by.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Sets the cluster's name.
    pub fn cluster(self, cluster: &str) -> Self {
        Self { cluster: cluster.into(), ..self }
    }

    /// Makes sure that a topic exists with this many queues.
    pub fn topic(self, name: &str, queues: u32) -> Self {
        self.topic_config(TopicConfig::new(name, queues))
    }

    /// Makes sure that a topic exists with these settings.
    pub fn topic_config(mut self, config: TopicConfig) -> Self {
        self.topics.push(config);
        self
    }

    /// Makes sure that a consumer group exists with these settings.
    pub fn group(mut self, config: GroupConfig) -> Self {
        self.groups.push(config);
        self
    }

    /// Whether the first send creates an unknown topic. The default is yes.
    pub fn auto_create_topics(self, auto_create_topics: bool) -> Self {
        Self { auto_create_topics, ..self }
    }

    /// Whether the first use creates an unknown consumer group. The default is yes.
    pub fn auto_create_groups(self, auto_create_groups: bool) -> Self {
        Self { auto_create_groups, ..self }
    }

    /// Whether asking for an unknown topic's route creates it, for clients that fail to start
    /// without one. The default is no.
    pub fn create_topics_on_lookup(self, create_topics_on_lookup: bool) -> Self {
        Self { create_topics_on_lookup, ..self }
    }

    /// Whether half messages are refused. The default is no.
    pub fn reject_transactions(self, reject_transactions: bool) -> Self {
        Self { reject_transactions, ..self }
    }

    /// Sets how long a transaction may be open before its producer is asked. The default is 6 s.
    pub fn transaction_timeout(self, transaction_timeout: Duration) -> Self {
        Self { transaction_timeout, ..self }
    }

    /// Sets how long the broker waits before it asks again. The default is 30 s.
    pub fn transaction_check_interval(self, transaction_check_interval: Duration) -> Self {
        Self { transaction_check_interval, ..self }
    }

    /// Sets how often it asks before the message moves to `TRANS_CHECK_MAX_TIME_TOPIC`. The
    /// default is 15.
    pub fn max_transaction_checks(self, max_transaction_checks: u32) -> Self {
        Self { max_transaction_checks, ..self }
    }

    /// Sets how long messages that every group has consumed stay, for queries and resets. The
    /// default is 72 hours. They go sooner when space runs short.
    pub fn keep_consumed(self, keep_consumed: Duration) -> Self {
        Self { keep_consumed, ..self }
    }

    /// Whether opening ends all leases, which is right where the consumers lived in the broker's
    /// own process. By default leases run their time.
    pub fn end_leases_on_open(self, end_leases_on_open: bool) -> Self {
        Self { end_leases_on_open, ..self }
    }

    /// Adds a hook around sends.
    pub fn hook(mut self, hook: impl BrokerHook) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Opens the broker in `dir`, creating or recovering it as needed.
    ///
    /// # Errors
    /// See [`BrokerOpenError`].
    pub fn open(&self, dir: impl AsRef<Path>) -> Result<Broker, BrokerOpenError> {
        Broker::open_with(dir.as_ref(), self)
    }
}

impl Default for BrokerOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for BrokerOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrokerOptions")
            .field("name", &self.name)
            .field("cluster", &self.cluster)
            .field("store", &self.store)
            .finish_non_exhaustive()
    }
}
