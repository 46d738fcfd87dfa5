//! A reader's place in each queue.

use std::collections::{BTreeMap, VecDeque};

use super::Event;
use super::entries::Entries;
use super::merge::{Followed, Merge};
use super::view::Break;
use super::walk::{Numbering, is_in_a_queue};
use crate::filter::Filter;
use crate::format::{Field, QueueOffset, QueueState, Record, StoreState};

/// What is wanted and how far each queue is read, which is all that a new plan needs.
pub(super) struct Places {
    pub topic: String,
    pub only_queue: Option<u32>,
    filter: Filter,
    queues: BTreeMap<u32, Place>,
    /// Every queue that had a message when reading began is in `queues`.
    knows_all_queues: bool,
    pub due: VecDeque<Event>,
}

struct Place {
    /// The next offset to yield, or `None` for the oldest that is kept.
    wanted: Option<QueueOffset>,
    /// The offset of the queue's next record in the walk, once that is known.
    next_in_log: Option<QueueOffset>,
}

impl Places {
    pub fn new(topic: &str, filter: &Filter) -> Self {
        let (only_queue, queues, knows_all_queues, due) = Default::default();
        Self {
            topic: topic.into(),
            only_queue,
            filter: filter.clone(),
            queues,
            knows_all_queues,
            due,
        }
    }

    pub fn keep_to(&mut self, queue: u32, from: Option<QueueOffset>) {
        self.only_queue = Some(queue);
        self.of(queue).wanted = from;
    }

    pub fn forget_walk(&mut self) {
        self.queues.values_mut().for_each(|place| place.next_in_log = None);
    }

    /// The offset after the last of the queue's messages that was come across.
    pub fn seen_end(&self, queue: u32) -> Option<QueueOffset> {
        self.queues.get(&queue)?.next_in_log
    }

    fn of(&mut self, queue: u32) -> &mut Place {
        let wanted = self.knows_all_queues.then_some(QueueOffset(0));
        self.queues.entry(queue).or_insert(Place { wanted, next_in_log: None })
    }

    fn selects(&self, topic: &[u8], queue: u32) -> bool {
        topic == self.topic.as_bytes() && self.only_queue.is_none_or(|only| only == queue)
    }

    fn selected<'s>(&self, queues: &'s [QueueState]) -> Vec<&'s QueueState> {
        queues.iter().filter(|own| self.selects(own.topic.as_bytes(), own.queue)).collect()
    }

    /// Moves on to a queue's oldest kept message, if it is ahead. Returns the offset to read next.
    fn skip_expired(&mut self, queue: u32, oldest: QueueOffset) -> QueueOffset {
        let wanted = self.of(queue).wanted.unwrap_or(oldest);
        if wanted < oldest {
            self.due.push_back(Event::Missed { queue, offsets: wanted..oldest });
        }
        *self.of(queue).wanted.insert(wanted.max(oldest))
    }

    pub fn plan(&mut self, state: &StoreState) -> Merge {
        let mut queues = Vec::new();
        for QueueState { topic, queue, bounds } in self.selected(&state.queues) {
            let from = self.skip_expired(*queue, bounds.start);
            self.of(*queue).next_in_log = Some(bounds.end);
            queues.push(Entries::new(topic, *queue, from..bounds.end));
        }
        self.know_all_queues();
        Merge::new(&self.topic, queues, &self.filter)
    }

    /// Any other queue is new, so all of its messages are wanted.
    fn know_all_queues(&mut self) {
        self.knows_all_queues = true;
        self.queues.values_mut().for_each(|place| _ = place.wanted.get_or_insert_default());
    }

    pub fn take_followed(
        &mut self,
        Followed { queue, offset, message }: Followed,
    ) -> Result<(), Break> {
        if matches!(message, Ok(_) | Err(Break::Skip(_))) {
            self.of(queue).wanted = Some(offset + 1);
        }
        self.due
            .extend(message?.filter(|message| self.filter.matches(message)).map(Event::Message));
        Ok(())
    }

    /// The filter may have passed over each queue's last entries.
    pub fn pass_entries(&mut self) {
        self.queues
            .values_mut()
            .for_each(|place| place.wanted = place.wanted.max(place.next_in_log));
    }

    pub fn take_record(&mut self, record: &Record<&[u8]>, numbering: Numbering, has_expired: bool) {
        let queue = record.queue();
        if !self.selects(record.field(Field::Topic), queue) || !is_in_a_queue(record) {
            return;
        }
        let previous = self.of(queue).next_in_log;
        let offset = numbering.place(record, previous);
        if previous.is_none() && has_expired {
            self.skip_expired(queue, offset);
        }
        let place = self.of(queue);
        place.next_in_log = Some(offset + 1);
        if Some(offset) >= place.wanted {
            place.wanted = place.next_in_log;
            if self.filter.matches(record) {
                self.due.push_back(Event::Message(record.detached()));
            }
        }
    }

    /// A queue of which a whole walk saw nothing has expired to its end.
    pub fn pass_empty_queues(&mut self, queues: &[QueueState], has_expired: bool) {
        for QueueState { queue, bounds, .. } in self.selected(queues) {
            if self.of(*queue).next_in_log.is_none() && has_expired {
                self.skip_expired(*queue, bounds.end);
            }
        }
        self.know_all_queues();
    }
}
