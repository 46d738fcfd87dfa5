//! Async flush: when syncs come, and what survives between them.

use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use pocketmq::disk::{DiskFault, DiskOp, SimDisk};
use pocketmq::store::{PutError, WriteError};
use pocketmq::{FlushMode, Geometry};

use crate::support::*;

const MILLISECOND: Duration = Duration::from_millis(1);

#[test]
fn a_put_waits_for_no_sync_and_survives_the_process() {
    for disk in [SimDisk::new(0), SimDisk::new(0).without_mapped_writes()] {
        let rig = Rig::on(disk).with(|options| options.flush_mode(FlushMode::Async).geometry(TINY));
        let store = rig.open();
        let calls = rig.watch();
        put_all(&store, 0..20);
        assert!(Probe::default().poll(&mut store.submit_message(&numbered(20))).is_ready());
        assert_holds(&store, 0..21);
        assert!(
            calls.all().iter().all(|(op, _)| !matches!(op, DiskOp::SyncFile | DiskOp::SyncDir))
        );

        rig.disk.kill_process();
        assert_holds(&rig.open(), 0..21);
    }
}

#[test]
fn most_puts_make_no_system_call() {
    let rig = Rig::on(SimDisk::new(0)).with(|options| options.flush_mode(FlushMode::Async));
    let store = rig.open();
    put(&store, 0);
    let before = rig.disk.calls();
    put_all(&store, 1..5000);
    assert!(rig.disk.calls() - before < 50, "{} calls", rig.disk.calls() - before);
}

#[test]
fn a_sync_comes_one_interval_after_the_first_unsynced_put() {
    for interval in [Duration::from_millis(200), 5 * SECOND] {
        let rig = Rig::new(FlushMode::Async).with(|options| options.flush_interval(interval));
        let store = rig.open();
        for first in [0, 2] {
            let synced = store.stats().synced;
            put(&store, first);
            rig.clock.advance(interval - MILLISECOND);
            let end = put(&store, first + 1).end();
            assert_eq!(store.stats().synced, synced);
            rig.clock.advance(MILLISECOND);
            assert_eq!(store.stats().synced, end);
        }
        rig.disk.cut_power();
        assert_holds(&rig.open(), 0..4);
    }
}

#[test]
fn a_sync_comes_once_enough_bytes_wait() {
    let size = u64::from(put(&Rig::new(FlushMode::Async).open(), 0).size);
    let rig = Rig::new(FlushMode::Async).with(|options| options.flush_bytes(4 * size));
    let store = rig.open();
    let (synced, syncs) = mpsc::channel();
    rig.disk.intercept(move |call| {
        if is_on_log(call, DiskOp::SyncFile) {
            synced.send(()).unwrap();
        }
        None
    });

    put_all(&store, 0..3);
    assert!(syncs.recv_timeout(MOMENT).is_err());
    put(&store, 3);
    syncs.recv_timeout(PATIENCE).unwrap();
    // This only waits, since the sync under way covers all four.
    store.flush().unwrap();
    assert!(syncs.try_recv().is_err());
}

#[test]
fn flush_and_close_make_everything_durable() {
    for seed in 0..10 {
        let rig = Rig::seeded(FlushMode::Async, seed);
        let store = rig.open();
        put_all(&store, 0..15);
        if seed % 2 == 0 { store.flush() } else { store.close() }.unwrap();
        rig.disk.cut_power();
        assert_holds(&rig.open(), 0..15);
    }
}

#[test]
fn power_loss_takes_only_a_suffix_of_what_was_not_synced() {
    let survivors = (0..40).map(|seed| {
        let rig = Rig::seeded(FlushMode::Async, seed);
        let store = rig.open();
        put_all(&store, 0..4);
        store.flush().unwrap();
        put_all(&store, 4..20);
        rig.disk.cut_power();

        let store = rig.open();
        assert_holds(&store, 0..bounds(&store).end);
        bounds(&store).end
    });
    let survivors = Vec::from_iter(survivors);
    assert_eq!(survivors.iter().min(), Some(&4));
    assert!(survivors.iter().any(|count| (5..20).contains(count)));
}

#[test]
fn a_writer_32_segments_ahead_waits_for_the_disk() {
    let rig = Rig::new(FlushMode::Async);
    let store = rig.open();
    thread::scope(|scope| {
        let stall = rig.disk.stall_syncs();
        scope.spawn(|| put_all(&store, 0..300));
        stall.wait_for_sync();
        assert_holds(&store, 0..32 * PER_SEGMENT + 1);
    });
    assert_holds(&store, 0..300);
}

#[test]
fn a_failed_background_sync_stops_writes_but_not_reads() {
    let rig = Rig::new(FlushMode::Async);
    let store = rig.open();
    put_all(&store, 0..3);
    rig.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    rig.clock.advance(SECOND);

    assert_says(store.stats().failure.unwrap(), &["cannot sync", "commitlog"]);
    assert_matches!(
        store.put_message(&numbered(3)),
        Err(PutError::NotStored(WriteError::Stopped(_)))
    );
    assert_matches!(store.flush(), Err(WriteError::Stopped(_)));
    assert_holds(&store, 0..3);
    assert_matches!(store.close(), Err(WriteError::Stopped(_)));

    // What the failed sync left only in the page cache is written again.
    let _reopened = rig.open();
    rig.disk.cut_power();
    assert_holds(&rig.open(), 0..3);
}

#[test]
fn a_segment_that_was_prepared_but_not_reached_is_not_left_behind() {
    let geometry = Geometry::with_segment_bytes(2 << 20);
    let stops: [fn(&SimDisk); 2] = [|_| (), SimDisk::kill_process];
    for stop in stops {
        let rig = Rig::on(SimDisk::new(0))
            .with(|options| options.flush_mode(FlushMode::Async).geometry(geometry));
        let store = rig.open();
        let large = pocketmq::Message::new("large", vec![1; 1900 << 10]);
        store.put_messages(&[large, numbered(0)]).unwrap();
        rig.clock.advance(Duration::ZERO);
        assert_eq!(rig.files("commitlog").len(), 2);
        stop(&rig.disk);
        drop(store);

        let store = rig.open();
        assert!(!store.recovery_report().needs_attention());
        assert_eq!(rig.files("commitlog").len(), 1);
        assert_holds(&store, [0]);
    }
}
