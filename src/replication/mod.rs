//! Links that carry a leader's log to its followers: within the process, and over TCP.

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
