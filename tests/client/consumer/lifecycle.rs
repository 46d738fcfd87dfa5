//! Starting, changing and stopping a consumer.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pocketmq::client::{
    Client, ConsumeStatus, ErrorKind, OrderlyStatus, PushConsumer, PushConsumerBuilder,
    ServiceState,
};
use pocketmq::internals::{Call, Request, Response};
use pocketmq::protocol::{RequestKind, ResultCode};
use pocketmq::{BrokerOptions, Filter, Loopback, Message};

use super::scene::{Heard, Scene, slowly};
use crate::rig::{Local, Rig, SECOND, assert_says, inbox, on_every_backend, refusal};

on_every_backend!(
    subscriptions_change_while_it_runs,
    a_client_has_one_consumer_of_a_group_at_a_time,
    the_broker_can_ask_for_a_report,
);

fn subscriptions_change_while_it_runs(rig: &Rig) {
    let (scene, other, heard) = (Scene::new(rig, 1), Scene::new(rig, 1), Heard::default());
    let consumer = heard.start(scene.push());
    consumer.subscribe(&other.topic, Filter::tags("x")).wait().unwrap();
    other.send_message(0, other.message("a").tag("x"));
    scene.expect(&heard, "a");

    consumer.subscribe(&other.topic, Filter::tags("y")).wait().unwrap();
    consumer.unsubscribe(&scene.topic).wait().unwrap();
    assert!(scene.held(&consumer.status()).is_empty());
    scene.send(0, "later");
    other.send_message(0, other.message("unwanted").tag("x"));
    other.send_message(0, other.message("b").tag("y"));
    scene.expect(&heard, "a b");

    consumer.subscribe(&scene.topic, Filter::ALL).wait().unwrap();
    scene.expect(&heard, "a b later");
}

