//! A [`Broker`] keeps topics, groups, offsets, leases, delays and transactions over a store. Here are
//! its hook, its reports and its errors.
//!
//! ```
//! use pocketmq::broker::{Broker, BrokerOpenError};
//! use pocketmq::store::OpenError;
//!
//! # let dir = tempfile::tempdir()?;
//! let broker = Broker::open(&dir)?;
//! assert!(!broker.report().needs_attention());
//! assert!(matches!(Broker::open(&dir), Err(BrokerOpenError::Store(OpenError::Locked(_)))));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `state` is what a broker remembers, all of which follows from records in the log. `requests`
// answers clients, `due` does timed work, and `retention` frees the log. `Cluster` and `Session`
// are how transports reach it.
mod assignment;
mod budget;
mod capacity;
mod cluster;
mod confirm;
mod due;
mod engine;
mod handle;
mod handover;
mod hook;
mod journal;
mod members;
mod name_server;
mod options;
mod park;
mod refusals;
mod replay;
mod report;
mod requests;
mod retention;
mod session;
mod state;
mod stats;
mod watchers;

pub(crate) use cluster::Cluster;
#[cfg(feature = "testing")]
pub(crate) use cluster::Interceptor;
pub use handle::{Broker, BrokerOpenError};
pub use handover::{ConfigError, Handover, HandoverError, Import};
pub use hook::{Appended, BrokerHook, IncomingSend};
#[cfg(feature = "net")]
pub(crate) use name_server::route;
pub use options::BrokerOptions;
pub use report::{BrokerReport, CorrectedOffset};
#[cfg(feature = "grpc")]
pub(crate) use requests::{MAX_DELAY, RecallHandle};
pub(crate) use session::{Client, Session};
pub(crate) use watchers::Watcher;
