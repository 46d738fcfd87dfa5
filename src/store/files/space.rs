//! Disk space: the budget that the user set, and the reserve for when the volume is full.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::Directory;
use super::directory::RESERVE;
use crate::disk::{Access, DiskError, File, MAP_WRITE_ALIGNMENT};
use crate::format::Geometry;
use crate::store::{OpenError, WriteError};

/// Who wants space, in rising order of what they may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::store) enum Priority {
    Ordinary,
    /// The owner's records that lead to space being freed.
    Essential,
    /// The state file and recovery, without which nothing can be freed at all.
    Store,
}

impl Priority {
    /// On a file system that cannot truly reserve space, ordinary puts leave this much free for
    /// writes that are still in flight, and for the file system's own copies.
    fn margin_bytes(self) -> u64 {
        if self == Self::Ordinary { 16 << 20 } else { 0 }
    }
}

/// How much is kept back, and for whom.
#[derive(Clone, Copy)]
struct Shares {
    /// The part of the reserve file that only the store itself may use.
    store: u64,
    /// The whole reserve file.
    reserve: u64,
    /// The part of the budget that only essential records may use.
    headroom: u64,
}

impl Shares {
    fn of(geometry: &Geometry) -> Self {
        let index_start = geometry.index_entry_byte(1);
        let store = (4 * geometry.segment_bytes).clamp(8 << 10, 1 << 20);
        // Enough to finish a segment, and to start another, an index file and a queue file.
        let essential =
            2 * geometry.segment_bytes.min(MAP_WRITE_ALIGNMENT) + index_start + (8 << 10);
        Self { store, reserve: store + essential, headroom: geometry.segment_bytes + index_start }
    }
}

