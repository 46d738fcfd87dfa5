//! Consume queues: for each topic and queue number, where its messages lie in the log, in order.

mod arrival;
mod queue;
mod writers;

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

pub use arrival::Arrival;
pub(super) use queue::ConsumeQueue;
pub(super) use writers::{QueueWriters, WriterId};

use crate::format::QueueState;

/// Every queue that has had a message or a waiting reader.
#[derive(Default)]
pub(super) struct Queues(RwLock<BTreeMap<Arc<str>, Topic>>);

type Topic = BTreeMap<u32, Arc<ConsumeQueue>>;

impl Queues {
    #[inline]
    pub fn get(&self, topic: &str, queue: u32) -> Option<Arc<ConsumeQueue>> {
        self.0.read().get(topic)?.get(&queue).cloned()
    }

    /// A new queue has no file until its first message.
    pub fn get_or_add(&self, topic: &str, queue: u32) -> Arc<ConsumeQueue> {
        self.get(topic, queue).unwrap_or_else(|| {
            let mut topics = self.0.write();
            let name = topics
                .get_key_value(topic)
                .map_or_else(|| topic.into(), |(name, _)| Arc::clone(name));
            let queues = topics.entry(Arc::clone(&name)).or_default();
            Arc::clone(
                queues.entry(queue).or_insert_with(|| Arc::new(ConsumeQueue::new(name, queue))),
            )
        })
    }

    /// Forgets a queue that only readers had asked for, once the last of them has let go of it.
    fn forget_if_unused(&self, topic: &str, number: u32) {
        let mut topics = self.0.write();
        let Some(queues) = topics.get_mut(topic) else { return };
        if queues
            .get(&number)
            .is_some_and(|queue| Arc::strong_count(queue) == 1 && !queue.has_files())
        {
            queues.remove(&number);
        }
        if queues.is_empty() {
            topics.remove(topic);
        }
    }

    /// Ordered by topic and number.
    pub fn all(&self) -> Vec<Arc<ConsumeQueue>> {
        self.0.read().values().flat_map(|queues| queues.values().cloned()).collect()
    }

    /// The queues that have had a message, with the offsets that `bounds` gives for each.
    pub fn states(&self, bounds: impl Fn(&ConsumeQueue) -> queue::Bounds) -> Vec<QueueState> {
        let topics = self.0.read();
        let queues = topics.values().flat_map(BTreeMap::values);
        queues
            .map(|queue| QueueState {
                topic: queue.topic.to_string(),
                queue: queue.number,
                bounds: bounds(queue),
            })
            .filter(|state| state.bounds.end.0 > 0)
            .collect()
    }
}
