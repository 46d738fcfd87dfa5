//! How much can be asked of a directory, given what was done to it.

use std::collections::BTreeSet;

use pocketmq::StoredMessage;
use pocketmq::arbitrary::{
    Ending, FileFaultKind, NearlyValidDirectory, RecordFault, ValidDirectory,
};
use pocketmq::format::Record;

pub struct Expect<'a> {
    /// There is no fault, so exactly these messages are there.
    pub all_of: Option<&'a ValidDirectory>,
    /// Checksums guard every byte of the log, so whatever is read is one of these messages.
    pub only_from: Option<&'a ValidDirectory>,
    /// Each name is a file or a directory as in any store, so no call to the disk fails.
    pub has_store_shape: bool,
    /// The state file, if its checksum fits, was written for this log.
    pub has_true_state: bool,
    /// No record was changed and given checksums that fit.
    pub has_no_forged_record: bool,
    /// It verifies clean, so no read of the open store meets damage.
    pub is_sound: bool,
}

impl<'a> Expect<'a> {
    pub const NOTHING: Self = Self {
        all_of: None,
        only_from: None,
        has_store_shape: false,
        has_true_state: false,
        has_no_forged_record: false,
        is_sound: false,
    };

    pub fn of_valid(directory: &'a ValidDirectory) -> Self {
        Self {
            all_of: Some(directory),
            only_from: Some(directory),
            has_store_shape: true,
            has_true_state: true,
            has_no_forged_record: true,
            is_sound: true,
        }
    }

    pub fn of_nearly_valid(directory: &'a NearlyValidDirectory) -> Self {
        let (original, faults) = (directory.original(), || directory.faults().iter());
        let has_no_forged_record = faults()
            .all(|fault| !matches!(fault.kind, FileFaultKind::Record(RecordFault::Forged(_))));
        // The files in the root say where a trailer is required.
        let is_guarded = matches!(original.ending(), Ending::Closed | Ending::PowerCut)
            && faults().all(|fault| fault.file.iter().count() > 1);
        Self {
            only_from: (is_guarded && has_no_forged_record).then_some(original),
            has_store_shape: true,
            has_true_state: faults().all(|fault| fault.kind != FileFaultKind::ForgedState),
            has_no_forged_record,
            ..Self::NOTHING
        }
    }

    pub fn check_genuine<B: AsRef<[u8]>>(&self, record: &Record<B>) {
        if let Some(original) = self.only_from {
            assert!(original.messages().iter().any(|own| own == record), "wrong bytes: {record:?}");
        }
    }
}

pub fn in_queue(topic: &str, queue: u32) -> impl Fn(&&StoredMessage) -> bool {
    move |record| {
        record.sys_flag().is_queued() && (record.topic(), record.queue()) == (topic, queue)
    }
}

pub fn has_key(topic: &str, key: &str) -> impl Fn(&&StoredMessage) -> bool {
    move |record| record.topic() == topic && record.indexed_keys().any(|own| own == key)
}

/// A few of the log's topics and keys. Asking for all would take quadratic time.
pub fn some_keys(log: &[StoredMessage]) -> BTreeSet<(&str, &str)> {
    let keys = log.iter().flat_map(|record| record.indexed_keys().map(|key| (record.topic(), key)));
    keys.step_by(3).take(8).collect()
}
