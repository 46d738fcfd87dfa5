//! Reading a store's directory without opening it: no lock is taken and no byte is changed, so
//! this works on a live store, a crashed one, and one that Apache RocketMQ wrote.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! # pocketmq::MessageStore::open(&dir)?.put_message(&pocketmq::Message::new("orders", "tea"))?;
//! # let out = tempfile::tempdir()?;
//! let inspector = pocketmq::inspect::open(&dir)?;
//! let report = inspector.verify()?;
//! if !report.is_clean() {
//!     eprintln!("{report}");
//!     inspector.salvage(&out)?; // a clean store with all that can be read
//! }
//! assert_eq!(report.records, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod copy;
mod error;
mod explain;
mod progress;
mod read;
mod scan;
mod verify;

use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

pub use copy::CopyReport;
pub use error::InspectError;
pub use explain::{Check, ExplainedField, Explanation, Subject};
pub use read::{Event, Query, QueueStats, Reader, Stats};
pub use scan::{Item, Scan, Unreadable};
pub use verify::{
    EntryField, Fault, FaultKind, MessageRange, Note, Remedy, TornTail, VerifyReport,
};

pub use crate::store::commit_log::stands_for_loss;

use crate::disk::Disk;
use crate::format::Geometry;
use crate::store::files::{Directory, Part, segment_start};
use crate::store::survey::Survey;

/// Looks at the store in `path` on the real disk. `path` may also be a folder of segments under
/// any name, or one segment.
///
/// # Errors
/// If there is no store there, or it uses a feature that pocketmq lacks.
pub fn open(path: impl AsRef<Path>) -> Result<Inspector, InspectError> {
    open_on(Disk::real(), path)
}

/// Like [`open`], on any disk.
///
/// # Errors
/// As [`open`].
pub fn open_on(disk: impl Into<Disk>, path: impl AsRef<Path>) -> Result<Inspector, InspectError> {
    let mut dir = Directory::new(disk.into(), path.as_ref())?;
    let part = match dir.disk.list(&dir.root) {
        Ok(entries) if entries.iter().any(|entry| dir.file(&entry.name) == dir.log_dir()) => None,
        Ok(entries) => {
            entries.iter().find_map(|entry| segment_start(&entry.name)).map(|_| Part::Folder)
        }
        Err(error) if error.cause().kind() == ErrorKind::NotADirectory => Some(Part::Segment),
        Err(error) => return Err(error.into()),
    };
    dir.part = part.map(|part| (part, dir.root.clone()));
    Ok(Inspector { survey: survey(dir)? })
}

fn survey(dir: Directory) -> Result<Survey, InspectError> {
    let asked_for = dir.part.as_ref().map_or(&dir.root, |(_, path)| path).clone();
    let survey = Survey::take(dir, Geometry::default())?;
    if survey.is_new { Err(InspectError::NoStore(asked_for)) } else { Ok(survey) }
}

/// A read-only view of a store's directory, from [`open`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # pocketmq::MessageStore::open(&dir)?.put_message(&pocketmq::Message::new("orders", "tea"))?;
/// let stats = pocketmq::inspect::open(&dir)?.stats()?;
/// let queue = &stats.queues[0];
/// assert_eq!((&*queue.topic, queue.bounds.end - queue.bounds.start), ("orders", 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Inspector {
    survey: Survey,
}

impl Inspector {
    #[cfg(feature = "client")]
    pub(crate) fn was_rocketmq_last(&self) -> bool {
        matches!(self.survey.writer, crate::store::survey::Writer::RocketMq { .. })
    }

    /// The directory as it is now.
    fn survey_again(&self) -> Result<Survey, InspectError> {
        survey(self.survey.dir.clone())
    }
}

impl fmt::Debug for Inspector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inspector").field("dir", &self.survey.dir.root).finish_non_exhaustive()
    }
}
