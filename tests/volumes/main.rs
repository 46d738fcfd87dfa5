//! A real volume, filled to its last byte. `tests/volumes/run` mounts one of each kind of file
//! system, and names it in `POCKETMQ_SMALL_VOLUME`.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use pocketmq::store::PutError;
use pocketmq::{
    Filter, FlushMode, Geometry, Message, MessageStore, QueueOffset, StoreOptions, inspect,
};

/// What the store gets to fill.
const ROOM_BYTES: u64 = 60 << 20;
const QUEUES: u64 = 5;

/// One test, since the cases share the volume.
#[test]
fn a_full_volume_is_an_error_that_passes() {
    let volume =
        PathBuf::from(std::env::var_os("POCKETMQ_SMALL_VOLUME").expect("use tests/volumes/run"));
    let empty_bytes = fs2::available_space(&volume).unwrap();
    for mode in [FlushMode::Sync, FlushMode::Async] {
        for case in [store_fills_the_volume, another_file_fills_the_volume, retention_frees_space] {
            let dir = tempfile::tempdir_in(&volume).unwrap();
            let geometry = Geometry::with_segment_bytes(8 << 20);
            let options = StoreOptions::new().flush_mode(mode).geometry(geometry);
            let ballast = File::create(dir.path().join("ballast")).unwrap();
            fs2::FileExt::allocate(&ballast, fs2::available_space(&volume).unwrap() - ROOM_BYTES)
                .unwrap();
            drop(ballast);
            File::create(dir.path().join("filler")).unwrap();
            let store = options.open(dir.path().join("store")).unwrap();
            case(Case { dir: dir.path(), options, store, stored: 0 });
            drop(dir);
            await_free_space(&volume, empty_bytes - (4 << 20));
        }
    }
}

fn store_fills_the_volume(mut case: Case) {
    case.put_until_full();
    assert!(case.stored > 1_000, "only {} messages fitted", case.stored);
    case.fill_to_last_byte();
    case.put_until_full();
    case.assert_readable();
    case.store.put_message(&Message::new("acks", "done").essential()).unwrap();
    case.store.flush().unwrap();

    case.free_space();
    case.put_more();
    case.reopen();
}

fn another_file_fills_the_volume(mut case: Case) {
    case.put_more();
    case.fill_to_last_byte();
    // Reading ahead puts large pages into the cache, over space that the store has not reserved.
    assert_eq!(inspect::open(case.dir.join("store")).unwrap().scan().count() as u64, case.stored);
    case.put_until_full();
    case.reopen();
    case.put_until_full();

    case.free_space();
    case.put_more();
    case.reopen();
}

fn retention_frees_space(mut case: Case) {
    case.put_until_full();
    case.fill_to_last_byte();
    let start = case.store.delete_before(case.store.stats().log.end).unwrap();
    assert!(start.0 >= 24 << 20, "{start}");
    await_free_space(case.dir, (start.0 - (8 << 20)).min(ROOM_BYTES / 2));
    case.put_more();
}

struct Case<'a> {
    dir: &'a Path,
    options: StoreOptions,
    store: MessageStore,
    stored: u64,
}

fn body(number: u64) -> String {
    format!("{number:08}").repeat(1000)
}

/// Some file systems free a deleted file's space in the background, or at their next commit.
fn await_free_space(dir: &Path, bytes: u64) {
    let is_free = |_| {
        assert!(Command::new("sync").arg("-f").arg(dir).status().unwrap().success());
        fs2::available_space(dir).unwrap() >= bytes
    };
    assert!((0..1000).any(is_free), "{bytes} bytes did not become free");
}

impl Case<'_> {
    fn put(&mut self) -> Result<(), PutError> {
        let number = self.stored;
        let message = Message::new("jobs", body(number))
            .queue((number % QUEUES) as u32)
            .key(number.to_string());
        assert_eq!(self.store.put_message(&message)?.queue_offset, QueueOffset(number / QUEUES));
        self.stored += 1;
        Ok(())
    }

    fn put_until_full(&mut self) {
        let error = std::iter::repeat_with(|| self.put()).find_map(Result::err).unwrap();
        assert!(error.is_full(), "{error}");
    }

    #[track_caller]
    fn put_more(&mut self) {
        (0..400).try_for_each(|_| self.put()).unwrap();
    }

    fn fill_to_last_byte(&self) {
        let mut filler = File::options().append(true).open(self.dir.join("filler")).unwrap();
        for len in [1 << 20, 4096, 1] {
            let bytes = vec![1; len];
            let error = loop {
                if let Err(error) = filler.write_all(&bytes) {
                    break error;
                }
            };
            assert_eq!(error.kind(), ErrorKind::StorageFull);
        }
    }

    fn free_space(&self) {
        for name in ["filler", "ballast"] {
            fs::remove_file(self.dir.join(name)).unwrap();
        }
        await_free_space(self.dir, ROOM_BYTES / 2);
    }

    fn reopen(&mut self) {
        self.store.close().unwrap();
        self.store = self.options.open(self.dir.join("store")).unwrap();
        let report = self.store.recovery_report();
        assert!(!report.needs_attention() && report.rebuilt.is_none(), "{report}");
        self.assert_readable();
    }

    fn assert_readable(&self) {
        for number in 0..self.stored {
            let (queue, offset) = ((number % QUEUES) as u32, QueueOffset(number / QUEUES));
            let got = self.store.get_message("jobs", queue, offset, 1, &Filter::ALL).unwrap();
            assert_eq!(got.messages[0].body(), body(number).as_bytes());
            let by_key: Vec<_> =
                self.store.query_by_key("jobs", &number.to_string()).map(Result::unwrap).collect();
            assert_eq!(by_key, got.messages);
        }
    }
}
