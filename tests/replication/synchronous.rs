//! Puts that wait for replicas.

use std::time::Duration;

use pocketmq::store::PutStatus;
use pocketmq::{FlushMode, MessageStore};

use crate::rig::*;

fn waiting_for(count: usize, timeout: Duration) -> MessageStore {
    Machine::new().with(|options| options.wait_for_replicas(count, timeout)).open()
}

#[test]
fn a_put_that_says_ok_survives_the_followers_power_loss() {
    for mode in [FlushMode::Sync, FlushMode::Async] {
        let leading =
            Machine::new().with(|options| options.flush_mode(mode).wait_for_replicas(1, PATIENCE));
        let (leader, machine) = (leading.open(), Machine::new());
        let _follower = machine.follow(&leader);
        for n in 0..20 {
            let receipt = put(&leader, n..n + 1);
            assert_eq!(receipt.status, PutStatus::Ok);
            assert_eq!(leader.stats().replicated, Some(receipt.end()));
            let crashed = Machine::on(machine.disk.fork(n.into()));
            crashed.disk.cut_power();
            assert_same(&leader, &crashed.open());
        }
    }
}

#[test]
fn too_few_followers_are_a_status_at_once() {
    let leader = waiting_for(2, Duration::MAX);
    assert_eq!(put(&leader, 0..1).status, PutStatus::ReplicaNotAvailable);
    let _first = Machine::new().follow(&leader);
    assert_eq!(put(&leader, 1..2).status, PutStatus::ReplicaNotAvailable);
    let second = Machine::new().follow(&leader);
    assert_eq!(put(&leader, 2..3).status, PutStatus::Ok);
    drop(second);
    assert_eq!(put(&leader, 3..4).status, PutStatus::ReplicaNotAvailable);
    assert_eq!(messages(&leader).len(), 4);
}

#[test]
fn the_quickest_followers_make_up_the_number() {
    let (leader, slow) = (waiting_for(2, PATIENCE), Machine::new());
    let _followers =
        [&slow, &Machine::new(), &Machine::new()].map(|machine| machine.follow(&leader));
    let _stall = slow.disk.stall_syncs();
    assert_eq!(put(&leader, 0..3).status, PutStatus::Ok);
}

#[test]
fn one_stalled_follower_of_those_wanted_is_a_timeout() {
    let (leader, slow) = (waiting_for(2, Duration::from_millis(30)), Machine::new());
    let followers = [&slow, &Machine::new()].map(|machine| machine.follow(&leader));
    let _stall = slow.disk.stall_syncs();
    let receipt = put(&leader, 0..1);
    assert_eq!(receipt.status, PutStatus::ReplicaTimeout);
    catch_up(&followers[1], &leader);
    assert!(leader.stats().replicated < Some(receipt.end()));
}

#[test]
fn a_follower_that_dies_releases_the_puts_that_wait_for_it() {
    let (leader, machine) = (waiting_for(1, Duration::MAX), Machine::new());
    let _follower = machine.follow(&leader);
    let stall = machine.disk.stall_syncs();
    let pending = leader.submit_message(&numbered(0));
    stall.wait_for_sync();
    machine.disk.cut_power();
    drop(stall);
    assert_eq!(pending.wait().unwrap().status, PutStatus::ReplicaNotAvailable);
}
