//! What the simple consumer does alike on pocketmq and on Apache RocketMQ, where it stands in for
//! the proxy. `tests/jobs` has the rest.

use std::time::Duration;

use pocketmq::client::{ErrorKind, Job, SimpleConsumer, SimpleConsumerBuilder};
use pocketmq::{Filter, Message};

use crate::rig::{Rig, SECOND, block_on, on_every_backend};

on_every_backend!(
    workers_share_a_topic_and_each_group_gets_all_of_it,
    a_worker_may_start_before_its_topic_exists,
    a_waiting_worker_is_woken_by_a_send,
    a_job_that_is_dropped_comes_again_and_its_old_receipt_is_stale,
    a_job_is_retried_until_its_attempts_are_used_up,
    an_extended_job_is_settled_by_its_receipt_through_another_client,
    a_delayed_job_comes_after_a_later_one,
    tags_are_compared_as_text_and_properties_by_sql,
    an_ordered_consumer_keeps_a_message_group_in_order_through_a_retry,
);

/// Its leases outlast the test.
fn worker(rig: &Rig, group: &str, topic: &str) -> SimpleConsumerBuilder {
    rig.client().simple_consumer(group, topic).lease(3600 * SECOND)
}

fn send<'a>(rig: &Rig, messages: impl IntoIterator<Item = Message<'a>>) {
    let producer = rig.producer();
    messages.into_iter().for_each(|message| drop(producer.send(message).wait().unwrap()));
}

fn next(rig: &Rig, consumer: &SimpleConsumer) -> Job {
    rig.pass_until("a job", SECOND, || consumer.try_recv().unwrap())
}

#[track_caller]
fn finish(job: Job) -> (String, u32) {
    job.ack().wait().unwrap();
    (job.text().unwrap().into(), job.attempt())
}

fn workers_share_a_topic_and_each_group_gets_all_of_it(rig: &Rig) {
    let (topic, shared) = (rig.topic(4), rig.name());
    let [first, second, other] =
        [&shared, &shared, &rig.name()].map(|group| worker(rig, group, &topic).open().unwrap());
    let bodies: Vec<_> = (10..30).map(|n| n.to_string()).collect();
    send(rig, bodies.iter().map(|body| Message::new(&topic, body.as_str())));

    for workers in [[&first, &second], [&other, &other]] {
        let jobs: Vec<_> = (0..bodies.len()).map(|n| next(rig, workers[n % 2])).collect();
        assert!(workers[0].try_recv().unwrap().is_none());
        let mut done: Vec<_> = jobs.into_iter().rev().map(finish).collect();
        done.sort();
        assert_eq!(done, bodies.iter().map(|body| (body.clone(), 1)).collect::<Vec<_>>());
    }
}

fn a_worker_may_start_before_its_topic_exists(rig: &Rig) {
    let topic = rig.name();
    let consumer = worker(rig, &rig.name(), &topic).open().unwrap();
    assert!(consumer.try_recv().unwrap().is_none());
    send(rig, [Message::new(&topic, "first ever")]);
    assert_eq!(finish(next(rig, &consumer)), ("first ever".into(), 1));
}

fn a_waiting_worker_is_woken_by_a_send(rig: &Rig) {
    let (topic, producer) = (rig.topic(2), rig.producer());
    let consumer = worker(rig, &rig.name(), &topic).open().unwrap();
    let large = "z".repeat(100_000);
    let message = Message::new(&topic, large.as_str()).tag("t").key("k").property("p", "值");
    let (job, sent) = block_on(async { tokio::join!(consumer.recv(), producer.send(message)) });
    let job = job.unwrap();
    assert_eq!((job.topic(), job.id()), (&*topic, &*sent.unwrap().id));
    assert_eq!(
        (job.tag(), job.keys().next(), job.property("p")),
        (Some("t"), Some("k"), Some("值"))
    );
    assert_eq!(finish(job), (large, 1));
}

