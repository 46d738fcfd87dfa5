//! A [`MessageStore`] is a commit log, with the queues and the index that are derived from it. Here
//! is what its calls return: receipts, results, reports and errors.
//!
//! ```
//! use pocketmq::store::{GetStatus, LastStop, MessageStore, PutError};
//! use pocketmq::{Filter, Message, QueueOffset};
//!
//! # let dir = tempfile::tempdir()?;
//! let store = MessageStore::open(&dir)?;
//! assert_eq!(store.recovery_report().last_stop, LastStop::New);
//!
//! let error = store.put_message(&Message::new("no spaces", "tea")).unwrap_err();
//! assert!(matches!(error, PutError::Refused(_)) && !error.may_be_stored());
//!
//! let got = store.get_message("orders", 0, QueueOffset(0), 32, &Filter::ALL)?;
//! assert_eq!(got.status, GetStatus::NoMessageInQueue);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// `commit_log`, `consume_queue` and `index` each own one kind of file, and know nothing of each
// other. `engine` holds them together; `append`, `flush`, `read`, `retention` and `recovery` are
// what it does with them.
mod append;
pub(crate) mod commit_log;
mod consume_queue;
mod damage;
mod engine;
mod error;
pub(crate) mod files;
mod flush;
pub(crate) mod follower;
#[cfg(feature = "client")]
mod for_broker;
mod handle;
pub(crate) mod hook;
pub(crate) mod index;
pub(crate) mod leader;
mod options;
mod read;
mod recovery;
mod retention;
pub(crate) mod survey;

pub use append::{PutStatus, Receipt};
pub(crate) use commit_log::LogRange;
pub use commit_log::StoredMessage;
pub use consume_queue::Arrival;
pub use damage::{Damage, DamageCause};
pub use error::{Failure, OpenError, PutError, ReadError, WriteError};
pub use flush::PendingPut;
use flush::Receipts;
pub(crate) use follower::{FollowError, LogIntake};
pub use handle::{MessageStore, StoreStats};
pub(crate) use hook::{ReplicationHook, ReplicationMode};
pub(crate) use leader::{Feed, Leader, ReplicaStats};
pub use options::{FlushMode, StoreOptions};
pub use read::{GetResult, GetStatus, KeyPage, KeyQuery};
pub use recovery::{CutTail, LastStop, RebuildReason, RecoveryReport};

pub use crate::format::state::QueueState;
