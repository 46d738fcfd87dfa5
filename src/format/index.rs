//! The parts of an index file: a header, a table of slots, and chained entries.

use std::ops::RangeInclusive;

use byteorder::{BigEndian, ByteOrder};

use super::text::{continue_java_hash, java_hash};
use super::{LogPosition, Timestamp};

/// The hash that the index holds for `key`: that of `<topic>#<key>`, made non-negative.
#[inline]
pub fn key_hash(topic: &str, key: &str) -> u32 {
    let hash = continue_java_hash(continue_java_hash(java_hash(topic), "#"), key);
    hash.checked_abs().unwrap_or(0) as u32
}

/// The start of an index file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexHeader {
    /// The store time of the first entry's record.
    pub first_time: Timestamp,
    /// The store time of the last entry's record.
    pub last_time: Timestamp,
    /// Where the first entry's record starts.
    pub first_position: LogPosition,
    /// Where the last entry's record starts.
    pub last_position: LogPosition,
    /// How many slots have an entry.
    pub used_slots: u32,
    /// The number that the next entry gets. Entries count from 1, since 0 means none.
    pub next_entry: u32,
}

impl IndexHeader {
    /// The size of the header in bytes.
    pub const LEN: usize = 40;
    /// The size of one slot in bytes. It holds the number of the slot's newest entry.
    pub const SLOT_LEN: usize = 4;
    /// The header of a file with no entry.
    pub const EMPTY: Self = Self {
        first_time: Timestamp(0),
        last_time: Timestamp(0),
        first_position: LogPosition(0),
        last_position: LogPosition(0),
        used_slots: 0,
        next_entry: 1,
    };

    /// The header that starts `bytes`, or `None` if they are too few.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<{ Self::LEN }>()?;
        Some(Self {
            first_time: Timestamp(BigEndian::read_i64(bytes)),
            last_time: Timestamp(BigEndian::read_i64(&bytes[8..])),
            first_position: LogPosition(BigEndian::read_u64(&bytes[16..])),
            last_position: LogPosition(BigEndian::read_u64(&bytes[24..])),
            used_slots: BigEndian::read_u32(&bytes[32..]),
            next_entry: BigEndian::read_i32(&bytes[36..]).max(1) as u32,
        })
    }

    /// The header's bytes.
    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        BigEndian::write_i64(&mut bytes, self.first_time.0);
        BigEndian::write_i64(&mut bytes[8..], self.last_time.0);
        BigEndian::write_u64(&mut bytes[16..], self.first_position.0);
        BigEndian::write_u64(&mut bytes[24..], self.last_position.0);
        BigEndian::write_u32(&mut bytes[32..], self.used_slots);
        BigEndian::write_u32(&mut bytes[36..], self.next_entry);
        bytes
    }

    /// What an entry of this file holds for a record stored at `time`.
    #[inline]
    pub fn seconds_to(&self, time: Timestamp) -> u32 {
        if self.first_time.0 <= 0 {
            return 0;
        }
        let millis = time.0.max(self.first_time.0).abs_diff(self.first_time.0);
        (millis / 1000).min(i32::MAX as u64) as u32
    }

    /// The values that an entry of this file can hold if its record's time is within `times`.
    pub fn seconds_within(&self, times: &RangeInclusive<Timestamp>) -> RangeInclusive<u32> {
        self.seconds_to(*times.start())..=self.seconds_to(*times.end())
    }
}

/// One key of one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexEntry {
    /// The [`key_hash`] of the topic and key.
    pub hash: u32,
    /// Where the record starts.
    pub position: LogPosition,
    /// Whole seconds from the file's first time to the record's store time.
    pub seconds: u32,
    /// The number of the previous entry in the same slot, or 0.
    pub previous: u32,
}

impl IndexEntry {
    /// The size of an entry in bytes.
    pub const LEN: usize = 20;

    /// The entry that starts `bytes`, or `None` if they are too few.
    #[inline]
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.first_chunk::<{ Self::LEN }>()?;
        Some(Self {
            hash: BigEndian::read_u32(bytes),
            position: LogPosition(BigEndian::read_u64(&bytes[4..])),
            seconds: BigEndian::read_u32(&bytes[12..]),
            previous: BigEndian::read_u32(&bytes[16..]),
        })
    }

    /// The entry's bytes.
    #[inline]
    pub fn encode(self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        BigEndian::write_u32(&mut bytes, self.hash);
        BigEndian::write_u64(&mut bytes[4..], self.position.0);
        BigEndian::write_u32(&mut bytes[12..], self.seconds);
        BigEndian::write_u32(&mut bytes[16..], self.previous);
        bytes
    }
}
