//! Producers and consumers in RocketMQ's manner, over any [`Transport`](crate::protocol::Transport).
//!
//! A [`Client`] holds the connections and routes, and starts producers and consumers. A call that
//! can wait returns a value that does nothing until it is awaited, on any executor, or until its
//! `wait` is called.

mod admin;
mod consumer;
mod error;
mod handle;
mod hooks;
pub(crate) mod instance;
mod lane;
mod manager;
mod namespace;
mod options;
mod pending;
mod producer;
mod received;
mod rpc_hook;
mod simple;
#[cfg(feature = "net")]
pub(crate) mod tcp;
mod trace;

pub use admin::Admin;
pub use consumer::{
    Allocate, AllocateStrategy, ConsumeStatus, OrderlyStatus, PullConsumer, PullConsumerBuilder,
    PushConsumer, PushConsumerBuilder, QueueStatus, Seek,
};
pub use error::{ClientError, ErrorKind};
pub use handle::{Client, ServiceState};
pub use hooks::{ConsumeContext, ConsumeHook, ConsumeOutcome};
pub use manager::ClientManager;
pub use options::ClientOptions;
pub use pending::Pending;
pub use producer::{
    JavaHash, Producer, ProducerBuilder, SendContext, SendHook, SendMode, SendResult, Sending,
    Transaction, TransactionContext, TransactionResult,
};
pub use received::ReceivedMessage;
pub use rpc_hook::{RpcContext, RpcHook};
pub use simple::{DeadLetter, Job, JobReceipt, Jobs, SimpleConsumer, SimpleConsumerBuilder};

pub use crate::protocol::{ConsumeFrom, MessageQueue, SendStatus, TransactionState};
