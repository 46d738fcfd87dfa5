//! Asking the index for a key, one file at a time, and making shortcuts once that is done often.

use std::sync::Arc;

use super::file::IndexFile;
use super::shortcut::Shortcut;
use super::{Chain, Index, Positions, Search, State};
use crate::format::Geometry;
use crate::store::files::Files;
use crate::store::{ReadError, WriteError};

/// A walk along one chain takes about as long as putting this many entries in a table.
const ENTRIES_PER_WALK: u32 = 32;
/// Fewer entries than this stay in the processor's cache.
const MIN_SHORTCUT_ENTRIES: u32 = 512;
/// Each keeps a map. With 32 bits, addresses would run out.
const MAX_SHORTCUTS: usize = if cfg!(target_pointer_width = "64") { 4096 } else { 4 };

/// What one index file has for a search.
pub(in crate::store) struct Candidates {
    pub file: u64,
    /// Newest first. Each is still to be compared with its record.
    pub positions: Positions,
    /// Why older candidates may be missing.
    pub error: Option<ReadError>,
    /// There is no later file to search.
    pub is_last: bool,
    /// It is time for [`Index::make_shortcut`].
    pub wants_shortcut: bool,
}

impl Index {
    /// Searches the oldest file whose name is above `after_file`, if there is one. It may pass over
    /// files that do not have the hash.
    #[inline]
    pub fn search(
        &self,
        files: &Files,
        after_file: Option<u64>,
        search: &Search,
    ) -> Option<Candidates> {
        let geometry = &files.geometry;
        let lead = self.shortcuts.first_lead(after_file, search.hash);
        let is_passed = |name| lead.map_or(Some(name) <= after_file, |lead| name < lead.file);

        let mut state = self.state.lock();
        let next = state.files.partition_point(|file| is_passed(file.state.name));
        let mut later = state.files.range(next..);
        let file = later.find(|file| file.state.header.last_position >= search.positions.start)?;
        let (name, is_last) = (file.state.name, later.next().is_none());
        let lead = lead.filter(|lead| lead.file == name);
        let mut chain = Chain::new(geometry, &file.state.header, search);
        let rest = if lead.is_some_and(|lead| chain.take_lead(lead)) {
            Ok(None)
        } else {
            file.search_memory(files, &mut chain)
        };
        let gains = is_worth_shortcut(geometry, file, lead.map_or(1, |lead| lead.end));
        let wants_shortcut = gains && state.count_walk(geometry);
        // The chain may be long, and its entries on the disk. That must not hold up the writer.
        drop(state);

        let error =
            rest.and_then(|rest| rest.map_or(Ok(()), |rest| rest.search(geometry, &mut chain)));
        let (positions, error) = (chain.into_positions(), error.err());
        Some(Candidates { file: name, positions, error, is_last, wants_shortcut })
    }

    /// Makes a shortcut for the oldest file that would gain by one, if space can be spared.
    pub fn make_shortcut(&self, files: &Files) -> Result<(), WriteError> {
        let mut state = self.state.lock();
        let list = self.shortcuts.current();
        let covered = |name| match list.binary_search_by_key(&name, |shortcut| shortcut.file) {
            Ok(found) => list[found].end,
            Err(_) => 1,
        };
        let mut oldest = state.files.iter_mut().take(MAX_SHORTCUTS);
        // One that is not worth it is not full, so no later file has an entry.
        let wanted = oldest
            .find(|file| is_worth_shortcut(&files.geometry, file, covered(file.state.name)))
            .filter(|_| files.space.is_ample());
        let Some(file) = wanted else { return Ok(()) };
        let version = Arc::downgrade(&list);
        drop(list);

        file.write_out(files, false)?;
        let written = match file.entries.written(files) {
            Err(ReadError::Disk(error)) => return Err(error.into()),
            written => written.ok(),
        };
        let (covered, slots) = (file.state, file.slots.in_memory().map(Vec::from));
        drop(state);
        self.shortcuts.add(Shortcut::make(files, covered, written, slots)?, &version);
        Ok(())
    }
}

impl State {
    /// Returns whether the walks since the last shortcut have taken as long as making another.
    #[inline]
    fn count_walk(&mut self, geometry: &Geometry) -> bool {
        self.walks = (self.walks + 1) % geometry.index_entries.div_ceil(ENTRIES_PER_WALK);
        self.walks == 0
    }
}

/// Whether a new shortcut would be much better than one that ends at entry `covered`.
#[inline]
fn is_worth_shortcut(geometry: &Geometry, file: &IndexFile, covered: u32) -> bool {
    let end = file.state.header.next_entry;
    let would_complete = end == geometry.index_entries && covered < end;
    let shortens_chains = end - covered >= (geometry.index_slots / 4).max(MIN_SHORTCUT_ENTRIES);
    (would_complete && end >= MIN_SHORTCUT_ENTRIES) || shortens_chains
}
