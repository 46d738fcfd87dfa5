//! Counting what each queue holds.

use std::collections::BTreeMap;
use std::ops::Range;

use super::entries::Entries;
use super::view::{Break, View};
use super::walk::{Numbering, Walk, is_in_a_queue};
use crate::format::{Geometry, LogPosition, QueueOffset, QueueState, Record, StoreState};
use crate::inspect::{InspectError, Inspector};
use crate::store::Damage;

/// A store's figures, from [`Inspector::stats`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The sizes of the files.
    pub geometry: Geometry,
    /// From the oldest kept segment to the end of the last record.
    pub log: Range<LogPosition>,
    /// Every queue that has had a message, ordered by topic and number.
    pub queues: Vec<QueueStats>,
    /// What counting came across. It reads the log only where it must, so there may be more.
    pub damage: Vec<Damage>,
}

/// One queue's figures.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStats {
    /// The queue's topic.
    pub topic: String,
    /// The queue's number within the topic.
    pub queue: u32,
    /// From the oldest kept message to the offset that the next one gets. Messages that damage has
    /// taken keep their offsets.
    pub bounds: Range<QueueOffset>,
    /// What the records of those messages take in the log.
    pub bytes: u64,
}

impl Inspector {
    /// Counts each queue's messages and bytes.
    ///
    /// # Errors
    /// If a file cannot be read.
    pub fn stats(&self) -> Result<Stats, InspectError> {
        self.stats_with_progress(|_, _| {})
    }

    /// The same, with `progress` called as by [`Inspector::verify_with_progress`].
    ///
    /// # Errors
    /// As [`Inspector::stats`].
    pub fn stats_with_progress(
        &self,
        progress: impl FnMut(u64, u64) + Send,
    ) -> Result<Stats, InspectError> {
        let (mut view, mut damage) = (View::new(&self.survey), Vec::new());
        view.progress = Box::new(progress);
        loop {
            match count(&mut view, &mut damage) {
                Ok((queues, end)) => {
                    let StoreState { geometry, log_start, .. } = *view.state();
                    return Ok(Stats { geometry, log: log_start..end, queues, damage });
                }
                Err(Break::Failed(error)) => return Err(error),
                Err(Break::Skip(found) | Break::Replan(found)) => damage.extend(found),
            }
        }
    }
}

fn count(
    view: &mut View<'_>,
    damage: &mut Vec<Damage>,
) -> Result<(Vec<QueueStats>, LogPosition), Break> {
    let mut note = |interruption: Break| match interruption {
        Break::Skip(found) => {
            damage.extend(found);
            Ok(())
        }
        _ => Err(interruption),
    };
    let (state, mut tally) = (view.state().clone(), Tally::default());
    if view.is_trusted() {
        for missing in view.survey().incomplete_segments() {
            note(view.log_fault(missing))?;
        }
        tally.add_entries(view, &state)?;
    }
    let mut walk = Walk::new(view, view.trusted_end());
    while let Err(interruption) = walk.find(view, |record, numbering| {
        tally.add_record(record, numbering, &state);
        None::<()>
    }) {
        note(interruption)?;
    }
    // A queue's last messages may be lost or expired. Their offsets are still never reused.
    for QueueState { topic, queue, bounds } in &state.queues {
        let counted = tally.of(topic, *queue, || bounds.end);
        counted.bounds.end = counted.bounds.end.max(bounds.end);
    }
    Ok((tally.0.into_values().flat_map(BTreeMap::into_values).collect(), walk.end()))
}

#[derive(Default)]
struct Tally(BTreeMap<String, BTreeMap<u32, QueueStats>>);

impl Tally {
    fn of(&mut self, topic: &str, queue: u32, start: impl Fn() -> QueueOffset) -> &mut QueueStats {
        if !self.0.contains_key(topic) {
            self.0.insert(topic.into(), BTreeMap::new());
        }
        let queues = self.0.get_mut(topic).expect("the topic was just added");
        let new = || QueueStats { topic: topic.into(), queue, bounds: start()..start(), bytes: 0 };
        queues.entry(queue).or_insert_with(new)
    }

    fn add_entries(&mut self, view: &mut View<'_>, state: &StoreState) -> Result<(), Break> {
        let mut counted_to = state.log_start;
        for QueueState { topic, queue, bounds } in &state.queues {
            let counted = self.of(topic, *queue, || bounds.start);
            counted.bounds.end = bounds.end;
            let mut entries = Entries::new(topic, *queue, bounds.clone());
            while let Some((_, entry)) = entries.next(view)? {
                let size = if entry.is_placeholder() { 0 } else { entry.size.into() };
                counted.bytes += size;
                counted_to += size;
                view.note_progress(counted_to);
            }
        }
        Ok(())
    }

    fn add_record(&mut self, record: &Record<&[u8]>, numbering: Numbering, state: &StoreState) {
        if !is_in_a_queue(record) {
            return;
        }
        let (topic, queue) = (record.topic(), record.queue());
        // Messages that were lost to damage keep their offsets, where the queue's start is known.
        let start = || {
            let own = numbering.place(record, None);
            let known = state.queue(topic, queue).filter(|known| !known.bounds.is_empty());
            let first = known.map(|known| known.bounds.start);
            let first = first.or((state.log_start.0 == 0).then_some(QueueOffset(0)));
            first.filter(|&first| numbering.explains(first, own)).unwrap_or(own)
        };
        let counted = self.of(topic, queue, start);
        counted.bounds.end = numbering.place(record, Some(counted.bounds.end)) + 1;
        counted.bytes += u64::from(record.size());
    }
}
