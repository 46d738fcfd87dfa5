//! Writing the ledger out as RocketMQ's files, so that its broker goes on where this one stops.

use std::collections::BTreeSet;

use super::config::{Config, TimerCheckpoint};
use super::{Folder, REVIVE_GROUP, REVIVE_PREFIX, TRANSACTION_GROUP};
use crate::broker::engine::Engine;
use crate::broker::replay::Log;
use crate::broker::state::{Ledger, RETRY_LANE, State, Waiter};
use crate::disk::DiskError;
use crate::format::{LogPosition, QueueOffset, Timestamp, topic};
use crate::protocol::{Status, TopicConfig};
use crate::store::WriteError;

/// What a directory that was readied for Apache RocketMQ holds, and needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Handover {
    /// The settings that the broker's `broker.conf` must have.
    pub broker_conf: Vec<(&'static str, String)>,
    /// The topics that were written out, retry and dead-letter topics included.
    pub topics: u64,
    /// The consumer groups.
    pub groups: u64,
    /// The delayed messages, all of which are now timers.
    pub delayed: u64,
    /// The open transactions.
    pub open_transactions: u64,
    /// Messages that were acknowledged ahead of an older one. RocketMQ keeps one offset per queue,
    /// so it delivers them again.
    pub redelivered: u64,
    /// Messages that were on lease, or waiting for a retry where they lay. RocketMQ delivers them at
    /// once, with no attempt counted.
    pub leases_ended: u64,
}

