//! Freeing the log behind the slowest reader.
//!
//! Unread messages hold their segment. Delayed, undecided and dead ones do not: they are appended
//! again, as is a snapshot of the state, and all of that is synced before a segment goes.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::engine::Engine;
use super::journal::holds_the_dead;
use super::state::{Ledger, RETRY_LANE, State, Waiter};
use crate::format::{LogPosition, QueueState, topic};
use crate::protocol::{Cause, Status};
use crate::store::{MessageStore, StoredMessage};
use crate::time::Task;

const TIDY_DELAY: Duration = Duration::from_secs(1);
/// The most of the log that opening should have to replay, unless the state itself is that large.
const SNAPSHOT_INTERVAL_BYTES: u64 = 64 << 20;
/// While space is short, the most that is written between two runs.
const TRY_BYTES: u64 = 256 << 10;
/// With less of the budget left than this, consumed messages are not kept for their time.
const SHORT_PERCENT: u64 = 25;

pub(super) struct Retention {
    pub task: Task,
    running: Mutex<()>,
    /// A send that ends beyond this position asks for a run.
    next_look: AtomicU64,
    /// While space is short, a request that finds the log this long does a run itself.
    next_try: AtomicU64,
    /// Nothing has changed since a run that freed all that it could.
    is_exhausted: AtomicBool,
    /// Waiting messages before this position are being moved, or have been.
    moved_before: AtomicU64,
}

impl Retention {
    pub fn new(task: Task, store: &MessageStore) -> Self {
        let next_look = next_look(store, store.log_bounds().end).into();
        Self {
            task,
            running: Mutex::new(()),
            next_look,
            next_try: 0.into(),
            is_exhausted: false.into(),
            moved_before: store.log_bounds().start.0.into(),
        }
    }

    /// Whether a message that waited at `position` may now wait further on. That is so some time
    /// before its segment goes.
    pub fn may_have_moved(&self, position: LogPosition) -> bool {
        position.0 < self.moved_before.load(Relaxed)
    }
}

fn next_look(store: &MessageStore, end: LogPosition) -> u64 {
    store.geometry().segment_end(end).min(end + SNAPSHOT_INTERVAL_BYTES).0
}

impl Engine {
    #[inline]
    pub(super) fn note_growth(&self, end: LogPosition) {
        if end.0 > self.retention.next_look.load(Relaxed) {
            self.retention.next_look.store(next_look(&self.store, end), Relaxed);
            self.retention.is_exhausted.store(false, Relaxed);
            self.retention.task.run_within(TIDY_DELAY);
        }
    }

    pub(super) fn note_change(&self) {
        self.retention.is_exhausted.store(false, Relaxed);
        self.request_tidy();
    }

    /// A log of one small segment has nothing to free, and so needs no thread.
    pub(super) fn request_tidy(&self) {
        let log = self.store.log_bounds();
        if log.end - log.start > self.store.geometry().segment_bytes.min(SNAPSHOT_INTERVAL_BYTES) {
            self.retention.task.run_within(TIDY_DELAY);
        }
    }

    pub(super) fn tidy_in_background(&self) {
        let percent_left = self.reckon(&self.state.lock().ledger);
        let is_short = percent_left.is_some_and(|left| left < SHORT_PERCENT);
        let tidied = self.tidy(is_short).and_then(|_| {
            let state = &mut *self.state.lock();
            let is_due = self.is_snapshot_due(state, SNAPSHOT_INTERVAL_BYTES);
            if is_due { self.write_snapshot(state) } else { Ok(()) }
        });
        if let Err(status) = tidied {
            tracing::warn!(%status, "cannot free the log");
        }
    }

    /// Runs `write`, and if the store is full, once more after freeing all that can be freed.
    #[inline]
    pub(super) fn with_room<T>(&self, write: impl Fn() -> Result<T, Status>) -> Result<T, Status> {
        if self.store.is_short_of_space() {
            self.make_room_in_time();
        }
        match write() {
            Err(status) if status.cause == Some(Cause::Full) && self.make_room() => write(),
            result => result,
        }
    }

    /// Freeing takes a snapshot, so it cannot wait until the space that is kept back is all gone.
    #[cold]
    fn make_room_in_time(&self) {
        let (end, next_try) = (self.store.append_position().0, &self.retention.next_try);
        if end >= next_try.load(Relaxed) {
            next_try.store(end + (self.store.geometry().segment_bytes / 8).min(TRY_BYTES), Relaxed);
            self.make_room();
        }
    }

    #[cold]
    fn make_room(&self) -> bool {
        !self.retention.is_exhausted.swap(true, Relaxed) && self.tidy(true).unwrap_or(false)
    }

    /// Returns whether the log now starts later.
    fn tidy(&self, is_short: bool) -> Result<bool, Status> {
        let before = self.store.log_bounds().start;
        let _running = self.retention.running.lock();
        if is_short {
            self.store.flush()?;
        }
        // In this order, so that the queues' bounds cover all that is settled.
        let (settled, stats) = (self.store.settled_end(), self.store.stats());
        let newest = stats.geometry.segment_start(LogPosition(settled.0.saturating_sub(1)));
        let unread = self.oldest_unread(&self.state.lock().ledger, &stats.queues);
        let consumed = stats.geometry.segment_start(unread.min(newest));

        let (keep, policy) = (self.options.keep_consumed, &self.options.store);
        let mut limit = if is_short { consumed } else { self.older_than(keep, consumed) };
        if let Some(age) = policy.delete_older_than {
            limit = limit.max(self.older_than(age, newest));
        }
        if let Some(bytes) = policy.delete_beyond_bytes {
            let excess = stats
                .log
                .end
                .0
                .saturating_sub(bytes)
                .next_multiple_of(stats.geometry.segment_bytes);
            limit = limit.max(LogPosition(excess).min(newest));
        }
        let floor = self.worthwhile_floor(&self.state.lock(), limit, is_short);
        self.free_before(floor)?;
        let has_freed = self.store.log_bounds().start > before;
        if has_freed {
            self.resume_due_work();
        }
        Ok(has_freed)
    }

