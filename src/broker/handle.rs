//! The public face of a broker.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::engine::Engine;
use super::handover::{ConfigError, Folder, Handover, HandoverError};
use super::replay::{self, Inspected};
use super::{BrokerOptions, BrokerReport, stats};
use crate::format::topic;
use crate::inspect::{self, InspectError, Inspector};
use crate::protocol::{BrokerStats, Status, TopicConfig};
use crate::store::files::Directory;
use crate::store::survey::current_state;
use crate::store::{MessageStore, OpenError, StoreOptions, WriteError};
use crate::time::{Clock, Deadline};

/// Counted, and not timed, so that a process that was suspended does not give up at once.
const LOCK_RETRIES: u32 = 500;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// An open broker: topics, groups, offsets, leases, delays and transactions over a
/// [`MessageStore`]. Clients reach it through a [`crate::Loopback`].
///
/// Clones share it, from any thread, and dropping the last one closes it.
///
/// ```
/// use pocketmq::Broker;
/// use pocketmq::protocol::TopicConfig;
///
/// # let dir = tempfile::tempdir()?;
/// let broker = Broker::open(&dir)?;
/// broker.create_topic(TopicConfig::new("orders", 4))?;
/// broker.close()?;
///
/// assert_eq!(Broker::open(&dir)?.stats().topics[0].topic, "orders");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Broker(Arc<Owner>);

/// Sessions and parked polls hold only the engine, so this decides when it closes.
struct Owner {
    engine: Arc<Engine>,
    report: BrokerReport,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Nothing acknowledged depends on it. Those who want the error call `close`.
        let _ = self.engine.close();
    }
}

/// Why a broker could not be opened.
///
/// Its debug form is its message, since that is the form in which `main` and `unwrap` show it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum BrokerOpenError {
    /// The store could not be opened.
    #[error(transparent)]
    Store(#[from] OpenError),
    /// What an Apache RocketMQ broker left in `config/` cannot be taken over.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A name, topic or group in the options is not valid, or could not be stored.
    #[error("cannot set up the broker: {0}")]
    Setup(Status),
}

impl fmt::Debug for BrokerOpenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl From<Status> for BrokerOpenError {
    fn from(status: Status) -> Self {
        Self::Setup(status)
    }
}

