//! Taking messages from producers. Each is checked whole before anything is stored.

use std::borrow::Cow;
use std::slice;

use super::topics::{self, no_queue};
use crate::broker::engine::Engine;
use crate::broker::journal::holds_the_dead;
use crate::broker::refusals;
use crate::broker::session::Connection;
use crate::broker::{Appended, IncomingSend};
use crate::format::properties::{
    self, CLUSTER, DEFAULT_REGION, DELAY, MSG_REGION, REPLY_TO_CLIENT, STATE_CHANGE, TRAN_MSG,
};
use crate::format::{
    LogPosition, OffsetId, QueueOffset, SysFlag, TRAILER_LEN, TransactionType, topic,
};
use crate::message::{Message, Refusal, refusal};
use crate::protocol::{
    Call, Cause, Permission, SendRequest, SendStatus, Sent, Status, TopicConfig,
};
use crate::store::Receipt;

/// What a message must leave free, for the properties that delays, retries and dead letters add.
const SPARE_BYTES: usize = 1536;

/// What a send needs to know of its topic.
#[derive(Clone, Copy)]
struct Target {
    queue: u32,
    multi_tag: bool,
}

impl Connection {
    #[inline]
    pub(super) fn send(&self, request: &SendRequest<'_>) -> Result<Call, Status> {
        let engine = &*self.engine;
        let hooks = &engine.options.hooks;
        let send = IncomingSend { group: &request.group, messages: &request.messages };
        let allowed = hooks.iter().try_for_each(|hook| hook.before_send(&send));
        let result = allowed.and_then(|()| engine.with_room(|| self.store(request)));
        for hook in hooks {
            hook.after_send(&send, result.as_ref().map(|(sent, _)| Appended::of(sent)));
        }
        let (sent, last) = result?;
        engine.note_growth(last.end());
        Ok(engine.confirm(last, sent.into()))
    }

    /// Returns the answer, and the receipt that it waits for.
    #[inline(always)]
    fn store(&self, request: &SendRequest<'_>) -> Result<(Sent, Receipt), Status> {
        let engine = &*self.engine;
        let (first, rest) = request
            .messages
            .split_first()
            .ok_or_else(|| refusals::illegal("the batch is empty"))?;
        let (target, new_topic) = engine.target(first, request)?;
        if !rest.is_empty() || request.is_batch {
            return engine
                .store_plain(&engine.prepare_batch(&request.messages, target)?, new_topic);
        }
        let message = engine.prepare(first, target)?;
        let is_plain = first.properties.is_empty() && !first.topic.starts_with('%');
        if !is_plain {
            return self.store_special(message, request, new_topic);
        }
        engine.store_plain(slice::from_ref(&message), new_topic)
    }

    fn store_special(
        &self,
        message: Message<'_>,
        request: &SendRequest<'_>,
        new_topic: Option<TopicConfig>,
    ) -> Result<(Sent, Receipt), Status> {
        let (engine, queue) = (&*self.engine, message.queue);
        // A heartbeat says so too, but may be half a minute away.
        if let Some(client_id) =
            message.value_of(REPLY_TO_CLIENT).filter(|_| message.reconsume_times == 0)
        {
            engine.members.lock().presume_id(self.id, client_id);
        }
        let message = engine.divert_exhausted(message, request)?;
        let (is_half, delay) = (is_half(&message), engine.wanted_delay(&message)?);
        if is_half {
            engine.check_half(&message)?;
        } else if delay.is_none() && !holds_the_dead(&message.topic) {
            return engine.store_plain(slice::from_ref(&message), new_topic);
        }
        engine.make_way(slice::from_ref(&message), new_topic)?;
        let (mut transaction_id, mut recall_handle) = (None, None);
        let receipt = if is_half {
            let group = message.value_of(properties::PGROUP).unwrap_or(&request.group).to_owned();
            engine.members.lock().add_producer(self.id, &group);
            transaction_id = message.id.as_deref().map(String::from);
            engine.hold_half(message.property(properties::PGROUP, group))?
        } else if let Some(delay) = delay {
            recall_handle = engine.recall_handle(&message, delay);
            engine.hold(&mut engine.state.lock(), message, delay, None)?
        } else {
            engine.place(&mut engine.state.lock(), message, None)?
        };
        let sent = accepted(queue, receipt.queue_offset, receipt.offset_id());
        Ok((Sent { transaction_id, recall_handle, ..sent }, receipt))
    }
}

