//! The user's handle on a client instance.

use std::fmt;
use std::sync::{Arc, Weak};

use super::ClientOptions;
use super::instance::Instance;
use crate::protocol::Transport;

/// One client instance: its connections, routes and background work. Clones share it, and so do the
/// producers and consumers that it starts. It shuts down when the last of them is dropped.
///
/// ```
/// use pocketmq::client::{Client, ServiceState};
/// use pocketmq::{Broker, Loopback};
///
/// # let dir = tempfile::tempdir()?;
/// let client = Client::new(Loopback::new([Broker::open(&dir)?]));
/// let producer = client.producer("shop").start()?;
/// client.shutdown();
/// assert_eq!(producer.state(), ServiceState::Shutdown);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<Owner>);

/// Background work holds the instance and never this, so the user's handles alone keep it running.
struct Owner(Arc<Instance>);

pub(super) struct WeakClient(Weak<Owner>);

/// Where a client, producer or consumer is in its life. There is no way back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ServiceState {
    /// `CREATE_JUST`: a client that has started no producer or consumer yet.
    Created,
    /// `RUNNING`.
    Running,
    /// `SHUTDOWN_ALREADY`: every call fails with [`ErrorKind::Closed`](super::ErrorKind::Closed).
    Shutdown,
}

impl Client {
    /// A client with the default [`ClientOptions`]. It connects to nothing until it is used.
    pub fn new(transport: impl Transport) -> Self {
        ClientOptions::new().build(transport)
    }

    pub(super) fn with(options: ClientOptions, transport: Arc<dyn Transport>) -> Self {
        Self(Arc::new(Owner(Instance::new(options, transport))))
    }

    /// `ip@instance[@unit]`: what brokers know the client by.
    pub fn id(&self) -> &str {
        &self.instance().id
    }

    /// Where the client is in its life.
    pub fn state(&self) -> ServiceState {
        self.instance().state()
    }

    /// Stops the client and all of its producers and consumers, whoever else holds them. Offsets
    /// are saved, groups are left, and calls that still wait fail.
    pub fn shutdown(&self) {
        self.instance().shutdown();
    }

    #[inline]
    pub(crate) fn instance(&self) -> &Arc<Instance> {
        &self.0.0
    }

    pub(super) fn downgrade(&self) -> WeakClient {
        WeakClient(Arc::downgrade(&self.0))
    }
}

impl WeakClient {
    pub fn upgrade(&self) -> Option<Client> {
        self.0.upgrade().map(Client)
    }

    pub fn is_held(&self) -> bool {
        self.0.strong_count() > 0
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("id", &self.id()).field("state", &self.state()).finish()
    }
}
