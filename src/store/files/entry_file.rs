//! A queue or index file, whose newest entries wait in memory.
//!
//! These files are rebuilt from the log after a crash, so nothing is lost by writing them late.
//! Doing so, and never through a map, costs one system call for thousands of entries, and a full
//! disk cannot raise a signal.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Files, Leftovers, MapSlot, Priority};
use crate::disk::{Access, CACHE_LINE_BYTES, DiskError, File, Mapping, prefetch};
use crate::store::{Damage, DamageCause, ReadError, WriteError};

/// Waiting entries are written out once they take this much memory, so fewer than one put in a
/// thousand makes a system call.
pub(in crate::store) const WRITE_OUT_BYTES: u64 = 256 << 10;
/// Many queues share this much instead, down to a least for each.
const SHARED_WRITE_OUT_BYTES: u64 = 32 << 20;
const MIN_WRITE_OUT_BYTES: u64 = 32 << 10;

const BLOCK_BYTES: u64 = 4 << 10;
const MAX_RESERVE_STEP_BYTES: u64 = 256 << 10;

/// What stands for [`WRITE_OUT_BYTES`] in each of this many queues.
pub(in crate::store) fn write_out_bytes_among(queues: usize) -> u64 {
    (SHARED_WRITE_OUT_BYTES / queues as u64).clamp(MIN_WRITE_OUT_BYTES, WRITE_OUT_BYTES)
}

/// How many entries a writer may push before it asks for room again: at least the `count` that it
/// needs now, and otherwise no more than have space, or than make a write-out due.
pub(in crate::store) fn entries_to_grant(
    count: u64,
    room: u64,
    bytes_until_write_out: u64,
    entry_bytes: u64,
) -> u64 {
    room.min(bytes_until_write_out.div_ceil(entry_bytes)).max(count)
}

pub(in crate::store) struct EntryFile {
    path: Arc<Path>,
    len: u64,
    reserved: u64,
    /// Where `waiting` belongs. The entries before it are in the file, and never change.
    written: u64,
    waiting: Vec<u8>,
    map: MapSlot,
    /// Most files are opened for each write, so that queues are not bound by the limit on descriptors.
    kept_open: Option<File>,
}

impl EntryFile {
    /// Makes a file of `len` bytes whose entries start at byte `first`.
    pub fn create(
        files: &Files,
        path: PathBuf,
        len: u64,
        first: u64,
        priority: Priority,
    ) -> Result<Self, WriteError> {
        let reserved = (first + 1).next_multiple_of(BLOCK_BYTES).min(len);
        files.create(&path, len, reserved, priority)?;
        files.note_entry_changed(&path);
        Ok(Self::new(path, len, reserved, first))
    }

    /// Takes over a file whose entries end at byte `end`.
    pub fn existing(files: &Files, path: PathBuf, len: u64, end: u64) -> Self {
        let reserved = end.next_multiple_of(BLOCK_BYTES).min(len);
        files.space.count(reserved);
        Self::new(path, len, reserved, end)
    }

    fn new(path: PathBuf, len: u64, reserved: u64, written: u64) -> Self {
        let (waiting, map, kept_open) = Default::default();
        Self { path: path.into(), len, reserved, written, waiting, map, kept_open }
    }

    /// Holds on to the file, so that writes go on even if another program deletes it.
    pub fn keep_open(&mut self, files: &Files) -> Result<(), DiskError> {
        self.kept_open = Some(self.open(files)?);
        Ok(())
    }

    pub fn close(&mut self) {
        self.kept_open = None;
    }

    pub fn open(&self, files: &Files) -> Result<File, DiskError> {
        self.kept_open.clone().map_or_else(|| files.dir.disk.open(&self.path, Access::Write), Ok)
    }