impl Engine {
    /// Also returns the topic's settings if it is still to be created.
    #[inline(always)]
    fn target(
        &self,
        message: &Message<'_>,
        request: &SendRequest<'_>,
    ) -> Result<(Target, Option<TopicConfig>), Status> {
        let name = &*message.topic;
        if let Some(config) = self.state.lock().ledger.topics.get(name) {
            return Ok((self.aim(config, message.queue)?, None));
        }
        topics::check_name(name)?;
        if topic::is_system(name) && name != topic::TRACE {
            let remark = format!("{name:?} is a system topic, which takes no sends");
            return Err(refusals::forbidden(remark).because(Cause::SystemTopic));
        }
        if let Some(config) = self.topic_config(name) {
            return Ok((self.aim(&config, message.queue)?, None));
        }
        let config = self.modelled_topic(name, request).ok_or_else(|| refusals::no_topic(name))?;
        Ok((self.aim(&config, message.queue)?, Some(config)))
    }

    #[inline]
    fn aim(&self, config: &TopicConfig, queue: u32) -> Result<Target, Status> {
        if !config.permission.allows(Permission::WRITE) {
            return Err(refusals::forbidden(format_args!(
                "topic {:?} may not be written",
                config.name
            )));
        }
        let count = config.read_queues.max(config.write_queues);
        let queue = match queue {
            SendRequest::ANY_QUEUE => {
                // Spread like chance, yet the same in each run of a test.
                fastrand::Rng::with_seed(self.store.append_position().0)
                    .u32(..config.write_queues.max(1))
            }
            queue if queue < count => queue,
            queue => return Err(no_queue(&config.name, queue, count)),
        };
        Ok(Target { queue, multi_tag: config.multi_tag })
    }

