//! Refusing sends early enough that all which was accepted can still be consumed.
//!
//! Leases and acknowledgements are records too, and for a small message they take more of the log
//! than it does. So under `max_disk_bytes` each message is charged for them when it is sent. Half of
//! that stays for its acknowledgement or its discarding, whatever else is written.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};

use super::engine::Engine;
use super::replay::Log;
use super::state::{Change, Ledger, State};
use super::stats::lanes_of;
use crate::format::{LogPosition, QueueState, topic};
use crate::message::Message;
use crate::protocol::Status;
use crate::store::WriteError;

/// A lease record, and an acknowledgement or what a dead letter adds to its message; names aside.
const CONSUMING_BYTES: u64 = 512;
/// What a message takes beside its body and properties, entries included.
const OVERHEAD_BYTES: u64 = 400;
/// A waiting message's line in the last snapshot and in the next.
const SNAPSHOT_BYTES: u64 = 160;

/// What sends may still take before the figures are worked out again.
#[derive(Default)]
pub(super) struct Allowance {
    bytes: AtomicI64,
    /// The same for what a send has paid for, or what frees the oldest segment.
    urgent_bytes: AtomicI64,
    /// What it takes to consume one message of the topic with the most readers.
    per_message: AtomicU64,
}

impl Allowance {
    /// Has the next send work out the figures again, since a new reader makes messages dearer.
    pub fn revoke(&self) {
        self.bytes.store(0, Relaxed);
    }

    #[inline]
    fn take(&self, bytes: u64, is_urgent: bool) -> bool {
        let take = |from: &AtomicI64| from.fetch_sub(bytes as i64, Relaxed) >= bytes as i64;
        let (is_spare, is_there) = (take(&self.bytes), take(&self.urgent_bytes));
        if is_urgent { is_there } else { is_spare }
    }
}

impl Engine {
    #[inline]
    pub(super) fn admit(&self, messages: &[Message<'_>]) -> Result<(), Status> {
        if self.options.store.max_disk_bytes.is_none() {
            return Ok(());
        }
        // A delayed message is stored a second time when it is delivered.
        let own = messages.iter().map(|own| stored_bytes(own) << u8::from(own.is_delayed()));
        let (own, count) = (own.sum::<u64>(), messages.len() as u64);
        let take =
            || self.allowance.take(own + count * self.allowance.per_message.load(Relaxed), false);
        let is_admitted = take() || {
            self.reckon(&self.state.lock().ledger);
            take()
        };
        if is_admitted { Ok(()) } else { Err(self.over_budget()) }
    }

    fn can_afford(&self, ledger: &Ledger, bytes: u64, is_urgent: bool) -> bool {
        if self.options.store.max_disk_bytes.is_none() {
            return is_urgent || !self.store.is_short_of_space();
        }
        let take = || self.allowance.take(bytes, is_urgent);
        take() || self.reckon(ledger).is_some() && take()
    }

    /// Lets a failed message be copied to a retry or dead-letter topic. With no room to spare, that
    /// is only worth it in the oldest unread segment, which the copy helps to free.
    pub(super) fn admit_copy<'a>(
        &self,
        ledger: &Ledger,
        copy: Message<'a>,
        source: LogPosition,
    ) -> Result<Message<'a>, Status> {
        if self.options.store.max_disk_bytes.is_none() {
            return Ok(copy);
        }
        let bytes = stored_bytes(&copy);
        let is_oldest = || {
            let oldest = self.oldest_unread(ledger, &self.store.queues());
            self.store.geometry().segment_start(source) <= oldest
        };
        if self.can_afford(ledger, bytes, false)
            || is_oldest() && self.can_afford(ledger, bytes, true)
        {
            Ok(copy)
        } else {
            Err(self.over_budget())
        }
    }

    /// Records new or changed leases. A send pays for one, and a consumer can ask for any number. So
    /// with no room to spare, the others last only until a restart or the next snapshot.
    pub(super) fn record_leases(
        &self,
        state: &mut State,
        leases: Vec<Change>,
        are_paid_for: bool,
    ) -> Result<(), Status> {
        let bytes = leases.len() as u64 * CONSUMING_BYTES / 2;
        if leases.is_empty() || self.can_afford(&state.ledger, bytes, are_paid_for) {
            return self.record(state, leases);
        }
        leases.into_iter().for_each(|lease| state.ledger.assume(lease));
        Ok(())
    }

    /// Works out the allowance anew. Returns the share of the budget that it is, in percent.
    pub(super) fn reckon(&self, ledger: &Ledger) -> Option<u64> {
        let limit = self.options.store.max_disk_bytes?;
        let (owed, per_message) = owed(ledger, &self.store.queues());
        let room = self.store.room()?.min(i64::MAX as u64);
        let left = room.saturating_sub(owed);
        self.allowance.urgent_bytes.store(room.saturating_sub(owed / 2) as i64, Relaxed);
        self.allowance.per_message.store(per_message, Relaxed);
        self.allowance.bytes.store(left as i64, Relaxed);
        Some(left / limit.div_ceil(100))
    }

    fn over_budget(&self) -> Status {
        WriteError::OverBudget { limit: self.options.store.max_disk_bytes.unwrap_or_default() }
            .into()
    }
}

#[inline]
fn stored_bytes(message: &Message<'_>) -> u64 {
    (message.body.len() + message.properties_len()) as u64 + OVERHEAD_BYTES
}

/// The bytes that consuming everything will write, and the most that one more message adds.
fn owed(ledger: &Ledger, queues: &[QueueState]) -> (u64, u64) {
    let (mut owed, mut by_topic) = (0, BTreeMap::<&str, u64>::new());
    for own in ledger.subscriptions.all() {
        let each = CONSUMING_BYTES + 2 * (own.group.len() + own.topic.len()) as u64;
        let open = lanes_of(ledger, own, queues).map(|(lane, kept)| own.open_in(lane, kept));
        owed += each * open.sum::<u64>();
        *by_topic.entry(&own.topic).or_default() += each;
    }
    // One group is sure to come to a topic that has none.
    for QueueState { topic: name, queue, bounds } in queues {
        if !by_topic.contains_key(&**name) && !topic::is_system(name) && !name.starts_with('%') {
            let kept = ledger.visible(name, *queue, bounds.clone());
            owed += CONSUMING_BYTES * (kept.end - kept.start);
        }
    }
    let most = by_topic.into_values().max().unwrap_or(CONSUMING_BYTES);
    let waiting = &ledger.waiting;
    let count =
        waiting.delayed.values().map(|own| own.len()).sum::<usize>() + waiting.transactions.len();
    let dead = waiting.dead.values().map(|letters| letters.len() as u64).sum::<u64>();
    owed += dead * CONSUMING_BYTES;
    let copies = waiting.bytes.to_deliver;
    (owed + copies + count as u64 * (most + SNAPSHOT_BYTES), most)
}
