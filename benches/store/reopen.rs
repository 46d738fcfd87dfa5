//! Reopening after a crash, with the same unsynced tail on stores of two sizes.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use criterion::Criterion;
use pocketmq::store::LastStop;
use pocketmq::{FlushMode, ManualClock, StoreOptions, Timestamp};
use tempfile::TempDir;

use crate::duel::duel;
use crate::workload::{body, for_each_message};

const SMALL: u64 = 1_000_000;
/// Ten times as many, and a little more: recovery reads the newest index file, so that must be
/// equally full in both.
const LARGE: u64 = SMALL + 9 * ((1 << 20) - 1);
const TAIL: u64 = 20_000;

pub fn run(criterion: &mut Criterion) {
    let (large, small) = (OnceCell::new(), OnceCell::new());
    let ours = |_: &Path| large.get_or_init(|| Crashed::new(LARGE)).reopen();
    let peer = |_: &Path| small.get_or_init(|| Crashed::new(SMALL)).reopen();
    duel(criterion, "reopen_tenfold", TAIL, &ours, ("a store a tenth the size", &peer));
}

/// A store, and its state file from before its last [`TAIL`] messages. Putting that file back
/// leaves what a crash does: a log that reaches past the state.
struct Crashed {
    dir: TempDir,
    options: StoreOptions,
    state: Vec<u8>,
}

impl Crashed {
    fn new(count: u64) -> Self {
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let clock = ManualClock::new(Timestamp(1_700_000_000_000));
        let options = StoreOptions::new().flush_mode(FlushMode::Async).clock(&clock);
        let (store, body) = (options.open(&dir).unwrap(), body(128));
        let put = |numbers| {
            for_each_message(numbers, &body, |message| {
                store.put_message(&message).unwrap();
            })
        };
        put(0..count - TAIL);
        clock.advance(Duration::from_secs(1));
        let state = fs::read(dir.path().join("pocketmq.state")).unwrap();
        put(count - TAIL..count);
        Self { dir, options, state }
    }

    fn reopen(&self) -> Duration {
        fs::write(self.dir.path().join("pocketmq.state"), &self.state).unwrap();
        let started = Instant::now();
        let store = self.options.open(&self.dir).unwrap();
        let (took, report) = (started.elapsed(), store.recovery_report());
        assert_eq!((report.last_stop, report.replayed_records), (LastStop::Crash, TAIL));
        took
    }
}
