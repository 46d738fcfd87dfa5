//! Followers, and a leader that deletes.

use pocketmq::replication::FollowError;
use pocketmq::{LogPosition, Message, QueueOffset};

use crate::rig::*;

#[test]
fn a_follower_deletes_what_its_leader_deletes() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    for round in 0..5 {
        let end = put(&leader, round * 50..round * 50 + 50).end();
        catch_up(&follower, &leader);
        let start = leader.delete_before(end).unwrap();
        assert!(end - start <= SEGMENT);
        let segments =
            || machine.disk.files().into_iter().filter(|file| file.starts_with("store/commitlog"));
        eventually(|| segments().count() == 1);
        assert_same(&leader, follower.store());
    }
}

#[test]
fn a_new_follower_learns_the_offsets_of_queues_that_have_expired() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    (0..5).for_each(|_| _ = leader.put_message(&Message::new("quiet", "old")).unwrap());
    leader.delete_before(put(&leader, 0..60).end()).unwrap();
    let follower = machine.follow(&leader);
    catch_up(&follower, &leader);
    assert_same(&leader, follower.store());

    machine.disk.cut_power();
    let next = machine.open().put_message(&Message::new("quiet", "new")).unwrap();
    assert_eq!(next.queue_offset, QueueOffset(5));
}

#[test]
fn retention_waits_for_a_follower_that_is_a_little_behind() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    let stall = machine.disk.stall_syncs();
    let end = put(&leader, 0..50).end();
    assert_eq!(leader.delete_before(end).unwrap(), LogPosition(0));
    drop(stall);
    catch_up(&follower, &leader);
    assert_eq!(leader.delete_before(end).unwrap(), LogPosition(3 * SEGMENT));
}

#[test]
fn retention_passes_a_follower_that_is_far_behind() {
    let (leader, machine) = (Machine::new().open(), Machine::new());
    let follower = machine.follow(&leader);
    let stall = machine.disk.stall_syncs();
    put(&leader, 0..1);
    stall.wait_for_sync();
    let end = put(&leader, 1..150).end();
    let start = leader.delete_before(end).unwrap();
    assert_eq!(start.0, (end.0 / SEGMENT - 4) * SEGMENT);
    drop(stall);
    let error = follower.wait_for(end).wait(PATIENCE).unwrap_err();
    assert!(matches!(error, FollowError::Expired { start: told, .. } if told == start), "{error}");
}
