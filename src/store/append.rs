//! A put's way into the log, the queues and the index.
//!
//! All space is found first, and any step of that may refuse the put with nothing changed. Only
//! then is the record appended, after which its entries cannot fail.

use std::net::SocketAddr;
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

use super::commit_log::LogWriter;
use super::consume_queue::{QueueWriters, WriterId};
use super::engine::Engine;
use super::files::Priority;
use super::{Failure, FlushMode, PutError, WriteError};
use crate::disk::DiskError;
use crate::format::{
    LogPosition, OffsetId, QueueEntry, QueueOffset, RecordDraft, Timestamp, key_hash, properties,
    tag_code, topic,
};
use crate::message::{Message, refusal};

/// Where a message was stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Receipt {
    /// Its place in its queue, or 0 for a prepared or rolled-back record, which has none.
    pub queue_offset: QueueOffset,
    /// Where its record starts in the log.
    pub position: LogPosition,
    /// The size of its record in bytes.
    pub size: u32,
    /// Never earlier than that of the message before it.
    pub store_time: Timestamp,
    /// Whether replicas have it too, where a put waits for them.
    pub status: PutStatus,
    store_host: SocketAddr,
}

impl Receipt {
    /// The position just after the record.
    pub fn end(&self) -> LogPosition {
        self.position + u64::from(self.size)
    }

    /// The id that [`crate::MessageStore::get_by_offset_id`] takes.
    pub fn offset_id(&self) -> OffsetId {
        OffsetId { host: self.store_host, position: self.position }
    }
}

/// How a successful put ended. The message is stored in each case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum PutStatus {
    /// All that was asked for is done.
    Ok,
    /// Replicas did not confirm it in time: RocketMQ's `FLUSH_SLAVE_TIMEOUT`.
    ReplicaTimeout,
    /// There is no replica to wait for: RocketMQ's `SLAVE_NOT_AVAILABLE`.
    ReplicaNotAvailable,
}

/// What the append lock guards.
pub(super) struct Appender {
    pub log: LogWriter,
    pub queues: QueueWriters,
    pub last_store_time: Timestamp,
    /// How many index entries can be pushed with no I/O.
    pub index_room: u64,
    /// What the put in progress has worked out for each message. Kept to save allocations.
    planned: Vec<Planned>,
    properties: Vec<u8>,
}

struct Planned {
    queue: Option<WriterId>,
    queue_offset: QueueOffset,
    position: LogPosition,
    size: u32,
}

impl Appender {
    pub fn new(log: LogWriter, queues: QueueWriters, last_store_time: Timestamp) -> Self {
        let (index_room, planned, properties) = Default::default();
        Self { log, queues, last_store_time, index_room, planned, properties }
    }
}

/// What a queue entry holds beside the record's place: the tag's hash or, for a message that waits
/// for its delay level, its due time.
#[inline]
pub(super) fn entry_code<'a>(
    topic: &str,
    tag: Option<&str>,
    delay: impl FnOnce() -> Option<&'a str>,
    store_time: Timestamp,
    levels: &[Duration],
) -> i64 {
    let level =
        (topic == topic::SCHEDULE).then(delay).flatten().and_then(|level| level.parse().ok());
    match level.and_then(|level: usize| levels.get(level.min(levels.len()).checked_sub(1)?)) {
        Some(&delay) => store_time.saturating_add(delay).0,
        None => tag_code(tag),
    }
}

