//! Files seen as memory.
//!
//! A mapping is held as a raw pointer, and a slice is formed only over the range that a caller
//! asks for. That is sound under two conditions:
//!
//! - The store asks only for published bytes, which it never writes again while it is open: log
//!   bytes before the visible end, entries that were written out, and the slots of a full index
//!   file. Recovery, which does rewrite bytes, reads with `pread`, and cannot start while an old
//!   slice lives, since each one keeps the directory locked.
//! - No other program shortens or rewrites the files while the directory is locked.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use memmap2::{MmapOptions, MmapRaw};

use super::backend::WritableMap;

/// The page cache works in folios of up to this size, and a write through a map needs disk space
/// for its whole folio. So space must be reserved in aligned pieces of this size.
pub(crate) const MAP_WRITE_ALIGNMENT: u64 = 2 << 20;

pub(crate) const CACHE_LINE_BYTES: usize = 64;
/// How far ahead of a write through a map its lines are fetched.
const PREFETCH_AHEAD_BYTES: usize = 2 << 10;

/// Asks the processor for a line that will be needed soon. Any address will do.
#[inline]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: a prefetch is a hint, which reads nothing and cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Memory that stays where it is for as long as the value lives.
///
/// # Safety
/// `start` must always return the same pointer, valid for reads of `len` bytes.
pub(super) unsafe trait Memory: Send + Sync {
    fn start(&self) -> *const u8;
    fn len(&self) -> usize;
}

// SAFETY: a map is neither moved nor unmapped until it is dropped.
unsafe impl Memory for MmapRaw {
    fn start(&self) -> *const u8 {
        self.as_ptr()
    }

    fn len(&self) -> usize {
        MmapRaw::len(self)
    }
}

/// A read-only view of a whole file.
pub(crate) struct Mapping {
    start: *const u8,
    len: usize,
    _memory: Arc<dyn Memory>,
}

// SAFETY: the pointer only caches that of `_memory`, which is `Send` and `Sync`.
unsafe impl Send for Mapping {}
// SAFETY: as for `Send`.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// A view of at most the first `len` bytes of `memory`.
    pub(super) fn new(memory: Arc<dyn Memory>, len: usize) -> Self {
        Self { start: memory.start(), len: len.min(memory.len()), _memory: memory }
    }

    pub(super) fn of_file(file: &std::fs::File) -> io::Result<Self> {
        Ok(Self::new(Arc::new(MmapOptions::new().map_raw_read_only(file)?), usize::MAX))
    }

    /// The length that the file had when it was mapped.
    pub fn len(&self) -> u64 {
        self.len as u64
    }

    /// Published bytes (see the module's conditions), or `None` if the file is too short.
    #[inline]
    pub fn get(&self, range: Range<u64>) -> Option<&[u8]> {
        if range.start > range.end || range.end > self.len() {
            return None;
        }
        let (offset, len) = (range.start as usize, (range.end - range.start) as usize);
        // SAFETY: the range lies within memory that `self` keeps alive, and nothing writes to it.
        Some(unsafe { std::slice::from_raw_parts(self.start.add(offset), len) })
    }
}

/// A shared, writable map of a real file. No reference into it is ever formed.
pub(super) struct FileMap(MmapRaw);

impl FileMap {
    pub fn new(file: &std::fs::File) -> io::Result<Self> {
        Ok(Self(MmapOptions::new().map_raw(file)?))
    }

    /// The offset and length of `range`, which must lie within the map.
    #[inline]
    fn within(&self, range: Range<u64>) -> (usize, usize) {
        assert!(range.start <= range.end && range.end <= self.0.len() as u64, "outside the map");
        (range.start as usize, (range.end - range.start) as usize)
    }
}

impl WritableMap for FileMap {
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (offset, _) = self.within(offset..offset + bytes.len() as u64);
        let target = self.0.as_mut_ptr().wrapping_add(offset);
        // SAFETY: the target lies within the map, which `bytes` cannot be part of.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), target, bytes.len()) };
        // The writer's next lock waits for these stores, and so for every line that is not cached.
        let mut ahead = bytes.len().max(PREFETCH_AHEAD_BYTES);
        while ahead < bytes.len() + PREFETCH_AHEAD_BYTES {
            prefetch(target.wrapping_add(ahead));
            ahead += CACHE_LINE_BYTES;
        }
        Ok(())
    }

    /// On Linux, the only system whose maps are written, this is an `fdatasync` of the range.
    fn sync_before(&self, end: u64) -> io::Result<()> {
        // An empty range would sync nothing, not even the length.
        let (offset, len) = self.within(0..end.max(1));
        self.0.flush_range(offset, len)
    }

    fn populate(&self, range: Range<u64>) {
        #[cfg(target_os = "linux")]
        for advice in [memmap2::Advice::HugePage, memmap2::Advice::PopulateWrite] {
            // Older kernels refuse these, and the writer then takes the faults itself.
            let _ = self.0.advise_range(
                advice,
                range.start as usize,
                (range.end - range.start) as usize,
            );
        }
        #[cfg(not(target_os = "linux"))]
        let _ = range;
    }

    #[cfg(target_os = "linux")]
    fn release(&self, range: Range<u64>) {
        let (offset, len) = self.within(range);
        // SAFETY: within a shared map of a file this only unmaps pages. Their bytes stay in the page
        // cache, dirty or not, and come back on the next access.
        let _ = unsafe {
            self.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, offset, len)
        };
    }
}
