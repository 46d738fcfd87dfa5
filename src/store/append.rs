//! A put's way into the log, the queues and the index.
//!
//! All space is found first, and any step of that may refuse the put with nothing changed. Only
//! then is the record appended, after which its entries cannot fail.

use std::net::SocketAddr;
use std::slice;
use std::task::Waker;
use std::time::Duration;

use smallvec::SmallVec;

use super::commit_log::{LogWriter, Placement};
use super::consume_queue::{QueueWriters, WriterId};
use super::engine::Engine;
use super::files::Priority;
use super::index::SlotsHint;
use super::{Failure, FlushMode, PutError, WriteError};
use crate::disk::DiskError;
use crate::format::{
    Layout, LogPosition, OffsetId, QueueEntry, QueueOffset, RecordDraft, Timestamp, key_hash,
    masked_crc, properties, tag_code, topic,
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
    slots: SlotsHint,
}

impl Appender {
    pub fn new(log: LogWriter, queues: QueueWriters, last_store_time: Timestamp) -> Self {
        Self { log, queues, last_store_time, index_room: 0, slots: SlotsHint::default() }
    }
}

/// What a put has worked out for one message.
#[derive(Clone, Copy)]
struct Plan {
    layout: Layout,
    body_crc: u32,
    /// How many of the put's key hashes are this message's.
    keys: usize,
    // These need the append lock.
    queue: Option<WriterId>,
    queue_offset: QueueOffset,
    position: LogPosition,
}

impl Plan {
    const EMPTY: Self = Self {
        layout: Layout::SMALLEST,
        body_crc: 0,
        keys: 0,
        queue: None,
        queue_offset: QueueOffset(0),
        position: LogPosition(0),
    };
}

