//! The sizes of a store's files.

use std::fmt;
use std::ops::{Range, RangeInclusive};

use super::{IndexEntry, IndexHeader, LogPosition, QueueEntry, QueueOffset};

/// The sizes of a store's files. A directory keeps the sizes that it was made with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// Bytes in a commit log segment. A record or batch must fit in one.
    pub segment_bytes: u64,
    /// Entries in a consume queue file.
    pub queue_entries: u32,
    /// Hash slots in an index file.
    pub index_slots: u32,
    /// Places for entries in an index file, of which the first is never used.
    pub index_entries: u32,
}

/// A size that the format or Java cannot use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} is {value}; it must be from {} to {}", .allowed.start(), .allowed.end())]
pub struct GeometryError {
    what: &'static str,
    value: u64,
    allowed: RangeInclusive<u64>,
}

impl Geometry {
    /// Apache RocketMQ's default sizes: 1 GiB segments, 6 MB queue files and 420 MB index files.
    pub const fn rocketmq() -> Self {
        Self {
            segment_bytes: 1 << 30,
            queue_entries: 300_000,
            index_slots: 5_000_000,
            index_entries: 20_000_000,
        }
    }

    /// Segments of this size, with queue and index files in proportion.
    pub fn with_segment_bytes(segment_bytes: u64) -> Self {
        let largest = Self::rocketmq();
        let share = |divisor: u64, least: u64, most: u32| {
            (segment_bytes / divisor).clamp(least, most.into()) as u32
        };
        Self {
            segment_bytes,
            queue_entries: share(1024, 16, largest.queue_entries),
            index_slots: share(256, 4, largest.index_slots),
            index_entries: share(64, 16, largest.index_entries),
        }
    }

    /// Checks that every file can hold something, and that Java can map it.
    ///
    /// # Errors
    /// The first size that is out of range.
    pub fn check(&self) -> Result<(), GeometryError> {
        let largest = i32::MAX as u64;
        let sizes = [
            ("the segment size", self.segment_bytes, 128..=largest),
            ("the size of a queue file", self.queue_file_bytes(), 20..=largest),
            ("the number of index slots", self.index_slots.into(), 1..=1 << 26),
            ("the number of index entries", self.index_entries.into(), 2..=largest),
            ("the size of an index file", self.index_file_bytes(), 0..=largest),
        ];
        match sizes.into_iter().find(|(_, value, allowed)| !allowed.contains(value)) {
            Some((what, value, allowed)) => Err(GeometryError { what, value, allowed }),
            None => Ok(()),
        }
    }

    /// Where the segment that holds `position` starts.
    #[inline]
    pub fn segment_start(&self, position: LogPosition) -> LogPosition {
        LogPosition(position.0 - position.0 % self.segment_bytes)
    }

    /// Where the segment that holds `position` ends.
    #[inline]
    pub fn segment_end(&self, position: LogPosition) -> LogPosition {
        self.segment_start(position) + self.segment_bytes
    }

    /// The size of a consume queue file in bytes.
    pub fn queue_file_bytes(&self) -> u64 {
        u64::from(self.queue_entries) * QueueEntry::LEN as u64
    }

    /// The first offset of the queue file that holds `offset`, and the entry's byte in that file.
    #[inline]
    pub fn queue_place(&self, offset: QueueOffset) -> (QueueOffset, u64) {
        let within = offset.0 % u64::from(self.queue_entries);
        (QueueOffset(offset.0 - within), within * QueueEntry::LEN as u64)
    }

    /// The first offset of each file that a queue with these bounds keeps. One whose messages have
    /// all expired still keeps the file of its last entry.
    pub fn queue_files(
        &self,
        bounds: &Range<QueueOffset>,
    ) -> impl Iterator<Item = QueueOffset> + use<> {
        let oldest = bounds.start.min(QueueOffset(bounds.end.0.saturating_sub(1)));
        (self.queue_place(oldest).0.0..bounds.end.0)
            .step_by(self.queue_entries as usize)
            .map(QueueOffset)
    }

    /// The size of an index file in bytes.
    pub fn index_file_bytes(&self) -> u64 {
        self.index_entry_byte(self.index_entries)
    }

    /// The slot for a key's hash.
    #[inline]
    pub fn index_slot(&self, hash: u32) -> u32 {
        hash % self.index_slots
    }

    /// Where a slot lies in an index file.
    #[inline]
    pub fn index_slot_byte(&self, slot: u32) -> u64 {
        IndexHeader::LEN as u64 + u64::from(slot) * IndexHeader::SLOT_LEN as u64
    }

    /// Where an entry lies in an index file.
    #[inline]
    pub fn index_entry_byte(&self, entry: u32) -> u64 {
        self.index_slot_byte(self.index_slots) + u64::from(entry) * IndexEntry::LEN as u64
    }
}

/// 64 MiB segments, with queue and index files in proportion.
impl Default for Geometry {
    fn default() -> Self {
        Self::with_segment_bytes(64 << 20)
    }
}

impl fmt::Display for Geometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}-byte segments, {} entries per queue file, {} slots and {} entries per index file",
            self.segment_bytes, self.queue_entries, self.index_slots, self.index_entries
        )
    }
}