    /// The message as the broker stores it, with nothing left that only a broker may say.
    #[inline(always)]
    fn prepare<'a>(&'a self, sent: &'a Message<'_>, target: Target) -> Result<Message<'a>, Status> {
        if sent.body.is_empty() {
            return Err(refusals::illegal("the body is empty"));
        }
        let mut message = sent.borrowed();
        message.queue = target.queue;
        message
            .properties
            .retain(|(name, _)| !matches!(&**name, STATE_CHANGE | "POP_CK" | CLUSTER));
        message.properties.push((CLUSTER.into(), self.options.cluster.as_str().into()));
        // Java's consumers trace only messages that name a region. Sends in process save the bytes.
        if message.born_host.is_some() && message.value_of(MSG_REGION).is_none() {
            message.properties.push((MSG_REGION.into(), DEFAULT_REGION.into()));
        }
        message.sys_flag = message.sys_flag.with_transaction(TransactionType::None);
        message.sys_flag.0 |= if target.multi_tag { SysFlag::MULTI_TAGS } else { 0 };
        (message.essential, message.prepared_position) = (false, LogPosition(0));
        if message.id.is_none() {
            message.id = Some(self.ids.lock().next_id(self.clock.now()).into());
        }

        let properties_len = message.properties_len();
        let limit = properties::MAX_LEN - TRAILER_LEN - SPARE_BYTES;
        if properties_len > limit {
            let remark = format!(
                "the tag, keys, id and properties take {properties_len} bytes; the limit is {limit}"
            );
            return Err(refusals::illegal(remark).because(Cause::TooLarge));
        }
        let segment = self.store.geometry().segment_bytes;
        let (size, limit) =
            ((message.body.len() + properties_len) as u64, segment - (segment / 2).min(2048));
        if size > limit && message.body.len() <= crate::message::MAX_BODY_BYTES {
            return Err(Refusal::LargerThanSegment { size, limit }.into());
        }
        Ok(message)
    }

    fn prepare_batch<'a>(
        &'a self,
        sent: &'a [Message<'_>],
        target: Target,
    ) -> Result<Vec<Message<'a>>, Status> {
        let first = &sent[0];
        if first.topic.starts_with(topic::RETRY_PREFIX) || holds_the_dead(&first.topic) {
            return Err(refusals::illegal("a retry or dead-letter topic takes no batches"));
        }
        let prepare = |(index, message): (usize, &'a Message<'_>)| {
            let prepared = if (&message.topic, message.queue) != (&first.topic, first.queue) {
                Err(refusals::illegal("it is for another topic or queue than the first"))
            } else if message.is_delayed() || is_half(message) {
                Err(refusals::illegal("a batch cannot be delayed, or part of a transaction"))
            } else {
                self.prepare(message, target)
            };
            prepared.map_err(|status| {
                let remark =
                    format!("message {index} of the batch (counting from 0): {}", status.remark);
                Status { remark, ..status }
            })
        };
        sent.iter().enumerate().map(prepare).collect()
    }

    /// Refuses what a send would refuse for its content, and stores nothing.
    #[cfg(feature = "grpc")]
    pub(in crate::broker) fn check_send(&self, request: &SendRequest<'_>) -> Result<(), Status> {
        let (target, _) = self.target(&request.messages[0], request)?;
        let [only] = &*request.messages else {
            return self.check_storable(&self.prepare_batch(&request.messages, target)?);
        };
        let message = self.prepare(only, target)?;
        self.wanted_delay(&message)?;
        if is_half(&message) {
            self.check_half(&message)?;
        }
        self.check_storable(slice::from_ref(&message))
    }

    fn check_storable(&self, messages: &[Message<'_>]) -> Result<(), Status> {
        let (store_host, geometry) = (self.options.store.store_host, self.store.geometry());
        refusal::check_all(messages, store_host, geometry, |_, _| {})?;
        Ok(())
    }

    /// Finds the space for messages, and creates their topic unless they would be refused.
    #[inline]
    fn make_way(
        &self,
        messages: &[Message<'_>],
        new_topic: Option<TopicConfig>,
    ) -> Result<(), Status> {
        self.admit(messages)?;
        let Some(config) = new_topic else { return Ok(()) };
        self.check_storable(messages)?;
        self.create_topic(&config)
    }

    #[inline]
    fn store_plain(
        &self,
        messages: &[Message<'_>],
        new_topic: Option<TopicConfig>,
    ) -> Result<(Sent, Receipt), Status> {
        self.make_way(messages, new_topic)?;
        let mut stored: Option<(Sent, Receipt)> = None;
        self.store.append(messages, |receipt| match &mut stored {
            None => {
                stored = Some((
                    accepted(messages[0].queue, receipt.queue_offset, receipt.offset_id()),
                    receipt,
                ))
            }
            Some((sent, last)) => {
                sent.more_offset_ids.push(receipt.offset_id());
                *last = receipt;
            }
        })?;
        Ok(stored.expect("each message gets a receipt"))
    }
}

/// A retry of a committed message still has the property, and is no new transaction.
fn is_half(message: &Message<'_>) -> bool {
    message.value_of(TRAN_MSG) == Some("true")
        && !(message.reconsume_times > 0 && message.value_of(DELAY).is_some())
}

#[inline]
pub(super) fn accepted(queue: u32, queue_offset: QueueOffset, offset_id: OffsetId) -> Sent {
    Sent {
        status: SendStatus::Ok,
        queue,
        queue_offset,
        offset_id,
        more_offset_ids: Vec::new(),
        transaction_id: None,
        recall_handle: None,
        region: Cow::Borrowed(DEFAULT_REGION),
        trace_on: true,
    }
}
