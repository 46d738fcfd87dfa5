//! The parts of an open broker, and their life from opening to closing.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::budget::Allowance;
use super::members::Members;
use super::retention::Retention;
use super::state::{Change, State};
use super::watchers::Watchers;
use super::{BrokerOptions, BrokerReport, CorrectedOffset, refusals};
use crate::format::{IdGenerator, LogPosition, Timestamp, topic};
use crate::protocol::{Status, TopicConfig};
use crate::store::{LastStop, MessageStore, WriteError};
use crate::time::{Clock, Signal, Task, Timers};

/// The queues of a topic that the broker makes with no word from a producer.
pub(super) const DEFAULT_QUEUES: u32 = 4;
/// Replaying less than this takes no longer than reading a snapshot would.
const CLOSING_SNAPSHOT_BYTES: u64 = 1 << 20;

/// Locks are taken in this order: retention's, `state`, the store's. `members` is held alone.
/// No peer, hook or watcher is called while one is held.
pub(super) struct Engine {
    pub options: BrokerOptions,
    pub store: MessageStore,
    pub clock: Clock,
    pub state: Mutex<State>,
    pub members: Mutex<Members>,
    pub allowance: Allowance,
    pub retention: Retention,
    /// Delivers delayed messages, ends leases and checks transactions.
    pub due: Task,
    /// How many of its runs in a row could not write.
    pub setbacks: AtomicU32,
    pub timers: Timers,
    pub real_timers: Timers,
    /// Has every parked poll look again, after a change to a topic or group, or at closing.
    pub reconfigured: Signal,
    /// For messages that come without an id.
    pub ids: Mutex<IdGenerator>,
    /// After a crash, the end of the log. Any message before it may have been the cause.
    pub suspects_end: LogPosition,
    /// Counts on from the log's end at opening, so that a restart repeats no recent lease's serial.
    pub serials: AtomicU64,
    pub opened_at: Timestamp,
    pub watchers: Watchers,
    closed: AtomicBool,
}

impl Engine {
    pub fn new(options: &BrokerOptions, store: MessageStore, state: State) -> Arc<Self> {
        let (clock, host) = (options.store.clock.clone(), options.store.store_host);
        let end = store.log_bounds().end;
        // The same on a manual clock each time, and different after each restart.
        let process_id = if clock.is_manual() { 0 } else { std::process::id() };
        let ids = IdGenerator::new(host.ip(), process_id, end.0 as u32 ^ clock.now().0 as u32);
        let crashed = store.recovery_report().last_stop == LastStop::Crash;
        Arc::new_cyclic(|engine: &Weak<Self>| {
            let task = |name: &'static str, work: fn(&Self)| {
                let engine = Weak::clone(engine);
                let work = move || engine.upgrade().map_or((), |engine| work(&engine));
                clock.task(name, work, move |error| tracing::error!(%error, name, "no thread"))
            };
            Self {
                options: options.clone(),
                state: Mutex::new(state),
                members: Mutex::default(),
                allowance: Allowance::default(),
                retention: Retention::new(task("tidy", Self::tidy_in_background), &store),
                due: task("due", Self::do_due_work),
                setbacks: AtomicU32::new(0),
                timers: Timers::new(&clock),
                real_timers: Timers::new(&Clock::system()),
                reconfigured: Signal::default(),
                ids: Mutex::new(ids),
                suspects_end: if crashed { end } else { LogPosition(0) },
                serials: end.0.into(),
                opened_at: clock.now(),
                watchers: Watchers::default(),
                closed: AtomicBool::new(false),
                clock: clock.clone(),
                store,
            }
        })
    }

    /// Brings the replayed state in line with the store and the options, and sets timed work going.
    pub fn start(&self, report: &mut BrokerReport) -> Result<(), Status> {
        self.correct_offsets(report)?;
        self.options.topics.iter().try_for_each(|config| self.update_topic(config))?;
        self.options.groups.iter().try_for_each(|config| self.update_group(config))?;
        self.adopt_topics(report)?;
        if self.options.end_leases_on_open {
            let now = self.clock.now();
            self.state.lock().ledger.subscriptions.all_mut().for_each(|own| own.end_leases(now));
        }
        self.start_due_work();
        self.request_tidy();
        if report.needs_attention() {
            tracing::warn!(?report, "the broker's state was not whole");
        }
        self.sync()
    }

    fn correct_offsets(&self, report: &mut BrokerReport) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        let mut changes = Vec::new();
        for own in state.ledger.subscriptions.all() {
            for (&lane, progress) in &own.lanes {
                let (topic, queue) = own.queue_of(lane);
                let (saved, end) = (own.reach(lane), self.store.queue_bounds(topic, queue).end);
                if saved > end {
                    let (group, corrected) = (own.group.clone(), progress.floor.min(end));
                    changes.push(Change::Offset(group.clone(), own.topic.clone(), lane, corrected));
                    let topic = topic.into();
                    let moved = CorrectedOffset { group, topic, queue, saved, corrected };
                    report.corrected_offsets.push(moved);
                }
            }
        }
        self.record(state, changes)
    }

    /// Gives settings to topics that were filled through the store alone.
    fn adopt_topics(&self, report: &mut BrokerReport) -> Result<(), Status> {
        let (queues, state) = (self.store.stats().queues, &mut *self.state.lock());
        for queues in queues.chunk_by(|a, b| a.topic == b.topic) {
            let name = &queues[0].topic;
            let shown = queues
                .iter()
                .rfind(|own| !state.ledger.visible(name, own.queue, own.bounds.clone()).is_empty());
            if let Some(last) = shown
                && !topic::is_internal(name)
                && self.topic(&state.ledger, name).is_none()
            {
                let queues = last.queue.saturating_add(1).min(TopicConfig::MAX_QUEUES);
                self.record(state, [Change::Topic(TopicConfig::new(name, queues))])?;
                report.adopted_topics.push(name.clone());
            }
        }
        Ok(())
    }

    /// Tells parked polls and clients that a topic has changed.
    pub fn announce_routes(&self) {
        self.reconfigured.notify();
        self.watchers.tell(|watcher| watcher.routes_changed());
    }

    #[inline]
    pub fn check_open(&self) -> Result<(), Status> {
        if self.closed.load(Ordering::Acquire) { Err(refusals::closed()) } else { Ok(()) }
    }

    /// Ends timed work, and refuses further requests.
    pub fn stop(&self) {
        self.closed.store(true, Ordering::Release);
        self.due.stop();
        self.retention.task.stop();
    }

    pub fn close(&self) -> Result<(), WriteError> {
        self.stop();
        let mut state = self.state.lock();
        if self.is_snapshot_due(&state, CLOSING_SNAPSHOT_BYTES) {
            // It would only have made the next open quicker.
            let _ = self.write_snapshot(&mut state);
        }
        drop(state);
        let result = self.store.close();
        self.reconfigured.notify();
        result
    }
}
