//! Checking the log, the queues and the index against each other.
//!
//! All three are in log order, so one pass over the log reads each of them once. What is kept in
//! memory grows with the number of queues and with the damage, not with the number of messages.

mod faults;
mod findings;
mod index;
mod index_files;
mod losses;
mod queue;
mod queue_files;
mod report;
mod walk;
mod wording;

pub use report::{
    EntryField, Fault, FaultKind, MessageRange, Note, Remedy, TornTail, VerifyReport,
};
pub(super) use walk::{Outcome, Passed, Walk};

use super::{InspectError, Inspector};
use crate::format::{QueueOffset, Record};
use findings::Findings;

impl Inspector {
    /// Checks every record, and that the queues and the index lead to exactly those.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # pocketmq::MessageStore::open(&dir)?.put_message(&pocketmq::Message::new("t", "x"))?;
    /// let report = pocketmq::inspect::open(&dir)?.verify()?;
    /// assert!(report.is_clean(), "{report}");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If a file cannot be read. Damage is in the report.
    pub fn verify(&self) -> Result<VerifyReport, InspectError> {
        self.verify_with_progress(|_, _| {})
    }

    /// Like [`Inspector::verify`], and calls `progress` now and then with the bytes that were
    /// passed, and those of all segments.
    ///
    /// # Errors
    /// As [`Inspector::verify`].
    pub fn verify_with_progress(
        &self,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<VerifyReport, InspectError> {
        Ok(Walk::new(&self.survey_again()?).run(&mut progress, |_| Ok(()))?.report)
    }
}

impl MessageRange {
    /// The record's own place, if it is in a queue.
    fn of(record: &Record<&[u8]>) -> Option<Self> {
        let offset = record.queue_offset();
        (record.sys_flag().is_queued() && offset < QueueOffset::LIMIT).then(|| Self {
            topic: record.topic().into(),
            queue: record.queue(),
            offsets: offset..offset + 1,
            id: None,
        })
    }
}
