//! What the kernel and the disk allow, with no store on top.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use memmap2::{Advice, MmapMut};
use rustix::fs::{FallocateFlags, fallocate};

use crate::common::pairs::time;
use crate::common::workload::warm_memory;

pub const SYNC_LOOP: &str = "bare pwrite + fdatasync";

/// The defaults of `StoreOptions::flush_interval` and `flush_bytes`.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
const FLUSH_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    Default,
    Huge,
}

/// Copies `batch` again and again into one map, whose space is reserved before the clock starts.
pub fn copy(dir: &Path, count: u64, batch: &[u8], pages: Pages) -> Duration {
    let file = &File::create_new(dir.join("log")).unwrap();
    fallocate(file, FallocateFlags::empty(), 0, count * batch.len() as u64).unwrap();
    // SAFETY: nothing else knows of the file.
    let mut map = unsafe { MmapMut::map_mut(file) }.unwrap();
    if pages == Pages::Huge {
        // A kernel without huge pages refuses, and then the two variants are the same.
        let _ = map.advise(Advice::HugePage);
    }
    warm_memory(count, batch);

    let took = thread::scope(|scope| {
        let (ask, asked) = mpsc::sync_channel(1);
        scope.spawn(move || {
            while asked.recv_timeout(FLUSH_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
                file.sync_data().unwrap();
            }
        });
        time(|| {
            let mut unsynced = 0;
            for place in map.chunks_exact_mut(batch.len()) {
                place.copy_from_slice(batch);
                unsynced += batch.len();
                if unsynced >= FLUSH_BYTES {
                    // If the channel is full, the next sync is asked for already.
                    let _ = ask.try_send(());
                    unsynced = 0;
                }
            }
        })
    });
    assert!(map.chunks(batch.len()).all(|place| place == batch));
    took
}

/// The fastest that one writer can sync: its space is written and synced before the clock starts.
pub fn sync_each(dir: &Path, count: u64, record: &[u8]) -> Duration {
    let (path, len) = (dir.join("log"), record.len() as u64);
    let mut file = File::create_new(&path).unwrap();
    for _ in 0..(count * len).div_ceil(4096) {
        file.write_all(&[0; 4096]).unwrap();
    }
    file.sync_all().unwrap();
    let took = time(|| {
        for number in 0..count {
            file.write_all_at(record, number * len).unwrap();
            file.sync_data().unwrap();
        }
    });
    assert!(fs::read(path).unwrap().starts_with(&record.repeat(count as usize)));
    took
}
