//! How far one group is in one topic.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::line::Line;
use super::progress::Progress;
use super::{Change, Lane, RETRY_LANE};
use crate::format::{QueueOffset, Timestamp, topic};
use crate::protocol::RequestMode;
use crate::time::Signal;

/// Names a message within a subscription.
pub(in crate::broker) type Key = (Lane, QueueOffset);

/// The latest lease on a message that is not consumed. It stays when it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredLease", into = "StoredLease")]
pub(in crate::broker) struct Lease {
    pub attempt: u32,
    pub since: Timestamp,
    pub until: Timestamp,
    pub serial: u32,
    /// When it ends, the message is a dead letter.
    pub is_last: bool,
    /// The consumer has given the message back, and `until` is the time of its retry.
    pub is_released: bool,
}

/// There is one in every lease record, so it is short: the length stands for the end.
#[derive(Serialize, Deserialize)]
struct StoredLease(u32, Timestamp, i64, u32, bool, bool);

impl From<Lease> for StoredLease {
    fn from(Lease { attempt, since, until, serial, is_last, is_released }: Lease) -> Self {
        Self(attempt, since, until.0.saturating_sub(since.0), serial, is_last, is_released)
    }
}

impl From<StoredLease> for Lease {
    fn from(
        StoredLease(attempt, since, millis, serial, is_last, is_released): StoredLease,
    ) -> Self {
        let until = Timestamp(since.0.saturating_add(millis));
        Self { attempt, since, until, serial, is_last, is_released }
    }
}

pub(in crate::broker) struct Subscription {
    pub group: String,
    pub topic: String,
    pub retry_topic: String,
    pub takes_leases: bool,
    pub mode: RequestMode,
    /// A lane that is missing has never had an offset.
    pub lanes: BTreeMap<Lane, Progress>,
    pub leases: BTreeMap<Key, Lease>,
    /// The leases that are not yet known to have ended, by their end.
    running: BTreeSet<(Timestamp, Key)>,
    /// The messages whose last lease has ended, and that are still to be made dead letters.
    pub exhausted: BTreeSet<Key>,
    pub line: Line,
    /// Lanes whose offset was reset, which no pull has been told of yet. Telling is not recorded,
    /// so a restart before the next commit tells again.
    pub resets: BTreeSet<Lane>,
    /// Wakes parked polls for anything other than a new message.
    pub changed: Signal,
}

impl Subscription {
    pub fn new(group: &str, topic: &str) -> Self {
        Self {
            group: group.into(),
            topic: topic.into(),
            retry_topic: topic::lease_retry(group, topic),
            takes_leases: false,
            mode: RequestMode::Pull,
            lanes: BTreeMap::new(),
            leases: BTreeMap::new(),
            running: BTreeSet::new(),
            exhausted: BTreeSet::new(),
            line: Line::default(),
            resets: BTreeSet::new(),
            changed: Signal::default(),
        }
    }

    /// The store's queue behind a lane.
    pub fn queue_of(&self, lane: Lane) -> (&str, u32) {
        if lane == RETRY_LANE { (&self.retry_topic, 0) } else { (&self.topic, lane) }
    }

    /// The key of the message at that place in the store, if it has a lease.
    pub fn leased_at(&self, topic: &str, queue: u32, offset: QueueOffset) -> Option<Key> {
        let lane = [queue, RETRY_LANE].into_iter().find(|&l| self.queue_of(l) == (topic, queue))?;
        self.leases.contains_key(&(lane, offset)).then_some((lane, offset))
    }

    /// Where a pull must go on, if it is the first to hear of a reset.
    pub fn take_reset(&mut self, lane: Lane) -> Option<QueueOffset> {
        self.resets.remove(&lane).then(|| self.next_open(lane, QueueOffset(0)))
    }

    /// The first offset from `from` on that is not consumed.
    pub fn next_open(&self, lane: Lane, from: QueueOffset) -> QueueOffset {
        self.lanes.get(&lane).map_or(from, |progress| progress.next_open(from))
    }

    /// How many of `offsets` are not consumed.
    pub fn open_in(&self, lane: Lane, offsets: Range<QueueOffset>) -> u64 {
        let all = offsets.end - offsets.start;
        self.lanes.get(&lane).map_or(all, |progress| progress.open_in(offsets))
    }

    /// One past the last offset that is consumed or has been leased.
    pub fn reach(&self, lane: Lane) -> QueueOffset {
        let leased = self.leases.range(keys(lane, QueueOffset(0)..QueueOffset::LIMIT)).next_back();
        let leased = leased.map_or(QueueOffset(0), |(&(_, offset), _)| offset + 1);
        self.lanes.get(&lane).map_or(leased, |progress| progress.reach().max(leased))
    }

    pub(super) fn set_offset(&mut self, lane: Lane, offset: QueueOffset) {
        self.lanes.insert(lane, Progress::at(offset));
        self.resets.remove(&lane);
        self.forget_leases(lane, QueueOffset(0)..QueueOffset::LIMIT);
        if self.takes_leases {
            self.line = Line::default();
            self.changed.notify();
        }
    }

