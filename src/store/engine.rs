//! The parts of an open store, and their life from opening to closing.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Duration;

use parking_lot::Mutex;

use super::append::Appender;
use super::commit_log::{LogReader, LogWriter, Segments};
use super::consume_queue::{QueueWriters, Queues};
use super::files::Files;
use super::flush::{Checkpoints, GroupCommit};
use super::hook::Replication;
use super::index::Index;
use super::leader::Roster;
use super::{Failure, StoreOptions, WriteError};
use crate::disk::DirLock;
use crate::format::StoreState;
use crate::time::{Clock, Task};

/// Locks are taken in this order: `checkpoints`, the group commit's leader, `appender`, and then
/// at most one queue, the index or the roster. No waker or hook is called while one is held.
pub(super) struct Engine {
    pub options: StoreOptions,
    pub files: Arc<Files>,
    pub log: LogReader,
    pub segments: Segments,
    pub queues: Arc<Queues>,
    pub index: Index,
    pub appender: Mutex<Appender>,
    pub commit: GroupCommit,
    pub checkpoints: Mutex<Checkpoints>,
    pub replication: Option<Replication>,
    pub roster: Roster,
    pub health: Arc<Health>,
    pub tasks: Tasks,
}

/// Whether the store still takes puts.
#[derive(Default)]
pub(super) struct Health {
    failure: OnceLock<Failure>,
    pub checkpoint_error: Mutex<Option<WriteError>>,
    /// Set under the append lock, so no put is appended after it.
    closing: AtomicBool,
    /// Set before the log and index are let go of. Their locks order it for a reader.
    unreadable: AtomicBool,
    /// What closing came to, once it is over.
    closed: OnceLock<Result<(), WriteError>>,
}

impl Health {
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.get()
    }

    /// Keeps the first failure, which is the cause of any other.
    pub fn record(&self, failure: Failure) -> WriteError {
        WriteError::Stopped(self.failure.get_or_init(|| failure).clone())
    }

    #[inline(always)]
    pub fn check_sound(&self) -> Result<(), WriteError> {
        match self.failure() {
            None => Ok(()),
            Some(failure) => Err(WriteError::Stopped(failure.clone())),
        }
    }

    #[inline(always)]
    pub fn check_writable(&self) -> Result<(), WriteError> {
        if self.closing.load(Ordering::Relaxed) {
            Err(WriteError::Closed)
        } else {
            self.check_sound()
        }
    }

    /// Fails once nothing more can become visible.
    pub fn check_running(&self) -> Result<(), WriteError> {
        if self.closed.get().is_some() { Err(WriteError::Closed) } else { self.check_sound() }
    }

    pub fn is_readable(&self) -> bool {
        !self.unreadable.load(Ordering::Relaxed)
    }
}

/// The store's background work. None of it runs, or has a thread, until it is asked for.
pub(super) struct Tasks {
    /// Syncs for puts that do not wait on a thread of their own.
    pub sync: Task,
    /// Wakes waiters for their deadlines, and for a thread that holds a lock.
    pub wake: Task,
    pub replicate: Task,
    pub sync_interval: Task,
    pub checkpoint: Task,
    pub prepare: Task,
    pub retention: Task,
    /// Asked for by queries, which work without it.
    pub shortcut: Task,
}

impl Tasks {
    fn new(engine: &Weak<Engine>, clock: &Clock) -> Self {
        let guarded = |name: &'static str, work: fn(&Engine)| {
            let engine = Weak::clone(engine);
            move || {
                if let Some(engine) = engine.upgrade()
                    && catch_unwind(AssertUnwindSafe(|| work(&engine))).is_err()
                {
                    engine.fail(Failure::Panic(name));
                }
            }
        };
        let task = |clock: &Clock, name: &'static str, work: fn(&Engine)| {
            let engine = Weak::clone(engine);
            clock.task(name, guarded(name, work), move |error| {
                if let Some(engine) = engine.upgrade() {
                    engine.health.record(Failure::NoThread(error.into()));
                    engine.wake_waiters();
                }
            })
        };
        // What a put waits for follows real time, so that it never waits on a manual clock.
        let real = &Clock::system();
        Self {
            sync: task(real, "sync", Engine::sync_in_background),
            wake: task(real, "wake", Engine::wake_waiters),
            replicate: task(real, "replication", Engine::show_hook_new_ranges),
            sync_interval: task(clock, "interval", Engine::sync_in_background),
            checkpoint: task(clock, "checkpoint", Engine::checkpoint_in_background),
            prepare: task(clock, "prepare", |engine| {
                // What fails here is met again by a put or a checkpoint.
                let _ = engine.segments.prepare(engine.log.visible_end());
                let _ = engine.index.write_due_slots(&engine.files);
            }),
            retention: task(clock, "retention", Engine::apply_retention),
            shortcut: clock.task("shortcut", guarded("shortcut", Engine::make_shortcut), drop),
        }
    }
}

