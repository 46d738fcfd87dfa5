//! Answering a broker's requests, a file for each family.

mod admin;
mod dead_letters;
mod delay;
mod groups;
mod lease;
mod lookup;
mod membership;
mod pop;
mod pull;
mod reply;
mod retry;
mod send;
mod topics;
mod transaction;

use std::sync::Arc;

pub(super) use groups::check_config as check_group_config;
pub(super) use retry::redelivered;
pub(super) use topics::check_config as check_topic_config;

#[cfg(feature = "grpc")]
pub(crate) use delay::{MAX_DELAY, RecallHandle};

use super::session::Connection;
use crate::format::{TransactionType, properties};
use crate::message::Message;
use crate::protocol::{Call, Request, Response, ResultCode, Status};
use crate::store::StoredMessage;

/// An answer stops growing at this size, so that with one more message it still fits a frame.
const MAX_ANSWER_BYTES: u64 = 4 << 20;

impl Connection {
    #[inline]
    pub(super) fn answer(self: &Arc<Self>, request: &Request<'_>) -> Result<Call, Status> {
        self.engine.check_open()?;
        match request {
            Request::Send(send) => self.send(send),
            request => self.engine.with_room(|| self.answer_other(request)),
        }
    }

    fn answer_other(self: &Arc<Self>, request: &Request<'_>) -> Result<Call, Status> {
        use Request::*;
        let engine = &*self.engine;
        let stored = |()| engine.confirm_state(());
        match request {
            Reply(reply) => self.reply(reply),
            EndTransaction(end) => engine.end_transaction(end).map(stored),
            Recall { topic, handle, .. } => {
                engine.recall(topic, handle).map(|id| engine.confirm_state(id))
            }

            Heartbeat(heartbeat) => self.heartbeat(heartbeat).map(stored),
            Unregister { producer_group, consumer_group, .. } => {
                self.unregister(producer_group.as_deref(), consumer_group.as_deref());
                now(Ok(()))
            }
            ConsumerIds { group } => now(engine.consumer_ids(group)),
            // A filter that could be made can be applied.
            CheckSubscription { .. } => now(Ok(())),
            LockQueues(locks) => now(engine.lock_queues(locks)),
            UnlockQueues(locks) => {
                engine.unlock_queues(locks);
                now(Ok(()))
            }

            Pull(pull) => self.pull(pull),
            CommittedOffset { group, queue, zero_if_young } => {
                now(engine.committed_offset(group, queue, *zero_if_young))
            }
            CommitOffset { group, queue, offset } => {
                engine.commit_offset(group, queue, *offset).map(stored)
            }
            SendBack(back) => engine.send_back(back).map(stored),
            SearchOffset { queue, time, boundary } => {
                now(engine.search_offset(queue, *time, *boundary))
            }
            MaxOffset { queue } => now(Ok(engine.bounds_of(queue).end)),
            MinOffset { queue } => now(Ok(engine.bounds_of(queue).start)),
            EarliestStoreTime { queue } => now(Ok(engine.earliest_store_time(queue))),
            QueryByKey(search) => now(engine.query(search)),
            ViewMessage { position, .. } => now(engine.view(*position).map(|found| vec![found])),

            Pop(pop) => self.pop(pop),
            Ack { group, topic, lease } => engine.ack(group, topic, lease).map(stored),
            ChangeLease(change) => {
                engine.change_lease(change).map(|lease| engine.confirm_state(lease))
            }
            SetRequestMode { group, topic, mode } => {
                engine.set_mode(group, topic, *mode).map(stored)
            }

            UpdateTopic(config) => engine.update_topic(config).map(stored),
            DeleteTopic { topic } => engine.delete_topic(topic).map(stored),
            TopicConfig { topic } => now(engine.existing_topic(topic)),
            TopicSpans { topic } => now(engine.topic_spans(topic)),
            TopicReaders { topic } => now(Ok(engine.topic_readers(topic))),
            UpdateGroup(config) => engine.update_group(config).map(stored),
            DeleteGroup { group } => engine.delete_group(group).map(stored),
            GroupList => now(Ok(engine.group_list())),
            GroupProgress { group, topic } => {
                now(Ok(engine.group_progress(group, topic.as_deref())))
            }
            GroupConnections { group } => now(engine.group_connections(group)),
            ResetOffset { group, topic, queue, target } => engine
                .reset_offset(group, topic, *queue, *target)
                .map(|moved| engine.confirm_state(moved)),
            RuntimeInfo => now(Ok(engine.runtime_info())),
            ConsumerReport { group, client_id } => self.consumer_report(group, client_id),

            Subscribe { group, topic } => engine.subscribe(group, topic).map(stored),
            DeadLetters { group, topic, from, max } => {
                now(engine.dead_letters(group, topic, *from, *max))
            }
            Redrive { group, topic, position, id } => {
                engine.redrive(group, topic, *position, id.as_deref()).map(stored)
            }
            Discard { group, topic, position, id } => {
                engine.discard(group, topic, *position, id.as_deref()).map(stored)
            }
            Stats => now(Ok(engine.stats())),
            request => {
                let remark = format!("{:?} is not supported by a broker", request.kind());
                Err(Status::new(ResultCode::REQUEST_CODE_NOT_SUPPORTED, remark))
            }
        }
    }
}

/// An answer that waits for nothing.
fn now(answer: Result<impl Into<Response>, Status>) -> Result<Call, Status> {
    answer.map(|response| Call::ready(Ok(response.into())))
}

/// A stored message, to be stored again on the way to its being consumed. That leads to its first
/// record being freed, so it may use the space that is kept back.
pub(super) fn copy_of(record: &StoredMessage) -> Message<'_> {
    Message::from_record(record)
        .sys_flag(record.sys_flag().with_transaction(TransactionType::None))
        .essential()
}

/// Redirects a message to a holding topic, and notes where it is meant for.
fn redirect<'a>(mut message: Message<'a>, topic: &'static str, queue: u32) -> Message<'a> {
    let real = (std::mem::replace(&mut message.topic, topic.into()), message.queue.to_string());
    message
        .queue(queue)
        .property(properties::REAL_TOPIC, real.0)
        .property(properties::REAL_QID, real.1)
}

/// A copy of a held message, for the topic and queue that it is meant for.
fn restored(record: &StoredMessage) -> Message<'_> {
    let (mut message, all) = (copy_of(record), record.properties());
    message.topic = all.get(properties::REAL_TOPIC).unwrap_or(record.topic()).into();
    message.queue(all.get(properties::REAL_QID).and_then(|queue| queue.parse().ok()).unwrap_or(0))
}

/// Drops the messages that an answer has no room for. The first always stays.
fn fit_answer(messages: &mut Vec<StoredMessage>) {
    let mut bytes = 0;
    messages.retain(|message| {
        let has_room = bytes < MAX_ANSWER_BYTES;
        bytes += u64::from(message.size());
        has_room
    });
}