/// What a queue entry holds beside the record's place: the tag's hash or, for a message that waits
/// for its delay level, its due time.
#[inline(always)]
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
    /// Appends one message. Nothing is synced yet.
    pub(super) fn append_one(&self, message: &Message<'_>) -> Result<Receipt, PutError> {
        let mut plans = [Plan::EMPTY];
        let (store_time, _) = self.append_planned(slice::from_ref(message), &mut plans)?;
        Ok(self.receipt(&plans[0], store_time))
    }

    /// Appends all of `messages` or none, gives `receive` a receipt for each, and returns the
    /// log's new end.
    #[inline]
    pub(super) fn append(
        &self,
        messages: &[Message<'_>],
        mut receive: impl FnMut(Receipt),
    ) -> Result<LogPosition, PutError> {
        if let [message] = messages {
            let receipt = self.append_one(message)?;
            receive(receipt);
            return Ok(receipt.end());
        }
        let mut plans = vec![Plan::EMPTY; messages.len()];
        let (store_time, end) = self.append_planned(messages, &mut plans)?;
        plans.iter().for_each(|plan| receive(self.receipt(plan, store_time)));
        Ok(end)
    }

    #[inline]
    fn receipt(&self, plan: &Plan, store_time: Timestamp) -> Receipt {
        Receipt {
            queue_offset: plan.queue_offset,
            position: plan.position,
            size: plan.layout.size() as u32,
            store_time,
            status: PutStatus::Ok,
            store_host: self.options.store_host,
        }
    }

    /// Fills in a plan for each message, and returns their store time and the log's new end. It is
    /// inlined with its steps, so that a put of one message has no loops and no allocation.
    #[inline(always)]
    fn append_planned(
        &self,
        messages: &[Message<'_>],
        plans: &mut [Plan],
    ) -> Result<(Timestamp, LogPosition), PutError> {
        if self.options.follows {
            return Err(WriteError::Follower.into());
        }
        let (store_host, geometry) = (self.options.store_host, &self.files.geometry);
        let note_layout = |index: usize, layout| plans[index].layout = layout;
        let size = refusal::check_all(messages, store_host, geometry, note_layout)?;
        let essential = messages.iter().all(|message| message.essential);
        let priority = if essential { Priority::Essential } else { Priority::Ordinary };
        let now = self.options.clock.now();
        let mut hashes = SmallVec::<[u32; 8]>::new();
        for (index, message) in messages.iter().enumerate() {
            plans[index].body_crc = masked_crc(&message.body);
            for keys in message.indexed_keys() {
                for key in keys {
                    hashes.push(key_hash(&message.topic, key));
                }
                plans[index].keys += keys.len();
            }
        }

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
            self.claim_entries(appender, messages, plans, &hashes, store_time, priority)
        {
            for id in plans.iter().filter_map(|plan| plan.queue) {
                appender.queues.unclaim(id);
            }
            return Err(error);
        }
        if let Err(error) = self.write_records(appender, placement, messages, plans, store_time) {
            // Part of it may be in the log, so no other put may follow.
            let stopped = self.health.record(Failure::Disk(error));
            drop(guard);
            self.wake_waiters();
            return Err(PutError::MayBeStored(stopped));
        }

        let mut readers = Vec::new();
        self.push_entries(appender, messages, plans, &hashes, store_time, &mut readers);
        let (end, untaken_bytes) = (appender.log.end(), appender.log.untaken_bytes());
        drop(guard);

        if !readers.is_empty() {
            readers.into_iter().for_each(Waker::wake);
        }
        self.schedule_after_put(end, untaken_bytes, took_space);
        Ok((store_time, end))
    }

    /// Finds space for the queue and index entries, and notes each message's offset.
    #[inline(always)]
    fn claim_entries(
        &self,
        appender: &mut Appender,
        messages: &[Message<'_>],
        plans: &mut [Plan],
        hashes: &[u32],
        store_time: Timestamp,
        priority: Priority,
    ) -> Result<(), PutError> {
        let keys = hashes.len() as u64;
        if appender.index_room < keys {
            appender.index_room = self.index.make_room(&self.files, keys, store_time, priority)?;
            appender.slots = self.index.slots_hint();
        }
        for &hash in hashes {
            appender.slots.prefetch(&self.files.geometry, hash);
        }
        for (message, plan) in messages.iter().zip(plans) {
            if message.sys_flag.is_queued() {
                let id = appender.queues.find(&self.queues, &message.topic, message.queue);
                plan.queue_offset = appender.queues.claim(&self.files, id, priority)?;
                plan.queue = Some(id);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn write_records(
        &self,
        appender: &mut Appender,
        placement: Placement,
        messages: &[Message<'_>],
        plans: &mut [Plan],
        store_time: Timestamp,
    ) -> Result<(), DiskError> {
        appender.log.begin(&self.segments, placement)?;
        for (message, plan) in messages.iter().zip(plans) {
            plan.position = appender.log.end();
            let Plan { layout, body_crc, queue_offset, position, .. } = *plan;
            let draft = message.draft(self.options.store_host, store_time);
            RecordDraft { queue_offset, position, ..draft }.encode_into(
                appender.log.stage(layout.size()),
                layout,
                body_crc,
                |mut room| message.encode_properties(&mut room),
            );
        }
        appender.last_store_time = store_time;
        appender.log.commit(&self.files)
    }

    /// In async mode this also shows the messages to readers, and collects those who wait.
    #[inline(always)]
    fn push_entries(
        &self,
        appender: &mut Appender,
        messages: &[Message<'_>],
        plans: &[Plan],
        mut hashes: &[u32],
        store_time: Timestamp,
        readers: &mut Vec<Waker>,
    ) {
        appender.index_room -= hashes.len() as u64;
        for plan in plans.iter().filter(|plan| plan.keys > 0) {
            let own;
            (own, hashes) = hashes.split_at(plan.keys);
            self.index.push(&self.files, own, plan.position, store_time);
        }
        // After the keys, since a query takes all that lies before the log's end to be indexed.
        // Before the queue entries, since a reader takes one that leads past that end for damage.
        let publish = self.options.flush_mode == FlushMode::Async;
        if publish {
            self.log.publish(appender.log.end());
        }
        for (message, &Plan { queue, position, layout, .. }) in messages.iter().zip(plans) {
            if let Some(id) = queue {
                let (tag, delay) = (message.tag.as_deref(), || message.value_of(properties::DELAY));
                let tag_code =
                    entry_code(&message.topic, tag, delay, store_time, &self.options.delay_levels);
                let entry = QueueEntry { position, size: layout.size() as u32, tag_code };
                appender.queues.push(&self.files, id, entry, publish.then_some(&mut *readers));
            }
        }
    }

    #[inline(always)]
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
