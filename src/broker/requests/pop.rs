//! Leasing messages out: the oldest first, from any queue, one of a message group at a time.

use std::sync::Arc;

use super::MAX_ANSWER_BYTES;
use super::lease::check_duration;
use crate::broker::engine::Engine;
use crate::broker::park::Look;
use crate::broker::refusals;
use crate::broker::session::Connection;
use crate::broker::state::{Change, Key, Lane, Lease, RETRY_LANE, State, Subscription};
use crate::filter::Filter;
use crate::format::{LogPosition, QueueOffset, properties};
use crate::protocol::{Call, Leased, PopRequest, Popped, Status};
use crate::store::{ReadError, StoredMessage};

/// How many messages one hold of the state lock reads in search of one that can be leased.
const READS_PER_ROUND: usize = 1024;

/// A lane, with the offsets that are kept in it.
type Span = (Lane, std::ops::Range<QueueOffset>);

/// What one round has picked, before any of it is recorded.
#[derive(Default)]
struct Picked {
    messages: Vec<(Key, StoredMessage)>,
    /// Messages that the filter turned away, or that are no longer there.
    passed: Vec<Change>,
    /// Reported once, after which the group goes on past it.
    damage: Option<ReadError>,
    /// It stopped at its limit of reads, and not for lack of messages.
    is_cut_short: bool,
}

impl Connection {
    pub(super) fn pop(self: &Arc<Self>, request: &PopRequest) -> Result<Call, Status> {
        const MAX: u32 = PopRequest::MAX_MESSAGES;
        check_duration(request.lease)?;
        if !(1..=MAX).contains(&request.max) {
            return Err(refusals::invalid(format_args!(
                "a pop takes 1 to {MAX} messages, not {}",
                request.max
            )));
        }
        if request.max_attempts == Some(0) {
            return Err(refusals::invalid("a message must be allowed at least one attempt"));
        }
        let first = self.engine.look_for_work(request)?;
        Ok(self.park(first, request.hold, || {
            let request = request.clone();
            move |Connection { engine, .. }: &Connection| {
                engine.with_room(|| engine.look_for_work(&request))
            }
        }))
    }
}

impl Engine {
    fn look_for_work(self: &Arc<Self>, request: &PopRequest) -> Result<Look, Status> {
        loop {
            let mut state = self.state.lock();
            let before = state.last_write;
            let look = self.round(&mut state, request);
            let has_written = state.last_write != before;
            drop(state);
            match look {
                // A message that kills its process would never have an attempt counted if its lease
                // were still in memory by then. So after a crash, leases on the suspects are awaited.
                Ok(Round::Leased(popped))
                    if popped
                        .messages
                        .iter()
                        .any(|own| own.record.position() < self.suspects_end) =>
                {
                    return Ok(Look::Over(self.confirm_leases(request, popped)));
                }
                _ if has_written => self.sync_soon(),
                _ => {}
            }
            match look? {
                Round::Leased(popped) => return Ok(Look::Over(Call::ready(Ok(popped.into())))),
                Round::Nothing(look) => return Ok(look),
                Round::Unfinished => {}
            }
        }
    }

    fn round(&self, state: &mut State, request: &PopRequest) -> Result<Round, Status> {
        let PopRequest { group, topic, .. } = request;
        let max_attempts = self.enabled_group(state, group)?.max_retries.saturating_add(1);
        let spans = self.spans(state, request)?;
        let own = state.ledger.subscriptions.get_mut(group, topic).expect("it was just added");
        let now = self.clock.now();
        own.expire(now);

        // The line has moved on, so if that cannot be recorded it must be built again.
        let picked =
            self.pick(own, &spans, request).inspect_err(|_| own.line = Default::default())?;
        let (until, serial) = (self.clock.after(request.lease), self.next_serial());
        let mut messages = Vec::with_capacity(picked.messages.len());
        let (mut leases, mut are_paid_for) = (Vec::new(), true);
        for (key, record) in picked.messages {
            // The first lease after a restart counts as paid for too, or no crash would be counted.
            are_paid_for &= own.leases.get(&key).is_none_or(|last| last.since < self.opened_at);
            let before = own
                .leases
                .get(&key)
                .map_or(record.reconsume_times().max(0) as u32, |last| last.attempt);
            let attempt = before.saturating_add(1);
            let is_last = attempt >= request.max_attempts.unwrap_or(max_attempts);
            let lease = Lease { attempt, since: now, until, serial, is_last, is_released: false };
            leases.push(own.lease(key, lease));
            messages.push(Leased {
                record,
                attempt,
                lease: self.lease_id(key, &lease, request.lease),
            });
        }
        let recorded = self
            .record(state, picked.passed)
            .and_then(|()| self.record_leases(state, leases, are_paid_for));
        let own = state.ledger.subscriptions.get_mut(group, topic).expect("it was just added");
        recorded.inspect_err(|_| own.line = Default::default())?;

        let unread =
            |(lane, kept): &Span| own.next_open(*lane, own.line.cursor(*lane).max(kept.start));
        if !messages.is_empty() {
            self.wake_at(until);
            let backlog =
                spans.iter().map(|span| span.1.end.0.saturating_sub(unread(span).0)).sum();
            return Ok(Round::Leased(Popped { messages, backlog }));
        }
        if let Some(damage) = picked.damage {
            return Err(damage.into());
        }
        if picked.is_cut_short {
            return Ok(Round::Unfinished);
        }
        let arrivals = spans.iter().filter(|_| !request.hold.is_zero()).map(|span| {
            let (topic, queue) = own.queue_of(span.0);
            self.store.wait_for_message(topic, queue, unread(span))
        });
        let (arrivals, changed) = (arrivals.collect(), Some(own.changed.listen()));
        Ok(Round::Nothing(Look::Nothing { answer: Popped::default().into(), arrivals, changed }))
    }

