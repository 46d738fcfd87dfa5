//! What a broker needs of its store beyond the public API: to append under a lock of its own and
//! wait afterwards, and cheap answers about space and positions.

use std::ops::Range;
use std::time::Duration;

use super::commit_log::Scanned;
use super::hook::Replication;
use super::{FlushMode, MessageStore, PendingPut, PutError, Receipt, StoreOptions};
use crate::disk::DiskError;
use crate::format::{Geometry, LogPosition, OwnRanges, QueueEntry, QueueOffset};
use crate::message::Message;

/// Long enough for the next awaited put to take an unawaited one along.
const UNAWAITED_SYNC_DELAY: Duration = Duration::from_millis(5);

impl MessageStore {
    pub(crate) fn options(&self) -> &StoreOptions {
        &self.engine().options
    }

    #[inline]
    pub(crate) fn geometry(&self) -> &Geometry {
        &self.engine().files.geometry
    }

    /// The part of the log that can be read.
    pub(crate) fn log_bounds(&self) -> Range<LogPosition> {
        self.engine().log.start()..self.engine().log.visible_end()
    }

    /// Every record before this position is synced, and shown in its queue.
    pub(crate) fn settled_end(&self) -> LogPosition {
        self.engine().commit.synced.get()
    }

    /// Where the next record goes, unless it starts a segment.
    pub(crate) fn append_position(&self) -> LogPosition {
        self.engine().appender.lock().log.end()
    }

    /// What the budget still has for ordinary puts, if there is one.
    pub(crate) fn room(&self) -> Option<u64> {
        self.engine().files.space.room()
    }

    /// Whether essential records have begun to use the space that is kept back.
    #[inline]
    pub(crate) fn is_short_of_space(&self) -> bool {
        self.engine().files.space.is_short()
    }

    /// Appends all of `messages` or none, and starts no sync. The caller goes on with
    /// [`Self::confirm`], [`Self::confirm_blocking`] or [`Self::sync_soon`].
    #[inline]
    pub(crate) fn append(
        &self,
        messages: &[Message<'_>],
        receive: impl FnMut(Receipt),
    ) -> Result<LogPosition, PutError> {
        self.engine().append(messages, receive)
    }

    /// Whether a put waits for a sync or for replicas.
    #[inline]
    pub(crate) fn puts_wait(&self) -> bool {
        self.options().flush_mode == FlushMode::Sync || self.waits_for_replicas()
    }

    /// Whether that wait can end in a timeout.
    pub(crate) fn puts_time_out(&self) -> bool {
        self.options().flush_timeout.is_some() || self.waits_for_replicas()
    }

    #[inline]
    fn waits_for_replicas(&self) -> bool {
        self.engine().replication.as_ref().and_then(Replication::timeout).is_some()
    }

    /// The rest of the put that gave `receipt`, with the sync left to the background.
    pub(crate) fn confirm(&self, receipt: Receipt) -> PendingPut {
        PendingPut::new(self.engine(), Ok((receipt, receipt.end())))
    }

    /// The same, where this thread may do the sync.
    pub(crate) fn confirm_blocking(&self, receipt: Receipt) -> Result<Receipt, PutError> {
        self.finish(Ok((receipt, receipt.end())))
    }

    /// Has what nobody waits for synced shortly. Async mode sees to that by itself.
    pub(crate) fn sync_soon(&self) {
        if self.options().flush_mode == FlushMode::Sync {
            self.engine().tasks.sync_interval.request(UNAWAITED_SYNC_DELAY);
        }
    }

    /// Where a queue's entry says that a message lies, unchecked. `None` if it cannot be read.
    pub(crate) fn position_of(
        &self,
        topic: &str,
        queue: u32,
        offset: QueueOffset,
    ) -> Option<LogPosition> {
        let (engine, buffer) = (self.engine(), &mut [0; QueueEntry::LEN]);
        let queue =
            engine.queues.get(topic, queue).filter(|queue| queue.bounds().contains(&offset))?;
        QueueEntry::decode(queue.read(&engine.files, offset, buffer).ok()?)
            .map(|entry| entry.position)
    }

    /// Shows `visit` each record and each damaged stretch, from the record at `from` on, with the
    /// ranges in which a record's trailer has been checked.
    pub(crate) fn scan(
        &self,
        from: LogPosition,
        mut visit: impl FnMut(Scanned<'_>, &OwnRanges),
    ) -> Result<(), DiskError> {
        let (engine, log) = (self.engine(), self.log_bounds());
        let mut at = from.max(log.start);
        while at < log.end {
            let (mut scanner, end) = (engine.log.scan_segment(at), self.geometry().segment_end(at));
            scanner.rewind_to(at);
            let own = scanner.own().clone();
            while scanner.position() < end.min(log.end) {
                match scanner.next()? {
                    Some(Scanned::Tail(_)) | None => break,
                    Some(scanned) => visit(scanned, &own),
                }
            }
            at = engine.segment_after(at)?.max(end);
        }
        Ok(())
    }
}
