//! The replication hook.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use pocketmq::disk::{DiskFault, DiskOp};
use pocketmq::replication::{LogRange, ReplicaProgress, ReplicationHook, ReplicationMode};
use pocketmq::store::{Failure, PutError, PutStatus, WriteError};
use pocketmq::{FlushMode, LogPosition, MessageStore};

use crate::support::*;

const WAITS: ReplicationMode = ReplicationMode::Sync { timeout: PATIENCE };

/// Passes on what it is shown, and leaves acknowledging to the test.
struct Tap {
    opened: OnceLock<(Range<LogPosition>, ReplicaProgress)>,
    shown: Sender<(LogPosition, Vec<u8>)>,
    /// A test holds this to make the hook slow.
    gate: Mutex<()>,
}

impl ReplicationHook for Tap {
    fn opened(&self, log: Range<LogPosition>, replicas: &ReplicaProgress) {
        self.opened.set((log, replicas.clone())).unwrap();
    }

    fn appended(&self, range: LogRange, _: &ReplicaProgress) {
        let _ = self.shown.send((range.start, range.bytes.to_vec()));
        drop(self.gate.lock());
    }
}

struct Tapped {
    tap: Arc<Tap>,
    shown: Receiver<(LogPosition, Vec<u8>)>,
    store: MessageStore,
}

impl Tapped {
    fn open(rig: &Rig, mode: ReplicationMode) -> Self {
        let (sender, shown) = mpsc::channel();
        let tap = Arc::new(Tap { opened: OnceLock::new(), shown: sender, gate: Mutex::new(()) });
        let store = rig.options.clone().replication(tap.clone(), mode).open(ROOT).unwrap();
        Self { tap, shown, store }
    }

    fn replicas(&self) -> &ReplicaProgress {
        &self.tap.opened.get().unwrap().1
    }

    /// The bytes that are shown next, which must cover `range` with no gap.
    fn receive(&self, range: Range<LogPosition>) -> Vec<u8> {
        let mut bytes = Vec::new();
        while range.start + (bytes.len() as u64) < range.end {
            let (start, more) = self.shown.recv_timeout(PATIENCE).unwrap();
            assert_eq!(start, range.start + bytes.len() as u64);
            assert!(!more.is_empty() && start + more.len() as u64 <= TINY.segment_end(start));
            bytes.extend(more);
        }
        bytes
    }
}

fn log_on_disk(rig: &Rig, end: LogPosition) -> Vec<u8> {
    rig.files("commitlog").iter().flat_map(|file| rig.read(file)).take(end.0 as usize).collect()
}

#[test]
fn the_hook_is_shown_the_very_bytes_of_the_log_in_order() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let tapped = Tapped::open(&rig, ReplicationMode::Async);
        let store = &tapped.store;
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| put_all(store, 0..60));
            }
        });
        let log = store.stats().log;
        assert_eq!(tapped.receive(log.clone()), log_on_disk(&rig, log.end));
        store.close().unwrap();
        assert!(tapped.shown.try_recv().is_err());
    }
}

#[test]
fn a_replica_catches_up_on_the_old_log_by_reading_it() {
    let rig = Rig::new(FlushMode::Sync);
    let old_end = put_all(&rig.open(), 0..14)[13].end();
    let tapped = Tapped::open(&rig, ReplicationMode::Async);
    assert_eq!(tapped.tap.opened.get().unwrap().0, LogPosition(0)..old_end);

    let mut copy = Vec::new();
    while let Some(range) = tapped.store.read_log(LogPosition(copy.len() as u64)).unwrap() {
        copy.extend(range.bytes);
    }
    let end = put_all(&tapped.store, 14..20)[5].end();
    copy.extend(tapped.receive(old_end..end));

    let replica = Rig::new(FlushMode::Sync);
    copy.resize(segment(4).0 as usize, 0);
    for (number, bytes) in (0..).zip(copy.chunks(TINY.segment_bytes as usize)) {
        replica.write(segment_file(number), bytes);
    }
    assert_holds(&replica.open(), 0..20);
}

#[test]
fn in_sync_mode_the_hook_is_shown_only_what_is_synced() {
    let rig = Rig::new(FlushMode::Sync);
    let tapped = Tapped::open(&rig, ReplicationMode::Async);
    let stall = rig.disk.stall_syncs();
    let pending = tapped.store.submit_message(&numbered(0));
    stall.wait_for_sync();
    assert!(tapped.shown.recv_timeout(MOMENT).is_err());
    drop(stall);
    tapped.receive(LogPosition(0)..pending.wait().unwrap().end());

    rig.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    tapped.store.put_message(&numbered(1)).unwrap_err();
    tapped.store.close().unwrap_err();
    assert!(tapped.shown.try_recv().is_err());
}

#[test]
fn a_put_waits_until_its_last_byte_is_acknowledged() {
    for mode in BOTH_MODES {
        let tapped = Tapped::open(&Rig::new(mode), WAITS);
        let mut pending = tapped.store.submit_messages(&[numbered(0), numbered(1)]);
        let end = LogPosition(tapped.receive(LogPosition(0)..LogPosition(1)).len() as u64);
        tapped.store.flush().unwrap();

        let probe = Probe::default();
        tapped.replicas().acknowledge(LogPosition(end.0 - 1));
        assert!(probe.poll(&mut pending).is_pending());
        tapped.replicas().acknowledge(end);
        probe.wait_for_wake();
        assert!(pending.wait().unwrap().iter().all(|receipt| receipt.status == PutStatus::Ok));

        tapped.replicas().acknowledge(LogPosition(1));
        assert_eq!(tapped.store.stats().replicated, Some(end));
    }
}