    /// The lanes that a request reads. A group that is new to one is given its start there.
    fn spans(&self, state: &mut State, request: &PopRequest) -> Result<Vec<Span>, Status> {
        let PopRequest { group, topic, queue, .. } = request;
        let count = self.readable(&state.ledger, topic, *queue)?;
        self.add_reader(state, group, topic, true)?;
        let (ledger, mut starts) = (&state.ledger, Vec::new());
        let own = ledger.subscriptions.get(group, topic).expect("it was just added");
        let lanes = queue.map_or(0..count, |queue| queue..queue + 1).chain([RETRY_LANE]);
        let spans = lanes.map(|lane| {
            let (name, queue) = own.queue_of(lane);
            let kept = self.bounds(ledger, name, queue);
            match own.lanes.get(&lane) {
                None if !request.from_oldest && lane != RETRY_LANE => {
                    let start =
                        if self.is_young(ledger, name, queue) { kept.start } else { kept.end };
                    starts.push(Change::Offset(group.clone(), topic.clone(), lane, start));
                }
                // Deleted before the group came, or by a policy that the user chose.
                progress => {
                    let floor = progress.map_or(QueueOffset(0), |progress| progress.floor);
                    starts.extend(
                        (floor < kept.start).then(|| own.done((lane, floor), kept.start - floor)),
                    );
                }
            }
            (lane, kept)
        });
        let spans = spans.collect();
        self.record(state, starts)?;
        Ok(spans)
    }

    fn pick(
        &self,
        own: &mut Subscription,
        spans: &[Span],
        request: &PopRequest,
    ) -> Result<Picked, Status> {
        let (mut picked, mut bytes, mut reads) = (Picked::default(), 0, 0);
        while picked.messages.len() < request.max as usize && bytes < MAX_ANSWER_BYTES {
            let Some((_, key, is_ready)) =
                spans.iter().filter_map(|span| self.head(own, span)).min()
            else {
                break;
            };
            reads += 1;
            if reads > READS_PER_ROUND {
                picked.is_cut_short = true;
                break;
            }
            let (topic, queue) = own.queue_of(key.0);
            let record = match self.store.get_message(topic, queue, key.1, 1, &Filter::ALL) {
                Ok(mut got) => got.messages.pop().filter(|record| record.queue_offset() == key.1),
                Err(ReadError::Damaged { .. }) if !picked.messages.is_empty() => break,
                Err(ReadError::Damaged { damage, .. }) => {
                    tracing::error!(group = own.group, %damage, "passed a damaged message");
                    // The group goes on by itself, so it is told of no offset to resume at.
                    picked.damage = Some(ReadError::Damaged { damage, resume: None });
                    None
                }
                Err(error) => return Err(error.into()),
            };
            if !is_ready {
                own.line.move_cursor(key.0, key.1 + 1);
            }
            // One that has been leased before was wanted then, and is not given up now.
            let is_wanted = |record: &_| {
                own.leases.contains_key(&key) || is_ready || request.filter.matches(record)
            };
            let Some(record) = record.filter(is_wanted) else {
                own.line.withdraw(key);
                picked.pass(own, key, is_ready);
                if picked.damage.is_some() {
                    break;
                }
                continue;
            };
            if !is_ready {
                let whole_queue = request.ordered.then(|| format!("\0{}", key.0));
                let group =
                    record.properties().get(properties::MESSAGE_GROUP).or(whole_queue.as_deref());
                own.line.admit(key, record.position(), group);
                own.offer(key);
            }
            if own.line.first_ready(key.0).is_some_and(|(offset, _)| offset == key.1) {
                own.line.withdraw(key);
                bytes += u64::from(record.size());
                picked.messages.push((key, record));
            }
        }
        // A message that was passed may have held up its message group.
        picked.is_cut_short |= !picked.passed.is_empty();
        Ok(picked)
    }

    /// A lane's oldest message that is ready or has not been read: where it lies, and which it is.
    fn head(&self, own: &Subscription, (lane, kept): &Span) -> Option<(LogPosition, Key, bool)> {
        if let Some((offset, position)) = own.line.first_ready(*lane) {
            return Some((position, (*lane, offset), true));
        }
        let offset = own.next_open(*lane, own.line.cursor(*lane).max(kept.start));
        let (topic, queue) = own.queue_of(*lane);
        // If its entry cannot be read, it goes first, and reading it finds out why.
        let position = || self.store.position_of(topic, queue, offset).unwrap_or_default();
        (offset < kept.end).then(|| (position(), (*lane, offset), false))
    }
}

enum Round {
    Leased(Popped),
    Nothing(Look),
    Unfinished,
}

impl Picked {
    /// Counts a message as consumed, in one run with its neighbours where the line has none of them.
    fn pass(&mut self, own: &Subscription, key: Key, is_in_line: bool) {
        let run = self.passed.iter_mut().rev().find_map(|change| match change {
            Change::Done(_, _, lane, start, count) if *lane == key.0 => Some((*start, count)),
            _ => None,
        });
        match run {
            Some((start, count))
                if start + *count == key.1 && !is_in_line && !own.line.has_seen((key.0, start)) =>
            {
                *count += 1;
            }
            _ => self.passed.push(own.done(key, 1)),
        }
    }
}
