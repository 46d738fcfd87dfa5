//! Listing dead letters, giving them another round, and giving them up.
//!
//! A message whose last lease has ended counts as one even while there is no room to copy it to the
//! dead-letter topic. Otherwise nothing could free a store that is full of them.

use super::MAX_ANSWER_BYTES;
use super::retry::redelivered;
use crate::broker::engine::Engine;
use crate::broker::refusals;
use crate::broker::state::{Change, Key, Lease, State, Subscription, Waiter};
use crate::format::{LogPosition, topic};
use crate::protocol::{Cause, Status};
use crate::store::StoredMessage;

/// Where a dead letter is now.
enum Letter<'a> {
    /// In the dead-letter topic, with the change that ends its wait.
    Copied(LogPosition, Change),
    InPlace(&'a Subscription, Key),
}

impl Engine {
    pub(super) fn dead_letters(
        &self,
        group: &str,
        origin: &str,
        from: LogPosition,
        max: u32,
    ) -> Result<Vec<StoredMessage>, Status> {
        // Held throughout, so that retention moves none of them meanwhile.
        let ledger = &self.state.lock().ledger;
        let copied = ledger.waiting.dead_in(&topic::dead_letters(group), origin).into_iter();
        let copied =
            copied.flat_map(|letters| letters.range(from..)).map(|(&position, _)| position);
        let in_place = ledger.subscriptions.get(group, origin).into_iter().flat_map(|own| {
            own.exhausted.iter().filter_map(|&(lane, offset)| {
                let (topic, queue) = own.queue_of(lane);
                self.store.position_of(topic, queue, offset).filter(|&position| position >= from)
            })
        });
        let mut positions: Vec<_> = in_place.chain(copied).collect();
        positions.sort_unstable();

        let (mut found, mut bytes) = (Vec::new(), 0);
        for position in positions {
            if found.len() >= max as usize || bytes >= MAX_ANSWER_BYTES {
                break;
            }
            let record = self.read_waiting(position)?;
            bytes += record.as_ref().map_or(0, |record| u64::from(record.size()));
            found.extend(record);
        }
        Ok(found)
    }

    pub(super) fn redrive(
        &self,
        group: &str,
        origin: &str,
        position: LogPosition,
        id: Option<&str>,
    ) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        let (position, ending) = match self.find_letter(state, group, origin, position, id)? {
            Letter::Copied(position, ending) => (position, ending),
            Letter::InPlace(own, key) => {
                let (old, serial) = (own.leases[&key], self.next_serial());
                let change = own.lease(key, Lease { attempt: 0, is_last: false, serial, ..old });
                self.wake_at(old.until);
                return self.record(state, [change]);
            }
        };
        let record = self.view(position)?;
        // Only this group is to get it again, so it does not go back to its topic.
        let own = state.ledger.subscriptions.get(group, origin).filter(|own| own.takes_leases);
        let target = own.map_or_else(|| topic::retry(group), |own| own.retry_topic.clone());
        let copy = self.admit_copy(&state.ledger, redelivered(&record, target, 0), position)?;
        self.place(state, copy, [ending]).map(drop)
    }

    pub(super) fn discard(
        &self,
        group: &str,
        origin: &str,
        position: LogPosition,
        id: Option<&str>,
    ) -> Result<(), Status> {
        let state = &mut *self.state.lock();
        let ending = match self.find_letter(state, group, origin, position, id)? {
            Letter::Copied(_, ending) => ending,
            Letter::InPlace(own, key) => own.done(key, 1),
        };
        self.record(state, [ending])
    }

    /// If a letter has been copied since it was listed, its id finds it.
    fn find_letter<'a>(
        &self,
        state: &'a State,
        group: &str,
        origin: &str,
        listed_at: LogPosition,
        id: Option<&str>,
    ) -> Result<Letter<'a>, Status> {
        let name = topic::dead_letters(group);
        let waiter = Waiter::Dead { topic: name.clone(), origin: origin.into() };
        let copied = |position| {
            let is_waiting = state.ledger.waiting.has(&waiter, position);
            is_waiting.then(|| Letter::Copied(position, waiter.end(position)))
        };
        if let Some(letter) = copied(listed_at) {
            return Ok(letter);
        }
        let listed = self.store.get_by_position(listed_at)?;
        if let (Some(record), Some(own)) = (&listed, state.ledger.subscriptions.get(group, origin))
        {
            let key = own.leased_at(record.topic(), record.queue(), record.queue_offset());
            if let Some(key) = key.filter(|key| own.exhausted.contains(key)) {
                return Ok(Letter::InPlace(own, key));
            }
        }
        // One that retention has not reached in the dead-letter topic was redriven or discarded, and
        // a later letter with its id is another.
        let may_have_moved = self.retention.may_have_moved(listed_at)
            || listed.is_none_or(|record| record.topic() != name);
        let id = id.filter(|_| may_have_moved);
        if id.is_some() {
            self.make_findable(state)?;
        }
        let mut copies = id.into_iter().flat_map(|id| {
            self.store.query_by_key(&name, id).flatten().filter(move |own| own.id() == Some(id))
        });
        copies.find_map(|copy| copied(copy.position())).ok_or_else(|| {
            let remark = format!("group {group:?} has no such dead letter from {origin:?}");
            refusals::failed(remark).because(Cause::NotWaiting)
        })
    }
}
