//! Finding messages by key.

use std::fmt;
use std::iter::FusedIterator;
use std::time::Duration;

use crate::format::{Field, LogPosition, Timestamp, key_hash};
use crate::store::commit_log::{Cursor, Found};
use crate::store::engine::Engine;
use crate::store::index::{Candidates, Positions, Search};
use crate::store::{Damage, DamageCause, ReadError, StoredMessage};

/// The messages that have a key, oldest first, from [`crate::MessageStore::query_by_key`].
///
/// It yields every match that was visible when the query was made, each once, and nothing else:
/// each record's topic, key and time are compared, so hash collisions never appear. Damage is an
/// `Err` item, after which the query goes on.
///
/// ```
/// use pocketmq::disk::SimDisk;
/// use pocketmq::{Message, StoreOptions};
///
/// let store = StoreOptions::new().disk(SimDisk::new(0)).open("store")?;
/// for _ in 0..5 {
///     store.put_message(&Message::new("orders", "update").key("order-17"))?;
/// }
/// assert_eq!(store.query_by_key("orders", "order-17").count(), 5);
///
/// let first = store.query_by_key("orders", "order-17").page(3)?;
/// let rest = store.query_by_key("orders", "order-17").start_at(first.next.unwrap()).page(3)?;
/// assert_eq!((rest.messages.len(), rest.next), (2, None));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a query does nothing until it is iterated"]
pub struct KeyQuery<'a> {
    engine: &'a Engine,
    cursor: Cursor<'a>,
    topic: &'a str,
    key: &'a str,
    search: Search,
    /// The index file that `candidates` came from.
    file: Option<u64>,
    /// Newest first.
    candidates: Positions,
    /// Those of a later file, found while the processor fetched a record.
    next_candidates: Option<Candidates>,
    /// A record is listed twice if it repeats a key, or has two that collide.
    previous: Option<LogPosition>,
    /// What ended the last page.
    looked_ahead: Option<Result<StoredMessage, ReadError>>,
    /// No file is left to search.
    finished: bool,
}

/// Part of a query's result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyPage {
    /// Oldest first.
    pub messages: Vec<StoredMessage>,
    /// If the result was cut off, where the rest starts. A new query gets to it with
    /// [`KeyQuery::start_at`].
    pub next: Option<LogPosition>,
}

impl<'a> KeyQuery<'a> {
    pub(in crate::store) fn new(engine: &'a Engine, topic: &'a str, key: &'a str) -> Self {
        let positions = engine.log.start()..engine.log.visible_end();
        let search = Search {
            hash: key_hash(topic, key),
            times: Timestamp::MIN..=Timestamp::MAX,
            positions,
        };
        let (file, candidates, previous, looked_ahead, finished) = Default::default();
        Self {
            engine,
            cursor: engine.log.cursor(),
            topic,
            key,
            search,
            file,
            candidates,
            next_candidates: None,
            previous,
            looked_ahead,
            finished,
        }
    }

    /// Leaves out messages that were stored before `time`.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.search.times = time..=*self.search.times.end();
        self
    }

    /// Leaves out messages that were stored after `time`.
    pub fn until(mut self, time: Timestamp) -> Self {
        self.search.times = *self.search.times.start()..=time;
        self
    }

    /// Leaves out messages that lie before `position`.
    pub fn start_at(mut self, position: LogPosition) -> Self {
        self.search.positions.start = self.search.positions.start.max(position);
        self
    }

    /// Collects the next `max` messages at most, and says whether there are more. Calling it again
    /// gives the next page.
    ///
    /// # Errors
    /// Damage, which first ends the page before it. The call after the error goes on past it.
    pub fn page(&mut self, max: usize) -> Result<KeyPage, ReadError> {
        let mut messages: Vec<StoredMessage> = Vec::new();
        while let Some(item) = self.next() {
            let next = match (item, messages.last()) {
                (Ok(message), _) if messages.len() < max => {
                    messages.push(message);
                    continue;
                }
                (Err(error), None) => return Err(error),
                (item, last) => {
                    let resume = item
                        .as_ref()
                        .map_or(last.map(StoredMessage::end), |message| Some(message.position()));
                    self.looked_ahead = Some(item);
                    resume
                }
            };
            return Ok(KeyPage { messages, next });
        }
        Ok(KeyPage { messages, next: None })
    }

    fn advance(&mut self) -> Result<Option<StoredMessage>, ReadError> {
        loop {
            let Some(position) = self.candidates.pop() else {
                if self.finished {
                    return Ok(None);
                }
                self.search_next_file()?;
                continue;
            };
            if self.previous.replace(position) == Some(position)
                || position < self.search.positions.start
            {
                continue;
            }
            match self.cursor.read(position)? {
                Found::Message(message) if self.matches(&message) => return Ok(Some(message)),
                Found::NoRecord(DamageCause::Zeros) => {
                    return Err(self.engine.log.damage(position, DamageCause::Zeros));
                }
                Found::NoRecord(_) => {
                    let file = self.engine.files.dir.index_file(self.file.unwrap_or_default());
                    let byte =
                        self.engine.files.geometry.index_slot_byte(
                            self.engine.files.geometry.index_slot(self.search.hash),
                        );
                    return Err(
                        Damage { file, byte, cause: DamageCause::WrongTarget(position) }.into()
                    );
                }
                Found::Message(_) | Found::Outside => {}
            }
        }
    }

    fn search_next_file(&mut self) -> Result<(), ReadError> {
        let engine = self.engine;
        let search = |after_file| engine.index.search(&engine.files, after_file, &self.search);
        let found = self.next_candidates.take().or_else(|| search(self.file));
        // Checked afterwards, since a closed index looks like an empty one.
        let readable = engine.check_readable();
        self.finished = found.as_ref().is_none_or(|found| found.is_last) || readable.is_err();
        readable?;
        let Some(found) = found else { return Ok(()) };
        if found.wants_shortcut {
            engine.tasks.shortcut.request(Duration::ZERO);
        }
        if let Some(&oldest) = found.positions.last() {
            self.cursor.prefetch(oldest);
            if !self.finished {
                self.next_candidates = search(Some(found.file));
            }
        }
        (self.file, self.candidates) = (Some(found.file), found.positions);
        found.error.map_or(Ok(()), Err)
    }

    fn matches(&self, message: &StoredMessage) -> bool {
        message.field(Field::Topic) == self.topic.as_bytes()
            && self.search.times.contains(&message.store_time())
            && message.indexed_keys().any(|key| key == self.key)
    }
}

impl Engine {
    pub(in crate::store) fn make_shortcut(&self) {
        if self.health.check_writable().is_ok() {
            // Queries go on without it, and ask again.
            let _ = self.index.make_shortcut(&self.files);
        }
    }
}

impl Iterator for KeyQuery<'_> {
    type Item = Result<StoredMessage, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.looked_ahead.take().or_else(|| self.advance().transpose())
    }
}

impl FusedIterator for KeyQuery<'_> {}

impl fmt::Debug for KeyQuery<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyQuery")
            .field("topic", &self.topic)
            .field("key", &self.key)
            .field("times", &self.search.times)
            .finish_non_exhaustive()
    }
}
