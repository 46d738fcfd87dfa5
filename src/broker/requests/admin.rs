//! An operator's views of queues and groups, and moving a group's offsets.

use std::collections::BTreeMap;

use super::topics::no_queue;
use crate::broker::engine::Engine;
use crate::broker::refusals;
use crate::broker::state::Change;
use crate::format::{QueueOffset, Timestamp};
use crate::protocol::{Boundary, MessageQueue, QueueProgress, QueueSpan, ResetTarget, Status};

impl Engine {
    fn queue_named(&self, topic: &str, queue: u32) -> MessageQueue {
        MessageQueue::new(topic, self.options.name.clone(), queue)
    }

    /// When the message just before `offset` was stored.
    fn time_before(&self, topic: &str, queue: u32, offset: QueueOffset) -> Option<Timestamp> {
        self.store_time(topic, queue, QueueOffset(offset.0.checked_sub(1)?))
    }

    pub(super) fn topic_spans(&self, topic: &str) -> Result<Vec<QueueSpan>, Status> {
        let config = self.existing_topic(topic)?;
        let spans = (0..config.read_queues.max(config.write_queues)).map(|number| {
            let queue = self.queue_named(topic, number);
            let bounds = self.bounds_of(&queue);
            let last_stored =
                self.time_before(topic, number, bounds.end).filter(|_| !bounds.is_empty());
            QueueSpan { queue, bounds, last_stored }
        });
        Ok(spans.collect())
    }

    pub(super) fn group_progress(&self, group: &str, topic: Option<&str>) -> Vec<QueueProgress> {
        let (ledger, mut all) = (&self.state.lock().ledger, Vec::new());
        for own in ledger
            .subscriptions
            .all()
            .filter(|own| own.group == group && topic.is_none_or(|name| name == own.topic))
        {
            for queue in 0..self.topic(ledger, &own.topic).map_or(0, |config| config.read_queues) {
                let kept = self.bounds(ledger, &own.topic, queue);
                let committed = own.next_open(queue, kept.start);
                all.push(QueueProgress {
                    queue: self.queue_named(&own.topic, queue),
                    end: kept.end,
                    committed,
                    last_consumed: self.time_before(&own.topic, queue, committed),
                });
            }
        }
        all
    }

    pub(super) fn reset_offset(
        &self,
        group: &str,
        topic: &str,
        queue: Option<u32>,
        target: ResetTarget,
    ) -> Result<Vec<(MessageQueue, QueueOffset)>, Status> {
        let count = self.existing_topic(topic)?.read_queues;
        if let Some(queue) = queue.filter(|&queue| queue >= count) {
            return Err(no_queue(topic, queue, count));
        }
        let moves = queue.map_or(0..count, |queue| queue..queue + 1).map(|number| {
            let queue = self.queue_named(topic, number);
            let kept = self.bounds_of(&queue);
            let offset = match target {
                ResetTarget::Time(time) => self.search_offset(&queue, time, Boundary::Lower)?,
                ResetTarget::End => kept.end,
                ResetTarget::Offset(offset) if (kept.start..=kept.end).contains(&offset) => offset,
                ResetTarget::Offset(offset) => {
                    let remark =
                        format!("{queue} has offsets {} to {}, not {offset}", kept.start, kept.end);
                    return Err(refusals::invalid(remark));
                }
            };
            Ok((queue, offset))
        });
        let moves = moves.collect::<Result<Vec<_>, Status>>()?;

        let is_online = self.members.lock().groups.contains_key(group);
        let mut state = self.state.lock();
        if !state.ledger.groups.contains_key(group) {
            return Err(refusals::no_group(group));
        }
        state.ledger.check_room_for_subscription(group, topic)?;
        // Members that had yet to hear of the last reset may not be back since a restart.
        let own = state.ledger.subscriptions.get(group, topic);
        let has_members = is_online || own.is_some_and(|own| !own.resets.is_empty());
        let changes = moves.iter().flat_map(|(queue, offset)| {
            let reset = has_members.then(|| Change::Reset(group.into(), topic.into(), queue.queue));
            [Change::Offset(group.into(), topic.into(), queue.queue, *offset)]
                .into_iter()
                .chain(reset)
        });
        self.record(&mut state, changes)?;
        drop(state);
        // For the members whose caches are full, and that have no pull to be answered.
        self.announce_members(group);
        tracing::info!(group, topic, ?target, "offsets reset");
        Ok(moves)
    }

    /// The names are those that `mqadmin clusterList` reads. Rates and thread pools are not tracked.
    pub(super) fn runtime_info(&self) -> BTreeMap<String, String> {
        let stats = self.store.stats();
        let oldest = self.view(stats.log.start).map_or(Timestamp(-1), |first| first.store_time());
        let used = self
            .options
            .store
            .max_disk_bytes
            .map_or(0.0, |limit| stats.disk_bytes as f64 / limit as f64);
        let known = [
            ("brokerVersionDesc", concat!("pocketmq ", env!("CARGO_PKG_VERSION")).to_owned()),
            ("brokerActive", stats.failure.is_none().to_string()),
            ("commitLogMinOffset", stats.log.start.to_string()),
            ("commitLogMaxOffset", stats.log.end.to_string()),
            ("commitLogDiskRatio", used.to_string()),
            ("earliestMessageTimeStamp", oldest.to_string()),
        ];
        let untracked = "putTps getTransferredTps getTransferedTps pageCacheLockTimeMills \
            sendThreadPoolQueueSize pullThreadPoolQueueSize sendThreadPoolQueueHeadWaitTimeMills \
            pullThreadPoolQueueHeadWaitTimeMills";
        let untracked = untracked.split(' ').map(|name| (name, "0".to_owned()));
        known.into_iter().chain(untracked).map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
