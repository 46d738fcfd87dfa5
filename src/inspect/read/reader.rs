//! Reading a topic, or one of its queues.

use std::fmt;

use super::Event;
use super::merge::Merge;
use super::places::Places;
use super::view::{Break, View};
use super::walk::Walk;
use crate::filter::Filter;
use crate::format::{QueueOffset, Record};
use crate::inspect::{InspectError, Inspector};

/// The messages of a topic or queue in log order, from [`Inspector::read_topic`] or
/// [`Inspector::read_queue`].
///
/// It yields all that the store held when the inspector was opened, unsynced messages included.
/// What is stored after the reader was made waits for [`Reader::refresh`]. It ends before a torn
/// tail, and after an error.
///
/// ```
/// use pocketmq::inspect::{self, Event};
/// use pocketmq::{Filter, Message, MessageStore};
///
/// # let dir = tempfile::tempdir()?;
/// let store = MessageStore::open(&dir)?;
/// store.put_message(&Message::new("orders", "first"))?;
///
/// let inspector = inspect::open(&dir)?;
/// let mut reader = inspector.read_topic("orders", &Filter::ALL);
/// assert_eq!(reader.by_ref().count(), 1);
///
/// store.put_message(&Message::new("orders", "second"))?;
/// reader.refresh()?;
/// assert!(matches!(reader.next(), Some(Ok(Event::Message(m))) if m.body() == b"second"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a reader does nothing until it is iterated"]
pub struct Reader<'a> {
    view: View<'a>,
    places: Places,
    phase: Phase,
}

enum Phase {
    Plan,
    Entries(Merge),
    Log(Box<Walk>),
    Ended(Option<Box<Walk>>),
}

impl Inspector {
    /// Reads the messages of all queues of `topic` that pass `filter`.
    pub fn read_topic(&self, topic: &str, filter: &Filter) -> Reader<'_> {
        let places = Places::new(topic, filter);
        Reader { view: View::until_now(&self.survey), places, phase: Phase::Plan }
    }

    /// Reads the messages of one queue that pass `filter`, from an offset or else from the oldest
    /// that is kept.
    pub fn read_queue(
        &self,
        topic: &str,
        queue: u32,
        from: Option<QueueOffset>,
        filter: &Filter,
    ) -> Reader<'_> {
        let mut reader = self.read_topic(topic, filter);
        reader.places.keep_to(queue, from);
        reader
    }
}

impl<'a> Reader<'a> {
    /// Has `report` told now and then how many bytes of the log lie behind, and of how many.
    pub fn with_progress(mut self, report: impl FnMut(u64, u64) + Send + 'a) -> Self {
        self.view.progress = Box::new(report);
        self
    }

    /// Looks at the directory again, so that a reader that has ended goes on with what was stored
    /// since. No message is yielded twice.
    ///
    /// # Errors
    /// As [`crate::inspect::open`].
    pub fn refresh(&mut self) -> Result<(), InspectError> {
        self.view.catch_up()?;
        if let Phase::Ended(Some(mut walk)) = std::mem::replace(&mut self.phase, Phase::Plan)
            && walk.resume(&self.view)
        {
            self.phase = Phase::Log(walk);
        }
        Ok(())
    }

    /// Once the reader has ended: the offset that the next message of a queue that it read gets.
    pub fn queue_end(&self, queue: u32) -> QueueOffset {
        let listed = self.view.state().queue(&self.places.topic, queue).map(|own| own.bounds.end);
        listed.max(self.places.seen_end(queue)).unwrap_or_default()
    }

    /// Takes one step, which may make events due.
    fn advance(&mut self) -> Result<(), Break> {
        let Self { view, places, phase } = self;
        view.check()?;
        let walk = |view: &View<'_>| Phase::Log(Box::new(Walk::new(view, view.trusted_end())));
        match phase {
            Phase::Plan => {
                places.forget_walk();
                *phase = match view.is_trusted() {
                    true => Phase::Entries(places.plan(view.state())),
                    false => walk(view),
                };
            }
            Phase::Entries(merge) => match merge.next(view)? {
                Some(followed) => places.take_followed(followed)?,
                // The view was renewed. A refresh plans again, for the entries that are left.
                None if view.trusted_end() > view.horizon.end => *phase = Phase::Ended(None),
                None => {
                    places.pass_entries();
                    *phase = walk(view);
                }
            },
            Phase::Log(walk) => {
                let has_expired = view.state().log_start.0 > 0;
                let visit = |record: &Record<&[u8]>, numbering| {
                    places.take_record(record, numbering, has_expired);
                    places.due.front().map(drop)
                };
                if walk.find(view, visit)?.is_none() {
                    places.pass_empty_queues(&view.horizon.queues, has_expired);
                    if let Phase::Log(walk) = std::mem::replace(phase, Phase::Plan) {
                        *phase = Phase::Ended(Some(walk));
                    }
                }
            }
            Phase::Ended(_) => {}
        }
        Ok(())
    }
}

impl Iterator for Reader<'_> {
    type Item = Result<Event, InspectError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.places.due.is_empty() && !matches!(self.phase, Phase::Ended(_)) {
            let damage = match self.advance() {
                Ok(()) => None,
                Err(Break::Skip(damage)) => damage,
                Err(Break::Replan(damage)) => {
                    self.phase = Phase::Plan;
                    damage
                }
                Err(Break::Failed(error)) => {
                    self.phase = Phase::Ended(None);
                    return Some(Err(error));
                }
            };
            self.places.due.extend(damage.map(Event::Damage));
        }
        self.places.due.pop_front().map(Ok)
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("topic", &self.places.topic)
            .field("queue", &self.places.only_queue)
            .finish_non_exhaustive()
    }
}
