//! Acting on a listener's answer. A message leaves the cache only when it is consumed, or safe in
//! a broker's hands again.

use std::sync::Arc;
use std::time::Duration;

use super::listener::{Retry, Verdict};
use super::member::Consumer;
use super::queue::{Cached, HeldQueue};
use crate::client::{ClientError, ErrorKind, ReceivedMessage};
use crate::format::{LogPosition, TransactionType, properties, topic};
use crate::message::Message;
use crate::protocol::{Request, SendBack, Style};

/// Until the next delivery of a failed message that no broker would take back.
const LOCAL_RETRY: Duration = Duration::from_secs(5);
/// The delay level of a first retry.
const FIRST_LEVEL: u32 = 3;

/// Messages that were taken from a cache.
pub(super) struct Delivered {
    pub queue: Arc<HeldQueue>,
    pub generation: u64,
    pub messages: Arc<[ReceivedMessage]>,
}

impl Delivered {
    fn finish(&self, messages: &[ReceivedMessage]) {
        self.queue.update(|state| {
            if state.is_current(self.generation) {
                messages.iter().for_each(|message| state.cache.finish(message.queue_offset()));
            }
        });
    }
}

impl Consumer {
    pub async fn settle(self: &Arc<Self>, delivered: Delivered, verdict: Verdict) {
        let count = verdict.consumed.min(delivered.messages.len());
        let (consumed, failed) = delivered.messages.split_at(count);
        delivered.queue.update(|state| {
            state.tally.consumed += consumed.len() as u64;
            state.tally.failed += failed.len() as u64;
        });
        delivered.finish(consumed);

        let (mut again, mut pause) = (Vec::new(), LOCAL_RETRY);
        for message in failed {
            let level = match verdict.rest {
                Retry::AtLevel(level) => Some(level),
                Retry::Never => None,
                Retry::InPlace(asked) => {
                    pause = asked;
                    let limit = self.max_reconsume_times();
                    if !again.is_empty()
                        || limit.is_none_or(|limit| message.reconsume_times < limit)
                    {
                        again.push(message.clone());
                        continue;
                    }
                    None
                }
            };
            if !self.hand_back(&delivered, message, level).await {
                again.push(message.clone());
            }
        }
        let again = again.into_iter().map(|mut message| {
            message.reconsume_times = message.reconsume_times.saturating_add(1);
            Cached { message, flaw: None }
        });
        self.deliver_again(&delivered, again.collect(), pause);
    }

    /// Makes a dead letter of a message that no listener could read.
    pub async fn set_aside(self: &Arc<Self>, delivered: Delivered, flaw: ClientError) {
        let message = delivered.messages[0].clone();
        if self.hand_back(&delivered, &message, None).await {
            let fate = if self.is_clustering() { "made a dead letter" } else { "passed over" };
            let (queue, offset) = (message.queue(), message.queue_offset());
            self.tell(flaw.about(format_args!("{queue}: offset {offset} is {fate}")));
        } else {
            self.deliver_again(&delivered, vec![Cached { message, flaw: Some(flaw) }], LOCAL_RETRY);
        }
    }

    /// Has a failed message retried at `level`, or with none made a dead letter. Returns whether
    /// this consumer is rid of it.
    async fn hand_back(
        &self,
        from: &Delivered,
        message: &ReceivedMessage,
        level: Option<u32>,
    ) -> bool {
        if !from.queue.read(|state| state.is_current(from.generation)) {
            return false;
        }
        if !self.is_clustering() {
            tracing::warn!(group = self.group, id = message.id(), "a failed broadcast is dropped");
        } else if self.send_back(from, message, level).await.is_err()
            && let Err(error) = self.send_copy(message, level).await
        {
            self.complain(&from.queue, error.about("cannot hand a failed message back"));
            return false;
        }
        from.finish(std::slice::from_ref(message));
        true
    }

    async fn send_back(
        &self,
        from: &Delivered,
        message: &ReceivedMessage,
        level: Option<u32>,
    ) -> Result<(), ClientError> {
        let id = &from.queue.id;
        let master = self.instance.find_master(&id.broker, &id.topic, Style::Async).await?;
        // The request names a position in the log, where a restart may have put another message.
        if from.queue.read(|state| state.is_in_doubt || !state.is_current(from.generation)) {
            return Err(ClientError::new(ErrorKind::Unreachable, "the broker may have restarted"));
        }
        let request = Request::SendBack(SendBack {
            group: self.group.clone(),
            position: message.record().position(),
            delay_level: level.map_or(-1, |level| level.try_into().unwrap_or(i32::MAX)),
            max_reconsume_times: self.max_reconsume_times(),
            id: message.id().into(),
            topic: self.instance.namespace.wrap(message.topic()).into(),
        });
        self.instance.call(&master, &request, Style::Async).await
    }

    /// Sends the retry topic what the broker would have put there. Any of its brokers can take it.
    async fn send_copy(
        &self,
        message: &ReceivedMessage,
        level: Option<u32>,
    ) -> Result<(), ClientError> {
        use properties::{
            ORIGIN_MESSAGE_ID, PGROUP, REAL_QID, REAL_TOPIC, RETRY_TOPIC, TIMER_OUT_MS, TRAN_MSG,
        };
        let (record, times) = (message.record(), message.reconsume_times);
        let origin = message.property(ORIGIN_MESSAGE_ID).map(str::to_owned);
        let mut copy = Message::from_record(record)
            .without(&[TRAN_MSG, PGROUP, REAL_TOPIC, REAL_QID, TIMER_OUT_MS])
            .sys_flag(record.sys_flag().with_transaction(TransactionType::None))
            .prepared_position(LogPosition(0))
            .reconsume_times(times.saturating_add(1).try_into().unwrap_or(i32::MAX))
            .property(RETRY_TOPIC, self.instance.namespace.wrap(message.topic()))
            .property(ORIGIN_MESSAGE_ID, origin.unwrap_or_else(|| record.offset_id().to_string()))
            .delay_level(
                level.filter(|&level| level > 0).unwrap_or(times.saturating_add(FIRST_LEVEL)),
            );
        copy.topic = topic::retry(&self.group).into();
        // A broker diverts a copy that is over its limit to the dead letters.
        let limit = if level.is_some() { self.max_reconsume_times() } else { Some(0) };
        self.instance.send_inner(copy, limit, Style::Async).await.map(drop)
    }

    fn deliver_again(self: &Arc<Self>, from: &Delivered, messages: Vec<Cached>, pause: Duration) {
        if messages.is_empty() {
            return;
        }
        let (this, queue, generation) =
            (Arc::clone(self), Arc::clone(&from.queue), from.generation);
        queue.update(|state| state.delivery.is_resting = true);
        let due = self.instance.timers.sleep(pause);
        self.instance.executor.spawn(async move {
            due.await;
            queue.update(|state| {
                state.delivery.is_resting = false;
                if state.is_current(generation) {
                    for cached in messages {
                        state.cache.put_back(cached.message.queue_offset(), cached);
                    }
                }
            });
            this.offer(&queue);
        });
    }

    fn max_reconsume_times(&self) -> Option<u32> {
        self.dispatcher()?.settings.max_reconsume_times
    }
}