impl Engine {
    /// Appends all of `messages` or none, gives `receive` a receipt for each, and returns the
    /// log's new end. Nothing is synced yet.
    #[inline]
    pub(super) fn append(
        &self,
        messages: &[Message<'_>],
        mut receive: impl FnMut(Receipt),
    ) -> Result<LogPosition, PutError> {
        if self.options.follows {
            return Err(WriteError::Follower.into());
        }
        let store_host = self.options.store_host;
        let size = refusal::check_all(messages, store_host, &self.files.geometry)?;
        let essential = messages.iter().all(|message| message.essential);
        let priority = if essential { Priority::Essential } else { Priority::Ordinary };
        let mut hashes = SmallVec::<[u32; 8]>::new();
        for message in messages {
            message.indexed_keys().for_each(|key| hashes.push(key_hash(&message.topic, key)));
        }
        let now = self.options.clock.now();

        let mut guard = self.appender.lock();
        while guard.log.is_backed_up() {
            let end = guard.log.end();
            drop(guard);
            self.wait_until_synced(end)?;
            guard = self.appender.lock();
        }
        let appender = &mut *guard;
        self.health.check_writable()?;
        self.files.space.admit(priority)?;
        // Only a misnamed segment starts a log this late. What lay beyond would read as damage.
        if appender.log.end() + 2 * self.files.geometry.segment_bytes >= LogPosition::LIMIT {
            return Err(WriteError::OverBudget { limit: LogPosition::LIMIT.0 }.into());
        }
        let store_time = now.max(appender.last_store_time);

        let placement = appender.log.place(&self.segments, size, priority)?;
        let took_space = placement.took_space;
        if let Err(error) =
            self.claim_entries(appender, messages, hashes.len() as u64, store_time, priority)
        {
            appender
                .planned
                .iter()
                .filter_map(|plan| plan.queue)
                .for_each(|id| appender.queues.unclaim(id));
            return Err(error);
        }
        let written = appender.log.begin(&self.segments, placement);
        if let Err(error) =
            written.and_then(|()| self.write_records(appender, messages, store_time))
        {
            // Part of it may be in the log, so no other put may follow.
            let stopped = self.health.record(Failure::Disk(error));
            drop(guard);
            self.wake_waiters();
            return Err(PutError::MayBeStored(stopped));
        }

        let mut readers = Vec::new();
        self.push_entries(appender, messages, &hashes, store_time, &mut readers);
        for &Planned { queue_offset, position, size, .. } in &appender.planned {
            receive(Receipt {
                queue_offset,
                position,
                size,
                store_time,
                status: PutStatus::Ok,
                store_host,
            });
        }
        let (end, untaken_bytes) = (appender.log.end(), appender.log.untaken_bytes());
        drop(guard);

        readers.into_iter().for_each(Waker::wake);
        self.schedule_after_put(end, untaken_bytes, took_space);
        Ok(end)
    }

    /// Finds space for the queue and index entries, and notes each message's offset.
    #[inline]
    fn claim_entries(
        &self,
        appender: &mut Appender,
        messages: &[Message<'_>],
        keys: u64,
        store_time: Timestamp,
        priority: Priority,
    ) -> Result<(), PutError> {
        appender.planned.clear();
        if appender.index_room < keys {
            appender.index_room = self.index.make_room(&self.files, keys, store_time, priority)?;
        }
        for message in messages {
            let queued = message.sys_flag.is_queued();
            let queue =
                queued.then(|| appender.queues.find(&self.queues, &message.topic, message.queue));
            let claim = |id: WriterId| appender.queues.claim(&self.files, id, priority);
            let queue_offset = queue.map(claim).transpose()?.unwrap_or_default();
            appender.planned.push(Planned {
                queue,
                queue_offset,
                position: LogPosition(0),
                size: 0,
            });
        }
        Ok(())
    }

    #[inline]
    fn write_records(
        &self,
        appender: &mut Appender,
        messages: &[Message<'_>],
        store_time: Timestamp,
    ) -> Result<(), DiskError> {
        let Appender { log, planned, properties, .. } = appender;
        for (message, plan) in messages.iter().zip(planned) {
            properties.clear();
            message.encode_properties(properties);
            plan.position = log.end();
            let draft = RecordDraft {
                queue_offset: plan.queue_offset,
                position: plan.position,
                properties,
                ..message.draft(self.options.store_host, store_time)
            };
            log.stage(|staged| plan.size = draft.encode(staged).expect("limits were checked"));
        }
        appender.last_store_time = store_time;
        appender.log.commit(&self.files)
    }

    /// In async mode this also shows the messages to readers, and collects those who wait.
    #[inline]
    fn push_entries(
        &self,
        appender: &mut Appender,
        messages: &[Message<'_>],
        mut hashes: &[u32],
        store_time: Timestamp,
        readers: &mut Vec<Waker>,
    ) {
        appender.index_room -= hashes.len() as u64;
        for (message, plan) in messages.iter().zip(&appender.planned) {
            let own;
            (own, hashes) = hashes.split_at(message.indexed_keys().count());
            if !own.is_empty() {
                self.index.push(&self.files, own, plan.position, store_time);
            }
        }
        // After the keys, since a query takes all that lies before the log's end to be indexed.
        // Before the queue entries, since a reader takes one that leads past that end for damage.
        let publish = self.options.flush_mode == FlushMode::Async;
        if publish {
            self.log.publish(appender.log.end());
        }
        for (message, &Planned { queue, position, size, .. }) in
            messages.iter().zip(&appender.planned)
        {
            if let Some(id) = queue {
                let (tag, delay) = (message.tag.as_deref(), || message.value_of(properties::DELAY));
                let tag_code =
                    entry_code(&message.topic, tag, delay, store_time, &self.options.delay_levels);
                let entry = QueueEntry { position, size, tag_code };
                appender.queues.push(&self.files, id, entry, publish.then_some(&mut *readers));
            }
        }
    }

    #[inline]
    pub(super) fn schedule_after_put(
        &self,
        end: LogPosition,
        untaken_bytes: u64,
        took_space: bool,
    ) {
        self.tasks.checkpoint.request(self.checkpoint_delay());
        if self.options.flush_mode == FlushMode::Async {
            self.tasks.sync_interval.request(self.options.flush_interval);
            if untaken_bytes >= self.options.flush_bytes {
                self.tasks.sync.request(Duration::ZERO);
            }
            self.request_replication();
            self.roster.wake_if_awaited();
        }
        if took_space {
            if self.segments.is_busy(end) {
                self.tasks.prepare.request(Duration::ZERO);
            }
            if self.has_retention_policy() {
                self.tasks.retention.run_within(Duration::ZERO);
            }
        }
    }
}
