//! What becomes of a lease: it is acknowledged, changed, given back, or runs out.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::retry::redelivered;
use crate::broker::due::Next;
use crate::broker::engine::Engine;
use crate::broker::refusals;
use crate::broker::state::{Key, Lease, RETRY_LANE, State, Subscription};
use crate::filter::Filter;
use crate::format::{QueueOffset, Timestamp, topic};
use crate::protocol::{
    Call, Cause, LeaseChange, LeaseId, LeaseSource, PopRequest, Popped, ResultCode, Status,
};
use crate::store::{ReadError, StoredMessage};

/// A retry that is further off than this becomes a delayed message, so that it holds no segment.
const LONGEST_RETRY_IN_PLACE: Duration = Duration::from_secs(600);

pub(super) fn check_duration(lease: Duration) -> Result<(), Status> {
    if lease.is_zero() || lease > PopRequest::MAX_LEASE {
        let hours = PopRequest::MAX_LEASE.as_secs() / 3600;
        let remark =
            format!("the lease is {lease:?}; it must be above zero and at most {hours} hours");
        return Err(refusals::invalid(remark).because(Cause::BadLease));
    }
    Ok(())
}

/// Leases whose answer waits for a sync. If its call is dropped meanwhile, no one has had the
/// messages, so they are free again and their attempts are not counted.
struct Undelivered {
    engine: Arc<Engine>,
    group: String,
    topic: String,
    leases: Vec<LeaseId>,
}

impl Drop for Undelivered {
    fn drop(&mut self) {
        let Self { engine, group, topic, leases } = self;
        leases.iter().for_each(|id| engine.take_back(group, topic, id, false));
    }
}

impl Engine {
    /// Answers a pop once its leases are stored.
    pub(super) fn confirm_leases(self: &Arc<Self>, request: &PopRequest, popped: Popped) -> Call {
        let leases = popped.messages.iter().map(|own| own.lease.clone()).collect();
        let call = self.confirm_state(popped);
        if call.is_ready() {
            return call;
        }
        let (group, topic) = (request.group.clone(), request.topic.clone());
        let undelivered = Undelivered { engine: Arc::clone(self), group, topic, leases };
        Call::later(async move {
            let (outcome, mut undelivered) = (call.await, undelivered);
            undelivered.leases.clear();
            outcome
        })
    }

    /// Ends a lease now. If it `was_tried`, that is as if its time had run out: the attempt counts,
    /// and the receipt is good until the next delivery. Should this fail, the lease runs its time.
    pub(in crate::broker) fn take_back(
        &self,
        group: &str,
        topic: &str,
        id: &LeaseId,
        was_tried: bool,
    ) {
        let (mut state, now) = (self.state.lock(), self.clock.now());
        let Ok((own, key, old)) = self.held(&state, group, topic, id) else { return };
        let mut ended = Lease { until: old.until.min(now), ..old };
        if !was_tried {
            let attempt = old.attempt.saturating_sub(1);
            ended = Lease { attempt, serial: self.next_serial(), is_last: false, ..ended };
        }
        let change = own.lease(key, ended);
        if ended != old && self.record_leases(&mut state, vec![change], false).is_ok() {
            // Timed work makes any dead letter, but parked polls need not wait for that.
            state.ledger.subscriptions.get_mut(group, topic).map(|own| own.expire(now));
            drop(state);
            self.wake_at(now);
            self.sync_soon();
        }
    }

    /// A number that no recent lease has had. RocketMQ's clients take 999
    /// and numbers beyond 31 bits for something else.
    pub(super) fn next_serial(&self) -> u32 {
        (self.serials.fetch_add(1, Relaxed) % 2_000_000_000) as u32 + 1000
    }

    pub(super) fn lease_id(
        &self,
        (lane, offset): Key,
        lease: &Lease,
        duration: Duration,
    ) -> LeaseId {
        let (source, queue) =
            if lane == RETRY_LANE { (LeaseSource::RetryV2, 0) } else { (LeaseSource::Topic, lane) };
        let (broker, since, serial) = (self.options.name.clone(), lease.since, lease.serial);
        LeaseId { broker, source, queue, offset, batch_start: offset, since, duration, serial }
    }