pub(in crate::store) struct Space {
    dir: Directory,
    budget: Option<u64>,
    shares: Shares,
    /// Bytes set aside in all files, the whole reserve included.
    used: AtomicU64,
    /// The present length of the reserve file.
    reserve_len: Mutex<u64>,
    /// Something that is kept back was used, so ordinary puts must wait until it is restored.
    short: AtomicBool,
    drop_spare: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Space {
    /// `kept_log_bytes` is how long a size policy lets the log get before it deletes anything.
    pub fn check_budget(
        geometry: &Geometry,
        budget: Option<u64>,
        kept_log_bytes: Option<u64>,
    ) -> Result<(), OpenError> {
        // Retention cannot delete the newest segment, nor the queue and index files that reach into
        // it, and the next put may start one more of each.
        let shares = Shares::of(geometry);
        let kept = 3 * (geometry.index_file_bytes() + geometry.queue_file_bytes());
        let needed = 2 * geometry.segment_bytes + kept + shares.reserve + shares.headroom;
        // The entries of the smallest messages with a key add up to half as much again.
        let log = kept_log_bytes.unwrap_or(0);
        let needed = needed.saturating_add(log).saturating_add(log / 2);
        match budget {
            Some(limit) if limit < needed => Err(OpenError::BudgetTooSmall { limit, needed }),
            _ => Ok(()),
        }
    }

    /// Takes over the reserve file, and fills it if the disk has room.
    pub fn open(
        dir: &Directory,
        geometry: &Geometry,
        budget: Option<u64>,
    ) -> Result<Self, DiskError> {
        let shares = Shares::of(geometry);
        let mut reserve_len = 0;
        if dir.disk.exists(&dir.file(RESERVE))? {
            let file = dir.disk.open(&dir.file(RESERVE), Access::Write)?;
            reserve_len = file.len()?;
            // A copy of the directory may have made it sparse. If the disk is full, it stays so.
            let _ = file.reserve(0..reserve_len, 0);
        }
        let space = Self {
            dir: dir.clone(),
            budget,
            shares,
            used: shares.reserve.into(),
            reserve_len: reserve_len.into(),
            short: false.into(),
            drop_spare: OnceLock::new(),
        };
        let refilled = space.refill(shares.reserve).is_ok();
        if refilled && reserve_len < shares.reserve {
            // Recovery needs it most after power loss.
            dir.disk.open(&dir.file(RESERVE), Access::Write)?.sync()?;
        }
        space.short.store(!refilled, Relaxed);
        Ok(space)
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// What the budget still has for ordinary puts, if there is one.
    #[cfg(feature = "client")]
    pub fn room(&self) -> Option<u64> {
        self.budget.map(|_| self.limit(Priority::Ordinary).saturating_sub(self.used()))
    }

    /// Whether some of what is kept back has been used.
    #[cfg(feature = "client")]
    #[inline]
    pub fn is_short(&self) -> bool {
        self.short.load(Relaxed)
    }

    /// Counts space that a file already has.
    pub fn count(&self, bytes: u64) {
        if self.used.fetch_add(bytes, Relaxed) + bytes > self.limit(Priority::Ordinary) {
            self.short.store(true, Relaxed);
        }
        if !self.is_ample() {
            self.drop_spare();
        }
    }

    /// Whether there is room for files that the store can do without. They are not counted, but are
    /// smaller than those that are, so both fit in a budget that is at most half used.
    pub fn is_ample(&self) -> bool {
        !self.short.load(Relaxed) && self.budget.is_none_or(|budget| self.used() <= budget / 2)
    }

    /// Sets space aside for such a file, at no other's cost.
    pub fn reserve_spare(&self, file: &File, len: u64) -> Result<(), DiskError> {
        file.reserve(0..len, Priority::Ordinary.margin_bytes())
    }

    /// Says how to drop those files. It may be called with any lock held, and returns whether there
    /// were any.
    pub fn on_shortage(&self, drop_spare: impl Fn() -> bool + Send + Sync + 'static) {
        self.drop_spare.get_or_init(|| Box::new(drop_spare));
    }

    fn drop_spare(&self) -> bool {
        self.drop_spare.get().is_some_and(|drop_spare| drop_spare())
    }

    pub fn release(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }

    /// Lets an ordinary put go ahead only while all that is kept back is there.
    #[inline]
    pub fn admit(&self, priority: Priority) -> Result<(), WriteError> {
        if priority == Priority::Ordinary && self.short.load(Relaxed) {
            self.restore()
        } else {
            Ok(())
        }
    }

    #[cold]
    fn restore(&self) -> Result<(), WriteError> {
        self.within_limit(self.used(), Priority::Ordinary)?;
        self.short.store(false, Relaxed);
        Ok(self.refill(self.shares.reserve).inspect_err(|_| self.short.store(true, Relaxed))?)
    }

    /// Sets space aside for `range` of `file`, within the budget.
    pub fn reserve(
        &self,
        file: &File,
        range: Range<u64>,
        priority: Priority,
    ) -> Result<(), WriteError> {
        let bytes = range.end - range.start;
        // Counted first, so that two threads cannot both take the last of the budget.
        self.within_limit(self.used.fetch_add(bytes, Relaxed) + bytes, priority)
            .and_then(|()| {
                Ok(self.spend(priority, || file.reserve(range.clone(), priority.margin_bytes()))?)
            })
            .inspect(|()| self.count(0))
            .inspect_err(|_| self.release(bytes))
    }

    /// Runs `write`. If the disk is full it tries again without the spare files, and then with as
    /// much of the reserve as is allowed.
    pub fn spend<T>(
        &self,
        priority: Priority,
        write: impl Fn() -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        let lacks_space = |error: &DiskError| error.is_full() && !error.is_failed_sync();
        let result = match write() {
            Err(error) if lacks_space(&error) && self.drop_spare() => write(),
            result => result,
        };
        match result {
            Err(error) if lacks_space(&error) => {
                let keep = match priority {
                    Priority::Ordinary => return Err(error),
                    Priority::Essential => self.shares.store,
                    Priority::Store => 0,
                };
                self.shrink(keep).map_err(|_| error)?;
                let result = write();
                if priority == Priority::Store {
                    // Taken back at once, before other programs can fill the gap.
                    let _ = self.refill(self.shares.store);
                }
                result
            }
            result => result,
        }
    }

    fn limit(&self, priority: Priority) -> u64 {
        match (self.budget, priority) {
            (Some(budget), Priority::Ordinary) => budget - self.shares.headroom,
            (Some(budget), Priority::Essential) => budget,
            _ => u64::MAX,
        }
    }

    fn within_limit(&self, used: u64, priority: Priority) -> Result<(), WriteError> {
        match self.budget {
            Some(limit) if used > self.limit(priority) => Err(WriteError::OverBudget { limit }),
            _ => Ok(()),
        }
    }

    fn shrink(&self, keep: u64) -> Result<(), DiskError> {
        let mut len = self.reserve_len.lock();
        if *len > keep {
            self.short.store(true, Relaxed);
            self.dir.disk.open(&self.dir.file(RESERVE), Access::Write)?.set_len(keep)?;
            *len = keep;
        }
        Ok(())
    }

    fn refill(&self, wanted: u64) -> Result<(), DiskError> {
        let (disk, path) = (&self.dir.disk, self.dir.file(RESERVE));
        let mut len = self.reserve_len.lock();
        let access = if disk.exists(&path)? { Access::Write } else { Access::CreateNew };
        let file = disk.open(&path, access)?;
        // Share by share, since btrfs frees no part of an extent until it can free all of it.
        for end in [self.shares.store, wanted] {
            if *len < end {
                // A failed reservation keeps what it got, which shortening gives back.
                let grown = file.reserve(*len..end, 0).and_then(|()| file.set_len(end));
                grown.inspect_err(|_| drop(file.set_len(*len)))?;
                *len = end;
            }
        }
        Ok(())
    }
}
