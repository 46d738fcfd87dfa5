//! Asking the queues whether a record that a search came upon was ever stored.
//!
//! Once a record's header is gone, nothing in the log tells the next record from a perfect
//! forgery in the lost one's body. But the forgery has no queue entry.

use super::Head;
use super::outline::{Outline, claim};
use super::window::Window;
use crate::disk::DiskError;
use crate::format::{Field, Layout, LogPosition, QueueEntry, StoreState, SysFlag, topic};
use crate::store::survey::current_state;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Genuine,
    Forged,
    Unknown,
}

pub(super) enum Witness {
    /// The state file is read when it is first needed.
    Unasked,
    State(Box<StoreState>),
    Absent,
}

impl Witness {
    /// Judges what looks like a record at `start`, behind damage that begins at `gap_start`.
    pub fn judge(
        &mut self,
        window: &mut Window,
        gap_start: LogPosition,
        start: LogPosition,
    ) -> Result<Verdict, DiskError> {
        if matches!(self, Self::Unasked) {
            let state = current_state(&window.dir)?.filter(|state| !state.rebuilding);
            *self = state.map_or(Self::Absent, |state| Self::State(state.into()));
        }
        let Self::State(state) = self else { return Ok(Verdict::Unknown) };
        let flags_at = start + Layout::default().range(Field::SysFlag).start as u64;
        let is_queued = SysFlag(u32::from_be_bytes(window.peek(flags_at)?)).is_queued();
        let (Ok(outline), Some((queue, offset)), true) = (
            Outline::read(window, start, None)?,
            claim(&window.peek::<{ Head::LEN }>(start)?, start),
            is_queued && (state.log_start..state.synced).contains(&start),
        ) else {
            return Ok(Verdict::Unknown);
        };

        let name = window.peek::<{ topic::MAX_DERIVED_LEN + 1 }>(outline.topic.start)?;
        let name = &name[..name.len().min((outline.topic.end - outline.topic.start) as usize)];
        let known = state.queue(&String::from_utf8_lossy(name), queue);
        let Some(known) = known.filter(|known| known.bounds.contains(&offset)) else {
            return Ok(Verdict::Forged);
        };
        let (first, byte) = state.geometry.queue_place(offset);
        let path = window.dir.queue_file(&known.topic, queue, first);
        let Some(file) = window.dir.disk.open_existing(&path)? else { return Ok(Verdict::Unknown) };
        let Some(QueueEntry { position, .. }) =
            QueueEntry::decode(&file.read_array::<{ QueueEntry::LEN }>(byte)?)
        else {
            return Ok(Verdict::Unknown);
        };
        if position == start {
            return Ok(Verdict::Genuine);
        }
        // The entry may be damaged too, so it counts only if it leads somewhere sensible.
        let rival = claim(&window.peek::<{ Head::LEN }>(position)?, position);
        let is_taken = rival == Some((queue, offset)) || (gap_start..start).contains(&position);
        Ok(if is_taken { Verdict::Forged } else { Verdict::Unknown })
    }
}
