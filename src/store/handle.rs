//! The public face of a store.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::consume_queue::ConsumeQueue;
use super::engine::Engine;
use super::{
    Arrival, Failure, FlushMode, GetResult, KeyQuery, LogRange, OpenError, PendingPut, PutError,
    ReadError, Receipt, Receipts, RecoveryReport, ReplicaStats, StoreOptions, StoredMessage,
    WriteError, recovery,
};
use crate::filter::Filter;
use crate::format::{Geometry, LogPosition, OffsetId, QueueOffset, QueueState, Timestamp};
use crate::message::Message;

/// An open store. Clones share it, from any thread, and dropping the last one closes it.
///
/// A topic and its queues come into being with their first message.
///
/// ```
/// use pocketmq::{Filter, Message, MessageStore};
///
/// # let dir = tempfile::tempdir()?;
/// let store = MessageStore::open(&dir)?;
/// let receipt = store.put_message(&Message::new("orders", "tea").key("order-17"))?;
///
/// let got = store.get_message("orders", 0, receipt.queue_offset, 32, &Filter::ALL)?;
/// assert_eq!(got.messages[0].body(), b"tea");
/// assert_eq!(store.query_by_key("orders", "order-17").count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct MessageStore(Arc<Owner>);

/// Background work holds the engine only weakly and briefly, so this decides when it closes.
struct Owner {
    engine: Arc<Engine>,
    report: RecoveryReport,
}

impl Drop for Owner {
    fn drop(&mut self) {
        // Nothing acknowledged depends on it. Those who want the error call `close`.
        let _ = self.engine.close();
    }
}

/// A store's figures at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreStats {
    /// The sizes of the files.
    pub geometry: Geometry,
    /// The part of the log that can be read.
    pub log: Range<LogPosition>,
    /// The log before this position survives power loss.
    pub synced: LogPosition,
    /// How far replicas have the log, if there is a hook or puts wait for them.
    pub replicated: Option<LogPosition>,
    /// The followers that are connected, in the order in which they came.
    pub replicas: Vec<ReplicaStats>,
    /// The disk space that is set aside, which is what [`StoreOptions::max_disk_bytes`] limits.
    pub disk_bytes: u64,
    /// Every queue that has had a message, ordered by topic and number.
    pub queues: Vec<QueueState>,
    /// Why writes have stopped, if they have.
    pub failure: Option<Failure>,
    /// Why the state file is behind, if it is. That costs only time after a crash.
    pub checkpoint_error: Option<WriteError>,
}

impl MessageStore {
    /// Opens the store in `dir` with the default [`StoreOptions`], creating or recovering it as
    /// needed. A directory that Apache RocketMQ wrote opens too.
    ///
    /// # Errors
    /// See [`OpenError`].
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, OpenError> {
        StoreOptions::new().open(dir)
    }

    pub(super) fn open_with(dir: &Path, options: &StoreOptions) -> Result<Self, OpenError> {
        let (engine, report) = recovery::open(dir, options)?;
        let store = Self(Arc::new(Owner { engine, report }));
        store.engine().start();
        Ok(store)
    }

    #[inline]
    pub(super) fn engine(&self) -> &Arc<Engine> {
        &self.0.engine
    }

    /// What opening found and did.
    pub fn recovery_report(&self) -> &RecoveryReport {
        &self.0.report
    }

    /// Stores a message. On return it can be read by offset and by key, and survives what the
    /// [`FlushMode`] says: by default, power loss.
    ///
    /// # Errors
    /// Each [`PutError`] says whether the message may be stored. One that is not uses no offset.
    #[inline]
    pub fn put_message(&self, message: &Message<'_>) -> Result<Receipt, PutError> {
        let engine = self.engine();
        if engine.options.flush_mode == FlushMode::Async && engine.replication.is_none() {
            return engine.append_one(message);
        }
        self.finish(self.append_one(message))
    }

