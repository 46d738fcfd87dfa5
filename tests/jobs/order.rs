//! Message groups: one job of a group at a time, while the others go on.

use pocketmq::testing::TestBroker;

use crate::support::*;

/// With one queue, so that the groups have to pass each other.
fn with_groups(bodies: &[&str]) -> TestBroker {
    let broker = TestBroker::builder().topic(TOPIC, 1).start().unwrap();
    bodies.iter().for_each(|body| drop(send(&broker, job(body).message_group(&body[..1]))));
    broker
}

#[test]
fn a_group_waits_for_its_job_in_flight_and_no_other_does() {
    let broker = with_groups(&["a1", "a2", "b1", "a3", "b2"]);
    send(&broker, job("free"));
    let consumer = broker.consumer(GROUP, TOPIC).open().unwrap();
    let first = take(&consumer);
    assert_eq!((seen(&first), first.message_group()), (("a1", 1), Some("a")));
    assert_eq!(drain(&consumer), ["b1", "b2", "free"]);

    let mut waiting = consumer.recv();
    assert!(poll_once(&mut waiting).is_pending());
    first.ack().wait().unwrap();
    assert_eq!(seen(&ready(poll_once(&mut waiting)).unwrap()), ("a2", 1));
    assert_idle(&consumer);
}

#[test]
fn a_batch_has_one_job_of_each_group() {
    let broker = with_groups(&["a1", "a2", "b1", "b2", "c1"]);
    let consumer = broker.consumer(GROUP, TOPIC).open().unwrap();
    let batch = consumer.recv_batch(32, SECOND).wait().unwrap();
    assert_eq!(Vec::from_iter(batch.iter().map(|job| seen(job).0)), ["a1", "b1", "c1"]);
}

#[test]
fn a_group_keeps_its_order_through_retries_and_restarts_and_goes_on_after_a_dead_letter() {
    let broker = with_groups(&["a1", "a2", "a3"]);
    let consumer = broker.consumer(GROUP, TOPIC).max_attempts(3).open().unwrap();
    take(&consumer).retry_after(SECOND).wait().unwrap();
    broker.power_cut_and_restart().unwrap();
    assert_idle(&consumer);
    broker.advance(SECOND);
    assert_eq!(seen(&take(&consumer)), ("a1", 2));
    broker.restart().unwrap();
    assert_idle(&consumer);
    broker.advance(LEASE);
    assert_eq!(seen(&take(&consumer)), ("a1", 3));
    broker.advance(LEASE);
    assert_eq!(drain(&consumer), ["a2", "a3"]);
    assert_eq!(figures(&consumer), [0, 0, 0, 1]);
}

#[test]
fn an_ordered_queue_waits_for_a_far_retry_that_was_asked_for_after_a_restart() {
    let broker = with_groups(&[]);
    let consumer = broker.consumer(GROUP, TOPIC).ordered().open().unwrap();
    ["first", "second"].into_iter().for_each(|body| drop(send(&broker, job(body))));
    let first = take(&consumer);
    broker.restart().unwrap();
    first.retry_after(DAY).wait().unwrap();
    assert_idle(&consumer);
    broker.advance(DAY);
    assert_eq!(drain(&consumer), ["first", "second"]);
}
