//! Requests, answers and what carries them. They change with RocketMQ's protocol and with ours, so
//! they are no part of the public API. Numbers in brackets are RocketMQ's request codes.

pub use super::admin::{GroupConnections, ResetTarget};
pub use super::call::{Call, CallError, Outcome};
pub use super::consume::{KeySearch, PullRequest, PullStatus, Pulled, QueueLocks, SendBack};
pub use super::lease::{
    Assignment, AssignmentQuery, LeaseChange, LeaseId, LeaseSource, Leased, PopRequest, Popped,
    RequestMode,
};
pub use super::membership::{ConsumerInfo, Heartbeat, MessageModel, Subscription};
pub use super::request::Request;
pub use super::response::Response;
pub use super::send::{EndTransaction, SendRequest, Sent, TransactionCheck};
pub use super::transport::{Fields, Link, Peer, PeerEvent, PeerRequest};