    pub(super) fn finish(&mut self, lane: Lane, offsets: Range<QueueOffset>) {
        self.lanes.entry(lane).or_default().finish(offsets.clone());
        self.forget_leases(lane, offsets.clone());
        if offsets.end - offsets.start > 1 {
            // A run is either new to the line, or what retention has taken from under it.
            if self.line.has_seen((lane, offsets.start)) {
                self.line = Line::default();
            }
        } else if let Some(next) = self.line.remove((lane, offsets.start)) {
            self.offer(next);
            self.changed.notify();
        }
    }

    pub(super) fn set_lease(&mut self, key: Key, lease: Lease) {
        self.forget_leases(key.0, key.1..key.1 + 1);
        self.lanes.entry(key.0).or_default();
        self.resets.remove(&key.0);
        self.line.withdraw(key);
        self.leases.insert(key, lease);
        self.running.insert((lease.until, key));
    }

    fn forget_leases(&mut self, lane: Lane, offsets: Range<QueueOffset>) {
        while let Some((&key, lease)) = self.leases.range(keys(lane, offsets.clone())).next() {
            self.running.remove(&(lease.until, key));
            self.exhausted.remove(&key);
            self.leases.remove(&key);
        }
    }

    /// Makes a message that has been read ready, unless a lease or its message group holds it back.
    pub fn offer(&mut self, key: Key) {
        let lease = self.leases.get(&key);
        if !lease.is_some_and(|lease| lease.is_last || self.running.contains(&(lease.until, key))) {
            self.line.offer(key);
        }
    }

    /// Notes the leases that have ended by `now`. Returns when the next one does.
    pub fn expire(&mut self, now: Timestamp) -> Option<Timestamp> {
        let before = self.running.len();
        while let Some(&(_, key)) = self.running.first().filter(|(until, _)| *until <= now) {
            self.running.pop_first();
            if self.leases[&key].is_last {
                self.exhausted.insert(key);
            } else {
                self.line.offer(key);
            }
        }
        if self.running.len() < before {
            self.changed.notify();
        }
        self.running.first().map(|&(until, _)| until)
    }

    /// Has all leases end at `now`. Retries keep their time.
    pub fn end_leases(&mut self, now: Timestamp) {
        let held = self.leases.iter().filter(|(_, lease)| !lease.is_released && lease.until > now);
        for (key, lease) in held.map(|(&key, &lease)| (key, lease)).collect::<Vec<_>>() {
            self.set_lease(key, Lease { until: now, ..lease });
        }
    }

    pub fn done(&self, (lane, offset): Key, count: u64) -> Change {
        Change::Done(self.group.clone(), self.topic.clone(), lane, offset, count)
    }

    pub fn lease(&self, (lane, offset): Key, lease: Lease) -> Change {
        Change::Lease(self.group.clone(), self.topic.clone(), lane, offset, lease)
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = Change> {
        let names = || (self.group.clone(), self.topic.clone());
        let (reader, mode) = (names(), names());
        let lanes = self.lanes.iter().flat_map(move |(&lane, progress)| {
            let (group, topic) = names();
            let runs =
                progress.runs().map(move |run| self.done((lane, run.start), run.end - run.start));
            [Change::Offset(group, topic, lane, progress.floor)].into_iter().chain(runs)
        });
        [
            Change::Reader(reader.0, reader.1, self.takes_leases),
            Change::Mode(mode.0, mode.1, self.mode),
        ]
        .into_iter()
        .chain(lanes)
        .chain(self.leases.iter().map(|(&key, &lease)| self.lease(key, lease)))
        .chain(
            self.resets
                .iter()
                .map(|&lane| Change::Reset(self.group.clone(), self.topic.clone(), lane)),
        )
    }
}

fn keys(lane: Lane, offsets: Range<QueueOffset>) -> Range<Key> {
    (lane, offsets.start)..(lane, offsets.end)
}

/// Every subscription, by group and topic.
#[derive(Default)]
pub(in crate::broker) struct Subscriptions {
    by_group: BTreeMap<String, BTreeMap<String, Subscription>>,
    count: usize,
}

impl Subscriptions {
    pub fn get(&self, group: &str, topic: &str) -> Option<&Subscription> {
        self.by_group.get(group)?.get(topic)
    }

    pub fn get_mut(&mut self, group: &str, topic: &str) -> Option<&mut Subscription> {
        self.by_group.get_mut(group)?.get_mut(topic)
    }

    pub(super) fn get_or_add(&mut self, group: String, topic: String) -> &mut Subscription {
        let new = self.get(&group, &topic).is_none().then(|| Subscription::new(&group, &topic));
        self.count += usize::from(new.is_some());
        self.by_group
            .entry(group)
            .or_default()
            .entry(topic)
            .or_insert_with(|| new.expect("it was missing"))
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn all(&self) -> impl Iterator<Item = &Subscription> {
        self.by_group.values().flat_map(BTreeMap::values)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Subscription> {
        self.by_group.values_mut().flat_map(BTreeMap::values_mut)
    }

    pub(super) fn remove_group(&mut self, group: &str) {
        self.count -= self.by_group.remove(group).map_or(0, |topics| topics.len());
    }

    pub(super) fn remove_topic(&mut self, topic: &str) {
        self.count -= self.by_group.values_mut().filter_map(|topics| topics.remove(topic)).count();
    }
}
