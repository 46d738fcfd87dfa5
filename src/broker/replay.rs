//! Rebuilding the state from the log: from the last whole snapshot on, or else from its start.

use std::ops::Range;
use std::time::Duration;

use super::BrokerReport;
use super::journal::{SNAPSHOTS, implied_change};
use super::state::{Change, Half, Ledger, Place, State, VERSION};
use crate::disk::DiskError;
use crate::filter::Filter;
use crate::format::{
    Geometry, LogPosition, QueueOffset, QueueState, Record, Timestamp, Trailer, TransactionType,
    properties, topic,
};
use crate::inspect::{self, Event, InspectError, Inspector, Item};
use crate::store::commit_log::Scanned;
use crate::store::{Damage, MessageStore, StoredMessage};

/// A log that can be read: an open store's, or one that is only being looked at.
pub(super) trait Log {
    type Error;

    fn sizes(&self) -> Geometry;

    /// Every queue that has had a message, ordered by topic and number.
    fn queues(&self) -> Vec<QueueState>;

    /// `None` if the message is not there, or damaged.
    fn message(&self, topic: &str, queue: u32, offset: QueueOffset) -> Option<StoredMessage>;

    fn scan_from(&self, from: LogPosition, replay: &mut Replayed) -> Result<(), Self::Error>;
}

pub(super) struct Replayed {
    pub state: State,
    pub report: BrokerReport,
    /// The version of a state record that a later release wrote.
    pub newer_version: Option<u32>,
    /// Whether Apache RocketMQ has written any of the records.
    pub has_foreign_records: bool,
    /// The half messages that it has committed.
    pub committed: Vec<LogPosition>,
    levels: Vec<Duration>,
    /// Whether it began at a whole snapshot or with the log's first record ever.
    has_firm_start: bool,
}

pub(super) fn replay<L: Log>(log: &L, levels: &[Duration]) -> Result<Replayed, L::Error> {
    let snapshot = last_snapshot(log).unwrap_or_default();
    let (from, has_firm_start) = (snapshot.start, !snapshot.is_empty());
    let state = State { ledger: Ledger::new(log.sizes()), last_write: None, snapshot };
    let (report, newer_version, has_foreign_records, committed) = Default::default();
    let mut replayed = Replayed {
        state,
        report,
        newer_version,
        has_foreign_records,
        committed,
        levels: levels.into(),
        has_firm_start,
    };
    log.scan_from(from, &mut replayed)?;
    Ok(replayed)
}

fn last_snapshot(log: &impl Log) -> Option<Range<LogPosition>> {
    let queues = log.queues();
    let bounds =
        &queues.iter().find(|own| own.topic == topic::STATE && own.queue == SNAPSHOTS)?.bounds;
    let read = |offset: u64| log.message(topic::STATE, SNAPSHOTS, QueueOffset(offset));
    (bounds.start.0..bounds.end.0).rev().find_map(|offset| {
        let last = read(offset)?;
        let Change::SnapshotEnd(count) = Change::decode_all(last.body()).next_back()?? else {
            return None;
        };
        let mut before = (offset.checked_sub(count)?..offset).rev();
        let start = before.try_fold(last.position(), |_, offset| Some(read(offset)?.position()))?;
        Some(start..last.end())
    })
}

impl Replayed {
    /// `checked` says how the record was decoded.
    fn take<B: AsRef<[u8]>>(&mut self, record: &Record<B>, checked: Trailer) {
        self.report.replayed_records += 1;
        let (place, offset) = (Place::from(record), record.queue_offset());
        // RocketMQ copies a message with all its properties, but it writes no trailer of its own.
        let is_ours = checked == Trailer::Required || record.check_trailer().is_ok();
        self.has_foreign_records |= !is_ours;
        if !is_ours && record.sys_flag().transaction() == TransactionType::Commit {
            self.committed.push(record.prepared_position());
        }
        self.has_firm_start |= record.position() == LogPosition(0);
        let text = match record.topic() {
            topic::STATE if record.flag() > VERSION => {
                return self.newer_version = Some(record.flag() as u32);
            }
            // Part of a snapshot may have an offset without the acknowledgements above it.
            topic::STATE
                if record.queue() == SNAPSHOTS
                    && record.position() >= self.state.snapshot.end
                    && self.has_firm_start =>
            {
                return;
            }
            topic::STATE => Some(record.body()),
            _ => record.properties().get(properties::STATE_CHANGE).map(str::as_bytes),
        };
        let Some(text) = text.filter(|_| is_ours) else {
            let implied = self.unmarked_change(record);
            return implied.map_or((), |change| self.state.ledger.apply(change, place, offset));
        };
        for change in Change::decode_all(text) {
            match change {
                Some(change) => self.state.ledger.apply(change, place, offset),
                None => self.report.unreadable_changes += 1,
            }
        }
    }

