//! Reading a queue in order.

use std::ops::Range;

use crate::filter::Filter;
use crate::format::{QueueEntry, QueueOffset, topic};
use crate::store::commit_log::{Cursor, Found, stands_for_loss};
use crate::store::consume_queue::ConsumeQueue;
use crate::store::engine::Engine;
use crate::store::{DamageCause, ReadError, StoredMessage};

/// As in RocketMQ, one call looks at this many entries, or as many as it may return.
const MIN_EXAMINED: usize = 800;
const ENTRIES_PER_READ: usize = 128;
/// A record is asked for this many entries before it is checked, so that it need not be waited for.
const PREFETCH_DISTANCE: usize = 3;

/// What [`crate::MessageStore::get_message`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GetResult {
    /// Why there are messages, or none.
    pub status: GetStatus,
    /// In queue order.
    pub messages: Vec<StoredMessage>,
    /// The offset to ask for next, whatever the status.
    pub next_offset: QueueOffset,
    /// From the queue's oldest kept message to one past its newest.
    pub bounds: Range<QueueOffset>,
}

/// The outcome of a get, as RocketMQ names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GetStatus {
    /// There is at least one message.
    Found,
    /// The filter let none of the examined messages through. More may follow.
    NoMatchedMessage,
    /// The queue has never had a message.
    NoMessageInQueue,
    /// Retention has deleted the messages from the offset that was asked for up to `next_offset`.
    OffsetTooSmall {
        /// How many messages that is.
        missed: u64,
    },
    /// The offset is the queue's end: the reader has seen everything.
    OffsetOverflowOne,
    /// The offset is beyond the queue's end.
    OffsetOverflowBadly,
}

/// What a queue entry led to.
pub(in crate::store) enum Followed {
    Message(StoredMessage),
    /// Salvage has replaced the message.
    Lost,
    Expired,
}

impl Engine {
    pub(in crate::store) fn get_message(
        &self,
        topic: &str,
        queue: u32,
        offset: QueueOffset,
        max: usize,
        filter: &Filter,
    ) -> Result<GetResult, ReadError> {
        self.check_readable()?;
        let queue = self.queues.get(topic, queue);
        let bounds = queue.as_ref().map(|queue| queue.bounds()).unwrap_or_default();
        let mut result = GetResult {
            status: GetStatus::Found,
            messages: Vec::new(),
            next_offset: offset,
            bounds,
        };
        let Range { start, end } = result.bounds;
        (result.status, result.next_offset) = match queue {
            Some(queue) if result.bounds.contains(&offset) => {
                let status = self.read_queue(&queue, max, filter, &mut result)?;
                (status, result.next_offset)
            }
            _ if end.0 == 0 => (GetStatus::NoMessageInQueue, end),
            _ if offset < start => (GetStatus::OffsetTooSmall { missed: start - offset }, start),
            _ if offset == end => (GetStatus::OffsetOverflowOne, end),
            _ => (GetStatus::OffsetOverflowBadly, end),
        };
        Ok(result)
    }

    /// Whatever stops a read after it has made progress is left for the next call to meet.
    fn read_queue(
        &self,
        queue: &ConsumeQueue,
        max: usize,
        filter: &Filter,
        result: &mut GetResult,
    ) -> Result<GetStatus, ReadError> {
        let offset = result.next_offset;
        match self.collect(queue, max, filter, result) {
            _ if !result.messages.is_empty() => Ok(GetStatus::Found),
            Ok(Collected::All) => Ok(GetStatus::NoMatchedMessage),
            Ok(Collected::UntilExpired) => {
                result.bounds = queue.bounds();
                result.next_offset = result.bounds.start;
                Ok(GetStatus::OffsetTooSmall { missed: result.bounds.start - offset })
            }
            Err(error) => Err(self.with_resume(queue, result.next_offset, error)),
        }
    }