    /// The lease that `id` names, if it is still its message's latest. It may have run out.
    pub(in crate::broker) fn held<'a>(
        &self,
        state: &'a State,
        group: &str,
        topic: &str,
        id: &LeaseId,
    ) -> Result<(&'a Subscription, Key, Lease), Status> {
        let refuse =
            |remark, cause| Status::new(ResultCode::ILLEGAL_OPERATION, remark).because(cause);
        let key = (if id.source == LeaseSource::Topic { id.queue } else { RETRY_LANE }, id.offset);
        let own =
            state.ledger.subscriptions.get(group, topic).filter(|_| id.broker == self.options.name);
        let Some(own) = own.filter(|own| id.offset < own.reach(key.0)) else {
            let remark =
                format!("this broker gave group {group:?} no such lease on topic {topic:?}");
            return Err(refuse(remark, Cause::ForeignReceipt));
        };
        let remark = match own.leases.get(&key) {
            Some(&lease) if (lease.since, lease.serial) == (id.since, id.serial) => {
                return Ok((own, key, lease));
            }
            Some(_) => "the lease has been changed, or has run out and been given anew",
            None => "the message has been acknowledged, put off or made a dead letter since",
        };
        Err(refuse(remark.into(), Cause::StaleReceipt))
    }

    pub(super) fn ack(&self, group: &str, topic: &str, id: &LeaseId) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        let (own, key, _) = self.held(state, group, topic, id)?;
        let done = own.done(key, 1);
        self.record(state, [done])
    }

    pub(super) fn change_lease(&self, change: &LeaseChange) -> Result<LeaseId, Status> {
        let &LeaseChange { ref group, ref topic, duration, release, .. } = change;
        if !release {
            check_duration(duration)?;
        }
        let delay = self.timer_delay(duration)?;
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let (own, key, old) = self.held(state, group, topic, &change.lease)?;
        let (since, serial) = (self.clock.now(), self.next_serial());
        // The last attempt has no retry to wait for.
        let until = if release && old.is_last { since } else { delay.due };
        let lease = Lease { since, until, serial, is_released: release, ..old };
        let id = self.lease_id(key, &lease, duration);

        let (done, changed) = (own.done(key, 1), own.lease(key, lease));
        if release
            && !old.is_last
            && duration > LONGEST_RETRY_IN_PLACE
            && own.line.is_unordered(key)
            && let Some(record) = self.leased_record(own, key)?
        {
            let copy = redelivered(&record, own.retry_topic.clone(), old.attempt);
            // If there is no room for a copy, it waits where it is.
            let admitted = self.admit_copy(&state.ledger, copy, record.position());
            if admitted.and_then(|copy| self.hold(state, copy, delay, Some(done))).is_ok() {
                return Ok(id);
            }
        }
        self.record_leases(state, vec![changed], false)?;
        drop(guard);
        if until <= since {
            // Should this fail, timed work tries again.
            let _ =
                self.with_room(|| self.end_leases_of(&mut self.state.lock(), group, topic, since));
        }
        self.wake_at(until);
        Ok(id)
    }

    pub(in crate::broker) fn end_leases(&self, now: Timestamp) -> Next {
        let state = &mut *self.state.lock();
        let next = state.ledger.subscriptions.all_mut().filter_map(|own| own.expire(now)).min();
        next.into_iter().for_each(|next| self.wake_at(next));
        let exhausted = state.ledger.subscriptions.all().filter(|own| !own.exhausted.is_empty());
        let names: Vec<_> = exhausted.map(|own| (own.group.clone(), own.topic.clone())).collect();
        // One group's trouble must not hold up the others.
        let results: Vec<_> = names
            .iter()
            .map(|(group, topic)| self.end_leases_of(state, group, topic, now))
            .collect();
        results.into_iter().collect::<Result<(), _>>().map(|()| next)
    }

    /// Makes dead letters of the messages whose last lease has ended.
    fn end_leases_of(
        &self,
        state: &mut State,
        group: &str,
        topic: &str,
        now: Timestamp,
    ) -> Result<(), Status> {
        let Some(own) = state.ledger.subscriptions.get_mut(group, topic) else { return Ok(()) };
        own.expire(now);
        let (mut result, mut from, mut has_buried) = (Ok(()), Unbounded, false);
        loop {
            let own = state.ledger.subscriptions.get(group, topic).expect("it was just found");
            let Some(&key) = own.exhausted.range((from, Unbounded)).next() else {
                if !has_buried || own.exhausted.is_empty() {
                    return result;
                }
                // One that had no room may be the oldest by now.
                (result, from, has_buried) = (Ok(()), Unbounded, false);
                continue;
            };
            let buried = self.bury(state, group, topic, key);
            from = match &buried {
                // The younger ones of its lane would fare no better.
                Err(status) if status.code == ResultCode::SERVICE_NOT_AVAILABLE => {
                    Excluded((key.0, QueueOffset::LIMIT))
                }
                _ => Excluded(key),
            };
            has_buried |= buried.is_ok();
            result = result.and(buried);
        }
    }

    /// Makes a leased message a dead letter at once: where it lies, if there is no room for a copy.
    pub(super) fn give_up(
        &self,
        state: &mut State,
        group: &str,
        topic: &str,
        key: Key,
    ) -> Result<(), Status> {
        match self.bury(state, group, topic, key) {
            Err(status) if status.cause == Some(Cause::Full) => {}
            buried => return buried,
        }
        let own = state.ledger.subscriptions.get(group, topic).expect("it has the lease");
        let (now, serial) = (self.clock.now(), self.next_serial());
        let last = Lease { since: now, until: now, serial, is_last: true, ..own.leases[&key] };
        let change = own.lease(key, last);
        self.record_leases(state, vec![change], false)?;
        state.ledger.subscriptions.get_mut(group, topic).expect("it has the lease").expire(now);
        self.wake_at(now);
        Ok(())
    }

    fn bury(&self, state: &mut State, group: &str, topic: &str, key: Key) -> Result<(), Status> {
        let own = state.ledger.subscriptions.get(group, topic).expect("it has the lease");
        let (attempts, done) = (own.leases[&key].attempt, own.done(key, 1));
        let Some(record) = self.leased_record(own, key)? else { return self.record(state, [done]) };
        let copy = redelivered(&record, topic::dead_letters(group), attempts);
        self.place(state, self.admit_copy(&state.ledger, copy, record.position())?, [done])?;
        tracing::warn!(group, topic, id = record.id(), attempts, "made a dead letter");
        Ok(())
    }

    /// `None` if it is damaged, or has been deleted by a policy that the user chose.
    fn leased_record(
        &self,
        own: &Subscription,
        (lane, offset): Key,
    ) -> Result<Option<StoredMessage>, Status> {
        let (topic, queue) = own.queue_of(lane);
        match self.store.get_message(topic, queue, offset, 1, &Filter::ALL) {
            Err(error @ ReadError::Damaged { .. }) => {
                tracing::error!(group = own.group, %error, "a leased message is damaged");
                Ok(None)
            }
            got => Ok(got?.messages.pop().filter(|record| record.queue_offset() == offset)),
        }
    }
}
