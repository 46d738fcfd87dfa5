//! What the log, the queues and the index have in common: names, space, maps and syncs.

mod directory;
mod entry_file;
mod leftovers;
mod listing;
mod map_cache;
mod space;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

pub(crate) use directory::{
    ABORT, CHECKPOINT, CHECKPOINT_BYTES, CUT_DIR, Directory, LOCK, Part, STATE, UNFINISHED,
};
pub(super) use entry_file::{
    EntryFile, WRITE_OUT_BYTES, Written, entries_to_grant, write_out_bytes_among,
};
pub(super) use leftovers::Leftovers;
pub(crate) use listing::{Listing, QueueFiles, segment_start};
pub(super) use map_cache::MapSlot;
pub(super) use space::{Priority, Space};

use super::{Damage, DamageCause, ReadError, WriteError};
use crate::disk::{Access, DiskError, File, Mapping};
use crate::format::Geometry;
use map_cache::MapCache;

/// The files of one open store.
pub(super) struct Files {
    pub dir: Directory,
    pub geometry: Geometry,
    pub space: Space,
    maps: MapCache,
    /// Queue and index files, and their directories, that changed since the last checkpoint.
    unsynced: Mutex<BTreeSet<Unsynced>>,
    next_temporary: AtomicU64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Unsynced {
    File(PathBuf),
    Dir(PathBuf),
}

impl Files {
    pub fn new(dir: Directory, geometry: Geometry, space: Space) -> Self {
        let (maps, unsynced, next_temporary) = Default::default();
        Self { dir, geometry, space, maps, unsynced, next_temporary }
    }

    /// Makes a file of `len` zeros whose first `reserved` bytes have space. It gets its name last,
    /// because RocketMQ refuses a directory in which a file has the wrong length.
    pub fn create(
        &self,
        path: &Path,
        len: u64,
        reserved: u64,
        priority: Priority,
    ) -> Result<(), WriteError> {
        let build = |at: &Path| {
            let create = || self.dir.disk.open(at, Access::CreateNew);
            let file = self.space.spend(priority, create)?;
            let sized = file.set_len(len).map_err(WriteError::from);
            sized.and_then(|()| self.space.reserve(&file, 0..reserved, priority)).inspect_err(
                |_| {
                    let _ = self.dir.disk.remove_file(at);
                },
            )
        };
        let temporary = self.temporary();
        build(&temporary)?;
        let Err(error) = self.space.spend(priority, || self.dir.disk.rename(&temporary, path))
        else {
            return Ok(());
        };
        let _ = self.remove(&temporary, reserved);
        match error.cause().kind() {
            // The data directory is a link to another volume.
            ErrorKind::CrossesDevices => build(path),
            _ => Err(error.into()),
        }
    }

    /// Replaces a small file in the root atomically and durably, even on a full disk.
    pub fn replace(&self, name: &str, bytes: &[u8]) -> Result<(), DiskError> {
        let disk = &self.dir.disk;
        self.space.spend(Priority::Store, || {
            let temporary = self.temporary();
            let file = disk.open(&temporary, Access::CreateNew)?;
            let written = file.write_at(0, bytes).and_then(|()| file.sync());
            written.and_then(|()| disk.rename(&temporary, &self.dir.file(name))).inspect_err(|_| {
                let _ = disk.remove_file(&temporary);
            })
        })?;
        disk.sync_dir(&self.dir.root)
    }

    /// Maps `len` bytes that `write` makes, in a file that goes with the mapping. It takes only space
    /// that is free, and must be given up in a shortage: see [`Space::on_shortage`].
    pub fn map_scratch(
        &self,
        len: u64,
        write: impl FnOnce(&File) -> Result<(), DiskError>,
    ) -> Result<Mapping, DiskError> {
        let (disk, path) = (&self.dir.disk, self.temporary());
        let file = disk.open(&path, Access::CreateNew)?;
        let sized = file.set_len(len).and_then(|()| self.space.reserve_spare(&file, len));
        let mapping = sized.and_then(|()| write(&file)).and_then(|()| file.map());
        drop(file);
        disk.remove_mapped_file(&path, &self.temporary()).and(mapping)
    }

    fn temporary(&self) -> PathBuf {
        self.dir.temporary(self.next_temporary.fetch_add(1, Ordering::Relaxed))
    }

    /// Removes a file for which `reserved` bytes were counted. The next checkpoint makes that
    /// durable, since RocketMQ reads no state file and would believe one that power loss restored.
    pub fn remove(&self, path: &Path, reserved: u64) -> Result<(), DiskError> {
        self.dir.disk.remove_mapped_file(path, &self.temporary())?;
        self.space.release(reserved);
        self.note_entry_changed(path);
        Ok(())
    }

    /// Runs a write to a queue or index file, which the next checkpoint then syncs.
    pub fn change(
        &self,
        path: &Path,
        write: impl Fn() -> Result<(), DiskError>,
    ) -> Result<(), DiskError> {
        self.space.spend(Priority::Store, write)?;
        self.unsynced.lock().insert(Unsynced::File(path.into()));
        Ok(())
    }

    /// Has the next checkpoint sync a directory, and each one between it and the root.
    pub fn note_dir_changed(&self, dir: &Path) {
        let dirs = dir.ancestors().take_while(|dir| *dir != self.dir.root);
        self.unsynced.lock().extend(dirs.map(|dir| Unsynced::Dir(dir.into())));
    }

    fn note_entry_changed(&self, path: &Path) {
        path.parent().into_iter().for_each(|dir| self.note_dir_changed(dir));
    }

    /// Syncs all that was changed or created. What an error leaves over stays for the next call.
    pub fn sync_changes(&self) -> Result<(), DiskError> {
        let mut changes = std::mem::take(&mut *self.unsynced.lock());
        while let Some(change) = changes.first() {
            let synced = match change {
                Unsynced::File(path) => {
                    self.dir.disk.open(path, Access::Write).and_then(|f| f.sync())
                }
                Unsynced::Dir(dir) => self.dir.disk.sync_dir(dir),
            };
            match synced {
                Err(error) if error.cause().kind() != ErrorKind::NotFound => {
                    self.unsynced.lock().append(&mut changes);
                    return Err(error);
                }
                // Synced, or gone: retention removed it, or the next open rebuilds it.
                _ => changes.pop_first(),
            };
        }
        Ok(())
    }

    /// The mapping of the file at `path`, which `slot` remembers.
    #[inline]
    pub fn map(&self, slot: &MapSlot, path: &Path) -> Result<Arc<Mapping>, ReadError> {
        self.maps.get(slot, || match self.dir.disk.open_existing(path)? {
            Some(file) => Ok(file.map()?),
            None => {
                Err(Damage { file: path.into(), byte: 0, cause: DamageCause::MissingFile }.into())
            }
        })
    }

    /// Lets go of every mapping that no message holds.
    pub fn unmap_all(&self) {
        self.maps.clear();
    }
}
