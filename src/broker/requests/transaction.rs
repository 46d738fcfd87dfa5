//! Half messages: holding them, deciding them once, and asking about those that stay open.

use std::time::Duration;

use bytes::Bytes;

use super::{copy_of, redirect, restored};
use crate::broker::due::Next;
use crate::broker::engine::Engine;
use crate::broker::journal::append_one;
use crate::broker::refusals;
use crate::broker::state::{Change, Half, State};
use crate::format::properties::{CHECK_IMMUNITY, CHECK_TIMES, PGROUP, REAL_TOPIC};
use crate::format::{LogPosition, Record, RecordDraft, Timestamp, TransactionType, topic};
use crate::message::Message;
use crate::protocol::{EndTransaction, PeerRequest, Status, TransactionCheck, TransactionState};
use crate::store::{Receipt, StoredMessage};

impl Engine {
    pub(super) fn check_half(&self, message: &Message<'_>) -> Result<(), Status> {
        if self.options.reject_transactions {
            Err(refusals::forbidden("this broker is set to reject transactional messages"))
        } else if message.is_delayed() {
            Err(refusals::illegal("a transactional message cannot be delayed"))
        } else {
            Ok(())
        }
    }

    pub(super) fn hold_half(&self, message: Message<'_>) -> Result<Receipt, Status> {
        let immunity = message.value_of(CHECK_IMMUNITY).and_then(|seconds| seconds.parse().ok());
        let wait = immunity.map_or(self.options.transaction_timeout, Duration::from_secs);
        let half = Half { checks: 0, next_check: self.clock.after(wait) };
        let held = redirect(message, topic::HALF, 0);
        let receipt = self.place(&mut self.state.lock(), held, [Change::Half(None, half, None)])?;
        self.wake_at(half.next_check);
        Ok(receipt)
    }

    pub(super) fn end_transaction(&self, end: &EndTransaction) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        let id = end.position;
        let missing = || refusals::failed(format_args!("no half message lies at position {id}"));
        let Some(&open) = state.ledger.waiting.transactions.get(&id) else {
            // It is decided already, and the first outcome stands.
            let is_half =
                self.store.get_by_position(id)?.is_some_and(|own| own.topic() == topic::HALF);
            return if is_half || id < self.store.log_bounds().start {
                Ok(())
            } else {
                Err(missing())
            };
        };
        let record = self.read_waiting(open.place.0)?.ok_or_else(missing)?;
        if record.properties().get(PGROUP) != Some(&end.group) {
            return Err(refusals::failed(format_args!(
                "the half message is not from group {:?}",
                end.group
            )));
        }
        if let Some(offset) = end.queue_offset.filter(|&offset| offset != open.first_offset) {
            return Err(refusals::failed(format_args!(
                "the half message does not have offset {offset}"
            )));
        }
        match end.state {
            TransactionState::Unknown => Ok(()),
            TransactionState::Rollback => {
                self.place(state, decided(&record), [Change::NoHalf(id)]).map(drop)
            }
            TransactionState::Commit => {
                let flag = record.sys_flag().with_transaction(TransactionType::Commit);
                let message = restored(&record).sys_flag(flag).prepared_position(record.position());
                self.replace_half(state, &record, message, Change::NoHalf(id))
            }
        }
    }

    /// Ends the open transactions of a topic, so that no commit brings it back once it is deleted.
    pub(super) fn roll_back_all(&self, state: &mut State, topic: &str) -> Result<(), Status> {
        let open = state.ledger.waiting.transactions.iter().map(|(&id, own)| (id, own.place.0));
        for (id, position) in open.collect::<Vec<_>>() {
            if let Some(record) = self.read_waiting(position)?
                && record.properties().get(REAL_TOPIC) == Some(topic)
            {
                self.place(state, decided(&record), [Change::NoHalf(id)])?;
            }
        }
        Ok(())
    }

    /// Stores what takes a half message's place.
    fn replace_half(
        &self,
        state: &mut State,
        half: &StoredMessage,
        message: Message<'_>,
        change: Change,
    ) -> Result<(), Status> {
        self.place(state, message, [change])?;
        // Only Apache RocketMQ reads this. Without it, it would ask the producer once more.
        let _ = append_one(&self.store, &decided(half));
        Ok(())
    }

    pub(in crate::broker) fn move_half(
        &self,
        state: &mut State,
        record: &StoredMessage,
        id: LogPosition,
    ) -> Result<(), Status> {
        let open = state.ledger.waiting.transactions[&id];
        let change = Change::Half(Some((id, open.first_offset)), open.half, None);
        self.replace_half(state, record, copy_of(record), change)
    }

    pub(in crate::broker) fn check_transactions(&self, now: Timestamp) -> Next {
        loop {
            let check = {
                let state = &mut *self.state.lock();
                match state.ledger.waiting.checks.first() {
                    Some(&(time, id)) if time <= now => self.count_check(state, id)?,
                    next => return Ok(next.map(|&(time, _)| time)),
                }
            };
            let Some(check) = check else { continue };
            let group = check.message.properties().get(PGROUP).unwrap_or_default();
            let producer = self.members.lock().next_producer(group);
            drop(producer.map(|producer| producer.ask(PeerRequest::CheckTransaction(check))));
        }
    }

    /// Returns the question to ask, unless the limit is reached and the message abandoned.
    fn count_check(
        &self,
        state: &mut State,
        id: LogPosition,
    ) -> Result<Option<TransactionCheck>, Status> {
        let open = state.ledger.waiting.transactions[&id];
        let Some(record) = self.read_waiting(open.place.0)? else {
            return self.record(state, [Change::NoHalf(id)]).map(|()| None);
        };
        if open.half.checks >= self.options.max_transaction_checks {
            tracing::warn!(id = record.id(), "no producer would decide a transaction");
            let message = redirect(restored(&record), topic::HALF_ABANDONED, 0);
            return self.replace_half(state, &record, message, Change::NoHalf(id)).map(|()| None);
        }
        let interval = self.options.transaction_check_interval.max(Duration::from_millis(1));
        let half = Half { checks: open.half.checks + 1, next_check: self.clock.after(interval) };
        self.record(state, [Change::Half(Some((id, open.first_offset)), half, Some(open.place))])?;
        let message = as_sent(&record, id, half.checks);
        Ok(message.map(|message| TransactionCheck {
            position: id,
            queue_offset: open.first_offset,
            message,
        }))
    }
}

/// RocketMQ's note that a half message needs no more checks.
fn decided(half: &StoredMessage) -> Message<'static> {
    Message::new(topic::HALF_DECIDED, half.queue_offset().to_string()).tag("d").essential()
}

/// The half message as a record of its real topic and queue.
fn as_sent(half: &StoredMessage, id: LogPosition, checks: u32) -> Option<Record<Bytes>> {
    let message = restored(half).property(CHECK_TIMES, checks.to_string());
    let (mut properties, mut bytes) = (Vec::new(), Vec::new());
    message.encode_properties(&mut properties);
    let draft = message.draft(half.store_host(), half.store_time());
    RecordDraft { position: id, properties: &properties, trailer: false, ..draft }
        .encode(&mut bytes)
        .ok()?;
    Record::decode_unchecked(bytes.into()).ok()
}
