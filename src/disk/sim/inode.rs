//! One simulated file: what readers see, and what power loss would leave of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

use super::cache::Cache;
use crate::disk::Mapping;
use crate::disk::mapping::Memory;

/// A sector's bytes, or `None` for zeros.
type Sector = Option<Box<[u8]>>;

pub(super) struct Inode {
    sector_bytes: usize,
    cache: Arc<Cache>,
    len: usize,
    synced_len: usize,
    /// Only zeros lie beyond this offset, in the cache and on the medium.
    written_end: usize,
    /// What the medium holds for each sector that a sync would write.
    dirty: BTreeMap<usize, Sector>,
    /// What the medium holds for each sector that a failed sync gave up on. The cache calls them
    /// clean, so only a new write gets them stored.
    dropped: BTreeMap<usize, Sector>,
    allocated: Vec<bool>,
}

impl Inode {
    pub fn new(sector_bytes: usize) -> Self {
        Self {
            sector_bytes,
            cache: Arc::new(Cache::zeroed(0)),
            len: 0,
            synced_len: 0,
            written_end: 0,
            dirty: BTreeMap::new(),
            dropped: BTreeMap::new(),
            allocated: Vec::new(),
        }
    }

    pub fn len(&self) -> u64 {
        self.len as u64
    }

    pub fn written_end(&self) -> u64 {
        self.written_end.min(self.len) as u64
    }

    pub fn map(&self) -> Mapping {
        Mapping::new(Arc::clone(&self.cache) as Arc<dyn Memory>, self.len)
    }

    pub fn read(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let offset = offset.min(self.len()) as usize;
        let count = buffer.len().min(self.len - offset);
        self.cache.read(offset, &mut buffer[..count]);
        count
    }

    pub fn write(&mut self, offset: u64, bytes: &[u8], rng: &mut Rng) {
        let end = offset as usize + bytes.len();
        self.len = self.len.max(end);
        self.grow_cache();
        for sector in self.sectors(offset..end as u64) {
            // The kernel may have written back an earlier version on its own.
            if !self.dirty.contains_key(&sector) || rng.u8(..8) == 0 {
                let stored = self.dropped.remove(&sector).unwrap_or_else(|| self.cached(sector));
                self.dirty.insert(sector, stored);
            }
        }
        self.cache.write(offset as usize, bytes);
        self.written_end = self.written_end.max(end);
    }

    pub fn set_len(&mut self, len: u64, rng: &mut Rng) {
        if len < self.written_end() {
            self.write(len, &vec![0; (self.written_end() - len) as usize], rng);
        }
        self.len = len as usize;
        self.allocated.truncate(self.len.div_ceil(self.sector_bytes));
        self.grow_cache();
    }

    fn grow_cache(&mut self) {
        let needed = self.len.next_multiple_of(self.sector_bytes);
        if needed > self.cache.len() {
            let capacity = needed.max(2 * self.cache.len());
            self.cache = Arc::new(self.cache.copy(self.written_end, capacity));
        }
    }

    fn sectors(&self, range: Range<u64>) -> Range<usize> {
        range.start as usize / self.sector_bytes..(range.end as usize).div_ceil(self.sector_bytes)
    }

    fn cached(&self, sector: usize) -> Sector {
        let offset = sector * self.sector_bytes;
        (offset < self.written_end).then(|| {
            let mut bytes = vec![0; self.sector_bytes];
            self.cache.read(offset, &mut bytes);
            bytes.into()
        })
    }

    pub fn allocated_bytes(&self) -> u64 {
        (self.allocated.iter().filter(|&&taken| taken).count() * self.sector_bytes) as u64
    }

    /// The space that [`Inode::allocate`] would take.
    pub fn unallocated_bytes(&self, range: Range<u64>) -> u64 {
        let free = self.sectors(range).filter(|&sector| self.allocated.get(sector) != Some(&true));
        (free.count() * self.sector_bytes) as u64
    }

    pub fn allocate(&mut self, range: Range<u64>) {
        let sectors = self.sectors(range);
        self.allocated.resize(self.allocated.len().max(sectors.end), false);
        self.allocated[sectors].fill(true);
    }

    pub fn sync(&mut self) {
        self.dirty.clear();
        self.synced_len = self.len;
    }

    pub fn sync_before(&mut self, end: u64) {
        self.dirty = self.dirty.split_off(&self.sectors(0..end).end);
        self.synced_len = self.len;
    }

    /// As Linux does: some sectors are not stored, and all are then called clean.
    pub fn fail_sync(&mut self, rng: &mut Rng) {
        let dirty = std::mem::take(&mut self.dirty);
        let keep = Odds::pick(rng);
        self.dropped.extend(dirty.into_iter().filter(|_| !keep.roll(rng)));
    }

    /// The file as the next process finds it, with everything unsynced still in the cache.
    pub fn duplicate(&self) -> Self {
        Self {
            cache: Arc::new(self.cache.copy(self.written_end, self.cache.len())),
            dirty: self.dirty.clone(),
            dropped: self.dropped.clone(),
            allocated: self.allocated.clone(),
            ..*self
        }
    }

    /// The file after power loss, in which each unsynced sector was stored or not by itself.
    pub fn after_power_loss(&self, rng: &mut Rng) -> Self {
        let mut file = self.duplicate();
        let keep = Odds::pick(rng);
        let lost = self.dirty.iter().filter(|_| !keep.roll(rng));
        let zeros = vec![0; self.sector_bytes];
        for (sector, stored) in lost.chain(&self.dropped) {
            file.cache.write(sector * self.sector_bytes, stored.as_deref().unwrap_or(&zeros));
        }
        file.set_len(if keep.roll(rng) { self.len } else { self.synced_len } as u64, rng);
        file.dropped.clear();
        file.sync();
        file
    }
}

/// How likely each unsynced change is to survive. The extremes find other faults than the middle.
#[derive(Clone, Copy)]
pub(super) struct Odds {
    in_sixteen: u8,
}

impl Odds {
    pub fn pick(rng: &mut Rng) -> Self {
        Self { in_sixteen: [0, 0, 4, 8, 8, 14, 15, 16][rng.usize(..8)] }
    }

    pub fn roll(self, rng: &mut Rng) -> bool {
        rng.u8(..16) < self.in_sixteen
    }
}
