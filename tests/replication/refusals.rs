//! Leaders that a follower cannot go on with. Each link names the reason, and adds nothing.

use pocketmq::replication::FollowError;
use pocketmq::{Geometry, LogPosition, Message, MessageStore};

use crate::rig::*;

/// Tries each link, and returns why it was refused.
fn refusals(following: &Machine, leader: &MessageStore) -> Vec<FollowError> {
    let log = || {
        let store = following.open();
        (store.stats().log, log_bytes(&store, store.stats().log.start))
    };
    let before = log();
    let local = following.options.follow(leader, DIR).unwrap_err();
    #[cfg(feature = "net")]
    let remote = {
        let listener = pocketmq::net::ReplicaListener::on_loopback(leader, 0).unwrap();
        let follower = following.options.follow_remote(listener.address(), DIR).unwrap();
        follower.wait_for(LogPosition::LIMIT).wait(PATIENCE).unwrap_err()
    };
    assert!(log() == before);
    assert!(leader.stats().replicated.is_none_or(|end| end.0 == 0), "it has acknowledged");
    vec![
        local,
        #[cfg(feature = "net")]
        remote,
    ]
}

/// Two machines with the same first messages.
fn twins(count: u32) -> (Machine, Machine) {
    let first = Machine::new().with(|options| options.wait_for_replicas(1, PATIENCE));
    put(&first.open(), 0..count);
    let second = Machine::on(first.disk.fork(0));
    (first, second)
}

#[test]
fn a_follower_with_a_history_of_its_own_has_diverged() {
    let (leading, following) = twins(20);
    let own = following.open().put_message(&Message::new("orders", "ours")).unwrap();
    let leader = leading.open();
    leader.put_message(&Message::new("orders", "them")).unwrap();
    put(&leader, 20..40);
    for error in refusals(&following, &leader) {
        let within = own.position..own.end();
        assert!(
            matches!(error, FollowError::Diverged { position } if within.contains(&position)),
            "{error}"
        );
    }
}

#[test]
fn so_has_one_that_ends_in_a_blank_where_the_leader_has_a_record() {
    let (leading, following) = twins(5);
    let other = Machine::on(leading.disk.fork(0)).open();
    other.put_message(&Message::new("orders", vec![0; 3500])).unwrap();
    let mut intake = following.intake();
    let from = intake.position();
    intake.append(from, &other.read_log(from).unwrap().unwrap().bytes).unwrap();
    assert_eq!(intake.sync().unwrap(), Some(LogPosition(SEGMENT)));
    drop(intake);

    let leader = leading.open();
    put(&leader, 5..40);
    for error in refusals(&following, &leader) {
        assert!(matches!(error, FollowError::Diverged { .. }), "{error}");
    }
}

#[test]
fn a_follower_that_has_more_than_the_leader_is_ahead() {
    let (leading, following) = twins(20);
    let last = put(&following.open(), 20..23);
    for error in refusals(&following, &leading.open()) {
        assert!(matches!(error, FollowError::Ahead { end, .. } if end == last.end()), "{error}");
    }
}

#[test]
fn a_follower_that_retention_has_passed_has_expired() {
    let (leading, following) = twins(5);
    let leader = leading.open();
    let kept = leader.delete_before(put(&leader, 5..60).end()).unwrap();
    for error in refusals(&following, &leader) {
        assert!(matches!(error, FollowError::Expired { start, .. } if start == kept), "{error}");
    }
}

#[test]
fn another_segment_size_is_named() {
    let leader = Machine::new().open();
    put(&leader, 0..40);
    let sized = |bytes| {
        Machine::new().with(|options| options.geometry(Geometry::with_segment_bytes(bytes)))
    };
    for own in [SEGMENT / 2, SEGMENT * 2] {
        for error in refusals(&sized(own), &leader) {
            let expected =
                format!("the follower's segments have {own} bytes, but the leader's have 4096;");
            assert!(error.to_string().starts_with(&expected), "{error}");
        }
        // Where nothing says the leader's size, its first segment's end shows it.
        let error = sized(own).intake().append(LogPosition(0), &log_bytes(&leader, LogPosition(0)));
        assert!(matches!(error, Err(FollowError::SegmentSize { leader: None, .. })), "{error:?}");
    }
}

#[test]
fn damage_that_only_the_trailer_shows_is_not_copied() {
    let leading = Machine::new();
    let first = put(&leading.open(), 0..1);
    // The store time.
    leading.spoil(first.position + 63);
    let (leader, following) = (leading.open(), Machine::new());
    let assert_damaged = |follower: pocketmq::replication::Follower| {
        let error = follower.wait_for(first.end()).wait(PATIENCE).unwrap_err();
        assert!(matches!(error, FollowError::Damaged { position: LogPosition(0), .. }), "{error}");
    };
    assert_damaged(following.follow(&leader));
    #[cfg(feature = "net")]
    {
        let listener = pocketmq::net::ReplicaListener::on_loopback(&leader, 0).unwrap();
        assert_damaged(following.options.follow_remote(listener.address(), DIR).unwrap());
    }
}
