//! What a link sees of the leader.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::roster::SeatId;
use crate::format::{Geometry, LogPosition, StoreState};
use crate::store::consume_queue::ConsumeQueue;
use crate::store::engine::Engine;
use crate::store::{FollowError, LogRange, MessageStore, ReadError, WriteError};
use crate::time::Deadline;

/// A store that followers can join. It does not keep the store open.
#[derive(Clone)]
pub(crate) struct Leader(Arc<Engine>);

/// One follower's place on the leader's roster, for as long as it is held.
pub(crate) struct Feed {
    engine: Arc<Engine>,
    seat: SeatId,
    interrupted: AtomicBool,
}

impl Leader {
    pub fn of(store: &MessageStore) -> Self {
        Self(Arc::clone(store.engine()))
    }

    pub fn geometry(&self) -> Geometry {
        self.0.files.geometry
    }

    /// Adds a follower that wants the log from `from` on, and describes the log to it: what
    /// [`Feed::outline`] gives, and where each queue starts whose first messages have expired.
    pub fn join(&self, name: String, from: LogPosition) -> Result<(Feed, StoreState), FollowError> {
        let engine = Arc::clone(&self.0);
        engine.health.check_running().map_err(FollowError::LeaderGone)?;
        let from = from.min(engine.log.visible_end()).max(engine.log.start());
        let feed = Feed { seat: engine.seat(name, from), engine, interrupted: false.into() };

        let _no_retention = self.0.checkpoints.lock();
        let mut queues = self.0.queues.states(ConsumeQueue::bounds);
        queues.retain(|queue| queue.bounds.start.0 > 0);
        let outline = StoreState { queues, ..feed.outline() };
        Ok((feed, outline))
    }
}

impl Feed {
    /// The leader's sizes, the bounds of its log, and the ranges whose records have trailers.
    pub fn outline(&self) -> StoreState {
        let Range { start: log_start, end: synced } = self.log();
        let mut own = self.engine.log.own();
        if self.engine.options.follows {
            // It cannot tell who wrote the records that it has not been sent yet.
            own.disown_from(synced);
        }
        StoreState { log_start, synced, own, ..StoreState::empty(self.engine.files.geometry) }
    }

    /// The start is read first: whatever let retention pass it then lies before the end.
    pub fn log(&self) -> Range<LogPosition> {
        self.engine.log.start()..self.engine.log.visible_end()
    }

    /// At most `max_bytes` from `position`, which is before the log's end.
    pub fn read(&self, position: LogPosition, max_bytes: usize) -> Result<LogRange, FollowError> {
        match self.engine.log.range_from(position) {
            Ok(Some(mut range)) => {
                range.bytes.truncate(max_bytes);
                Ok(range)
            }
            Ok(None) => Err(FollowError::Expired { needed: position, start: self.log().start }),
            Err(ReadError::Closed) => Err(FollowError::LeaderGone(WriteError::Closed)),
            Err(error) => Err(error.into()),
        }
    }

    /// Says that the follower has synced the log up to `end`.
    pub fn acknowledge(&self, end: LogPosition) {
        self.engine.acknowledge(self.seat, end);
    }

    /// Blocks until the log's bounds are other than `seen`, or the deadline or an interruption
    /// comes. Fails if they never can be.
    pub fn wait(&self, seen: &Range<LogPosition>, deadline: Deadline) -> Result<(), FollowError> {
        let running = || self.engine.health.check_running();
        let is_due = || {
            self.log() != *seen
                || self.is_interrupted()
                || running().is_err()
                || deadline.has_passed()
        };
        while !self.engine.sleep_unless(is_due, deadline) {}
        if self.log() == *seen { running().map_err(FollowError::LeaderGone) } else { Ok(()) }
    }

    /// Takes the follower off the roster, and ends this and every later wait.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
        self.engine.roster.wake();
        self.engine.unseat(self.seat);
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::SeqCst)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.engine.unseat(self.seat);
    }
}
