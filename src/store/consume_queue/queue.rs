//! One queue's entries, in its files and on their way there.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::arrival::Waiters;
use crate::disk::DiskError;
use crate::format::{LogPosition, QueueEntry, QueueOffset};
use crate::store::files::{
    EntryFile, Files, Leftovers, Priority, WRITE_OUT_BYTES, entries_to_grant,
};
use crate::store::{Damage, DamageCause, ReadError, WriteError};

const ENTRY_BYTES: u64 = QueueEntry::LEN as u64;

/// From a queue's oldest kept message to one past its newest.
pub(in crate::store) type Bounds = Range<QueueOffset>;

pub(in crate::store) struct ConsumeQueue {
    pub topic: Arc<str>,
    pub number: u32,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    first: QueueOffset,
    /// Readers see the entries before this offset. In sync mode it trails `next`.
    pub visible: QueueOffset,
    next: QueueOffset,
    /// Consecutive files, the first of which starts at `files_start`.
    files: VecDeque<EntryFile>,
    files_start: QueueOffset,
    /// Which of them takes the next entry. Only a batch's reservation puts any after it.
    filling: usize,
    /// Those before this one have no entry waiting in memory.
    unwritten: usize,
    pub waiters: Waiters,
}

impl ConsumeQueue {
    pub(super) fn new(topic: Arc<str>, number: u32) -> Self {
        Self { topic, number, state: Mutex::default() }
    }

    /// Takes over the files that hold `bounds`, which recovery has found whole.
    pub fn load(
        &self,
        files: &Files,
        bounds: Bounds,
        leftovers: Leftovers,
    ) -> Result<(), DiskError> {
        let (state, geometry) = (&mut *self.state.lock(), &files.geometry);
        (state.first, state.visible, state.next) = (bounds.start, bounds.end, bounds.end);
        for start in geometry.queue_files(&bounds) {
            let used = (bounds.end - start).min(geometry.queue_entries.into()) * ENTRY_BYTES;
            let path = files.dir.queue_file(&self.topic, self.number, start);
            if state.files.is_empty() {
                state.files_start = start;
            }
            state.files.push_back(EntryFile::existing(
                files,
                path,
                geometry.queue_file_bytes(),
                used,
            ));
        }
        state.filling = state.files.iter().take_while(|file| file.is_full()).count();
        state.unwritten = state.filling;
        match state.files.get(state.filling) {
            Some(file) if leftovers != Leftovers::None => file.erase(files, leftovers),
            _ => Ok(()),
        }
    }

    /// Makes an empty queue go on from `offset`, because its earlier messages have expired. It gets
    /// a filler just before that, so that its files alone tell its next offset.
    pub fn start_at(&self, files: &Files, offset: QueueOffset) -> Result<(), WriteError> {
        let start = files.geometry.queue_place(QueueOffset(offset.0 - 1)).0;
        {
            let state = &mut *self.state.lock();
            (state.files_start, state.next, state.first, state.visible) =
                (start, start, offset, offset);
        }
        self.make_room(files, offset - start, WRITE_OUT_BYTES, Priority::Store)?;
        let mut state = self.state.lock();
        (start.0..offset.0).for_each(|_| state.push(QueueEntry::FILLER));
        Ok(state.write_out(files)?)
    }

    #[inline]
    pub fn bounds(&self) -> Bounds {
        let state = self.state.lock();
        state.first..state.visible
    }

    /// The bounds with the messages that readers cannot see yet.
    pub fn appended(&self) -> Bounds {
        let state = self.state.lock();
        state.first..state.next
    }

    pub fn has_files(&self) -> bool {
        !self.state.lock().files.is_empty()
    }

    /// Finds space for at least `count` more entries. Returns how many can now be pushed.
    pub fn make_room(
        &self,
        files: &Files,
        count: u64,
        write_out_bytes: u64,
        priority: Priority,
    ) -> Result<u64, WriteError> {
        let state = &mut *self.state.lock();
        if state.waiting_bytes() >= write_out_bytes || state.unwritten < state.filling {
            state.write_out(files)?;
        }
        let (mut room, mut index) = (0, state.filling);
        while room < count {
            if index == state.files.len() {
                let start =
                    state.files_start + index as u64 * u64::from(files.geometry.queue_entries);
                let path = files.dir.queue_file(&self.topic, self.number, start);
                let len = files.geometry.queue_file_bytes();
                state.files.push_back(EntryFile::create(files, path, len, 0, priority)?);
            }
            room += state.files[index].reserve(files, (count - room) * ENTRY_BYTES, priority)?
                / ENTRY_BYTES;
            index += 1;
        }
        let until_write_out = write_out_bytes.saturating_sub(state.waiting_bytes());
        Ok(entries_to_grant(count, room, until_write_out, ENTRY_BYTES))
    }

    /// Adds an entry for which there is room. With `wake`, readers see it at once.
    #[inline]
    pub fn push(&self, files: &Files, entry: QueueEntry, wake: Option<&mut Vec<Waker>>) {
        let state = &mut *self.state.lock();
        let begins_file = state.files[state.filling].is_empty();
        state.push(entry);
        if begins_file {
            // RocketMQ takes an all-zero file for one with an entry. An error is met again later.
            let _ = state.write_out(files);
        }
        if let Some(wake) = wake {
            state.publish(state.next, wake);
        }
    }