impl Broker {
    /// Opens the broker in `dir` with the default [`BrokerOptions`], creating or recovering it.
    ///
    /// # Errors
    /// See [`BrokerOpenError`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, BrokerOpenError> {
        BrokerOptions::new().open(dir)
    }

    pub(super) fn open_with(dir: &Path, options: &BrokerOptions) -> Result<Self, BrokerOpenError> {
        Self::open_when_free(dir, options, || {
            let state =
                Directory::new(options.store.disk.clone(), dir).and_then(|dir| current_state(&dir));
            state.is_ok_and(|state| state.is_some_and(|state| state.closed))
        })
    }

    /// A client's thread may still be reading a closed broker's last answer, which keeps the lock.
    /// So this waits for a lock whose holder `is_closed`.
    pub(crate) fn open_when_free(
        dir: &Path,
        options: &BrokerOptions,
        is_closed: impl Fn() -> bool,
    ) -> Result<Self, BrokerOpenError> {
        for _ in 0..LOCK_RETRIES {
            match Self::open_now(dir, options) {
                Err(BrokerOpenError::Store(OpenError::Locked { .. })) if is_closed() => {
                    Deadline::after(Some(LOCK_PAUSE)).park();
                }
                opened => return opened,
            }
        }
        Self::open_now(dir, options)
    }

    fn open_now(dir: &Path, options: &BrokerOptions) -> Result<Self, BrokerOpenError> {
        options.check()?;
        let folder =
            Folder(Directory::new(options.store.disk.clone(), dir).map_err(OpenError::from)?);
        // Before the store is opened, so that a directory that is refused is left as it was.
        let was_rocketmq = || {
            inspect::open_on(options.store.disk.clone(), dir)
                .is_ok_and(|seen| seen.was_rocketmq_last())
        };
        let config = (folder.has_config() && was_rocketmq()).then(|| folder.read()).transpose()?;

        let mut store = options.store.clone();
        (store.delete_older_than, store.delete_beyond_bytes) = (None, None);
        let store = store.open(dir)?;
        let replayed =
            replay::replay(&store, &options.store.delay_levels).map_err(OpenError::from)?;
        if let Some(version) = replayed.newer_version {
            return Err(OpenError::NewerFormat { file: dir.join(topic::STATE), version }.into());
        }
        let config = match config {
            None if replayed.has_foreign_records => Some(folder.read()?),
            config => config,
        };
        let (mut report, engine) = (replayed.report, Engine::new(options, store, replayed.state));
        report.imported =
            config.map(|config| engine.import(config, &replayed.committed)).transpose()?;
        engine.start(&mut report).inspect_err(|_| drop(engine.close()))?;
        Ok(Self(Arc::new(Owner { engine, report })))
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.engine().clock
    }

    /// The name that routes and queues know it by.
    pub fn name(&self) -> &str {
        &self.engine().options.name
    }

    /// Its store, for queries, figures and the recovery report. Leave puts and deletion to the broker.
    pub fn store(&self) -> &MessageStore {
        &self.engine().store
    }

    /// What opening found and did.
    pub fn report(&self) -> &BrokerReport {
        &self.0.report
    }

    /// Creates a topic or changes its settings, and blocks until that is stored.
    ///
    /// # Errors
    /// If the name or the queue counts are not valid, or the store cannot write.
    pub fn create_topic(&self, config: TopicConfig) -> Result<(), Status> {
        self.engine().update_topic(&config)?;
        self.engine().sync()
    }

    /// Backlogs, leases, delays and dead letters, as they are now.
    pub fn stats(&self) -> BrokerStats {
        self.engine().stats()
    }

    /// The same figures for a directory that is only being looked at, and may be in use.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn stats_of(inspector: &Inspector) -> Result<BrokerStats, InspectError> {
        let log = Inspected::new(inspector)?;
        let replayed = replay::replay(&log, &StoreOptions::new().delay_levels)?;
        Ok(stats::collect(&replayed.state.ledger, &log, Clock::system().now()))
    }

    /// Closes the broker, and readies its directory for an Apache RocketMQ 5 broker. pocketmq can
    /// still open it afterwards, with nothing lost.
    ///
    /// # Errors
    /// If the broker is closed already, or cannot write. It is safe to open it and try again.
    pub fn hand_over(&self) -> Result<Handover, HandoverError> {
        self.engine().check_open()?;
        self.engine().stop();
        let exported = self.engine().export();
        let closed = self.close();
        closed.map(|()| exported)?
    }

    /// Ends parked polls, syncs everything and closes the store, for its clones too. An answer
    /// that a consumer is still reading keeps the directory locked, and the next open waits up to
    /// five seconds for that.
    ///
    /// # Errors
    /// If the last writes fail. The next open then recovers as after a crash.
    pub fn close(&self) -> Result<(), WriteError> {
        self.engine().close()
    }
}

/// What the gRPC listener needs in order to make its requests, and so asks past any scripted fault.
#[cfg(feature = "grpc")]
impl Broker {
    pub(crate) fn topic_config(&self, name: &str) -> Option<TopicConfig> {
        self.engine().topic_config(name)
    }

    /// Creates a topic, if a send to it would.
    pub(crate) fn create_on_demand(&self, topic: &str) -> Result<(), Status> {
        self.engine().create_on_demand(topic)
    }

    /// Refuses what a send of one message or more would refuse for its content, and stores nothing.
    pub(crate) fn check_send(
        &self,
        request: &crate::protocol::SendRequest<'_>,
    ) -> Result<(), Status> {
        self.engine().check_send(request)
    }

    /// Refuses a lease that is no longer its message's latest.
    pub(crate) fn check_lease(
        &self,
        group: &str,
        topic: &str,
        lease: &crate::protocol::LeaseId,
    ) -> Result<(), Status> {
        let engine = self.engine();
        engine.check_open()?;
        engine.held(&engine.state.lock(), group, topic, lease).map(drop)
    }

    /// Ends a lease now. It counts as an attempt only if it `was_tried`.
    pub(crate) fn take_back(
        &self,
        group: &str,
        topic: &str,
        lease: &crate::protocol::LeaseId,
        was_tried: bool,
    ) {
        if self.engine().check_open().is_ok() {
            self.engine().take_back(group, topic, lease, was_tried);
        }
    }

    pub(crate) fn group_config(&self, name: &str) -> Option<crate::protocol::GroupConfig> {
        self.engine().state.lock().ledger.groups.get(name).cloned()
    }

    pub(crate) fn delay_levels(&self) -> &[std::time::Duration] {
        &self.engine().options.store.delay_levels
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("name", &self.name()).field("store", self.store()).finish()
    }
}