    /// Where the oldest message lies that some group has yet to consume.
    pub(super) fn oldest_unread(&self, ledger: &Ledger, queues: &[QueueState]) -> LogPosition {
        let unread = queues.iter().filter_map(|QueueState { topic: name, queue, bounds }| {
            let kept = ledger.visible(name, *queue, bounds.clone());
            let readers =
                ledger.subscriptions.all().filter_map(|own| {
                    let as_retries = (own.retry_topic == *name).then_some(RETRY_LANE);
                    Some(own.next_open(
                        (own.topic == *name).then_some(*queue).or(as_retries)?,
                        kept.start,
                    ))
                });
            let awaits_a_reader = !topic::is_system(name) && !holds_the_dead(name);
            let first = readers.min().or(awaits_a_reader.then_some(kept.start))?;
            // An entry that cannot be read may lead anywhere.
            (first < kept.end)
                .then(|| self.store.position_of(name, *queue, first).unwrap_or_default())
        });
        unread.min().unwrap_or(LogPosition::LIMIT)
    }

    /// The last segment boundary up to `limit` before which all is at least `age` old. If the next
    /// is still too young, this has another run come when it is not.
    fn older_than(&self, age: Duration, limit: LogPosition) -> LogPosition {
        let (mut floor, now) = (self.store.log_bounds().start, self.clock.now());
        let mut next = floor;
        while !age.is_zero() && next < limit {
            next = self.store.geometry().segment_end(next);
            // Store times never fall, so the first record after a segment bounds all that is in it.
            let Ok(Some(first)) = self.store.get_by_position(next) else { continue };
            let wait = first.store_time().saturating_add(age).saturating_duration_since(now);
            if !wait.is_zero() {
                self.retention.task.run_within(wait);
                break;
            }
            floor = next;
        }
        if age.is_zero() { limit } else { floor }
    }

    /// The last segment boundary up to `limit` that frees clearly more than it has to copy.
    fn worthwhile_floor(&self, state: &State, limit: LogPosition, is_short: bool) -> LogPosition {
        let (start, geometry) = (self.store.log_bounds().start, self.store.geometry());
        let snapshot = (
            geometry.segment_start(state.snapshot.start),
            state.snapshot.end - state.snapshot.start,
        );
        let mut copied: Vec<_> = state.ledger.waiting.bytes.iter().chain([snapshot]).collect();
        copied.sort_unstable();
        let (mut floor, mut to_copy) = (start, 0);
        for (segment, bytes) in copied.into_iter().chain([(LogPosition::LIMIT, 0)]) {
            let candidate = segment.min(limit).max(start);
            if to_copy <= (candidate - start) / 8 * if is_short { 7 } else { 4 } {
                floor = candidate;
            }
            to_copy += bytes;
        }
        floor
    }

    /// Goes a segment with waiting messages at a time, so that each makes room for the next.
    fn free_before(&self, floor: LogPosition) -> Result<(), Status> {
        loop {
            let start = self.store.log_bounds().start;
            let occupied = self.state.lock().ledger.waiting.bytes.iter().next();
            let step = match occupied.map(|(segment, _)| segment) {
                _ if start >= floor => return Ok(()),
                Some(segment) if segment <= start => self.store.geometry().segment_end(start),
                segment => segment.map_or(floor, |segment| segment.min(floor)),
            };
            self.retention.moved_before.fetch_max(step.0, Relaxed);
            let waiters = self.state.lock().ledger.waiting.within(LogPosition(0)..step);
            waiters.iter().try_for_each(|(position, waiter)| {
                self.move_up(&mut self.state.lock(), waiter, *position)
            })?;
            {
                let state = &mut *self.state.lock();
                if state.snapshot.start < step {
                    self.write_snapshot(state)?;
                }
            }
            // It syncs the log before it deletes anything.
            let reached = self.store.delete_before(step)?;
            tracing::debug!(log_start = reached.0, moved = waiters.len(), "freed the log");
            if reached < step {
                // A replica still needs it.
                self.retention.is_exhausted.store(false, Relaxed);
                self.retention.task.run_within(TIDY_DELAY);
                return Ok(());
            }
        }
    }

    /// Appends a waiting message again, under the same identity.
    pub(super) fn move_up(
        &self,
        state: &mut State,
        waiter: &Waiter,
        position: LogPosition,
    ) -> Result<(), Status> {
        if !state.ledger.waiting.has(waiter, position) {
            return Ok(());
        }
        let (record, end) = (self.read_waiting(position)?, waiter.end(position));
        match (waiter, &record) {
            (Waiter::Delayed { due, .. }, Some(record)) => {
                self.move_delayed(state, record, *due, end)
            }
            (Waiter::Half { id }, Some(record)) => self.move_half(state, record, *id),
            (Waiter::Dead { .. }, Some(record)) if !is_consumed(&state.ledger, record) => {
                self.place(state, super::requests::copy_of(record), [end]).map(drop)
            }
            _ => self.record(state, [end]),
        }
    }
}

/// Whether groups read this dead letter's topic, and all of them have had it.
fn is_consumed(ledger: &Ledger, letter: &StoredMessage) -> bool {
    let readers = ledger.subscriptions.all().filter(|own| own.topic == letter.topic());
    let offset = letter.queue_offset();
    readers.map(|own| own.next_open(letter.queue(), offset)).min().is_some_and(|next| next > offset)
}
