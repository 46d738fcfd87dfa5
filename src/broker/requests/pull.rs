//! Reading by offset, and the offsets that groups commit.

use std::ops::Range;
use std::sync::Arc;

use super::fit_answer;
use crate::broker::engine::Engine;
use crate::broker::park::Look;
use crate::broker::refusals;
use crate::broker::session::Connection;
use crate::broker::state::{Change, Ledger, State};
use crate::filter::Filter;
use crate::format::QueueOffset;
use crate::protocol::{
    BrokerData, Call, MessageModel, MessageQueue, PullRequest, PullStatus, Pulled, ResultCode,
    Status,
};
use crate::store::GetStatus;

const MAX_MESSAGES: u32 = 1024;
/// A queue whose first message is this near the log's end counts as young. RocketMQ asks whether
/// it is still in memory.
const YOUNG_BYTES: u64 = 1 << 30;

impl Connection {
    pub(super) fn pull(self: &Arc<Self>, request: &PullRequest) -> Result<Call, Status> {
        let engine = &self.engine;
        if request.max == 0 {
            return Err(refusals::invalid("a pull must ask for at least one message"));
        }
        let PullRequest { group, queue, .. } = request;
        let may_broadcast = {
            let state = &mut *engine.state.lock();
            let may_broadcast = engine.enabled_group(state, group)?.may_broadcast;
            engine.readable(&state.ledger, &queue.topic, Some(queue.queue))?;
            may_broadcast
        };
        let filter = engine.filter_for(request, may_broadcast)?;
        // Reading goes on when the store cannot write, and the offset comes again with the next pull.
        if request.commit.is_some_and(|offset| {
            engine.commit(&mut engine.state.lock(), group, queue, offset) == Ok(true)
        }) {
            engine.sync_soon();
        }
        let first = engine.look_at_queue(request, &filter)?;
        Ok(self.park(first, request.hold, || {
            let request = request.clone();
            move |connection: &Connection| connection.engine.look_at_queue(&request, &filter)
        }))
    }
}

impl Engine {
    fn filter_for(&self, request: &PullRequest, may_broadcast: bool) -> Result<Filter, Status> {
        let (group, topic) = (&request.group, &request.queue.topic);
        let members = self.members.lock();
        let model = members.groups.get(group).map(|own| own.info.model);
        if !may_broadcast && model == Some(MessageModel::Broadcasting) {
            return Err(refusals::forbidden(format_args!(
                "consumer group {group:?} may not broadcast"
            )));
        }
        let (code, what) = match (&request.filter, members.subscription(group, topic)) {
            (Some(filter), _) => return Ok(filter.clone()),
            (None, Some(own)) if own.version >= request.subscription_version => {
                return Ok(own.filter.clone());
            }
            (None, Some(_)) => (ResultCode::SUBSCRIPTION_NOT_LATEST, "its latest"),
            (None, None) => (ResultCode::SUBSCRIPTION_NOT_EXIST, "a"),
        };
        Err(Status::new(
            code,
            format_args!(
                "no heartbeat of group {group:?} has brought {what} subscription to {topic:?}"
            ),
        ))
    }