    /// Stores messages next to each other in the log, with consecutive offsets in each queue. They
    /// are accepted or refused together, but a crash before the return may keep only the first few.
    ///
    /// # Errors
    /// As [`MessageStore::put_message`].
    pub fn put_messages(&self, messages: &[Message<'_>]) -> Result<Vec<Receipt>, PutError> {
        self.finish(self.append_all(messages))
    }

    /// Starts a put without waiting for its sync, so that one thread can have many in flight.
    /// Messages are stored in the order of these calls. The call itself blocks only while the disk
    /// is more than 64 MiB or 32 segments behind.
    ///
    /// ```
    /// use pocketmq::{Message, MessageStore};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = MessageStore::open(&dir)?;
    /// let in_flight: Vec<_> =
    ///     (0..1000).map(|n| store.submit_message(&Message::new("numbers", n.to_string()))).collect();
    /// for put in in_flight {
    ///     put.wait()?; // or `put.await?`
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn submit_message(&self, message: &Message<'_>) -> PendingPut {
        PendingPut::new(self.engine(), self.append_one(message))
    }

    /// The same for a batch; see [`MessageStore::put_messages`].
    pub fn submit_messages(&self, messages: &[Message<'_>]) -> PendingPut<Vec<Receipt>> {
        PendingPut::new(self.engine(), self.append_all(messages))
    }

    #[inline]
    fn append_one(&self, message: &Message<'_>) -> Result<(Receipt, LogPosition), PutError> {
        self.engine().append_one(message).map(|receipt| (receipt, receipt.end()))
    }

    fn append_all(
        &self,
        messages: &[Message<'_>],
    ) -> Result<(Vec<Receipt>, LogPosition), PutError> {
        let mut receipts = Vec::with_capacity(messages.len());
        let end = match messages {
            [] => LogPosition(0),
            _ => self.engine().append(messages, |receipt| receipts.push(receipt))?,
        };
        Ok((receipts, end))
    }

    /// Blocks until an append has its outcome. With no timeout to keep, this thread may do the sync.
    #[inline]
    pub(super) fn finish<T: Receipts>(
        &self,
        appended: Result<(T, LogPosition), PutError>,
    ) -> Result<T, PutError> {
        let (engine, (receipts, end)) = (self.engine(), appended?);
        match (engine.options.flush_mode, engine.options.flush_timeout, &engine.replication) {
            (FlushMode::Async, _, None) => return Ok(receipts),
            (FlushMode::Sync, None, _) => engine.commit_put(end).map_err(PutError::MayBeStored)?,
            _ => {}
        }
        PendingPut::new(engine, Ok((receipts, end))).wait()
    }

    /// Reads at most `max` messages that pass `filter`, from `offset` on. It does not wait; see
    /// [`MessageStore::wait_for_message`]. With a filter, one call examines at most 800 messages or
    /// `max`, whichever is more.
    ///
    /// # Errors
    /// [`ReadError::Damaged`] names the file and byte, and the offset at which to resume. The
    /// messages before the damage are returned first, by a call that succeeds.
    pub fn get_message(
        &self,
        topic: &str,
        queue: u32,
        offset: QueueOffset,
        max: usize,
        filter: &Filter,
    ) -> Result<GetResult, ReadError> {
        self.engine().get_message(topic, queue, offset, max, filter)
    }

    /// Finds the messages of `topic` that have `key` as a key or as their id.
    pub fn query_by_key<'a>(&'a self, topic: &'a str, key: &'a str) -> KeyQuery<'a> {
        KeyQuery::new(self.engine(), topic, key)
    }

    /// The message whose record starts at `position`, if there is one. To tell that there is none,
    /// it reads the segment up to there.
    ///
    /// # Errors
    /// If that record is damaged.
    pub fn get_by_position(
        &self,
        position: LogPosition,
    ) -> Result<Option<StoredMessage>, ReadError> {
        self.engine().get_by_position(position)
    }

    /// The message with this offset id, if there is one.
    ///
    /// # Errors
    /// If its record is damaged.
    pub fn get_by_offset_id(&self, id: OffsetId) -> Result<Option<StoredMessage>, ReadError> {
        Ok(self.get_by_position(id.position)?.filter(|message| message.offset_id() == id))
    }

    /// The oldest message of `topic` with this id (`UNIQ_KEY`), if there is one.
    ///
    /// # Errors
    /// If damage is met on the way to it.
    pub fn get_by_id(&self, topic: &str, id: &str) -> Result<Option<StoredMessage>, ReadError> {
        let mut found = self.query_by_key(topic, id);
        found
            .find(|found| found.as_ref().map_or(true, |message| message.id() == Some(id)))
            .transpose()
    }

    /// The offset of the first message stored at or after `time`, or the queue's end if none was.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn first_offset_since(
        &self,
        topic: &str,
        queue: u32,
        time: Timestamp,
    ) -> Result<QueueOffset, ReadError> {
        self.engine().partition_by_time(topic, queue, |stored| stored < time)
    }