    /// Writes to the file, which the next checkpoint then syncs.
    pub fn change(
        &self,
        files: &Files,
        write: impl Fn(&File) -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        let file = self.open(files)?;
        files.change(&self.path, || write(&file))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    #[inline]
    fn end(&self) -> u64 {
        self.written + self.waiting.len() as u64
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end() == 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.end() == self.len
    }

    pub fn waiting_bytes(&self) -> u64 {
        self.waiting.len() as u64
    }

    /// Sets space aside for `wanted` more bytes, or up to the file's end. Returns how many more
    /// bytes have space.
    pub fn reserve(
        &mut self,
        files: &Files,
        wanted: u64,
        priority: Priority,
    ) -> Result<u64, WriteError> {
        let rounded = |end: u64| end.next_multiple_of(BLOCK_BYTES).min(self.len);
        let needed = rounded(self.end() + wanted);
        if needed > self.reserved {
            // Doubling keeps the calls few for a busy queue and the waste small for a quiet one.
            let ample = rounded(self.reserved + self.reserved.min(MAX_RESERVE_STEP_BYTES));
            let file = self.open(files)?;
            let up_to = |end: u64, priority: Priority| {
                files.space.reserve(&file, self.reserved..end, priority).map(|()| end)
            };
            self.reserved = up_to(ample.max(needed), Priority::Ordinary)
                .or_else(|_| up_to(needed, priority))?;
        }
        Ok(self.reserved - self.end())
    }

    /// Adds an entry in space that was reserved.
    #[inline]
    pub fn push(&mut self, entry: &[u8]) {
        self.waiting.extend_from_slice(entry);
        // With many queues, the processor cannot tell where each one's next entries will go.
        prefetch(self.waiting.as_ptr_range().end.wrapping_add(CACHE_LINE_BYTES));
        debug_assert!(self.end() <= self.reserved);
    }

    pub fn write_out(&mut self, files: &Files) -> Result<(), DiskError> {
        if !self.waiting.is_empty() {
            self.change(files, |file| file.write_at(self.written, &self.waiting))?;
            self.written = self.end();
        }
        // A busy file keeps its buffer. Ten thousand quiet ones must not.
        let was_busy = self.waiting_bytes() >= MIN_WRITE_OUT_BYTES;
        self.waiting.clear();
        self.waiting.shrink_to(if was_busy && !self.is_full() { usize::MAX } else { 0 });
        Ok(())
    }

    /// Zeroes what a crash left past the last entry, which RocketMQ would take for entries.
    pub fn erase(&self, files: &Files, leftovers: Leftovers) -> Result<(), DiskError> {
        match leftovers.end_in(&self.open(files)?, self.written)? {
            Some(end) => self.change(files, |file| file.write_zeros(self.written..end)),
            None => Ok(()),
        }
    }

    /// The waiting entries from byte `from` on, or `None` if that byte is in the file.
    #[inline]
    pub fn waiting_from(&self, from: u64) -> Option<&[u8]> {
        self.waiting.get(from.checked_sub(self.written)? as usize..)
    }

    /// The part that is in the file. It can be read with no lock held.
    #[inline]
    pub fn written(&self, files: &Files) -> Result<Written, ReadError> {
        let map = files.map(&self.map, &self.path)?;
        Ok(Written { map, end: self.written, path: Arc::clone(&self.path) })
    }

    pub fn remove(&self, files: &Files) -> Result<(), DiskError> {
        files.remove(&self.path, self.reserved)
    }
}

pub(in crate::store) struct Written {
    map: Arc<Mapping>,
    end: u64,
    path: Arc<Path>,
}

impl Written {
    /// As much of `range` as is in the file.
    #[inline]
    pub fn get(&self, range: Range<u64>) -> Result<&[u8], Damage> {
        let short = || self.damage(range.start, DamageCause::ShortFile(self.map.len()));
        self.map.get(range.start..range.end.min(self.end)).ok_or_else(short)
    }

    pub fn damage(&self, byte: u64, cause: DamageCause) -> Damage {
        Damage { file: self.path.to_path_buf(), byte, cause }
    }
}