impl Engine {
    /// Puts together what recovery has left. `state` is synced up to the end of the log.
    pub fn new(
        options: &StoreOptions,
        files: Arc<Files>,
        state: &StoreState,
        lock: DirLock,
        (queues, writers): (Queues, QueueWriters),
        index: Index,
    ) -> Arc<Self> {
        let (start, end, mode) = (state.log_start, state.synced, options.flush_mode);
        let writer = LogWriter::new(mode, state.geometry.segment_bytes, end);
        let hook = options.replication.clone();
        Arc::new_cyclic(|engine| Self {
            options: options.clone(),
            log: LogReader::new(Arc::clone(&files), state.own.clone(), start..end, lock),
            segments: Segments::new(Arc::clone(&files), mode, end),
            files,
            queues: Arc::new(queues),
            index,
            appender: Mutex::new(Appender::new(writer, writers, state.last_store_time)),
            commit: GroupCommit::new(end),
            checkpoints: Mutex::new(Checkpoints { oldest_segment: start, ..Default::default() }),
            replication: hook.map(|(hook, mode)| Replication::new(hook, mode, end)),
            roster: Roster::default(),
            health: Arc::default(),
            tasks: Tasks::new(engine, &options.clock),
        })
    }

    /// Starts what a freshly opened store has to do with no put.
    pub fn start(&self) {
        if let Some(replication) = &self.replication {
            replication.announce(self.log.start()..self.log.visible_end());
        }
        if self.has_retention_policy() {
            self.tasks.retention.run_within(Duration::ZERO);
        }
    }

    /// Stops all writes until the store is reopened. It can be called with any lock held.
    #[cold]
    pub fn fail(&self, failure: Failure) {
        self.health.record(failure);
        self.tasks.wake.run_within(Duration::ZERO);
    }

    /// Wakes all puts to look at their state again and, if no message can come any more, all readers.
    pub fn wake_waiters(&self) {
        self.commit.synced.wake_all();
        if let Some(replication) = &self.replication {
            replication.wake_all();
        }
        self.roster.wake();
        let mut readers = mem::take(&mut *self.commit.unwoken.lock());
        if self.health.check_running().is_err() {
            self.queues.all().iter().for_each(|queue| queue.take_waiters(&mut readers));
        }
        readers.into_iter().for_each(Waker::wake);
    }

    /// Syncs everything, records a clean stop, and lets go of threads, files and the lock.
    pub fn close(&self) -> Result<(), WriteError> {
        let was_closing = {
            let _no_put_in_progress = self.appender.lock();
            self.health.closing.swap(true, Ordering::Relaxed)
        };
        if was_closing {
            // Closing waits for the hook, so the hook must not wait for it.
            let is_hook = self.replication.as_ref().is_some_and(Replication::is_calling);
            return if is_hook {
                Err(WriteError::Closed)
            } else {
                self.health.closed.wait().clone()
            };
        }

        let Tasks {
            sync,
            wake,
            replicate,
            sync_interval,
            checkpoint,
            prepare,
            retention,
            shortcut,
        } = &self.tasks;
        [shortcut, retention, prepare, checkpoint, sync_interval, sync]
            .into_iter()
            .for_each(Task::stop);
        let result = self.write_last_checkpoint();
        if result.is_ok() {
            self.roster.drain(self.log.visible_end());
        }
        replicate.stop();
        if catch_unwind(AssertUnwindSafe(|| self.show_hook_new_ranges())).is_err() {
            self.fail(Failure::Panic("replication"));
        }
        wake.stop();

        self.health.unreadable.store(true, Ordering::Relaxed);
        self.appender.lock().log.close();
        self.log.close();
        self.index.close();
        self.files.unmap_all();
        let result = self.health.closed.get_or_init(|| result).clone();
        self.wake_waiters();
        result
    }
}
