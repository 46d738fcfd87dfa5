//! The vocabulary that clients and brokers share: topic and group settings, routes, figures,
//! result codes, and the [`Transport`] that joins the two.
//!
//! ```
//! use pocketmq::client::Client;
//! use pocketmq::protocol::{Permission, TopicConfig};
//! use pocketmq::{Broker, Loopback};
//!
//! # let dir = tempfile::tempdir()?;
//! let admin = Client::new(Loopback::new([Broker::open(&dir)?])).admin();
//! let mut archive = TopicConfig::new("archive", 2);
//! archive.permission = Permission::READ;
//! admin.create_topic(archive).wait()?;
//!
//! let route = admin.route("archive").wait()?;
//! assert!(!route.queues[0].permission.allows(Permission::WRITE));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admin;
mod call;
#[cfg(feature = "net")]
mod calls;
mod config;
mod consume;
pub(crate) mod exchange;
mod lease;
mod membership;
mod request;
mod response;
mod route;
mod send;
pub(crate) mod shares;
mod status;
mod transport;
#[cfg(feature = "net")]
pub(crate) mod wire;

pub use admin::{BrokerStats, GroupStats, MemberInfo, QueueProgress, QueueSpan, TopicStats};
pub(crate) use call::{PendingReply, Style};
#[cfg(feature = "net")]
pub(crate) use calls::{Calls, Opaque};
pub use config::{GroupConfig, GroupError, Permission, TopicConfig, check_group};
pub use consume::Boundary;
pub(crate) use exchange::*;
pub use membership::ConsumeFrom;
pub use request::RequestKind;
pub use route::{Address, BrokerData, MessageQueue, QueueData, TopicRoute};
pub use send::{SendStatus, TransactionState};
pub use status::{Cause, ResultCode, Status};
pub use transport::Transport;