fn a_client_has_one_consumer_of_a_group_at_a_time(rig: &Rig) {
    let scene = Scene::new(rig, 1);
    let client = scene.client();
    let start = || client.pull_consumer(&scene.group).subscribe(&scene.topic, Filter::ALL).start();
    let first = start().wait().unwrap();
    assert_eq!(start().wait().unwrap_err().kind(), ErrorKind::GroupTaken);
    assert_eq!(scene.admin.members(&scene.group).wait().unwrap().len(), 1);

    first.shutdown().wait().unwrap();
    assert_eq!(first.state(), ServiceState::Shutdown);
    assert_eq!(scene.admin.members(&scene.group).wait(), Ok(Vec::new()));
    assert_eq!(first.subscribe("t", Filter::ALL).wait().unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(scene.held(&start().wait().unwrap().status()), [0]);
}

fn the_broker_can_ask_for_a_report(rig: &Rig) {
    let (scene, heard) = (Scene::new(rig, 1), Heard::default());
    let client = scene.client();
    let builder = client.push_consumer(&scene.group).subscribe(&scene.topic, Filter::tags("a"));
    let _consumer = heard.start_orderly(builder);
    scene.send_message(0, scene.message("x").tag("a"));
    scene.await_committed(0, 1);

    let broker = &scene.admin.route(&scene.topic).wait().unwrap().brokers[0];
    let (group, client_id) = (scene.group.clone(), client.id().into());
    let report = rig.ask(&broker.addresses[&0], &Request::ConsumerReport { group, client_id });
    let Response::Text(report) = report else { panic!("{report:?}") };
    let (topic, name) = (&scene.topic, &broker.name);
    let queue = format!(r#"{{"topic":"{topic}","brokerName":"{name}","queueId":0}}:{{"#);
    assert_says(&report, &[&queue, r#""commitOffset":1,"#, r#""locked":true"#]);
    assert_says(&report, &[r#""PROP_CONSUMEORDERLY":"true""#, r#""codeSet":[97]"#]);
}

#[test]
fn a_start_that_breaks_a_rule_names_it_and_joins_nothing() {
    let rig = Local::new();
    let (scene, client) = (Scene::new(&rig, 1), rig.client());
    let good = || client.push_consumer("g").subscribe(&scene.topic, Filter::ALL);
    let error =
        |own: PushConsumerBuilder| own.start(|_| ConsumeStatus::Success).wait().unwrap_err();
    rig.script
        .on(RequestKind::CheckSubscription, |_, _| refusal(ResultCode::SUBSCRIPTION_PARSE_FAILED));
    for (builder, cause) in [
        (client.push_consumer(""), "group name is empty"),
        (client.push_consumer("../g").broadcasting_with_offsets_in("unused"), "contains '.'"),
        (client.push_consumer("DEFAULT_CONSUMER"), "reserves"),
        (good().subscribe("a b", Filter::ALL), "contains ' '"),
        (good().subscribe(&scene.topic, Filter::sql("a = 1").unwrap()), "as scripted"),
        (good().consume_threads(0), "consume_threads is 0"),
        (good().batch_size(1025), "batch_size is 1025"),
        (good().pull_batch_size(0), "pull_batch_size is 0"),
        (good().max_span(0), "above zero"),
        (good().consume_timeout(Duration::ZERO), "consume_timeout"),
    ] {
        let error = error(builder);
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert_says(error, &[cause]);
    }
    rig.script.on(RequestKind::Heartbeat, |_, _| refusal(ResultCode::NO_PERMISSION));
    assert_eq!(error(good()).code(), Some(ResultCode::NO_PERMISSION));
    rig.script.heal();
    assert_eq!(scene.admin.members("g").wait(), Ok(Vec::new()));
    assert_eq!(scene.held(&Heard::default().start(good()).status()), [0]);
}

#[test]
fn a_suspended_consumer_keeps_its_queues_and_delivers_nothing() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let consumer = heard.start_orderly(scene.push());
    consumer.pause();
    scene.send(0, "a b");
    rig.pass(100 * SECOND);
    assert_eq!((heard.words().as_str(), scene.held(&consumer.status())), ("", vec![0]));
    consumer.resume();
    scene.settle();
    assert_eq!(heard.words(), "a b");
}

/// Shuts `consumer` down, and returns how many seconds that took.
fn time_shutdown(rig: &Local, consumer: &PushConsumer) -> u32 {
    let mut shutdown = consumer.shutdown();
    let mut is_over = || Pin::new(&mut shutdown).poll(&mut Context::from_waker(Waker::noop()));
    assert!(is_over().is_pending());
    let over = (1..1000).find(|_| {
        rig.pass(SECOND);
        is_over().map(Result::unwrap).is_ready()
    });
    over.unwrap()
}

#[test]
fn a_shutdown_waits_for_the_listener_and_its_successor_repeats_nothing() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let listener = slowly(&rig, 7 * SECOND, ConsumeStatus::Success);
    let consumer = heard.start_with(scene.push().consume_threads(2), listener);
    let _successor = heard.start(scene.push());
    scene.send(0, "slow1 slow2 waiting");
    scene.settle();
    assert_eq!(time_shutdown(&rig, &consumer), 7);
    assert_eq!(heard.sorted(), "slow1 slow2 waiting");
}

#[test]
fn a_shutdown_gives_up_on_a_listener_at_its_limit_but_leaves_the_queue_locked() {
    let rig = Local::new();
    let (scene, old, new) = (Scene::new(&rig, 1), Heard::default(), Heard::default());
    let listener = slowly(&rig, 500 * SECOND, OrderlyStatus::Success);
    let consumer = old.start_orderly_with(scene.push().shutdown_wait(90 * SECOND), listener);
    let _successor = new.start_orderly(scene.push());
    scene.send(0, "done slow");
    scene.settle();
    assert_eq!(time_shutdown(&rig, &consumer), 90);
    rig.pass(40 * SECOND);
    assert_eq!(new.words(), "");
    rig.pass(400 * SECOND);
    assert_eq!(new.words(), "slow");
}

#[test]
fn a_shutdown_that_cannot_save_an_offset_says_so() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let consumer = heard.start(scene.push());
    scene.settle();
    rig.script.on(RequestKind::CommitOffset, |_, _| refusal(ResultCode::SYSTEM_BUSY));
    scene.send(0, "a");
    scene.expect(&heard, "a");
    assert_says(consumer.shutdown().wait().unwrap_err(), &["cannot save", &scene.topic]);
    assert_eq!(scene.admin.members(&scene.group).wait(), Ok(Vec::new()));
}

#[test]
fn a_listener_can_shut_its_own_consumer_down_or_drop_it() {
    for asks in [true, false] {
        let rig = Local::new();
        let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
        let slot = Arc::new(Mutex::new(None::<PushConsumer>));
        let own = Arc::clone(&slot);
        let consumer = heard.start_with(scene.push().consume_threads(1), move |_| {
            let consumer = own.lock().unwrap().take().unwrap();
            if asks {
                consumer.shutdown().wait().unwrap();
            }
            ConsumeStatus::Success
        });
        *slot.lock().unwrap() = Some(consumer);
        scene.send(0, "last unseen");
        scene.settle();
        assert_eq!((heard.words().as_str(), scene.committed(0)), ("last", Some(1)));
        assert_eq!(scene.admin.members(&scene.group).wait(), Ok(Vec::new()));
    }
}

#[test]
fn shutting_the_client_down_saves_offsets_and_frees_locks() {
    let rig = Local::new();
    let (scene, heard) = (Scene::new(&rig, 1), Heard::default());
    let client = scene.client();
    let builder = client.push_consumer(&scene.group).subscribe(&scene.topic, Filter::ALL);
    let consumer = heard.start_orderly(builder);
    scene.settle();
    rig.script.on(RequestKind::CommitOffset, |asked, proceed| match asked.timeout {
        Some(_) => refusal(ResultCode::SYSTEM_BUSY),
        None => proceed(),
    });
    scene.send(0, "a");
    scene.expect(&heard, "a");
    client.shutdown();
    assert_eq!((consumer.state(), consumer.shutdown().wait()), (ServiceState::Shutdown, Ok(())));

    let _successor = heard.start_orderly(scene.push());
    scene.send(0, "b");
    scene.expect(&heard, "a b");
}

#[test]
fn on_the_system_clock_dropping_every_handle_frees_the_directory_at_once() {
    let dir = tempfile::tempdir().unwrap();
    let (kept, messages) = inbox();
    let mut earlier = Vec::new();
    for round in 0..10 {
        let broker = BrokerOptions::new().topic("t", 2).open(&dir).unwrap();
        let (client, kept) = (Client::new(Loopback::new([broker])), kept.clone());
        let producer = client.producer("p").timeout(Duration::MAX).start().unwrap();
        producer.send(Message::new("t", round.to_string())).wait().unwrap();
        let builder = client.push_consumer("g").subscribe("t", Filter::ALL);
        let _consumer = Heard::default().start_with(builder, move |messages| {
            let _held_by_the_listener = &producer;
            kept.send(messages[0].clone()).unwrap();
            ConsumeStatus::Success
        });
        drop(client);
        earlier.push(messages.next());
        assert_eq!(earlier[round].text(), Ok(&*round.to_string()));
    }
}

#[test]
fn a_shutdown_that_waits_for_a_broker_ends_when_the_client_is_shut_down() {
    let rig = Local::new();
    let scene = Scene::new(&rig, 1);
    let client = scene.client();
    let builder = client.push_consumer(&scene.group).subscribe(&scene.topic, Filter::ALL);
    let consumer = Heard::default().start(builder);
    rig.script.on(RequestKind::Unregister, |asked, proceed| match asked.timeout {
        Some(_) => Call::later(std::future::pending()),
        None => proceed(),
    });
    let mut shutdown = consumer.shutdown();
    let mut look = || Pin::new(&mut shutdown).poll(&mut Context::from_waker(Waker::noop()));
    assert_eq!(look(), Poll::Pending);
    scene.settle();
    assert_eq!(look(), Poll::Pending);
    client.shutdown();
    assert_eq!(look(), Poll::Ready(Ok(())));
}
