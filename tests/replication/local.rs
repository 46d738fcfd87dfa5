//! The link within one process.

use std::thread;
use std::time::Duration;

use pocketmq::disk::{DiskFault, DiskOp};
use pocketmq::replication::FollowError;
use pocketmq::store::WriteError;
use pocketmq::{FlushMode, LogPosition, MessageStore, QueueOffset, StoreOptions};

use crate::rig::*;

#[test]
fn any_number_of_followers_keep_up_with_concurrent_writers() {
    for mode in [FlushMode::Sync, FlushMode::Async] {
        let leader = Machine::new().with(|options| options.flush_mode(mode)).open();
        put(&leader, 0..40);
        let (first, second) = (Machine::new().follow(&leader), Machine::new().follow(&leader));
        let chained = Machine::new().follow(second.store());
        thread::scope(|scope| {
            for writer in 1..4 {
                let leader = &leader;
                scope.spawn(move || put(leader, writer * 100..writer * 100 + 60));
            }
        });
        for follower in [first, second.clone(), chained] {
            catch_up(&follower, &leader);
            assert_same(&leader, follower.store());
            assert!(follower.error().is_none());
        }
    }
}

/// A lost wake-up would leave one of these puts uncopied.
#[test]
fn each_asynchronous_put_wakes_the_follower_and_its_readers() {
    let leader = Machine::new().with(|options| options.flush_mode(FlushMode::Async)).open();
    let follower = Machine::new().follow(&leader);
    for n in 0..300 {
        let arrival =
            follower.store().wait_for_message("orders", n % 3, QueueOffset((n / 3).into()));
        put(&leader, n..n + 1);
        assert!(arrival.wait(PATIENCE).unwrap());
    }
}

#[test]
fn a_new_directory_gets_the_leaders_sizes() {
    let leader = Machine::new().open();
    let follower = StoreOptions::new().disk(Machine::new().disk).follow(&leader, DIR).unwrap();
    assert_eq!(follower.store().stats().geometry, leader.stats().geometry);
}

#[test]
fn it_resumes_after_either_side_restarts() {
    let (leading, following) = (Machine::new(), Machine::new());
    let mut leader = leading.open();
    for round in 0..8 {
        let follower = following.follow(&leader);
        put(&leader, round * 20..round * 20 + 10);
        match round % 4 {
            0 => follower.close().unwrap(),
            1 => following.disk.cut_power(),
            2 => leader.close().unwrap(),
            _ => leading.disk.cut_power(),
        }
        drop(follower);
        if round % 4 >= 2 {
            leader = leading.open();
        }
        put(&leader, round * 20 + 10..round * 20 + 20);
    }
    let follower = following.follow(&leader);
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());
}

#[test]
fn a_stalled_follower_delays_no_put_and_shows_as_lag() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    let copied = put(&leader, 0..5).end();
    catch_up(&follower, &leader);

    let stall = machine.disk.stall_syncs();
    let end = put(&leader, 5..200).end();
    let [replica] = &leader.stats().replicas[..] else { panic!() };
    assert_eq!(
        (&*replica.name, replica.acknowledged, replica.lag_bytes),
        (DIR, copied, end - copied)
    );
    assert!(!follower.wait_for(end).wait(Duration::ZERO).unwrap());

    drop(stall);
    catch_up(&follower, &leader);
    assert_eq!(leader.stats().replicas[0].lag_bytes, 0);
    drop(follower);
    assert_eq!(leader.stats().replicas, []);
}

#[test]
fn a_follower_whose_disk_fails_leaves_and_says_why() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    machine.disk.fail_next(DiskOp::SyncFile, DiskFault::Io);
    let error = follower.wait_for(put(&leader, 0..50).end()).wait(PATIENCE).unwrap_err();
    assert!(matches!(error, FollowError::Write(WriteError::Stopped(_))), "{error}");
    assert_eq!(leader.stats().replicas, []);
    put(&leader, 50..60);
}

#[test]
fn a_full_follower_goes_on_when_space_returns() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    machine.disk.set_capacity(Some(machine.disk.used_bytes() + 3 * SEGMENT));
    put(&leader, 0..300);
    eventually(|| matches!(follower.error(), Some(FollowError::Write(WriteError::DiskFull(_)))));

    machine.disk.set_capacity(None);
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());
    assert!(follower.error().is_none());
}

#[test]
fn closing_the_leader_hands_over_the_rest_and_ends_the_link() {
    let (leading, following) = (Machine::new(), Machine::new());
    let leader = leading.options.clone().flush_mode(FlushMode::Async).open(DIR).unwrap();
    let follower = following.follow(&leader);
    let end = put(&leader, 0..20).end();
    drop(leader);
    assert!(follower.wait_for(end).wait(PATIENCE).unwrap());
    let error = follower.wait_for(end + 1).wait(PATIENCE).unwrap_err();
    assert!(matches!(error, FollowError::LeaderGone(WriteError::Closed)), "{error}");
    assert_same(&leading.open(), follower.store());
}

#[test]
fn closing_the_follower_ends_its_waits() {
    let leader = Machine::new().open();
    let follower = Machine::new().follow(&leader);
    let waiting = follower.wait_for(LogPosition(1));
    follower.close().unwrap();
    assert!(matches!(waiting.wait(PATIENCE), Err(FollowError::Write(WriteError::Closed))));
}

#[tokio::test]
async fn a_promoted_follower_leads_the_old_leader_on_real_disks() {
    let (first, second) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let leader = MessageStore::open(&first).unwrap();
    let follower = StoreOptions::new().follow(&leader, &second).unwrap();
    follower.wait_for(put(&leader, 0..10).end()).await.unwrap();
    drop((leader, follower));

    let leader = MessageStore::open(&second).unwrap();
    let follower = StoreOptions::new().follow(&leader, &first).unwrap();
    follower.wait_for(put(&leader, 10..20).end()).await.unwrap();
    assert_same(&leader, follower.store());
}
