//! Waiting for a message to arrive.

use std::task::Poll;
use std::thread;
use std::time::Duration;

use pocketmq::disk::{DiskFault, DiskOp};
use pocketmq::store::{Arrival, GetStatus, WriteError};
use pocketmq::{FlushMode, MessageStore, QueueOffset};

use crate::support::*;

fn arrival(store: &MessageStore, offset: u64) -> Arrival {
    store.wait_for_message(TOPIC, 0, QueueOffset(offset))
}

/// An arrival that was polled, and is waiting.
fn parked(store: &MessageStore, offset: u64) -> (Arrival, Probe) {
    let (mut arrival, probe) = (arrival(store, offset), Probe::default());
    assert!(probe.poll(&mut arrival).is_pending());
    (arrival, probe)
}

#[test]
fn a_blocking_wait_says_whether_the_message_is_there() {
    let store = Rig::new(FlushMode::Sync).open();
    put(&store, 0);
    assert!(arrival(&store, 0).wait(Duration::ZERO).unwrap());
    assert!(!arrival(&store, 1).wait(Duration::ZERO).unwrap());
    assert!(!arrival(&store, 1).wait(MOMENT).unwrap());
    assert!(!arrival(&store, u64::MAX).wait(MOMENT).unwrap());
}

#[test]
fn two_threads_that_take_turns_lose_no_wake_up() {
    for mode in BOTH_MODES {
        let store = Rig::new(mode).open();
        thread::scope(|scope| {
            scope.spawn(|| {
                for offset in (0..300).step_by(2) {
                    assert!(arrival(&store, offset).wait(Duration::MAX).unwrap());
                    put(&store, offset + 1);
                }
            });
            for offset in (0..300).step_by(2) {
                put(&store, offset);
                assert_eq!(block_on(arrival(&store, offset + 1)).unwrap().0, offset + 2);
            }
        });
        assert_holds(&store, 0..300);
    }
}

#[test]
fn only_the_awaited_put_wakes_a_future() {
    for mode in BOTH_MODES {
        let rig = Rig::new(mode);
        let store = rig.open();
        let (mut waits, others) = (parked(&store, 1), [parked(&store, 1), parked(&store, 2)]);
        put(&store, 0);
        store.put_messages(&[numbered(0).queue(1), numbered(1).queue(1)]).unwrap();
        rig.clock.advance(YEAR);
        assert_eq!(waits.1.wakes(), 0);

        put(&store, 1);
        assert_eq!([waits.1.wakes(), others[0].1.wakes(), others[1].1.wakes()], [1, 1, 0]);
        assert_matches!(waits.1.poll(&mut waits.0), Poll::Ready(Ok(QueueOffset(2))));
    }
}

#[test]
fn a_future_wakes_the_task_that_polled_it_last() {
    let store = Rig::new(FlushMode::Sync).open();
    let ((mut arrival, first), second) = (parked(&store, 0), Probe::default());
    assert!(second.poll(&mut arrival).is_pending());
    put(&store, 0);
    assert_eq!((first.wakes(), second.wakes()), (0, 1));
}

#[test]
fn a_cancelled_wait_lets_go_of_its_waker_and_loses_no_message() {
    let store = Rig::new(FlushMode::Sync).open();
    let ((cancelled, probe), (_kept, other)) = (parked(&store, 0), parked(&store, 0));
    drop(cancelled);
    assert!(!probe.is_registered());
    put(&store, 0);
    assert_eq!((probe.wakes(), other.wakes()), (0, 1));
    assert_eq!(block_on(arrival(&store, 0)).unwrap(), QueueOffset(1));
}

#[test]
fn waiting_does_not_make_a_queue() {
    let rig = Rig::new(FlushMode::Sync);
    let store = rig.open();
    let _waits = parked(&store, 0);
    assert!(
        !store.wait_for_message("../no/topic", 0, QueueOffset(0)).wait(MOMENT).unwrap_or(false)
    );
    assert_eq!(
        (get(&store, 0, 1).status, store.stats().queues),
        (GetStatus::NoMessageInQueue, vec![])
    );
    store.close().unwrap();
    assert!(rig.files("consumequeue").is_empty());
    assert_eq!(rig.open().recovery_report().rebuilt, None);
}

#[test]
fn closing_or_dropping_the_store_ends_every_wait() {
    let stops: [fn(MessageStore); 2] = [|store| store.close().unwrap(), drop];
    for stop in stops {
        let store = Rig::new(FlushMode::Sync).open();
        let ((mut future, probe), blocking) = (parked(&store, 0), arrival(&store, 0));
        let blocked = thread::spawn(|| blocking.wait(PATIENCE));
        stop(store);
        assert_eq!(probe.wakes(), 1);
        assert_matches!(probe.poll(&mut future), Poll::Ready(Err(WriteError::Closed)));
        assert_matches!(blocked.join().unwrap(), Err(WriteError::Closed));
    }
}

#[test]
fn a_failed_sync_ends_every_wait() {
    let rig = Rig::new(FlushMode::Sync);
    let store = rig.open();
    let (mut arrival, probe) = parked(&store, 0);
    rig.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    store.put_message(&numbered(0)).unwrap_err();
    assert_eq!(probe.wakes(), 1);
    assert_matches!(probe.poll(&mut arrival), Poll::Ready(Err(WriteError::Stopped(_))));
}
