//! Counting backlogs, leases, delays and dead letters.

use std::ops::Range;

use super::engine::Engine;
use super::replay::Log;
use super::state::{Lane, Ledger, RETRY_LANE, Subscription};
use crate::format::{QueueOffset, QueueState, Timestamp, topic};
use crate::protocol::{BrokerStats, GroupStats, TopicStats};

impl Engine {
    pub(super) fn stats(&self) -> BrokerStats {
        collect(&self.state.lock().ledger, &self.store, self.clock.now())
    }
}

pub(super) fn collect(ledger: &Ledger, log: &impl Log, now: Timestamp) -> BrokerStats {
    let queues = log.queues();
    let topics = ledger.topics.keys().map(|name| TopicStats {
        topic: name.clone(),
        messages: queues_of(ledger, name, &queues).map(|(_, kept)| kept.end - kept.start).sum(),
        delayed: ledger.waiting.delayed_for(name),
    });
    let groups = ledger.subscriptions.all().map(|own| of_group(ledger, own, &queues, log, now));
    let is_idle_retry_topic = |own: &GroupStats| {
        own.topic.starts_with(topic::RETRY_PREFIX) && own.backlog + own.in_flight + own.delayed == 0
    };
    BrokerStats {
        topics: topics.collect(),
        groups: groups.filter(|own| !is_idle_retry_topic(own)).collect(),
        open_transactions: ledger.waiting.transactions.len() as u64,
    }
}

fn of_group(
    ledger: &Ledger,
    own: &Subscription,
    queues: &[QueueState],
    log: &impl Log,
    now: Timestamp,
) -> GroupStats {
    let (mut open, mut oldest) = (0, None);
    for (lane, kept) in lanes_of(ledger, own, queues) {
        let (topic, queue) = own.queue_of(lane);
        let first = log.message(topic, queue, own.next_open(lane, kept.start));
        oldest = oldest.into_iter().chain(first.map(|first| first.store_time())).min();
        open += own.open_in(lane, kept);
    }
    let running = own.leases.values().filter(|lease| lease.until > now);
    let (released, held) = running.fold((0, 0), |(released, held), lease| {
        if lease.is_released { (released + 1, held) } else { (released, held + 1) }
    });
    let waiting = &ledger.waiting;
    let dead = waiting.dead_in(&topic::dead_letters(&own.group), &own.topic);
    GroupStats {
        group: own.group.clone(),
        topic: own.topic.clone(),
        backlog: open.saturating_sub(released + held + own.exhausted.len() as u64),
        in_flight: held,
        delayed: released + waiting.delayed_for(&own.topic) + waiting.delayed_for(&own.retry_topic),
        dead: (dead.map_or(0, |letters| letters.len()) + own.exhausted.len()) as u64,
        oldest_age: oldest.map(|stored| now.saturating_duration_since(stored)),
    }
}

/// The numbers and kept offsets of a topic's queues. `queues` is ordered by topic.
pub(super) fn queues_of<'a>(
    ledger: &'a Ledger,
    topic: &'a str,
    queues: &'a [QueueState],
) -> impl Iterator<Item = (u32, Range<QueueOffset>)> {
    let from = queues.partition_point(|own| own.topic.as_str() < topic);
    let own = queues[from..].iter().take_while(move |own| own.topic == topic);
    own.map(move |own| (own.queue, ledger.visible(topic, own.queue, own.bounds.clone())))
}

/// The same for the lanes of a subscription.
pub(super) fn lanes_of<'a>(
    ledger: &'a Ledger,
    own: &'a Subscription,
    queues: &'a [QueueState],
) -> impl Iterator<Item = (Lane, Range<QueueOffset>)> {
    let retries = queues_of(ledger, &own.retry_topic, queues).filter(|&(queue, _)| queue == 0);
    queues_of(ledger, &own.topic, queues).chain(retries.map(|(_, kept)| (RETRY_LANE, kept)))
}
