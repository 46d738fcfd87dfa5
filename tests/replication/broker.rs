//! A broker with followers. All of its state is records, so a copy of the log is a copy of it.

use std::time::Duration;

use pocketmq::client::{
    Client, ClientOptions, ConsumeFrom, PullConsumer, Seek, SendStatus, SimpleConsumer,
    TransactionState,
};
use pocketmq::{
    Broker, BrokerOptions, Filter, Loopback, ManualClock, Message, QueueOffset, StoreOptions,
    Timestamp,
};

use crate::rig::*;

const HOUR: Duration = Duration::from_secs(3600);

fn open(store: StoreOptions) -> (Broker, Client) {
    let options = BrokerOptions::new().store(store).keep_consumed(Duration::ZERO);
    let options = options.topic("jobs", 1).topic("events", 1).topic("noise", 1);
    let broker = options.open(DIR).unwrap();
    let client = ClientOptions::new().build(Loopback::new([broker.clone()]));
    (broker, client)
}

fn worker(client: &Client, topic: &str) -> SimpleConsumer {
    client.simple_consumer(&format!("{topic}-workers"), topic).lease(HOUR).open().unwrap()
}

fn reader(client: &Client) -> PullConsumer {
    let builder = client.pull_consumer("readers").subscribe("events", Filter::ALL).manual_commit();
    builder.consume_from(ConsumeFrom::FirstOffset).start().wait().unwrap()
}

/// Takes and acks all that is there now.
fn work_off(worker: &SimpleConsumer) -> Vec<String> {
    let jobs = std::iter::from_fn(|| worker.try_recv().unwrap());
    jobs.map(|job| job.ack().wait().map(|()| job.text().unwrap().to_owned()).unwrap()).collect()
}

#[test]
fn each_replica_status_reaches_the_send_result() {
    let status_within = |timeout, is_followed: bool, is_stalled: bool| {
        let (broker, client) = open(Machine::new().options.wait_for_replicas(1, timeout));
        let producer = client.producer("shop").timeout(PATIENCE).start().unwrap();
        let machine = Machine::new();
        let _follower = is_followed.then(|| machine.follow(broker.store()));
        let _stall = is_stalled.then(|| machine.disk.stall_syncs());
        let sent = producer.send(Message::new("jobs", "stored")).wait().unwrap();
        assert_eq!(broker.store().queue_bounds("jobs", 0), QueueOffset(0)..QueueOffset(1));
        sent.status
    };
    assert_eq!(status_within(PATIENCE, true, false), SendStatus::Ok);
    assert_eq!(status_within(PATIENCE, false, false), SendStatus::ReplicaNotAvailable);
    assert_eq!(status_within(Duration::from_millis(20), true, true), SendStatus::ReplicaTimeout);
}

#[test]
fn a_promoted_follower_has_offsets_acks_delays_and_open_transactions() {
    let clock = ManualClock::new(Timestamp(1_700_000_000_000));
    let on_clock = || Machine::new().with(|options| options.clock(&clock));
    let (leading, following) = (on_clock(), on_clock());
    let (broker, client) = open(leading.options.clone().wait_for_replicas(1, PATIENCE));
    let follower = following.follow(broker.store());
    let undecided = client.producer("shop").checker(|_| TransactionState::Unknown).start().unwrap();
    let send = |message: Message<'_>| {
        assert_eq!(undecided.send(message).wait().unwrap().status, SendStatus::Ok);
    };
    send(Message::new("jobs", "timer").delay(5 * HOUR));
    send(Message::new("jobs", "level").delay_level(18));
    drop(undecided.begin_transaction(Message::new("jobs", "half")).wait().unwrap());

    // Retention moves those three and the state up, and the follower deletes their first copies.
    (0..40).for_each(|_| send(Message::new("noise", "x".repeat(500))));
    assert_eq!(work_off(&worker(&client, "noise")).len(), 40);
    clock.advance(Duration::from_secs(2));
    eventually(|| follower.store().stats().log.start.0 > 0);

    ["leased", "acked", "unread"].into_iter().for_each(|body| send(Message::new("jobs", body)));
    let jobs = worker(&client, "jobs");
    let _leased = jobs.try_recv().unwrap().unwrap();
    jobs.try_recv().unwrap().unwrap().ack().wait().unwrap();
    (0..3).for_each(|_| send(Message::new("events", "event")));
    let events = reader(&client);
    let queue = events.queues("events").wait().unwrap().remove(0);
    events.seek(&queue, Seek::Offset(QueueOffset(2))).wait().unwrap();
    events.commit_offset(&queue, QueueOffset(2)).wait().unwrap();

    leading.disk.cut_power();
    following.disk.cut_power();
    let (_promoted, client) = open(following.options.clone());
    assert_eq!(reader(&client).committed_offset(&queue).wait().unwrap(), Some(QueueOffset(2)));
    let jobs = worker(&client, "jobs");
    assert_eq!(work_off(&jobs), ["unread"]);

    let deciding = client.producer("shop").checker(|_| TransactionState::Commit);
    let _deciding = deciding.topic("jobs").start().unwrap();
    for (wait, arrives) in
        [(HOUR / 60, "half"), (HOUR, "leased"), (HOUR, "level"), (3 * HOUR, "timer")]
    {
        clock.advance(wait);
        assert_eq!(work_off(&jobs), [arrives]);
    }
}