/// Why a directory could not be readied. Nothing is lost, and the hand-over can be repeated.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HandoverError {
    /// Waiting messages could not be appended again.
    #[error(transparent)]
    Log(#[from] Status),
    /// The log could not be synced, or a file in `config/` not be written.
    #[error(transparent)]
    Write(#[from] WriteError),
}

impl From<DiskError> for HandoverError {
    fn from(error: DiskError) -> Self {
        Self::Write(error.into())
    }
}

impl Engine {
    /// Requests and timed work have stopped.
    pub(in crate::broker) fn export(&self) -> Result<Handover, HandoverError> {
        let state = &mut *self.state.lock();
        self.store.flush()?;
        let is_delayed = |waiter: &Waiter| matches!(waiter, Waiter::Delayed { .. });
        let next_timer = self.gather(state, topic::TIMER, is_delayed)?;
        let next_half =
            self.gather(state, topic::HALF, |waiter| matches!(waiter, Waiter::Half { .. }))?;
        self.store.flush()?;

        let (ledger, now) = (&state.ledger, self.clock.now());
        let mut config = Config {
            topics: ledger.topics.clone(),
            groups: ledger.groups.clone(),
            ..Config::default()
        };
        config.timers = Some(TimerCheckpoint {
            next_step: Timestamp(now.0 / 1000 * 1000),
            next_offset: next_timer,
        });
        let mut save = |topic: &str, group: &str, queue: u32, offset: QueueOffset| {
            config
                .offsets
                .entry(format!("{topic}@{group}"))
                .or_default()
                .insert(queue, offset.0 as i64);
        };
        save(topic::HALF, TRANSACTION_GROUP, 0, next_half);
        save(
            topic::HALF_DECIDED,
            TRANSACTION_GROUP,
            0,
            self.store.queue_bounds(topic::HALF_DECIDED, 0).end,
        );
        // The import has ended RocketMQ's own leases. Untold, it would retry their messages again.
        for own in self.store.queues().iter().filter(|own| own.topic.starts_with(REVIVE_PREFIX)) {
            if let Some(last) = own.bounds.end.0.checked_sub(1) {
                save(&own.topic, REVIVE_GROUP, own.queue, QueueOffset(last));
            }
        }
        let mut handover = Handover::default();
        for own in ledger.subscriptions.all() {
            // Each gets an offset, or else RocketMQ would start the group at that queue's end.
            let count = self.topic(ledger, &own.topic).map_or(0, |config| config.read_queues);
            for lane in (0..count).chain(own.takes_leases.then_some(RETRY_LANE)) {
                let (topic, queue) = own.queue_of(lane);
                let kept = self.bounds(ledger, topic, queue);
                let floor = own.next_open(lane, kept.start).min(kept.end);
                handover.redelivered += (kept.end - floor) - own.open_in(lane, floor..kept.end);
                save(topic, &own.group, queue, floor);
            }
            handover.leases_ended += own.leases.len() as u64;
        }
        self.add_implied(ledger, &mut config);
        let is_rocketmqs = |name: &str| topic::is_system(name) || self.is_built_in(ledger, name);
        Folder(self.store.directory().clone())
            .write(&config, now, |name| is_rocketmqs(name) && !name.starts_with('%'))?;

        Ok(Handover {
            broker_conf: self.broker_conf(ledger),
            topics: config.topics.len() as u64,
            groups: config.groups.len() as u64,
            delayed: ledger.waiting.delayed.values().map(|own| own.len() as u64).sum(),
            open_transactions: ledger.waiting.transactions.len() as u64,
            ..handover
        })
    }

    /// RocketMQ keeps one offset for a holding queue. So those who wait must be all that the queue has
    /// from some offset on, which this returns. Any others are appended again.
    ///
    /// Delay levels become timers on the way, since RocketMQ's levels may not be this broker's.
    fn gather(
        &self,
        state: &mut State,
        topic: &str,
        is_wanted: impl Fn(&Waiter) -> bool,
    ) -> Result<QueueOffset, Status> {
        let mut waiters = state.ledger.waiting.within(LogPosition(0)..LogPosition::LIMIT);
        waiters.retain(|(_, waiter)| is_wanted(waiter));
        let mut elsewhere: BTreeSet<_> = waiters.iter().map(|&(position, _)| position).collect();
        let mut first = self.store.queue_bounds(topic, 0).end;
        while let Some(before) = first.0.checked_sub(1).map(QueueOffset)
            && self
                .store
                .position_of(topic, 0, before)
                .is_some_and(|position| elsewhere.remove(&position))
        {
            first = before;
        }
        waiters.retain(|(position, _)| elsewhere.contains(position));
        waiters.iter().try_for_each(|(position, waiter)| self.move_up(state, waiter, *position))?;
        Ok(first)
    }

    /// Adds what pocketmq takes for granted and RocketMQ must be told.
    fn add_implied(&self, ledger: &Ledger, config: &mut Config) {
        let queues = self.store.queues();
        let held = queues
            .iter()
            .filter(|own| !ledger.visible(&own.topic, own.queue, own.bounds.clone()).is_empty());
        let leasing = ledger.subscriptions.all().filter(|own| own.takes_leases);
        let names = (held.map(|own| own.topic.clone()))
            .chain(leasing.map(|own| own.retry_topic.clone()))
            .chain(ledger.groups.keys().map(|group| topic::retry(group)));
        for name in names.filter(|name| name.starts_with('%')) {
            let implied = self
                .topic(ledger, &name)
                .map_or_else(|| TopicConfig::new(&name, 1), |own| own.into_owned());
            config.topics.entry(name).or_insert(implied);
        }
        let levels = queues.iter().filter(|own| own.topic == topic::SCHEDULE);
        config.levels = levels.map(|own| (own.queue + 1, own.bounds.end.0 as i64)).collect();
    }

    fn broker_conf(&self, ledger: &Ledger) -> Vec<(&'static str, String)> {
        let (geometry, log) = (self.store.geometry(), self.store.log_bounds());
        // It rebuilds the key index from only this many segments. The spare ones allow for a roll.
        let segments = (log.end - log.start) / geometry.segment_bytes + 10;
        let mut lines = vec![
            ("storePathRootDir", self.store.directory().root.display().to_string()),
            ("mappedFileSizeCommitLog", geometry.segment_bytes.to_string()),
            ("mappedFileSizeConsumeQueue", geometry.queue_file_bytes().to_string()),
            ("maxHashSlotNum", geometry.index_slots.to_string()),
            ("maxIndexNum", geometry.index_entries.to_string()),
            ("commitLogRecoverMaxNum", segments.to_string()),
        ];
        if ledger.subscriptions.all().any(|own| own.takes_leases) {
            lines.push(("enableRetryTopicV2", "true".into()));
        }
        lines
    }
}
