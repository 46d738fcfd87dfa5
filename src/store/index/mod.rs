//! The key index: hash tables from `<topic>#<key>` to log positions, one file after another.

mod chain;
mod file;
mod search;
mod shortcut;
mod table;

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub(crate) use chain::{Chain, Positions, Search};
pub(super) use file::SlotsHint;
use file::{IndexFile, Slots};
pub(super) use search::Candidates;
use shortcut::Shortcuts;

use super::WriteError;
use super::files::{EntryFile, Files, Leftovers, Priority, WRITE_OUT_BYTES, entries_to_grant};
use crate::disk::DiskError;
use crate::format::{IndexEntry, IndexState, LogPosition, Timestamp};

pub(super) struct Index {
    state: Mutex<State>,
    /// Taken before `state`. Slots are read through a map once written, so only one may write them.
    writing_slots: Mutex<()>,
    shortcuts: Arc<Shortcuts>,
}

#[derive(Default)]
struct State {
    files: VecDeque<IndexFile>,
    /// Which of them takes the next entry. Only a reservation for many keys puts any after it.
    filling: usize,
    /// Those before this one have all their entries written out.
    unwritten: usize,
    /// The name of the newest file there ever was. Names must sort as the files were made.
    last_name: u64,
    /// Searches that a new shortcut would have sped up, since one was last asked for.
    walks: u32,
}

impl Index {
    /// Takes over the files that `states` lists, which recovery has found whole.
    pub fn load(
        files: &Files,
        states: &[IndexState],
        leftovers: Leftovers,
    ) -> Result<Self, DiskError> {
        let loaded = states.iter().map(|state| IndexFile::load(files, *state, leftovers));
        let loaded = loaded.collect::<Result<VecDeque<_>, _>>()?;
        let filling = loaded.iter().take_while(|file| file.entries.is_full()).count();
        let last_name = states.last().map_or(0, |state| state.name);
        let state = State { files: loaded, filling, unwritten: filling, last_name, walks: 0 };
        let shortcuts = Arc::new(Shortcuts::default());
        let spare = Arc::clone(&shortcuts);
        files.space.on_shortage(move || spare.drop_through(u64::MAX));
        Ok(Self { state: Mutex::new(state), writing_slots: Mutex::default(), shortcuts })
    }

    /// Finds space for at least `count` more entries. Returns how many can now be pushed.
    pub fn make_room(
        &self,
        files: &Files,
        count: u64,
        now: Timestamp,
        priority: Priority,
    ) -> Result<u64, WriteError> {
        const ENTRY_BYTES: u64 = IndexEntry::LEN as u64;
        let mut state = self.state.lock();
        if state.waiting_bytes() >= WRITE_OUT_BYTES || state.unwritten < state.filling {
            state.write_out(files, false)?;
        }
        // The background has fallen a whole file behind, and memory must stay bounded.
        if state.with_due_slots().count() > 1 {
            MutexGuard::unlocked(&mut state, || self.write_due_slots(files))?;
        }
        let state = &mut *state;
        let (mut room, mut index) = (0, state.filling);
        while room < count {
            if index == state.files.len() {
                state.last_name = file::name_at(now).max(state.last_name + 1);
                state.files.push_back(IndexFile::create(files, state.last_name, priority)?);
            }
            let entries = &mut state.files[index].entries;
            room += entries.reserve(files, (count - room) * ENTRY_BYTES, priority)? / ENTRY_BYTES;
            index += 1;
        }
        let until_write_out = WRITE_OUT_BYTES.saturating_sub(state.waiting_bytes());
        Ok(entries_to_grant(count, room, until_write_out, ENTRY_BYTES))
    }

    /// Where the next entries' slots lie.
    pub fn slots_hint(&self) -> SlotsHint {
        let state = self.state.lock();
        state.files.get(state.filling).map(IndexFile::slots_hint).unwrap_or_default()
    }

    /// Adds one record's key hashes, for which there is room.
    #[inline]
    pub fn push(&self, files: &Files, hashes: &[u32], position: LogPosition, time: Timestamp) {
        let state = &mut *self.state.lock();
        for &hash in hashes {
            let file = &mut state.files[state.filling];
            file.push(&files.geometry, hash, position, time);
            state.filling += usize::from(file.entries.is_full());
        }
    }

    /// The files that have an entry.
    pub fn states(&self) -> Vec<IndexState> {
        let state = self.state.lock();
        state
            .files
            .iter()
            .map(|file| file.state)
            .filter(|file| file.header.next_entry > 1)
            .collect()
    }

    /// Writes out what waits in memory. The newest file's slots go only when `closing`: after a
    /// crash they are rebuilt from its entries.
    pub fn write_out(&self, files: &Files, closing: bool) -> Result<(), DiskError> {
        self.state.lock().write_out(files, closing)?;
        self.write_due_slots(files)
    }

    /// Writes the slots of files that have filled. They are large, so puts go on meanwhile.
    pub fn write_due_slots(&self, files: &Files) -> Result<(), DiskError> {
        let _alone = self.writing_slots.lock();
        loop {
            let state = self.state.lock();
            let Some((oldest, slots)) = state.with_due_slots().last() else { return Ok(()) };
            let (name, file) = (oldest.state.name, oldest.entries.open(files)?);
            let (slots, byte) = (Arc::clone(slots), files.geometry.index_slot_byte(0));
            drop(state);

            files.change(&files.dir.index_file(name), || file.write_at(byte, &slots))?;
            let mut state = self.state.lock();
            // Unless it has expired.
            if let Some(done) = state.files.iter_mut().rfind(|own| own.state.name == name) {
                done.slots = Slots::Written;
                done.entries.close();
            }
        }
    }

    /// Returns the full files whose records all lie before `log_start`.
    pub fn expire_before(&self, log_start: LogPosition) -> Vec<EntryFile> {
        let mut state = self.state.lock();
        let full = state.files.range(..state.filling);
        let count = full.take_while(|file| file.state.header.last_position < log_start).count();
        state.filling -= count;
        state.unwritten = state.unwritten.saturating_sub(count);
        let expired: Vec<_> = state.files.drain(..count).collect();
        drop(state);
        if let Some(newest) = expired.last() {
            self.shortcuts.drop_through(newest.state.name);
        }
        expired.into_iter().map(|file| file.entries).collect()
    }

    /// Lets go of every descriptor, slot table and shortcut.
    pub fn close(&self) {
        *self.state.lock() = State::default();
        self.shortcuts.drop_through(u64::MAX);
    }
}

impl State {
    /// Newest first.
    fn with_due_slots(&self) -> impl Iterator<Item = (&IndexFile, &Arc<Vec<u8>>)> {
        self.files.range(..self.unwritten).rev().map_while(|file| match &file.slots {
            Slots::Due(slots) => Some((file, slots)),
            _ => None,
        })
    }

    fn waiting_bytes(&self) -> u64 {
        self.files.get(self.filling).map_or(0, |file| file.entries.waiting_bytes())
    }

    fn write_out(&mut self, files: &Files, closing: bool) -> Result<(), DiskError> {
        self.files
            .range_mut(self.unwritten..)
            .try_for_each(|file| file.write_out(files, closing))?;
        self.unwritten = self.filling;
        Ok(())
    }
}
