//! Apache RocketMQ's stored format: bytes to values and back, over slices.
//!
//! Nothing here does I/O or reads a clock. No decoder panics, or allocates by a length that it has
//! not checked, whatever bytes it is given. `docs/format.md` describes the bytes.
//!
//! ```
//! use pocketmq::format::{Record, RecordDraft, Trailer};
//!
//! let mut bytes = Vec::new();
//! RecordDraft::new("orders", b"hello").encode(&mut bytes)?;
//! assert_eq!(Record::decode(&bytes, Trailer::Required)?.body(), b"hello");
//!
//! bytes[20] ^= 1;
//! assert!(Record::decode(&bytes, Trailer::Required).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod blank;
mod checksum;
#[cfg(feature = "compression")]
mod compression;
mod draft;
mod error;
#[cfg(feature = "client")]
pub(crate) mod fastjson;
mod geometry;
mod id;
mod index;
mod layout;
mod numbers;
pub mod properties;
mod queue_entry;
mod record;
#[cfg(feature = "net")]
mod rehost;
pub(crate) mod state;
mod sys_flag;
mod text;
pub mod topic;

pub use blank::Blank;
pub(crate) use checksum::check_trailer;
pub use checksum::{TRAILER_LEN, Trailer, masked_crc, reseal};
#[cfg(feature = "compression")]
pub use compression::{DecompressError, MAX_DECOMPRESSED_BYTES};
pub use draft::RecordDraft;
pub use error::{DecodeError, EncodeError};
pub use geometry::{Geometry, GeometryError};
pub(crate) use id::decode_host;
pub use id::{IdGenerator, IdLayout, OffsetId, ParseIdError};
pub use index::{IndexEntry, IndexHeader, key_hash};
pub use layout::{Field, Layout, MAGIC_V1, MAGIC_V2, MIN_RECORD_LEN};
pub use numbers::{LogPosition, QueueOffset, Timestamp};
pub use queue_entry::{QueueEntry, tag_code};
pub use record::Record;
pub use state::StateError;
pub(crate) use state::{IndexState, OwnRanges, QueueState, STATE_VERSION, StoreState};
pub use sys_flag::{Codec, SysFlag, TransactionType};
pub(crate) use text::is_plain;
pub use text::java_hash;