    /// The offset of the last kept message stored at or before `time`, if there is one.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn last_offset_until(
        &self,
        topic: &str,
        queue: u32,
        time: Timestamp,
    ) -> Result<Option<QueueOffset>, ReadError> {
        let after = self.engine().partition_by_time(topic, queue, |stored| stored <= time)?;
        Ok((after > self.queue_bounds(topic, queue).start).then(|| QueueOffset(after.0 - 1)))
    }

    /// From the queue's oldest kept message to one past its newest. `0..0` for an unknown queue.
    pub fn queue_bounds(&self, topic: &str, queue: u32) -> Range<QueueOffset> {
        self.engine().queues.get(topic, queue).map(|queue| queue.bounds()).unwrap_or_default()
    }

    /// Waits until the queue, which need not exist yet, reaches past `offset`.
    pub fn wait_for_message(&self, topic: &str, queue: u32, offset: QueueOffset) -> Arrival {
        let Engine { queues, health, .. } = &**self.engine();
        Arrival::new(queues, topic, queue, offset, Arc::clone(health))
    }

    /// The raw, unchecked bytes of the log from `position` to the end of its segment or of the
    /// log, for a replica that is catching up. `None` outside the log.
    ///
    /// # Errors
    /// If the segment is missing or cut short.
    pub fn read_log(&self, position: LogPosition) -> Result<Option<LogRange>, ReadError> {
        self.engine().check_readable()?;
        self.engine().log.range_from(position)
    }

    /// Blocks until every message that was put or submitted so far survives power loss.
    ///
    /// # Errors
    /// If the sync fails or times out.
    pub fn flush(&self) -> Result<(), WriteError> {
        let end = self.engine().appender.lock().log.end();
        self.engine().wait_until_synced(end)
    }

    /// Says that nothing before `floor` is needed any more, and deletes the segments that lie
    /// wholly before it. The newest segment always stays. Returns where the log now starts.
    ///
    /// # Errors
    /// If the store is closed or stopped, or the state file cannot be written.
    pub fn delete_before(&self, floor: LogPosition) -> Result<LogPosition, WriteError> {
        self.engine().delete_before(floor)
    }

    /// The disk and the directory that the store is in.
    #[cfg(feature = "client")]
    pub(crate) fn directory(&self) -> &super::files::Directory {
        &self.engine().files.dir
    }

    /// The store's present figures.
    pub fn stats(&self) -> StoreStats {
        let engine = self.engine();
        let log = engine.log.start()..engine.log.visible_end();
        // In sync mode a round shows its records to readers just before it raises the mark.
        let shown = (engine.options.flush_mode == FlushMode::Sync).then_some(log.end);
        StoreStats {
            geometry: engine.files.geometry,
            log,
            synced: engine.commit.synced.get().max(shown.unwrap_or_default()),
            replicated: engine.replication.as_ref().map(|hook| hook.acknowledged().get()),
            replicas: engine.roster.stats(engine.log.visible_end()),
            disk_bytes: engine.files.space.used(),
            queues: engine.queues.states(ConsumeQueue::bounds),
            failure: engine.health.failure().cloned(),
            checkpoint_error: engine.health.checkpoint_error.lock().clone(),
        }
    }

    /// Syncs everything and closes the store, for its clones too. The directory is unlocked once
    /// no [`StoredMessage`] is held any more. Followers get up to five seconds to catch up.
    ///
    /// # Errors
    /// If the last writes fail. The next open then recovers as after a crash.
    pub fn close(&self) -> Result<(), WriteError> {
        self.engine().close()
    }
}

impl fmt::Debug for MessageStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MessageStore")
            .field("dir", &self.engine().files.dir.root)
            .finish_non_exhaustive()
    }
}
