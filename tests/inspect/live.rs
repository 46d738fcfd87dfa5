//! Verifying and backing up a store while it is written and its oldest segments are deleted.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use pocketmq::inspect::{self, Note};
use pocketmq::store::LastStop;
use pocketmq::{FlushMode, Geometry, LogPosition, MessageStore, StoreOptions};

use crate::bench::{Bench, SMALL, order, put, read_all};

/// Stops the writers even if the test fails.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

fn under_load(mode: FlushMode) {
    let dir = tempfile::tempdir().unwrap();
    let options = StoreOptions::new().geometry(Geometry::with_segment_bytes(32 << 10));
    let source = dir.path().join("store");
    let store = options.flush_mode(mode).open(&source).unwrap();
    let (stopped, acknowledged) = (AtomicBool::new(false), AtomicU64::new(0));
    thread::scope(|scope| {
        let _stop = Stop(&stopped);
        let writer = scope.spawn(|| {
            for first in (0..).step_by(20).take_while(|_| !stopped.load(SeqCst)) {
                let batch: Vec<_> = (first..first + 20).map(order).collect();
                store.put_messages(&batch).unwrap();
                acknowledged.store(first as u64 + 20, SeqCst);
                // A policy would fall behind this writer, and leave ever more to copy.
                let floor = store.stats().log.end.0.saturating_sub(256 << 10);
                store.delete_before(LogPosition(floor)).unwrap();
            }
        });
        let mut round = 0;
        while (round < 8 || store.stats().log.start < LogPosition(256 << 10))
            && !writer.is_finished()
        {
            round += 1;
            let report = inspect::open(&source).unwrap().verify().unwrap();
            assert!(report.is_clean(), "{report}");

            let (before, out) = (acknowledged.load(SeqCst), dir.path().join(round.to_string()));
            let copy = inspect::open(&source).unwrap().backup(&out).unwrap();
            assert!(copy.source.is_clean(), "{}", copy.source);
            assert!(inspect::open(&out).unwrap().verify().unwrap().is_clean());
            let copy = MessageStore::open(&out).unwrap();
            assert_eq!(copy.recovery_report().last_stop, LastStop::Clean);
            let end = copy.queue_bounds("orders", 0).end.0 + copy.queue_bounds("orders", 1).end.0;
            assert!(end >= before, "{end} of {before}");
            let messages = read_all(&copy);
            for (n, message) in (end - messages.len() as u64..).zip(&messages) {
                assert_eq!(message.body(), format!("order number {n}").as_bytes());
            }
        }
    });
}

#[test]
fn under_synced_load() {
    under_load(FlushMode::Sync);
}

#[test]
fn under_async_load() {
    under_load(FlushMode::Async);
}

/// More segments than an inspection holds open, and a way to expire most of them once.
fn long_store() -> (Bench, MessageStore) {
    let (bench, _) = Bench::orders(1500);
    let store = bench.open();
    assert!(store.stats().log.end.0 > 60 * SMALL.segment_bytes);
    (bench, store)
}

const FLOOR: LogPosition = LogPosition(50 * SMALL.segment_bytes);

#[test]
fn retention_that_overtakes_a_verify_is_a_note() {
    let (bench, store) = long_store();
    let expire = |_, _| assert_eq!(store.delete_before(FLOOR).unwrap(), FLOOR);
    let report = bench.inspect("store").verify_with_progress(expire).unwrap();
    assert!(report.is_clean(), "{report}");
    assert_eq!(report.notes, [Note::Expired(FLOOR)]);
}

#[test]
fn retention_that_overtakes_a_scan_is_no_damage() {
    let (bench, store) = long_store();
    let mut scan = bench.inspect("store").scan();
    store.delete_before(FLOOR).unwrap();
    let items: Vec<_> = scan.by_ref().map(Result::unwrap).collect();
    assert_eq!(items, read_all(&store).into_iter().map(inspect::Item::Record).collect::<Vec<_>>());
    assert_eq!(scan.expired_before(), Some(FLOOR));
}

#[test]
fn a_backup_that_retention_overtakes_starts_over() {
    let (bench, store) = long_store();
    let expire = |_, _| assert_eq!(store.delete_before(FLOOR).unwrap(), FLOOR);
    let copy = bench.inspect("store").copy_with_progress("out", expire).unwrap();
    assert!(copy.is_complete() && copy.source.is_clean(), "{}", copy.source);
    bench.assert_holds("out", &read_all(&store));
}

#[test]
fn a_store_that_is_opened_during_a_verify_is_clean() {
    let (bench, _) = Bench::orders(60);
    let write = |_, _| drop(put(&bench.open(), &order(60)));
    let report = bench.inspect("store").verify_with_progress(write).unwrap();
    assert!(report.is_clean(), "{report}");
}
