//! Handing out queue offsets. Everything here runs under the append lock.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;

use super::{ConsumeQueue, Queues};
use crate::disk::name_in;
use crate::format::{QueueEntry, QueueOffset, java_hash};
use crate::message::Refusal;
use crate::store::files::{Files, Priority, write_out_bytes_among};
use crate::store::{PutError, WriteError};

/// Names a queue within [`QueueWriters`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(in crate::store) struct WriterId(u32);

struct Writer {
    queue: Arc<ConsumeQueue>,
    next: QueueOffset,
    /// The put in progress has claimed the offsets from `next` up to this one.
    claimed_end: QueueOffset,
    /// Entries up to this offset can be pushed with no I/O.
    room_end: QueueOffset,
    /// It has entries that a sync is still to publish.
    unpublished: bool,
}

#[derive(Default)]
pub(in crate::store) struct QueueWriters {
    ids: HashMap<Arc<str>, HashMap<u32, WriterId>>,
    writers: Vec<Writer>,
    /// Most puts go where the previous one went, and so need no hashing.
    recent: WriterId,
    /// The last answers for each value of a cheap hash. Users choose names, so it is only a hint.
    hints: Vec<WriterId>,
    unpublished: Vec<WriterId>,
}

impl QueueWriters {
    #[inline]
    pub fn find(&mut self, queues: &Queues, topic: &str, number: u32) -> WriterId {
        if !self.is_for(self.recent, topic, number) {
            self.recent = self.look_up(queues, topic, number);
        }
        self.recent
    }

    #[inline]
    fn is_for(&self, id: WriterId, topic: &str, number: u32) -> bool {
        let queue = self.writers.get(id.0 as usize).map(|writer| &writer.queue);
        queue.is_some_and(|queue| queue.number == number && *queue.topic == *topic)
    }

    fn look_up(&mut self, queues: &Queues, topic: &str, number: u32) -> WriterId {
        // Topics lie far apart, and the queues of each side by side.
        let hash = (java_hash(topic) as u32).wrapping_mul(0x9E37_79B9).wrapping_add(number);
        let hints = (2 * self.writers.len()).next_power_of_two();
        self.hints.resize(hints, WriterId::default());
        let place = hash as usize & (hints - 1);
        if !self.is_for(self.hints[place], topic, number) {
            let known = self.ids.get(topic).and_then(|ids| ids.get(&number)).copied();
            self.hints[place] = known.unwrap_or_else(|| self.add(queues.get_or_add(topic, number)));
        }
        self.hints[place]
    }

    #[cold]
    fn add(&mut self, queue: Arc<ConsumeQueue>) -> WriterId {
        let id = WriterId(self.writers.len() as u32);
        self.ids.entry(Arc::clone(&queue.topic)).or_default().insert(queue.number, id);
        let next = queue.appended().end;
        self.writers.push(Writer {
            queue,
            next,
            claimed_end: next,
            room_end: next,
            unpublished: false,
        });
        id
    }

    #[inline]
    fn writer(&mut self, id: WriterId) -> &mut Writer {
        &mut self.writers[id.0 as usize]
    }

    pub fn next_offset(&mut self, id: WriterId) -> QueueOffset {
        self.writer(id).next
    }

    /// Makes an empty queue go on from `offset`.
    pub fn start_at(
        &mut self,
        files: &Files,
        id: WriterId,
        offset: QueueOffset,
    ) -> Result<(), PutError> {
        let writer = self.writer(id);
        create_dirs(files, &writer.queue, Priority::Store)?;
        (writer.next, writer.claimed_end, writer.room_end) = (offset, offset, offset);
        Ok(writer.queue.start_at(files, offset)?)
    }

    /// Finds space for one more entry, and returns the offset that it will have. The offset is
    /// used up only by [`QueueWriters::push`].
    #[inline]
    pub fn claim(
        &mut self,
        files: &Files,
        id: WriterId,
        priority: Priority,
    ) -> Result<QueueOffset, PutError> {
        let (queues, writer) = (self.writers.len(), self.writer(id));
        let offset = writer.claimed_end;
        if offset == writer.room_end {
            if !writer.queue.has_files() {
                create_dirs(files, &writer.queue, priority)?;
            }
            let (count, write_out_bytes) =
                (offset - writer.next + 1, write_out_bytes_among(queues));
            writer.room_end =
                writer.next + writer.queue.make_room(files, count, write_out_bytes, priority)?;
        }
        writer.claimed_end += 1;
        Ok(offset)
    }

    /// Gives back what a put that has failed claimed.
    pub fn unclaim(&mut self, id: WriterId) {
        let writer = self.writer(id);
        writer.claimed_end = writer.next;
    }

    /// Adds the entry for the oldest claim. With `wake` readers see it at once, and otherwise when
    /// the sync that covers it publishes it.
    #[inline]
    pub fn push(
        &mut self,
        files: &Files,
        id: WriterId,
        entry: QueueEntry,
        wake: Option<&mut Vec<Waker>>,
    ) {
        let writer = &mut self.writers[id.0 as usize];
        if wake.is_none() && !std::mem::replace(&mut writer.unpublished, true) {
            self.unpublished.push(id);
        }
        writer.queue.push(files, entry, wake);
        writer.next += 1;
    }

    /// What to publish once the log is synced up to its present end.
    pub fn take_unpublished(&mut self) -> Vec<(Arc<ConsumeQueue>, QueueOffset)> {
        let ends = self.unpublished.drain(..).map(|id| {
            let writer = &mut self.writers[id.0 as usize];
            writer.unpublished = false;
            (Arc::clone(&writer.queue), writer.next)
        });
        ends.collect()
    }
}

#[cold]
fn create_dirs(files: &Files, queue: &ConsumeQueue, priority: Priority) -> Result<(), PutError> {
    let (dir, topic) = (&files.dir, &*queue.topic);
    let create =
        |path| files.space.spend(priority, || dir.disk.create_dir(path)).map_err(WriteError::from);
    let (topic_dir, queue_dir) = (dir.topic_dir(topic), dir.queue_dir(topic, queue.number));
    if !create(&topic_dir)? {
        // The name is taken: by this topic, or by another spelling where case is folded.
        let entries = dir.disk.list(&dir.queues_dir()).map_err(WriteError::from)?;
        let mut names = entries.iter().filter_map(|entry| name_in(&entry.name));
        if names.clone().all(|name| name != topic)
            && let Some(other) = names.find(|name| name.eq_ignore_ascii_case(topic))
        {
            return Err(Refusal::TopicCase { topic: topic.into(), existing: other.into() }.into());
        }
    }
    create(&queue_dir)?;
    Ok(())
}