    fn look_at_queue(&self, request: &PullRequest, filter: &Filter) -> Result<Look, Status> {
        let &PullRequest { queue: MessageQueue { ref topic, queue, .. }, offset, .. } = request;
        let (bounds, reset, changed) = {
            let ledger = &mut self.state.lock().ledger;
            self.readable(ledger, topic, Some(queue))?;
            let bounds = self.bounds(ledger, topic, queue);
            let own = ledger.subscriptions.get_mut(&request.group, topic);
            let (reset, changed) =
                own.map(|own| (own.take_reset(queue), own.changed.listen())).unzip();
            (bounds, reset.flatten(), changed)
        };
        let empty = |status, next_offset, bounds: Range<QueueOffset>| Pulled {
            status,
            messages: Vec::new(),
            next_offset,
            bounds,
            suggested_broker_id: BrokerData::MASTER,
        };
        let over = |pulled: Pulled| Ok(Look::Over(Call::ready(Ok(pulled.into()))));
        let allowed = reset.unwrap_or(offset).clamp(bounds.start, bounds.end);
        // Even a reset to this very offset is news: the member must drop what it has cached.
        if allowed != offset || reset.is_some() {
            return over(empty(PullStatus::OffsetMoved, allowed, bounds));
        }
        if offset == bounds.end {
            let arrivals = vec![self.store.wait_for_message(topic, queue, offset)];
            let answer = empty(PullStatus::NoNewMessage, offset, bounds).into();
            return Ok(Look::Nothing { answer, arrivals, changed });
        }

        let max = request.max.min(MAX_MESSAGES) as usize;
        let mut got = self.store.get_message(topic, queue, offset, max, filter)?;
        let found = got.messages.len();
        fit_answer(&mut got.messages);
        if got.messages.len() < found {
            got.next_offset = got.messages[got.messages.len() - 1].queue_offset() + 1;
        }
        let status = match got.status {
            GetStatus::Found => PullStatus::Found,
            GetStatus::NoMatchedMessage => PullStatus::NoMatchedMessage,
            _ => PullStatus::OffsetMoved,
        };
        let bounds = bounds.start.max(got.bounds.start)..got.bounds.end;
        over(Pulled { messages: got.messages, ..empty(status, got.next_offset, bounds) })
    }

    pub(super) fn committed_offset(
        &self,
        group: &str,
        MessageQueue { topic, queue, .. }: &MessageQueue,
        zero_if_young: bool,
    ) -> Result<QueueOffset, Status> {
        let ledger = &self.state.lock().ledger;
        let progress = ledger.subscriptions.get(group, topic).and_then(|own| own.lanes.get(queue));
        let young =
            (zero_if_young && self.is_young(ledger, topic, *queue)).then_some(QueueOffset(0));
        progress.map(|progress| progress.floor).or(young).ok_or_else(|| {
            let remark = format!("group {group:?} has no offset in queue {queue} of {topic:?}");
            Status::new(ResultCode::QUERY_NOT_FOUND, remark)
        })
    }

    /// Whether a new group reads the queue whole even though it asks to start at the end.
    pub(super) fn is_young(&self, ledger: &Ledger, topic: &str, queue: u32) -> bool {
        let first = self.store.position_of(topic, queue, QueueOffset(0));
        self.bounds(ledger, topic, queue).start == QueueOffset(0)
            && first.is_none_or(|first| {
                self.store.log_bounds().end.0.saturating_sub(first.0) <= YOUNG_BYTES
            })
    }

    pub(super) fn commit_offset(
        &self,
        group: &str,
        queue: &MessageQueue,
        offset: QueueOffset,
    ) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        self.group(state, group)?;
        let config = self
            .topic(&state.ledger, &queue.topic)
            .ok_or_else(|| refusals::no_topic(&queue.topic))?;
        let count = config.read_queues.max(config.write_queues);
        // A queue that the topic has lost may still have messages to be committed.
        if queue.queue >= count && self.store.queue_bounds(&queue.topic, queue.queue).end.0 == 0 {
            return Err(super::topics::no_queue(&queue.topic, queue.queue, count));
        }
        self.commit(state, group, queue, offset).map(drop)
    }

    /// Returns whether the offset was news.
    fn commit(
        &self,
        state: &mut State,
        group: &str,
        queue: &MessageQueue,
        wanted: QueueOffset,
    ) -> Result<bool, Status> {
        let (topic, lane) = (&*queue.topic, queue.queue);
        let offset = wanted.min(self.store.queue_bounds(topic, lane).end);
        if offset < wanted {
            tracing::warn!(group, topic, queue = lane, %wanted, %offset, "corrected an offset beyond its queue");
        }
        let own = state.ledger.subscriptions.get(group, topic);
        let is_saved =
            own.and_then(|own| own.lanes.get(&lane)).is_some_and(|saved| saved.floor == offset);
        // Until a member has heard of a reset, what it commits is from before that.
        if is_saved || own.is_some_and(|own| own.resets.contains(&lane)) {
            return Ok(false);
        }
        state.ledger.check_room_for_subscription(group, topic)?;
        self.record(state, [Change::Offset(group.into(), topic.into(), lane, offset)])
            .map(|()| true)
    }
}
