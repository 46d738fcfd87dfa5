//! Tables that spare queries the chains, in which every step waits for memory.
//!
//! They are a cache. Each is made from an index file once queries have spent about as long in chains
//! as that takes, lies in a mapped file with no name, and goes when space is short or the store
//! closes. So none can be stale, and nothing else has to know of them.

use std::sync::{Arc, Weak};

use byteorder::{BigEndian, ByteOrder};
use parking_lot::Mutex;

use super::file::slot_mut;
use super::table::{Table, Verdict};
use crate::disk::{DiskError, MAP_WRITE_ALIGNMENT, Mapping};
use crate::format::{Geometry, IndexEntry, IndexHeader, IndexState};
use crate::store::files::{Files, Written};

/// How many tables' buckets are fetched from memory at once.
const FETCHED_AHEAD: usize = 32;
/// A table is made in at most this many parts, each with a pass over the entries.
const MAX_PARTS: u64 = 8;

/// Covers the first entries of one index file.
#[derive(Clone)]
pub(super) struct Shortcut {
    pub file: u64,
    /// The number of the first entry that it does not cover.
    pub end: u32,
    /// A damaged file gets none, so that queries walk its chains and report it.
    table: Option<(Table, Arc<Mapping>)>,
}

impl Shortcut {
    /// `written` is the file, if it can be read. `slots` are as of `state`, if they are not in it.
    pub fn make(
        files: &Files,
        state: IndexState,
        written: Option<Written>,
        slots: Option<Vec<u8>>,
    ) -> Result<Self, DiskError> {
        let (geometry, IndexState { name: file, header }) = (&files.geometry, state);
        let end = header.next_entry;
        let entries = written.as_ref().and_then(|own| sound_entries(geometry, &header, own, slots));
        let table = Table::new(end - 1, header.first_position..=header.last_position);
        let Some((entries, table)) = entries.zip(table) else {
            return Ok(Self { file, end, table: None });
        };

        // Aligned writes of this size can become huge pages.
        let step = table.len().div_ceil(MAX_PARTS).next_multiple_of(MAP_WRITE_ALIGNMENT);
        let map = files.map_scratch(table.len(), |scratch| {
            (0..table.len()).step_by(step as usize).try_for_each(|start| {
                let part = start..table.len().min(start + step);
                scratch.write_at(start, &table.encode(part, decode(entries)))
            })
        })?;
        Ok(Self { file, end, table: Some((table, Arc::new(map))) })
    }

    #[inline]
    fn prefetch(&self, hash: u32) {
        if let Some((table, map)) = &self.table {
            table.prefetch(map.get(0..map.len()).unwrap_or_default(), hash);
        }
    }

    #[inline]
    fn look_up(&self, hash: u32) -> Verdict {
        let Some((table, map)) = &self.table else { return Verdict::Unknown };
        table.look_up(map.get(0..map.len()).unwrap_or_default(), hash)
    }
}

fn decode(entries: &[u8]) -> impl DoubleEndedIterator<Item = IndexEntry> {
    entries.chunks_exact(IndexEntry::LEN).filter_map(IndexEntry::decode)
}

/// The entries' bytes, if the chains hold exactly those, each in its own slot's. To see that, it
/// takes them off again, newest first.
fn sound_entries<'a>(
    geometry: &Geometry,
    header: &IndexHeader,
    written: &'a Written,
    slots: Option<Vec<u8>>,
) -> Option<&'a [u8]> {
    let entry_byte = |number| geometry.index_entry_byte(number);
    let entries = written.get(entry_byte(1)..entry_byte(header.next_entry)).ok()?;
    let stored = || written.get(geometry.index_slot_byte(0)..entry_byte(0)).ok().map(Vec::from);
    let mut slots = slots.or_else(stored)?;
    let mut newest_first = (1..header.next_entry).rev().zip(decode(entries).rev());
    let all_fit = newest_first.all(|(number, entry)| {
        let slot = slot_mut(&mut slots, geometry.index_slot(entry.hash));
        let is_head = BigEndian::read_u32(slot) == number;
        BigEndian::write_u32(slot, entry.previous);
        is_head && (header.first_position..=header.last_position).contains(&entry.position)
    });
    (all_fit && slots.iter().all(|&byte| byte == 0)).then_some(entries)
}

/// What a shortcut says of a hash.
#[derive(Clone, Copy)]
pub(super) struct Lead {
    pub file: u64,
    /// It holds for the entries before this one.
    pub end: u32,
    pub verdict: Verdict,
}

/// The shortcuts of the oldest files, with no gap. Only the last may cover less than a full file.
///
/// Its lock is taken last, and held only to copy or replace the pointer.
#[derive(Default)]
pub(super) struct Shortcuts(Mutex<Arc<Vec<Shortcut>>>);

impl Shortcuts {
    pub fn current(&self) -> Arc<Vec<Shortcut>> {
        Arc::clone(&self.0.lock())
    }

    /// The lead of the first file above `after_file` that may have the hash, or else of the last
    /// file that has a shortcut. The files in between do not have it.
    #[inline]
    pub fn first_lead(&self, after_file: Option<u64>, hash: u32) -> Option<Lead> {
        let list = self.current();
        let rest = &list[list.partition_point(|shortcut| Some(shortcut.file) <= after_file)..];
        rest.iter().take(FETCHED_AHEAD).for_each(|shortcut| shortcut.prefetch(hash));
        for (at, shortcut @ &Shortcut { file, end, .. }) in rest.iter().enumerate() {
            rest.get(at + FETCHED_AHEAD).inspect(|later| later.prefetch(hash));
            let verdict = shortcut.look_up(hash);
            if verdict != Verdict::Absent || at + 1 == rest.len() {
                return Some(Lead { file, end, verdict });
            }
        }
        None
    }

    /// Adds the next file's shortcut, or replaces the last. If the list has changed since that was
    /// chosen, it could leave a gap, and is dropped.
    pub fn add(&self, shortcut: Shortcut, chosen_for: &Weak<Vec<Shortcut>>) {
        self.replace(|list| {
            let is_unchanged = Arc::as_ptr(list) == chosen_for.as_ptr();
            let older = list.iter().filter(|other| other.file < shortcut.file).cloned();
            is_unchanged.then(|| older.chain([shortcut.clone()]).collect())
        });
    }

    /// Drops those of the files up to this one. Returns whether there were any.
    pub fn drop_through(&self, file: u64) -> bool {
        let old = self.replace(|list| {
            Some(list.iter().filter(|shortcut| shortcut.file > file).cloned().collect())
        });
        old.first().is_some_and(|oldest| oldest.file <= file)
    }

    /// Returns the old list, so that its tables are unmapped with no lock held.
    fn replace(
        &self,
        change: impl FnOnce(&Arc<Vec<Shortcut>>) -> Option<Vec<Shortcut>>,
    ) -> Arc<Vec<Shortcut>> {
        let mut list = self.0.lock();
        let old = Arc::clone(&list);
        if let Some(new) = change(&old) {
            *list = Arc::new(new);
        }
        old
    }
}