    #[inline]
    fn collect(
        &self,
        queue: &ConsumeQueue,
        max: usize,
        filter: &Filter,
        result: &mut GetResult,
    ) -> Result<Collected, ReadError> {
        let GetResult { messages, next_offset, bounds, .. } = result;
        let end = *next_offset + (bounds.end - *next_offset).min(max.max(MIN_EXAMINED) as u64);
        messages.reserve(max.min((end - *next_offset).min(MIN_EXAMINED as u64) as usize));
        // The schedule topic's entries hold due times where others hold tag codes.
        let has_tag_codes = &*queue.topic != topic::SCHEDULE;
        let may_match =
            |entry: &QueueEntry| !has_tag_codes || filter.may_match_code(entry.tag_code);
        let mut cursor = self.log.cursor();
        let mut buffer = [0; ENTRIES_PER_READ * QueueEntry::LEN];

        while *next_offset < end && messages.len() < max {
            let wanted =
                (end - *next_offset).min(ENTRIES_PER_READ as u64) as usize * QueueEntry::LEN;
            let entries = queue.read(&self.files, *next_offset, &mut buffer[..wanted])?;
            if entries.is_empty() {
                return Ok(Collected::UntilExpired);
            }
            let mut ahead = entries.chunks_exact(QueueEntry::LEN).skip(PREFETCH_DISTANCE);
            for entry in entries.chunks_exact(QueueEntry::LEN) {
                if let Some(later) = ahead.next().and_then(QueueEntry::decode).filter(may_match) {
                    cursor.expect(later.position, later.size);
                }
                let invalid = || queue.damage(&self.files, *next_offset, DamageCause::InvalidEntry);
                let entry = QueueEntry::decode(entry).ok_or_else(invalid)?;
                if may_match(&entry) || entry.is_placeholder() {
                    match self.follow(&mut cursor, queue, *next_offset, entry)? {
                        Followed::Message(message) if filter.matches(&message) => {
                            messages.push(message)
                        }
                        Followed::Expired => return Ok(Collected::UntilExpired),
                        _ => {}
                    }
                }
                *next_offset += 1;
                if messages.len() == max {
                    break;
                }
            }
        }
        Ok(Collected::All)
    }

    /// Reads the record that an entry leads to, and checks that it is the entry's own.
    #[inline]
    pub(in crate::store) fn follow(
        &self,
        cursor: &mut Cursor<'_>,
        queue: &ConsumeQueue,
        offset: QueueOffset,
        entry: QueueEntry,
    ) -> Result<Followed, ReadError> {
        let found = cursor.read(entry.position)?;
        let trailer = cursor.trailer_at(entry.position);
        let is_own = |message: &StoredMessage| {
            entry.stands_for(message, (&queue.topic, queue.number, offset), trailer)
        };
        match found {
            Found::Message(message) if is_own(&message) => Ok(Followed::Message(message)),
            Found::Message(message) if entry.is_placeholder() && stands_for_loss(&message) => {
                Ok(Followed::Lost)
            }
            Found::Outside if offset < queue.bounds().start => Ok(Followed::Expired),
            Found::NoRecord(cause) if cause == DamageCause::Zeros || entry.is_placeholder() => {
                Err(self.log.damage(entry.position, cause))
            }
            _ => Err(queue
                .damage(&self.files, offset, DamageCause::WrongTarget(entry.position))
                .into()),
        }
    }

    /// Adds to a damage error where reading can go on: past the whole file, if that is gone.
    #[cold]
    fn with_resume(
        &self,
        queue: &ConsumeQueue,
        offset: QueueOffset,
        error: ReadError,
    ) -> ReadError {
        let ReadError::Damaged { damage, .. } = error else { return error };
        let geometry = &self.files.geometry;
        let mut resume = offset + 1;
        if damage.cause.takes_rest_of_file() {
            let entry =
                queue.read(&self.files, offset, &mut [0; QueueEntry::LEN]).map(QueueEntry::decode);
            resume = match entry {
                Ok(Some(entry)) => queue
                    .offset_at(&self.files, resume, geometry.segment_end(entry.position))
                    .unwrap_or(resume),
                _ => (geometry.queue_place(offset).0 + geometry.queue_entries.into())
                    .min(queue.bounds().end),
            };
        }
        ReadError::Damaged { damage, resume: Some(resume) }
    }
}

enum Collected {
    All,
    UntilExpired,
}