fn a_job_that_is_dropped_comes_again_and_its_old_receipt_is_stale(rig: &Rig) {
    let (topic, group) = (rig.topic(1), rig.name());
    let hasty = worker(rig, &group, &topic).lease(SECOND / 10).open().unwrap();
    send(rig, [Message::new(&topic, "slow")]);
    let late = next(rig, &hasty);

    let again = next(rig, &worker(rig, &group, &topic).open().unwrap());
    assert_eq!((again.id(), again.topic()), (late.id(), &*topic));
    assert_eq!(late.ack().wait().unwrap_err().kind(), ErrorKind::StaleReceipt);
    assert_eq!(finish(again), ("slow".into(), 2));
}

fn a_job_is_retried_until_its_attempts_are_used_up(rig: &Rig) {
    let (topic, group) = (rig.topic(1), rig.name());
    let consumer = worker(rig, &group, &topic).max_attempts(2).open().unwrap();
    send(rig, [Message::new(&topic, "hopeless"), Message::new(&topic, "failing")]);
    next(rig, &consumer).give_up().wait().unwrap();
    for attempt in [1, 2] {
        let job = next(rig, &consumer);
        assert_eq!((job.text().unwrap(), job.attempt()), ("failing", attempt));
        job.retry_after(Duration::ZERO).wait().unwrap();
    }
    let dead = rig.pass_until("the dead letters", SECOND, || {
        assert!(consumer.try_recv().unwrap().is_none());
        Some(rig.stored(&format!("%DLQ%{group}"))).filter(|dead| dead.len() >= 2)
    });
    assert_eq!(crate::rig::bodies(&dead), ["hopeless", "failing"]);
}

fn an_extended_job_is_settled_by_its_receipt_through_another_client(rig: &Rig) {
    let (topic, group) = (rig.topic(1), rig.name());
    let [consumer, other] = [(); 2].map(|()| worker(rig, &group, &topic).open().unwrap());
    send(rig, [Message::new(&topic, "long")]);
    let job = next(rig, &consumer);
    job.extend(7200 * SECOND).wait().unwrap();
    let receipt = other.extend(&job.receipt(), 600 * SECOND).wait().unwrap();
    other.retry_after(&receipt, Duration::ZERO).wait().unwrap();
    assert_eq!(finish(next(rig, &consumer)), ("long".into(), 2));
}

fn a_delayed_job_comes_after_a_later_one(rig: &Rig) {
    let topic = rig.topic(1);
    let consumer = worker(rig, &rig.name(), &topic).open().unwrap();
    let delayed = |body, delay| Message::new(&topic, body).delay(delay);
    send(rig, [delayed("tomorrow", 86_400 * SECOND), delayed("soon", SECOND)]);
    assert_eq!(finish(next(rig, &consumer)), ("soon".into(), 1));
    assert!(consumer.try_recv().unwrap().is_none());
}

fn tags_are_compared_as_text_and_properties_by_sql(rig: &Rig) {
    let topic = rig.topic(1);
    // Apache RocketMQ compares tags by their hash, which these two share.
    let tagged = |tag, n| Message::new(&topic, tag).tag(tag).property("n", n);
    send(rig, [tagged("Aa", "1"), tagged("BB", "2"), tagged("Cc", "3")]);
    for (filter, wanted) in [(Filter::tags("BB"), "BB"), (Filter::sql("n > 2").unwrap(), "Cc")] {
        let consumer = worker(rig, &rig.name(), &topic).filter(filter).open().unwrap();
        assert_eq!(finish(next(rig, &consumer)), (wanted.into(), 1));
        assert!(consumer.try_recv().unwrap().is_none());
    }
}

fn an_ordered_consumer_keeps_a_message_group_in_order_through_a_retry(rig: &Rig) {
    let topic = rig.topic(4);
    let consumer = worker(rig, &rig.name(), &topic).ordered().open().unwrap();
    send(rig, ["open", "close"].map(|body| Message::new(&topic, body).message_group("account-7")));
    let first = next(rig, &consumer);
    first.extend(7200 * SECOND).wait().unwrap();
    assert!(consumer.try_recv().unwrap().is_none());
    first.retry_after(Duration::ZERO).wait().unwrap();
    assert_eq!(finish(next(rig, &consumer)), ("open".into(), 2));
    assert_eq!(finish(next(rig, &consumer)), ("close".into(), 1));
}
