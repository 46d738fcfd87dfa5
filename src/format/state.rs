//! pocketmq's private state file, which says what RocketMQ's format cannot.

use std::io::{self, Read};
use std::ops::Range;

use byteorder::{BigEndian, ReadBytesExt};

use super::{Geometry, IndexHeader, LogPosition, QueueOffset, Timestamp, Trailer, topic};

/// The version of the stored format that this release writes.
pub const STATE_VERSION: u32 = 1;

const MAGIC: &[u8; 8] = b"pocketmq";
const CLOSED: u32 = 0x1;
const REBUILDING: u32 = 0x2;

/// What was known to be on disk when the file was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreState {
    /// The sizes of the files.
    pub geometry: Geometry,
    /// The store was closed, so nothing lies beyond what this state describes.
    pub closed: bool,
    /// The queue and index files are not to be trusted. `queues` then gives only the offsets
    /// that must not be used again.
    pub rebuilding: bool,
    /// Where the oldest kept segment starts.
    pub log_start: LogPosition,
    /// Every record before this position is synced, and so are its queue and index entries.
    pub synced: LogPosition,
    /// The latest store time before `synced`.
    pub last_store_time: Timestamp,
    /// The parts of the log that pocketmq wrote.
    pub own: OwnRanges,
    /// Every queue that has had a message, ordered by topic and number.
    pub queues: Vec<QueueState>,
    /// The index files, oldest first.
    pub index: Vec<IndexState>,
}

/// The bounds of one queue.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueState {
    /// The queue's topic.
    pub topic: String,
    /// The queue's number within the topic.
    pub queue: u32,
    /// From the oldest kept message to the offset that the next one gets.
    pub bounds: Range<QueueOffset>,
}

impl QueueState {
    /// The state of a queue with these bounds.
    pub fn new(topic: impl Into<String>, queue: u32, bounds: Range<QueueOffset>) -> Self {
        Self { topic: topic.into(), queue, bounds }
    }
}

/// The synced part of one index file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IndexState {
    /// The file's name, as a number.
    pub name: u64,
    /// Its header as of the state's synced position.
    pub header: IndexHeader,
}

/// The log ranges in which every record has a `__CRC32#` trailer, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OwnRanges(Vec<Range<LogPosition>>);

impl OwnRanges {
    /// How to check the record at `position`.
    #[inline]
    pub fn trailer_at(&self, position: LogPosition) -> Trailer {
        let own = self.0.iter().rev().any(|range| range.contains(&position));
        if own { Trailer::Required } else { Trailer::Advisory }
    }

    /// Takes everything from `start` on as pocketmq's.
    pub fn claim_from(&mut self, start: LogPosition) {
        self.disown_from(start);
        match self.0.last_mut() {
            Some(last) if last.end == start => last.end = LogPosition::LIMIT,
            _ if start < LogPosition::LIMIT => self.0.push(start..LogPosition::LIMIT),
            _ => {}
        }
    }

    /// Gives up everything from `end` on.
    pub fn disown_from(&mut self, end: LogPosition) {
        self.0.retain(|range| range.start < end);
        if let Some(last) = self.0.last_mut() {
            last.end = last.end.min(end);
        }
    }

    /// The ranges. One that is still being written ends at [`LogPosition::LIMIT`].
    pub fn ranges(&self) -> &[Range<LogPosition>] {
        &self.0
    }
}

/// Why some bytes are not a usable state file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StateError {
    /// The file is cut short, or some byte has changed.
    #[error("checksum mismatch")]
    Checksum,
    /// A later release wrote it, in this version of the format.
    #[error("it has format version {0}; this release reads up to {STATE_VERSION}")]
    Newer(u32),
    /// The checksum is right, but no store can be in that state.
    #[error("its contents are inconsistent")]
    Inconsistent,
}

impl StoreState {
    /// The state of a store with no message.
    pub fn empty(geometry: Geometry) -> Self {
        Self {
            geometry,
            closed: false,
            rebuilding: false,
            log_start: LogPosition(0),
            synced: LogPosition(0),
            last_store_time: Timestamp(0),
            own: OwnRanges::default(),
            queues: Vec::new(),
            index: Vec::new(),
        }
    }

    /// One of `queues`.
    pub fn queue(&self, topic: &str, queue: u32) -> Option<&QueueState> {
        let found =
            self.queues.binary_search_by(|state| (&*state.topic, state.queue).cmp(&(topic, queue)));
        found.ok().map(|index| &self.queues[index])
    }

    /// The file's bytes.
    pub fn encode(&self) -> Vec<u8> {
        let flags = (u32::from(self.closed) * CLOSED) | (u32::from(self.rebuilding) * REBUILDING);
        let mut out = MAGIC.to_vec();
        out.extend(STATE_VERSION.to_be_bytes());
        out.extend(flags.to_be_bytes());
        out.extend(self.geometry.segment_bytes.to_be_bytes());
        out.extend(self.geometry.queue_entries.to_be_bytes());
        out.extend(self.geometry.index_slots.to_be_bytes());
        out.extend(self.geometry.index_entries.to_be_bytes());
        out.extend(self.log_start.0.to_be_bytes());
        out.extend(self.synced.0.to_be_bytes());
        out.extend(self.last_store_time.0.to_be_bytes());
        encode_list(&self.own.0, &mut out, |range, out| {
            out.extend(range.start.0.to_be_bytes());
            out.extend(range.end.0.to_be_bytes());
        });
        encode_list(&self.queues, &mut out, |queue, out| {
            out.push(queue.topic.len() as u8);
            out.extend(queue.topic.as_bytes());
            out.extend(queue.queue.to_be_bytes());
            out.extend(queue.bounds.start.0.to_be_bytes());
            out.extend(queue.bounds.end.0.to_be_bytes());
        });
        encode_list(&self.index, &mut out, |file, out| {
            out.extend(file.name.to_be_bytes());
            out.extend(file.header.encode());
        });
        out.extend(crc32fast::hash(&out).to_be_bytes());
        out
    }

