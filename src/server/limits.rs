//! How much clients may ask of a listener.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use crate::protocol::wire::MAX_FRAME_BYTES;

/// What a listener allows. A client that passes a limit is refused at once, and no other is.
///
/// ```
/// use pocketmq::net::{Limits, ListenOptions};
///
/// let mut limits = Limits::default();
/// limits.connections = 100;
/// let options = ListenOptions::new().limits(limits);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The largest frame: 16 MiB, as in RocketMQ. A larger one closes its connection.
    pub frame_bytes: usize,
    /// Connections to all ports together: 10,000, or fewer if that would leave the store too few
    /// of the process's descriptors. Further ones are closed at once.
    pub connections: usize,
    /// Pulls and pops that wait for a message: 100,000. Further ones get what is there, or a
    /// refusal. One with a long filter counts once more for each KiB of its header.
    pub parked_polls: usize,
    /// The same on one connection: 10,000.
    pub parked_polls_per_connection: usize,
    /// Other requests that wait on one connection, mostly for a sync: 65,536, which is more than a
    /// Java producer allows itself. Further ones get `SYSTEM_BUSY`, and have no effect. An open
    /// Telemetry stream of gRPC's counts as one.
    pub requests_per_connection: usize,
    /// What large unfinished frames and unread replies may take together: 256 MiB. Beyond that,
    /// the connection that has held its part longest is closed.
    pub buffered_bytes: usize,
    /// How long a connection may go without a whole request, or without reading what it is sent:
    /// 120 s of real time, as in RocketMQ. It is then closed, which ends its group memberships.
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: MAX_FRAME_BYTES,
            connections: 10_000,
            parked_polls: 100_000,
            parked_polls_per_connection: 10_000,
            requests_per_connection: 65_536,
            buffered_bytes: 256 << 20,
            idle_timeout: Duration::from_secs(120),
        }
    }
}

impl Limits {
    /// The connections that the process has descriptors for, after some for the store's files.
    pub(super) fn affordable_connections(&self) -> usize {
        #[cfg(unix)]
        if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
            let spare = limit - (limit / 2).min(128);
            return self.connections.min(spare.try_into().unwrap_or(usize::MAX));
        }
        self.connections
    }
}

/// A number of places that all connections draw on.
#[derive(Debug)]
pub(super) struct Quota {
    pub limit: usize,
    taken: Arc<AtomicUsize>,
}

/// One or more of them, which are free again when this is dropped.
#[derive(Debug)]
pub(super) struct Place(Arc<AtomicUsize>, usize);

impl Quota {
    pub fn new(limit: usize) -> Self {
        Self { limit, taken: Arc::default() }
    }

    pub fn take(&self) -> Option<Place> {
        self.take_many(1)
    }

    pub fn take_many(&self, count: usize) -> Option<Place> {
        let add = |taken: usize| taken.checked_add(count).filter(|&sum| sum <= self.limit);
        self.taken.fetch_update(Relaxed, Relaxed, add).ok()?;
        Some(Place(Arc::clone(&self.taken), count))
    }

    pub fn taken(&self) -> usize {
        self.taken.load(Relaxed)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}
