//! Finding messages and offsets by key, position and time.

use std::collections::VecDeque;

use super::fit_answer;
use crate::broker::engine::Engine;
use crate::broker::refusals;
use crate::broker::replay::Log;
use crate::format::{LogPosition, QueueOffset, Timestamp};
use crate::protocol::{Boundary, KeySearch, MessageQueue, ResultCode, Status};
use crate::store::StoredMessage;

const MAX_HITS: u32 = 1024;

impl Engine {
    pub(super) fn search_offset(
        &self,
        queue: &MessageQueue,
        time: Timestamp,
        boundary: Boundary,
    ) -> Result<QueueOffset, Status> {
        let found = match boundary {
            Boundary::Lower => self.store.first_offset_since(&queue.topic, queue.queue, time)?,
            Boundary::Upper => {
                self.store.last_offset_until(&queue.topic, queue.queue, time)?.unwrap_or_default()
            }
        };
        Ok(found.max(self.bounds_of(queue).start))
    }

    pub(super) fn earliest_store_time(&self, queue: &MessageQueue) -> Timestamp {
        self.store_time(&queue.topic, queue.queue, self.bounds_of(queue).start)
            .unwrap_or(Timestamp(-1))
    }

    pub(super) fn store_time(
        &self,
        topic: &str,
        queue: u32,
        offset: QueueOffset,
    ) -> Option<Timestamp> {
        self.store.message(topic, queue, offset).map(|message| message.store_time())
    }

    pub(super) fn view(&self, position: LogPosition) -> Result<StoredMessage, Status> {
        let found = self.store.get_by_position(position)?;
        found
            .ok_or_else(|| refusals::failed(format_args!("no message lies at position {position}")))
    }

    /// As in RocketMQ, the newest matches are the ones that are kept. They come oldest first.
    pub(super) fn query(&self, search: &KeySearch) -> Result<Vec<StoredMessage>, Status> {
        let KeySearch { topic, key, is_id, times, max } = search;
        let mut newest = VecDeque::new();
        for found in self.store.query_by_key(topic, key).since(*times.start()).until(*times.end()) {
            let message = found?;
            let kept = self.bounds(&self.state.lock().ledger, topic, message.queue());
            if (!is_id || message.id() == Some(key)) && message.queue_offset() >= kept.start {
                newest.push_front(message);
                newest.truncate(MAX_HITS.min(*max) as usize);
            }
        }
        let mut newest = Vec::from(newest);
        fit_answer(&mut newest);
        newest.reverse();
        if newest.is_empty() {
            let remark = format!("topic {topic:?} has no message with key {key:?} in that time");
            return Err(Status::new(ResultCode::QUERY_NOT_FOUND, remark));
        }
        Ok(newest)
    }
}