    /// Reads a whole state file.
    ///
    /// # Errors
    /// If it is damaged, or was written by a later release.
    pub fn decode(bytes: &[u8]) -> Result<Self, StateError> {
        // The checksum comes first, so that a flipped bit is not taken for a later version.
        let (covered, crc) = bytes.split_last_chunk().ok_or(StateError::Checksum)?;
        if crc32fast::hash(covered) != u32::from_be_bytes(*crc) {
            return Err(StateError::Checksum);
        }
        let mut rest = covered.strip_prefix(MAGIC).ok_or(StateError::Inconsistent)?;
        match rest.read_u32::<BigEndian>() {
            Ok(STATE_VERSION) => {}
            Ok(version) if version > STATE_VERSION => return Err(StateError::Newer(version)),
            _ => return Err(StateError::Inconsistent),
        }
        match Self::decode_fields(&mut rest) {
            Ok(state) if rest.is_empty() && state.is_consistent() => Ok(state),
            _ => Err(StateError::Inconsistent),
        }
    }

    fn decode_fields(input: &mut &[u8]) -> io::Result<Self> {
        let position = |input: &mut &[u8]| input.read_u64::<BigEndian>().map(LogPosition);
        let offset = |input: &mut &[u8]| input.read_u64::<BigEndian>().map(QueueOffset);
        let flags = input.read_u32::<BigEndian>()?;
        if flags & !(CLOSED | REBUILDING) != 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            closed: flags & CLOSED != 0,
            rebuilding: flags & REBUILDING != 0,
            geometry: Geometry {
                segment_bytes: input.read_u64::<BigEndian>()?,
                queue_entries: input.read_u32::<BigEndian>()?,
                index_slots: input.read_u32::<BigEndian>()?,
                index_entries: input.read_u32::<BigEndian>()?,
            },
            log_start: position(input)?,
            synced: position(input)?,
            last_store_time: Timestamp(input.read_i64::<BigEndian>()?),
            own: OwnRanges(decode_list(input, |input| Ok(position(input)?..position(input)?))?),
            queues: decode_list(input, |input| {
                let mut topic = vec![0; input.read_u8()?.into()];
                input.read_exact(&mut topic)?;
                Ok(QueueState {
                    topic: String::from_utf8(topic).map_err(io::Error::other)?,
                    queue: input.read_u32::<BigEndian>()?,
                    bounds: offset(input)?..offset(input)?,
                })
            })?,
            index: decode_list(input, |input| {
                let name = input.read_u64::<BigEndian>()?;
                let mut header = [0; IndexHeader::LEN];
                input.read_exact(&mut header)?;
                let header = IndexHeader::decode(&header).ok_or(io::ErrorKind::InvalidData)?;
                Ok(IndexState { name, header })
            })?,
        })
    }

    /// Whether the store can rely on these values for its arithmetic and its paths.
    fn is_consistent(&self) -> bool {
        let (own, geometry) = (&self.own.0, &self.geometry);
        geometry.check().is_ok()
            && self.log_start == geometry.segment_start(self.log_start)
            && (self.log_start..LogPosition::LIMIT).contains(&self.synced)
            && own.iter().all(|range| range.start < range.end && range.end <= LogPosition::LIMIT)
            && own.is_sorted_by(|a, b| a.end <= b.start)
            && self.queues.iter().all(|QueueState { topic, queue, bounds }| {
                topic::check(topic).is_ok()
                    && i32::try_from(*queue).is_ok()
                    && (bounds.start..QueueOffset::LIMIT).contains(&bounds.end)
            })
            && self.queues.is_sorted_by(|a, b| (&a.topic, a.queue) < (&b.topic, b.queue))
            && self.index.iter().all(|file| {
                file.name < 10_u64.pow(17)
                    && (2..=geometry.index_entries).contains(&file.header.next_entry)
                    && file.header.used_slots < file.header.next_entry
            })
            && self.index.is_sorted_by(|a, b| {
                a.name < b.name && a.header.next_entry == geometry.index_entries
            })
    }
}

fn encode_list<T>(items: &[T], out: &mut Vec<u8>, encode: impl Fn(&T, &mut Vec<u8>)) {
    out.extend((items.len() as u32).to_be_bytes());
    items.iter().for_each(|item| encode(item, out));
}

/// Grows as items are read, so a false count allocates nothing.
fn decode_list<T>(
    input: &mut &[u8],
    decode: impl Fn(&mut &[u8]) -> io::Result<T>,
) -> io::Result<Vec<T>> {
    (0..input.read_u32::<BigEndian>()?).map(|_| decode(input)).collect()
}
