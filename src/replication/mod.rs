//! Copying a store's log as it grows.
//!
//! A [`Follower`] is a second store that keeps up with a leader by itself, within the process or
//! over TCP. For a link of your own, a [`ReplicationHook`] is shown the leader's new bytes, and a
//! [`LogIntake`] makes a store of them.
//!
//! ```
//! use std::time::Duration;
//! use pocketmq::{Message, MessageStore, StoreOptions};
//!
//! # let (dir, other_disk) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let leader = MessageStore::open(&dir)?;
//! let receipt = leader.put_message(&Message::new("orders", "tea").key("order-17"))?;
//!
//! let follower = StoreOptions::new().follow(&leader, &other_disk)?;
//! assert!(follower.wait_for(receipt.end()).wait(Duration::MAX)?);
//! assert_eq!(follower.store().query_by_key("orders", "order-17").count(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod follower;
mod local;
mod status;
#[cfg(feature = "net")]
pub(crate) mod tcp;

pub use follower::Follower;
pub use status::CatchUp;

pub use crate::store::commit_log::LogRange;
pub use crate::store::follower::{FollowError, LogIntake};
pub use crate::store::hook::{ReplicaProgress, ReplicationHook, ReplicationMode};
pub use crate::store::leader::ReplicaStats;

/// A follower that is catching up acknowledges its progress after this much.
const ACKNOWLEDGE_BYTES: u64 = 64 << 20;
