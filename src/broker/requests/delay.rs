//! Delay levels, timers and recall. Waiting messages lie in the log as RocketMQ lays them.

use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE;

use super::{redirect, restored};
use crate::broker::due::Next;
use crate::broker::engine::Engine;
use crate::broker::refusals;
use crate::broker::state::{Change, State, Waiter};
use crate::format::properties::{
    DELAY, TIMER_DELAY_MS, TIMER_DELAY_SEC, TIMER_DELIVER_MS, TIMER_OUT_MS,
};
use crate::format::{Timestamp, topic};
use crate::message::Message;
use crate::protocol::{Cause, ResultCode, Status};
use crate::store::{Receipt, StoredMessage};

/// Ten years.
pub(crate) const MAX_DELAY: Duration = Duration::from_secs(3653 * 86_400);
/// How long a message whose delivery the store has refused waits for the next try.
const REFUSED_DELAY: Duration = Duration::from_secs(3600);
/// The step of RocketMQ's timer wheel.
const WHEEL_STEP_MS: i64 = 1000;
/// How many are delivered before their sync, and before other timed work gets its turn.
const DELIVERIES_PER_ROUND: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Delay {
    pub due: Timestamp,
    /// The level that it stands for, counting from 1.
    pub level: Option<u32>,
}

/// What a producer is given in order to recall a delayed message.
pub(crate) struct RecallHandle {
    pub broker: String,
    due: Timestamp,
    id: String,
}

impl RecallHandle {
    /// `None` if it is malformed, or another topic's.
    pub fn read(handle: &str, topic: &str) -> Option<Self> {
        let text = String::from_utf8(URL_SAFE.decode(handle).ok()?).ok()?;
        match text.splitn(5, ' ').collect::<Vec<_>>()[..] {
            ["v1", own, broker, due, id] if own == topic => Some(Self {
                broker: broker.into(),
                due: Timestamp(due.parse().ok()?),
                id: id.into(),
            }),
            _ => None,
        }
    }
}

impl Engine {
    /// Levels beyond the last are the last.
    pub(super) fn level_delay(&self, level: u32) -> Delay {
        let levels = &self.options.store.delay_levels;
        let level = level.clamp(1, levels.len() as u32);
        Delay { due: self.clock.after(levels[level as usize - 1]), level: Some(level) }
    }

    pub(super) fn timer_delay(&self, delay: Duration) -> Result<Delay, Status> {
        if delay > MAX_DELAY {
            let days = |delay: Duration| delay.as_secs().div_ceil(86_400);
            let remark =
                format!("the delay is {} days; the limit is {}", days(delay), days(MAX_DELAY));
            return Err(refusals::illegal(remark).because(Cause::DelayTooLong));
        }
        Ok(Delay { due: self.clock.after(delay), level: None })
    }

    /// The delay that a message asks for, unless its time has come already.
    pub(super) fn wanted_delay(&self, message: &Message<'_>) -> Result<Option<Delay>, Status> {
        let number = |name: &str| {
            let parse = |text: &str| {
                let remark = format!("property {name} is {text:?}, which is not a whole number");
                text.parse::<i64>().map_err(|_| refusals::illegal(remark))
            };
            message.value_of(name).map(parse).transpose()
        };
        if let Some(level @ 1..) = number(DELAY)? {
            return Ok(Some(self.level_delay(level.try_into().unwrap_or(u32::MAX))));
        }
        // It is a copy of one that has waited.
        if message.value_of(TIMER_OUT_MS).is_some() {
            return Ok(None);
        }
        let seconds = number(TIMER_DELAY_SEC)?.map(|seconds| seconds.saturating_mul(1000));
        let time = number(TIMER_DELIVER_MS)?.map(Timestamp);
        let (wait, due) = match (seconds.or(number(TIMER_DELAY_MS)?), time) {
            (Some(millis), _) => (Duration::from_millis(millis.max(0) as u64), None),
            (None, Some(time)) => (time.saturating_duration_since(self.clock.now()), Some(time)),
            (None, None) => return Ok(None),
        };
        let delay = self.timer_delay(wait)?;
        Ok((!wait.is_zero()).then_some(Delay { due: due.unwrap_or(delay.due), ..delay }))
    }