    /// Shows readers the entries before `end`, and collects those who waited for one.
    pub fn publish(&self, end: QueueOffset, wake: &mut Vec<Waker>) {
        self.state.lock().publish(end, wake);
    }

    /// Collects every waiting reader, to tell them that no message will come.
    pub fn take_waiters(&self, wake: &mut Vec<Waker>) {
        self.state.lock().waiters.take_before(QueueOffset(u64::MAX), wake);
    }

    pub fn write_out(&self, files: &Files) -> Result<(), DiskError> {
        self.state.lock().write_out(files)
    }

    /// Copies the entries from `from` on, which must be before the visible end, into `buffer`.
    /// Returns at least one, unless `from` has expired.
    #[inline]
    pub fn read<'a>(
        &self,
        files: &Files,
        from: QueueOffset,
        buffer: &'a mut [u8],
    ) -> Result<&'a [u8], ReadError> {
        let state = self.state.lock();
        if from < state.first {
            return Ok(&[]);
        }
        let (start, byte) = files.geometry.queue_place(from);
        let file = &state.files
            [((start - state.files_start) / u64::from(files.geometry.queue_entries)) as usize];
        let wanted = ((state.visible - from) * ENTRY_BYTES).min(buffer.len() as u64) as usize;
        let mut copy = |entries: &[u8]| {
            let len = entries.len().min(wanted);
            buffer[..len].copy_from_slice(&entries[..len]);
            len
        };
        let len = match file.waiting_from(byte) {
            Some(entries) => copy(entries),
            None => {
                let written = file.written(files)?;
                // A read from the disk must not hold up the writer.
                drop(state);
                copy(written.get(byte..byte + wanted as u64)?)
            }
        };
        Ok(&buffer[..len])
    }

    /// The first offset in `within` whose entry is not `before`, by binary search. An entry that
    /// has expired counts as before, and one that is invalid as the next valid one does.
    pub fn partition_point(
        &self,
        files: &Files,
        within: Bounds,
        mut before: impl FnMut(QueueOffset, QueueEntry) -> Result<Option<bool>, ReadError>,
    ) -> Result<QueueOffset, ReadError> {
        let Range { start: mut low, end: mut high } = within;
        while low < high {
            let middle = low + (high - low) / 2;
            let mut probe = middle;
            let is_before = loop {
                let answer = match self.read(files, probe, &mut [0; QueueEntry::LEN])? {
                    [] => Some(true),
                    bytes => {
                        QueueEntry::decode(bytes).map_or(Ok(None), |entry| before(probe, entry))?
                    }
                };
                match answer {
                    None if probe + 1 < high => probe += 1,
                    answer => break answer == Some(true),
                }
            };
            (low, high) = if is_before { (probe + 1, high) } else { (low, middle) };
        }
        Ok(low)
    }

    /// The first offset from `from` on whose message lies at or after `position`.
    pub fn offset_at(
        &self,
        files: &Files,
        from: QueueOffset,
        position: LogPosition,
    ) -> Result<QueueOffset, ReadError> {
        self.partition_point(files, from..self.bounds().end, |_, entry| {
            Ok(Some(entry.position < position))
        })
    }

    /// Hides the messages before `first`. Returns the files that no longer count, of which the
    /// newest entry's is never one: RocketMQ learns the next offset from it.
    pub fn expire_before(&self, files: &Files, first: QueueOffset) -> Vec<EntryFile> {
        let state = &mut *self.state.lock();
        state.first = state.first.max(first);
        let Some(keep_from) = files.geometry.queue_files(&(state.first..state.visible)).next()
        else {
            return Vec::new();
        };
        let count =
            ((keep_from - state.files_start) / u64::from(files.geometry.queue_entries)) as usize;
        state.files_start = keep_from;
        state.filling -= count;
        state.unwritten = state.unwritten.saturating_sub(count);
        state.files.drain(..count).collect()
    }

    /// Removes files that a refused batch left with no entry, in which RocketMQ would see one.
    pub fn remove_unused_files(&self, files: &Files) -> Result<(), DiskError> {
        let state = &mut *self.state.lock();
        let used = (state.next - state.files_start).div_ceil(files.geometry.queue_entries.into());
        state.files.drain(used as usize..).try_for_each(|file| file.remove(files))
    }

    /// Names the file and byte of an entry.
    pub fn damage(&self, files: &Files, offset: QueueOffset, cause: DamageCause) -> Damage {
        let (start, byte) = files.geometry.queue_place(offset);
        Damage { file: files.dir.queue_file(&self.topic, self.number, start), byte, cause }
    }
}

impl State {
    #[inline]
    fn push(&mut self, entry: QueueEntry) {
        let file = &mut self.files[self.filling];
        file.push(&entry.encode());
        self.filling += usize::from(file.is_full());
        self.next += 1;
    }

    #[inline]
    fn publish(&mut self, end: QueueOffset, wake: &mut Vec<Waker>) {
        self.visible = end;
        self.waiters.take_before(end, wake);
    }

    fn waiting_bytes(&self) -> u64 {
        self.files.get(self.filling).map_or(0, EntryFile::waiting_bytes)
    }

    fn write_out(&mut self, files: &Files) -> Result<(), DiskError> {
        self.files.range_mut(self.unwritten..).try_for_each(|file| file.write_out(files))?;
        self.unwritten = self.filling;
        Ok(())
    }
}
