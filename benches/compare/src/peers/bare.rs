//! What the kernel and the disk allow, with no store on top.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{slice, thread};

use memmap2::{Advice, MmapMut, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};

use crate::common::pairs::time;
use crate::common::workload::warm_memory;

pub const SYNC_LOOP: &str = "bare pwrite + fdatasync";

/// The defaults of `StoreOptions::flush_interval` and `flush_bytes`.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
const FLUSH_BYTES: usize = 64 << 20;
/// How far ahead of its writer pocketmq takes page faults, and in what steps.
const AHEAD_BYTES: usize = 16 << 20;
const STEP_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    Default,
    Huge,
    /// Another thread takes the page faults, as in pocketmq.
    HugeAhead,
}

/// Copies `batch` again and again into one map, whose space is reserved before the clock starts.
pub fn copy(dir: &Path, count: u64, batch: &[u8], pages: Pages) -> Duration {
    let file = &File::create_new(dir.join("log")).unwrap();
    fallocate(file, FallocateFlags::empty(), 0, count * batch.len() as u64).unwrap();
    // SAFETY: nothing else knows of the file.
    let map = unsafe { MmapMut::map_mut(file) }.unwrap();
    if pages != Pages::Default {
        // A kernel without huge pages refuses, and then has small ones.
        let _ = map.advise(Advice::HugePage);
    }
    let (map, written) = (&MmapRaw::from(map), &AtomicUsize::new(0));
    // SAFETY: the map outlives the slice, and the other threads only name its pages to the kernel.
    let bytes = unsafe { slice::from_raw_parts_mut(map.as_mut_ptr(), map.len()) };
    warm_memory(count, batch);

    let took = thread::scope(|scope| {
        // If a channel is full, its work is asked for already.
        let [(flush, flushes), (populate, populates)] = [(); 2].map(|()| mpsc::sync_channel(1));
        scope.spawn(move || {
            while flushes.recv_timeout(FLUSH_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
                map.flush_range(0, written.load(Relaxed)).unwrap();
            }
        });
        scope.spawn(move || {
            let mut start = 0;
            for () in populates {
                let end = (written.load(Relaxed) + AHEAD_BYTES).next_multiple_of(STEP_BYTES);
                let end = end.min(map.len());
                map.advise_range(Advice::PopulateWrite, start, end - start).unwrap();
                start = end;
            }
        });
        time(|| {
            for place in bytes.chunks_exact_mut(batch.len()) {
                place.copy_from_slice(batch);
                let end = written.fetch_add(batch.len(), Relaxed) + batch.len();
                if end % FLUSH_BYTES < batch.len() {
                    let _ = flush.try_send(());
                }
                if pages == Pages::HugeAhead && end % STEP_BYTES < batch.len() {
                    let _ = populate.try_send(());
                }
            }
        })
    });
    assert!(bytes.chunks(batch.len()).all(|place| place == batch));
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