    /// Stores a message to be delivered later. `ending` is the change to where it came from.
    pub(super) fn hold(
        &self,
        state: &mut State,
        message: Message<'_>,
        Delay { due, level }: Delay,
        ending: Option<Change>,
    ) -> Result<Receipt, Status> {
        let waits = Change::Delay(message.topic.to_string(), due, None);
        let message = message.without(&[TIMER_OUT_MS]);
        let held = match level {
            Some(level) => redirect(message.delay_level(level), topic::SCHEDULE, level - 1),
            None => {
                // RocketMQ fires a step once it has passed, so this is never early there either.
                let step = (due.0 - 1).div_euclid(WHEEL_STEP_MS) * WHEEL_STEP_MS;
                redirect(
                    message.deliver_at(due).property(TIMER_OUT_MS, step.to_string()),
                    topic::TIMER,
                    0,
                )
            }
        };
        let receipt = self.place(state, held, ending.into_iter().chain([waits]))?;
        self.wake_at(due);
        Ok(receipt)
    }

    /// Appends a delayed message again, as a timer: a level would start its wait anew.
    pub(in crate::broker) fn move_delayed(
        &self,
        state: &mut State,
        record: &StoredMessage,
        due: Timestamp,
        ending: Change,
    ) -> Result<(), Status> {
        self.hold(state, restored(record), Delay { due, level: None }, Some(ending)).map(drop)
    }

    pub(in crate::broker) fn deliver_delayed(&self, now: Timestamp) -> Next {
        for _ in 0..DELIVERIES_PER_ROUND {
            let state = &mut *self.state.lock();
            let (due, position, topic) = match state.ledger.waiting.first_delayed() {
                Some((due, position, topic)) if due <= now => (due, position, topic.to_owned()),
                next => return Ok(next.map(|(due, ..)| due)),
            };
            let ending = Change::NoDelay(topic.clone(), due, position);
            let Some(record) = self.read_waiting(position)? else {
                self.record(state, [ending])?;
                continue;
            };
            // Delivery frees nothing until it is consumed, so it must leave room for that.
            let mut message = restored(&record);
            message.essential = false;
            match self.place(state, message, [ending.clone()]) {
                // The message itself is at fault. It is kept, but must not hold up those behind it.
                Err(status) if status.code != ResultCode::SERVICE_NOT_AVAILABLE => {
                    tracing::error!(%status, topic, id = record.id(), "cannot deliver a message");
                    let later = Change::Delay(
                        topic,
                        self.clock.after(REFUSED_DELAY),
                        Some((&record).into()),
                    );
                    self.record(state, [later, ending])?;
                }
                result => drop(result?),
            }
        }
        Ok(Some(now))
    }

    /// A handle in RocketMQ's layout, since its clients read the topic and broker out of it.
    pub(super) fn recall_handle(&self, message: &Message<'_>, delay: Delay) -> Option<String> {
        let (id, name) =
            (message.id.as_ref().filter(|_| delay.level.is_none())?, &self.options.name);
        Some(URL_SAFE.encode(format!("v1 {} {name} {} {id}", message.topic, delay.due)))
    }

    /// Returns the id of the message that will now never be delivered.
    pub(super) fn recall(&self, topic: &str, handle: &str) -> Result<String, Status> {
        let refuse = |remark| Status::new(ResultCode::ILLEGAL_OPERATION, remark);
        let foreign = || {
            refuse("that is not a recall handle of this topic and broker")
                .because(Cause::ForeignReceipt)
        };
        let own = RecallHandle::read(handle, topic).filter(|own| own.broker == *self.options.name);
        let RecallHandle { due, id, .. } = own.ok_or_else(foreign)?;
        let (waiter, id) = (Waiter::Delayed { topic: topic.into(), due }, id.as_str());

        let state = &mut *self.state.lock();
        self.make_findable(state)?;
        let copies =
            self.store.query_by_key(topic::TIMER, id).flatten().filter(|own| own.id() == Some(id));
        let waiting =
            copies.map(|own| own.position()).filter(|&at| state.ledger.waiting.has(&waiter, at));
        let changes: Vec<_> = waiting.map(|position| waiter.end(position)).collect();
        if changes.is_empty() {
            return Err(
                refuse("the message has been delivered or recalled").because(Cause::NotWaiting)
            );
        }
        self.record(state, changes)?;
        Ok(id.into())
    }
}
