//! What the checks of log, queues and index share.

use std::path::PathBuf;

use super::faults::Faults;
use super::losses::Losses;
use super::{Fault, FaultKind};
use crate::disk::DiskError;
use crate::format::{LogPosition, QueueOffset, StoreState};

use crate::store::survey::{Survey, Writer, current_state};

#[derive(Default)]
pub(super) struct Findings {
    /// Whether the queues and index are meant to be right.
    pub checks_derived: bool,
    /// The records before this position are meant to have their entries.
    pub derived_until: LogPosition,
    /// Where the part of the log starts that the scan has covered without a break.
    pub log_start: LogPosition,
    pub losses: Losses,
    pub faults: Faults,
    pub queue_entries: u64,
    pub index_entries: u64,
    pub renumbered: u64,
    /// The most offsets in a row that any queue has lost.
    pub longest_loss: u64,
    /// The most offsets at a queue's end that no damage accounts for.
    pub unexplained: u64,
    /// The first record that a rebuild would give another offset, although it must have its own.
    pub first_disorder: Option<LogPosition>,
    /// Where the log starts by the latest look at the state file, and how many looks were in vain.
    expiry: Option<(LogPosition, u32)>,
}

/// A live store's state is read again for each missing file, but not a still one's without end.
const MAX_VAIN_LOOKS: u32 = 64;

impl Findings {
    pub fn new(survey: &Survey) -> Self {
        let derived_until = match survey.writer {
            _ if survey.is_log_only() => None,
            _ if survey.has_exact_state() => Some(survey.state.synced),
            Writer::RocketMq { stopped_cleanly: true, .. } => Some(LogPosition::LIMIT),
            _ => None,
        };
        Self {
            checks_derived: derived_until.is_some(),
            derived_until: derived_until.unwrap_or_default(),
            log_start: survey.state.log_start,
            ..Self::default()
        }
    }

    /// Whether a queue is meant to have an entry at `offset`.
    pub fn vouches_for(&self, survey: &Survey, queue: &(String, u32), offset: QueueOffset) -> bool {
        let stated = survey.state.queue(&queue.0, queue.1);
        self.checks_derived && stated.is_some_and(|stated| offset < stated.bounds.end)
    }

    pub fn note_disorder(&mut self, position: LogPosition, is_harmless: bool) {
        self.first_disorder = self.first_disorder.or((!is_harmless).then_some(position));
    }

    /// Whether retention has deleted `position` since the survey, with the files that led to it.
    pub fn has_expired(
        &mut self,
        survey: &Survey,
        position: LogPosition,
    ) -> Result<bool, DiskError> {
        let (start, vain_looks) = self.expiry.get_or_insert((survey.state.log_start, 0));
        if position >= *start && *vain_looks < MAX_VAIN_LOOKS && survey.writer == Writer::Pocketmq {
            *start = current_state(&survey.dir)?.map_or(*start, |state| state.log_start);
            *vain_looks += u32::from(position >= *start);
        }
        Ok(position < *start)
    }

    /// Whether the store was closed at the survey, but has been opened since.
    pub fn was_reopened(&self, survey: &Survey) -> Result<bool, DiskError> {
        let Survey { dir, state, .. } = survey;
        let has_moved_on = |now: StoreState| !now.closed || now.synced != state.synced;
        Ok(state.closed && current_state(dir)?.is_some_and(has_moved_on))
    }

    /// Checks that a file has only zeros from `byte` on, if the store says that it is closed.
    pub fn check_unused(
        &mut self,
        survey: &Survey,
        path: PathBuf,
        byte: u64,
    ) -> Result<(), DiskError> {
        if survey.state.closed
            && let Some(file) = survey.dir.disk.open_existing(&path)?
            && let Some(byte) = file.first_nonzero(byte)?
            && !self.was_reopened(survey)?
        {
            self.faults.add(Fault::new(path, byte, FaultKind::DataPastEnd));
        }
        Ok(())
    }
}
