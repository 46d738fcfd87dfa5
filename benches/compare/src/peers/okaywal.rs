//! The `okaywal` crate: a write-ahead log whose writers share syncs. It keeps no index, tag or key.

use std::io;
use std::path::Path;
use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use okaywal::{Configuration, Entry, EntryId, LogManager, LogVoid, SegmentReader, WriteAheadLog};

use crate::common::pairs::time;
use crate::lab::settle;
use crate::rows::append::in_parallel;

/// Its whole file is zeroed and synced before the clock starts, and it never checkpoints.
pub fn commit(dir: &Path, count: u64, writers: u64, body: &[u8]) -> Duration {
    let settings = Configuration::default_for(dir)
        .preallocate_bytes(u32::try_from(2 * count as usize * body.len()).unwrap())
        .checkpoint_after_bytes(u64::MAX);
    let log = settings.clone().open(LogVoid).unwrap();
    settle(dir);
    let took = time(|| {
        in_parallel(count, writers, |numbers| {
            for _ in numbers {
                let mut entry = log.begin_entry().unwrap();
                entry.write_chunk(body).unwrap();
                entry.commit().unwrap();
            }
        });
    });
    log.shutdown().unwrap();

    let (sender, recovered) = mpsc::channel();
    settings.open(Recovered(sender)).unwrap().shutdown().unwrap();
    assert!(recovered.try_iter().eq((0..count).map(|_| body)));
    took
}

/// Recovery is the only way to read its entries in order.
#[derive(Debug)]
struct Recovered(Sender<Vec<u8>>);

impl LogManager for Recovered {
    fn recover(&mut self, entry: &mut Entry<'_>) -> io::Result<()> {
        let chunks = entry.read_all_chunks()?.unwrap_or_default();
        self.0.send(chunks.concat()).map_err(io::Error::other)
    }

    fn checkpoint_to(
        &mut self,
        _: EntryId,
        _: &mut SegmentReader,
        _: &WriteAheadLog,
    ) -> io::Result<()> {
        Ok(())
    }
}