#[test]
fn a_silent_replica_is_a_timeout_and_the_message_is_stored() {
    for mode in BOTH_MODES {
        let store = Tapped::open(&Rig::new(mode), ReplicationMode::Sync { timeout: MOMENT }).store;
        let mut receipts = vec![put(&store, 0)];
        receipts.extend(block_on(store.submit_messages(&[numbered(1), numbered(2)])).unwrap());
        assert!(receipts.iter().all(|receipt| receipt.status == PutStatus::ReplicaTimeout));
        assert_holds(&store, 0..3);
    }
}

#[test]
fn an_absent_replica_is_not_waited_for() {
    for mode in BOTH_MODES {
        let tapped = Tapped::open(&Rig::new(mode), WAITS);
        let store = &tapped.store;
        let (mut pending, probe) = (store.submit_message(&numbered(0)), Probe::default());
        store.flush().unwrap();
        assert!(probe.poll(&mut pending).is_pending());

        tapped.replicas().set_available(false);
        probe.wait_for_wake();
        assert_eq!(pending.wait().unwrap().status, PutStatus::ReplicaNotAvailable);
        assert_eq!(put(store, 1).status, PutStatus::ReplicaNotAvailable);

        tapped.replicas().set_available(true);
        let mut pending = store.submit_message(&numbered(2));
        store.flush().unwrap();
        assert!(probe.poll(&mut pending).is_pending());
        assert_holds(store, 0..3);
        store.close().unwrap();
        assert_eq!(pending.wait().unwrap().status, PutStatus::ReplicaNotAvailable);
    }
}

#[test]
fn a_slow_hook_delays_no_put_and_holds_back_retention() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let tapped = Tapped::open(&rig, ReplicationMode::Async);
        let (store, gate) = (&tapped.store, tapped.tap.gate.lock());
        let first_end = put(store, 0).end();
        let mut copy = tapped.receive(LogPosition(0)..first_end);

        let receipts = put_all(store, 1..20);
        assert!(receipts.iter().all(|receipt| receipt.status == PutStatus::Ok));
        assert_eq!(store.delete_before(segment(3)).unwrap(), segment(0));

        drop(gate);
        store.close().unwrap();
        let rest = Vec::from_iter(tapped.shown.try_iter());
        assert_eq!(rest.len(), 4, "one range for each segment");
        copy.extend(rest.into_iter().flat_map(|(_, bytes)| bytes));
        assert_eq!(copy, log_on_disk(&rig, receipts[18].end()));
    }
}

struct Panics;

impl ReplicationHook for Panics {
    fn appended(&self, _: LogRange, _: &ReplicaProgress) {
        panic!("this hook panics on purpose");
    }
}

#[test]
fn a_panicking_hook_stops_writes_and_loses_nothing() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let store = rig.options.clone().replication(Arc::new(Panics), WAITS).open(ROOT).unwrap();
        assert_eq!(put(&store, 0).status, PutStatus::ReplicaNotAvailable);
        let error = store.put_message(&numbered(1)).unwrap_err();
        assert_matches!(error, PutError::NotStored(WriteError::Stopped(Failure::Panic(_))));
        assert_says(error, &["not stored", "replication", "panicked"]);
        assert_holds(&store, [0]);
        store.close().unwrap_err();
        assert_holds(&rig.open(), [0]);
    }
}

/// Closes the store that it is sent, and reports how that went.
struct Closes {
    store: Mutex<Receiver<MessageStore>>,
    outcome: Sender<Result<(), WriteError>>,
}

impl ReplicationHook for Closes {
    fn appended(&self, range: LogRange, _: &ReplicaProgress) {
        // It would keep the directory locked.
        drop(range);
        let store = self.store.lock().unwrap().recv().unwrap();
        self.outcome.send(store.close()).unwrap();
    }
}

#[test]
fn a_hook_may_close_the_store_even_while_another_thread_does() {
    for races in [false, true] {
        let ((give, store), (outcome, closed)) = (mpsc::channel(), mpsc::channel());
        let hook = Arc::new(Closes { store: Mutex::new(store), outcome });
        let rig = Rig::new(FlushMode::Sync);
        let store =
            rig.options.clone().replication(hook, ReplicationMode::Async).open(ROOT).unwrap();
        put(&store, 0);
        let other = races.then(|| {
            let (stall, clone) = (rig.disk.stall_syncs(), store.clone());
            let other = thread::spawn(move || clone.close());
            stall.wait_for_sync();
            other
        });

        give.send(store).unwrap();
        let outcome = closed.recv_timeout(PATIENCE).unwrap();
        assert_matches!((races, outcome), (false, Ok(())) | (true, Err(WriteError::Closed)));
        other.into_iter().for_each(|other| other.join().unwrap().unwrap());
        assert_holds(&rig.open(), [0]);
    }
}

#[test]
fn the_timeout_runs_from_the_sync_and_not_from_the_wait() {
    let rig = Rig::new(FlushMode::Sync);
    let tapped = Tapped::open(&rig, ReplicationMode::Sync { timeout: Duration::from_millis(20) });
    let mut earlier = tapped.store.submit_message(&numbered(0));
    assert_eq!(put(&tapped.store, 1).status, PutStatus::ReplicaTimeout);

    let outcome = Probe::default().poll(&mut earlier);
    assert_matches!(outcome, Poll::Ready(Ok(receipt)) if receipt.status == PutStatus::ReplicaTimeout);
}
