//! The whole of a broker's durable state.

use std::collections::BTreeMap;
use std::ops::Range;

use super::subscription::Subscriptions;
use super::waiting::{Transaction, Waiting};
use super::{Change, Place};
use crate::format::{Geometry, LogPosition, QueueOffset};
use crate::protocol::{GroupConfig, TopicConfig};

pub(in crate::broker) struct Ledger {
    pub topics: BTreeMap<String, TopicConfig>,
    pub groups: BTreeMap<String, GroupConfig>,
    /// By namespace and key.
    pub settings: BTreeMap<(String, String), String>,
    pub subscriptions: Subscriptions,
    pub waiting: Waiting,
    /// Where the queues of deleted topics start anew.
    hidden: BTreeMap<String, BTreeMap<u32, QueueOffset>>,
}

impl Ledger {
    pub fn new(geometry: Geometry) -> Self {
        let (topics, groups, settings, subscriptions, hidden) = Default::default();
        let waiting = Waiting::new(geometry);
        Self { topics, groups, settings, subscriptions, waiting, hidden }
    }

    /// Applies a change that the record at `here`, with that queue offset, carries.
    pub fn apply(&mut self, change: Change, here: Place, offset: QueueOffset) {
        let Self { subscriptions, waiting, .. } = self;
        // Only a forged record has a higher offset. With it, sums could overflow.
        let bounded = |offset: QueueOffset| offset.min(QueueOffset(QueueOffset::LIMIT.0 - 1));
        match change {
            Change::Topic(config) => drop(self.topics.insert(config.name.clone(), config)),
            Change::NoTopic(topic) => {
                subscriptions.remove_topic(&topic);
                waiting.remove_topic(&topic);
                self.topics.remove(&topic);
            }
            Change::Hide(topic, queue, end) => {
                self.hidden.entry(topic).or_default().insert(queue, end);
            }
            Change::Group(config) => drop(self.groups.insert(config.name.clone(), config)),
            Change::NoGroup(group) => {
                subscriptions.remove_group(&group);
                self.groups.remove(&group);
            }
            Change::Setting(namespace, key, value) => {
                self.settings.insert((namespace, key), value);
            }

            Change::Reader(group, topic, takes_leases) => {
                subscriptions.get_or_add(group, topic).takes_leases |= takes_leases;
            }
            Change::Mode(group, topic, mode) => subscriptions.get_or_add(group, topic).mode = mode,
            Change::Offset(group, topic, lane, offset) => {
                subscriptions.get_or_add(group, topic).set_offset(lane, bounded(offset));
            }
            Change::Reset(group, topic, lane) => {
                let own = subscriptions.get_or_add(group, topic);
                own.resets.insert(lane);
                own.changed.notify();
            }
            Change::Done(group, topic, lane, start, count) => {
                let end = bounded(QueueOffset(start.0.saturating_add(count)));
                subscriptions.get_or_add(group, topic).finish(lane, bounded(start)..end);
            }
            Change::Lease(group, topic, lane, offset, lease) => {
                subscriptions.get_or_add(group, topic).set_lease((lane, bounded(offset)), lease);
            }

            Change::Delay(topic, due, place) => {
                waiting.add_delayed(topic, due, place.unwrap_or(here))
            }
            Change::NoDelay(topic, due, position) => waiting.remove_delayed(topic, due, position),
            Change::Half(first, half, place) => {
                let ((id, first_offset), place) =
                    (first.unwrap_or((here.0, offset)), place.unwrap_or(here));
                waiting.set_transaction(id, Transaction { first_offset, half, place });
            }
            Change::NoHalf(id) => waiting.remove_transaction(id),
            Change::Dead(topic, origin, place) => {
                waiting.add_dead((topic, origin), place.unwrap_or(here))
            }
            Change::NoDead(topic, origin, position) => {
                waiting.remove_dead((topic, origin), position)
            }
            Change::SnapshotEnd(_) => {}
        }
    }

    /// Applies a change that no record carries. Only a later snapshot makes it last.
    pub fn assume(&mut self, change: Change) {
        self.apply(change, Place(LogPosition(0), 0), QueueOffset(0));
    }

    /// The part of a queue's `bounds` that does not belong to a deleted topic.
    #[inline]
    pub fn visible(
        &self,
        topic: &str,
        queue: u32,
        bounds: Range<QueueOffset>,
    ) -> Range<QueueOffset> {
        let start = self.hidden.get(topic).and_then(|queues| queues.get(&queue));
        start.map_or(bounds.start, |&start| start.clamp(bounds.start, bounds.end))..bounds.end
    }

    /// The changes that make this ledger from an empty one.
    pub fn snapshot(&self) -> impl Iterator<Item = Change> {
        let settings = self.settings.iter().map(|((namespace, key), value)| {
            Change::Setting(namespace.clone(), key.clone(), value.clone())
        });
        let hidden = self.hidden.iter().flat_map(|(topic, queues)| {
            queues.iter().map(|(&queue, &end)| Change::Hide(topic.clone(), queue, end))
        });
        (self.topics.values().cloned().map(Change::Topic))
            .chain(self.groups.values().cloned().map(Change::Group))
            .chain(settings)
            .chain(hidden)
            .chain(self.subscriptions.all().flat_map(|own| own.snapshot()))
            .chain(self.waiting.snapshot())
    }
}
