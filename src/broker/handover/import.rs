//! Bringing the ledger up to date with what Apache RocketMQ has done in the directory.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Config, REVIVE_GROUP, REVIVE_PREFIX};
use crate::broker::engine::Engine;
use crate::broker::replay::Log;
use crate::broker::requests::{check_group_config, check_topic_config, redelivered};
use crate::broker::state::{Change, Lane, RETRY_LANE, State};
use crate::format::{LogPosition, QueueOffset, fastjson, topic};
use crate::protocol::{Status, check_group};
use crate::store::StoredMessage;

/// What was taken over from an Apache RocketMQ broker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Import {
    /// The topics whose settings were read.
    pub topics: u64,
    /// The consumer groups whose settings were read.
    pub groups: u64,
    /// The offsets of groups in queues.
    pub offsets: u64,
    /// The delayed messages that still wait.
    pub delayed: u64,
    /// The transactions that are still open.
    pub open_transactions: u64,
    /// Files that could not be read and settings that were passed over, each with the reason. Older
    /// progress, or none, means that some messages are delivered again.
    pub warnings: Vec<String>,
}

/// The part of one of RocketMQ's lease records that says where the batch starts.
#[derive(Deserialize)]
struct LeaseRecord {
    #[serde(rename = "t")]
    topic: String,
    #[serde(rename = "c")]
    group: String,
    #[serde(rename = "q")]
    queue: u32,
    #[serde(rename = "so")]
    start: QueueOffset,
}

/// By topic, group and queue.
type Offsets = BTreeMap<(String, String, u32), QueueOffset>;

impl Engine {
    /// Nothing counts until the snapshot at the end is whole, so an interrupted import is repeated.
    /// `committed` lists the half messages whose commits are in RocketMQ's part of the log.
    pub(in crate::broker) fn import(
        &self,
        mut config: Config,
        committed: &[LogPosition],
    ) -> Result<Import, Status> {
        let state = &mut *self.state.lock();
        let mut import =
            Import { warnings: std::mem::take(&mut config.fallbacks), ..Import::default() };
        self.import_settings(state, &config, &mut import);
        let leases = self.import_waiting(state, &config, committed)?;

        let mut offsets = Offsets::new();
        for (key, queues) in &config.offsets {
            if let Some((name, group)) = key.split_once('@') {
                offsets.extend(queues.keys().map(|&queue| {
                    ((name.into(), group.into(), queue), config.offset(name, group, queue))
                }));
            }
        }
        self.rewind_to_leases(&config, leases, &mut offsets);
        offsets.retain(|(name, group, queue), _| {
            let is_named = topic::check(name).is_ok() && check_group(group).is_ok();
            is_named && !topic::is_internal(name) && *queue != RETRY_LANE
        });
        import.offsets = offsets.len() as u64;
        offsets.into_iter().try_for_each(|((topic, group, queue), offset)| {
            self.import_offset(state, group, topic, queue, offset)
        })?;

        let waiting = &state.ledger.waiting;
        import.delayed = waiting.delayed.values().map(|own| own.len() as u64).sum();
        import.open_transactions = waiting.transactions.len() as u64;
        self.write_snapshot(state)?;
        tracing::info!(?import, "took over from Apache RocketMQ");
        Ok(import)
    }

    fn import_settings(&self, state: &mut State, config: &Config, import: &mut Import) {
        for group in config.groups.values() {
            match check_group_config(group) {
                Ok(()) => {
                    state.ledger.assume(Change::Group(group.clone()));
                    import.groups += 1;
                }
                Err(status) => import
                    .warnings
                    .push(format!("group {:?} was passed over: {}", group.name, status.remark)),
            }
        }
        for own in config.topics.values() {
            let is_implied = self.is_built_in(&state.ledger, &own.name)
                && (!own.name.starts_with('%') || own.read_queues <= 1);
            match check_topic_config(own) {
                _ if is_implied || topic::is_system(&own.name) => {}
                Ok(()) => {
                    state.ledger.assume(Change::Topic(own.clone()));
                    import.topics += 1;
                }
                Err(status) => import
                    .warnings
                    .push(format!("topic {:?} was passed over: {}", own.name, status.remark)),
            }
        }
    }

    /// RocketMQ moves a group's offset when it leases a message out. So a lease that it has not
    /// seen to its end moves the offset back, be the message acknowledged or not.
    fn rewind_to_leases(
        &self,
        config: &Config,
        waiting: Vec<StoredMessage>,
        offsets: &mut Offsets,
    ) {
        let queues = self.store.queues();
        let due =
            queues.iter().filter(|own| own.topic.starts_with(REVIVE_PREFIX)).flat_map(|own| {
                let last_done = config.saved_offset(&own.topic, REVIVE_GROUP, own.queue);
                let first = last_done.map_or(0, |last| last.0 + 1).max(own.bounds.start.0);
                (first..own.bounds.end.0).filter_map(|offset| {
                    self.store.message(&own.topic, own.queue, QueueOffset(offset))
                })
            });
        for record in waiting.into_iter().chain(due).filter(|record| record.tag() == Some("ck")) {
            if let Ok(lease) = fastjson::from_slice::<LeaseRecord>(record.body()) {
                // If it was killed, a new group may have leases and no saved offset.
                let key = (lease.topic, lease.group, lease.queue);
                let offset = offsets.entry(key).or_insert(lease.start);
                *offset = lease.start.min(*offset);
            }
        }
    }

    fn import_offset(
        &self,
        state: &mut State,
        group: String,
        name: String,
        queue: u32,
        offset: QueueOffset,
    ) -> Result<(), Status> {
        let retried =
            name.strip_prefix(topic::RETRY_PREFIX).and_then(|rest| rest.strip_prefix(&*group));
        // The topics' file may be lost, and a topic that has messages then be adopted only later.
        let known = |origin: &&str| {
            state.ledger.topics.contains_key(*origin)
                || self.store.queues().iter().any(|own| own.topic == *origin)
        };
        if let Some(origin) = retried.and_then(|rest| rest.strip_prefix('+')).filter(|_| queue == 0)
        {
            state.ledger.assume(Change::Reader(group.clone(), origin.into(), true));
            set_offset(state, &group, origin, RETRY_LANE, offset);
        } else if let Some(origin) = retried.and_then(|rest| rest.strip_prefix('_')).filter(known) {
            // RocketMQ's older name for the retries of leased messages. pocketmq reads the newer.
            let kept = self.store.queue_bounds(&name, queue);
            state.ledger.assume(Change::Reader(group.clone(), origin.into(), true));
            for offset in offset.max(kept.start).0..kept.end.0 {
                let Some(record) = self.store.message(&name, queue, QueueOffset(offset)) else {
                    continue;
                };
                let attempts = record.reconsume_times().max(0) as u32;
                let copy = redelivered(&record, topic::lease_retry(&group, origin), attempts);
                self.place(
                    state,
                    copy.property(crate::format::properties::RETRY_TOPIC, origin),
                    None,
                )?;
            }
            set_offset(state, &group, &name, queue, kept.end);
        } else {
            set_offset(state, &group, &name, queue, offset);
        }
        Ok(())
    }
}

/// Where RocketMQ has not moved a group, the acknowledgements and attempts above its offset stay.
fn set_offset(state: &mut State, group: &str, topic: &str, lane: Lane, offset: QueueOffset) {
    let saved = state.ledger.subscriptions.get(group, topic).and_then(|own| own.lanes.get(&lane));
    if saved.is_none_or(|saved| saved.floor != offset) {
        state.ledger.assume(Change::Offset(group.into(), topic.into(), lane, offset));
    }
}