    /// What a record that no pocketmq broker wrote means for the ledger.
    fn unmarked_change<B: AsRef<[u8]>>(&self, record: &Record<B>) -> Option<Change> {
        let (all, stored) = (record.properties(), record.store_time());
        let target = || all.get(properties::REAL_TOPIC).map(String::from);
        match record.topic() {
            topic::SCHEDULE => {
                let delay = self.levels.get(record.queue() as usize).or(self.levels.last())?;
                Some(Change::Delay(target()?, stored.saturating_add(*delay), None))
            }
            topic::TIMER => {
                // The end of its step on the wheel is when RocketMQ would have delivered it.
                let step = Timestamp(all.get(properties::TIMER_OUT_MS)?.parse().ok()?);
                Some(Change::Delay(target()?, step.saturating_add(Duration::from_secs(1)), None))
            }
            topic::HALF => {
                let checks =
                    all.get("TRANSACTION_CHECK_TIMES").and_then(|times| times.parse().ok());
                let half = Half { checks: checks.unwrap_or(0), next_check: stored };
                target().map(|_| Change::Half(None, half, None))
            }
            name => implied_change(name, || {
                all.get(properties::RETRY_TOPIC).or(all.get(properties::REAL_TOPIC))
            }),
        }
    }

    fn miss(&mut self, damage: Damage) {
        self.report.damage.push(damage);
    }
}

impl Log for MessageStore {
    type Error = DiskError;

    fn sizes(&self) -> Geometry {
        *self.geometry()
    }

    fn queues(&self) -> Vec<QueueState> {
        self.stats().queues
    }

    fn message(&self, topic: &str, queue: u32, offset: QueueOffset) -> Option<StoredMessage> {
        let found = self.get_message(topic, queue, offset, 1, &Filter::ALL).ok()?.messages.pop();
        found.filter(|message| message.queue_offset() == offset)
    }

    fn scan_from(&self, from: LogPosition, replay: &mut Replayed) -> Result<(), DiskError> {
        self.scan(from, |scanned, own| match scanned {
            Scanned::Record(record) => replay.take(&record, own.trailer_at(record.position())),
            Scanned::Damage(gap) | Scanned::Tail(gap) => replay.miss(gap.damage),
        })
    }
}

/// A directory that is not open here, with its queues as they were counted once.
pub(super) struct Inspected<'a> {
    inspector: &'a Inspector,
    stats: inspect::Stats,
}

impl<'a> Inspected<'a> {
    pub fn new(inspector: &'a Inspector) -> Result<Self, InspectError> {
        Ok(Self { inspector, stats: inspector.stats()? })
    }
}

impl Log for Inspected<'_> {
    type Error = InspectError;

    fn sizes(&self) -> Geometry {
        self.stats.geometry
    }

    fn queues(&self) -> Vec<QueueState> {
        let queues = self.stats.queues.iter().cloned();
        queues
            .map(|own| QueueState { topic: own.topic, queue: own.queue, bounds: own.bounds })
            .collect()
    }

    fn message(&self, topic: &str, queue: u32, offset: QueueOffset) -> Option<StoredMessage> {
        match self.inspector.read_queue(topic, queue, Some(offset), &Filter::ALL).next()? {
            Ok(Event::Message(message)) if message.queue_offset() == offset => Some(message),
            _ => None,
        }
    }

    fn scan_from(&self, from: LogPosition, replay: &mut Replayed) -> Result<(), InspectError> {
        for item in self.inspector.scan_from(from) {
            match item? {
                Item::Record(record) => replay.take(&record, Trailer::Advisory),
                Item::Damage(unreadable) => replay.miss(unreadable.damage),
            }
        }
        Ok(())
    }
}
