//! The fixture's errors.

use std::sync::Arc;
use std::{fmt, io};

use super::Fault;
use crate::broker::BrokerOpenError;
use crate::client::ClientError;
use crate::disk::DiskError;
use crate::format::topic::TopicError;
use crate::protocol::RequestKind;

/// Why a fixture could not do what was asked, or did not see what was expected.
///
/// Its debug form is its message, since that is the form in which a failed test shows it.
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum TestError {
    #[error("cannot open {broker}: {cause}")]
    Open { broker: String, cause: BrokerOpenError },
    #[error("cannot make a temporary folder: {0}")]
    Folder(Arc<io::Error>),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("a fixture has from 1 to {max} brokers, not {0}", max = super::builder::MAX_BROKERS)]
    BrokerCount(usize),
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error("there is no broker {name:?}; the fixture has {known:?}")]
    NoSuchBroker { name: String, known: Vec<String> },
    #[error("{0} is stopped")]
    Stopped(String),
    #[error("there is no topic {name:?}; the fixture has {known:?}")]
    NoSuchTopic { name: String, known: Vec<String> },
    #[error("only the simulated disk can fail or lose power, and this fixture is in a folder")]
    RealDisk,
    #[error("this broker runs on the system's clock, which cannot be advanced")]
    SystemClock,
    #[error("there is no fault {0:?}; choose from {all}", all = fault_names())]
    NoSuchFault(String),
    #[error("fault {fault} cannot happen on {on:?}: {why}")]
    ImpossibleFault { fault: Fault, on: RequestKind, why: &'static str },
    #[error("line {line}: {cause} ({loaded} loaded)")]
    Load { line: u64, cause: String, loaded: usize },
    #[error("expected {expected}, but {found}")]
    Unmet { expected: String, found: String },
}

fn fault_names() -> String {
    Fault::ALL.iter().map(Fault::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Debug for TestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
