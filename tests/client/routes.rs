//! Finding queues, and noticing that they have changed.

use pocketmq::Message;
use pocketmq::client::{ErrorKind, Producer};
use pocketmq::internals::{Call, CallError, Response};
use pocketmq::protocol::{Permission, RequestKind, TopicConfig, TopicRoute, Transport};

use crate::rig::{Local, SECOND, assert_says};

fn queues(producer: &Producer, topic: &str) -> String {
    let queues = producer.queues(topic).wait().unwrap();
    queues
        .iter()
        .map(|queue| format!("{}{}", queue.broker, queue.queue))
        .collect::<Vec<_>>()
        .join(" ")
}

fn edit_routes(local: &Local, edit: impl Fn(&mut TopicRoute) + Send + Sync + 'static) {
    local.script.on(RequestKind::Route, move |_, proceed| {
        Call::ready(proceed().wait().map(|answer| {
            let mut route = TopicRoute::try_from(answer).unwrap();
            edit(&mut route);
            Response::Route(route)
        }))
    });
}

#[test]
fn a_route_is_fetched_at_start_and_then_only_when_a_change_is_announced() {
    let local = Local::new();
    let (topic, client) = (local.topic(1), local.client());
    let producer = client.producer("p").topic(&topic).start().unwrap();
    local.script.take_all();
    (0..3).for_each(|_| drop(producer.send(Message::new(&topic, "x")).wait().unwrap()));
    assert!(local.script.take(RequestKind::Route).is_empty());

    local.broker("a").create_topic(TopicConfig::new(&topic, 2)).unwrap();
    assert_eq!(queues(&producer, &topic), "a0 a1");
}

#[test]
fn without_announcements_a_change_is_found_by_the_next_refresh() {
    let local = Local::new();
    local.script.announce_nothing();
    let topic = local.topic(1);
    let producer = local
        .client_with(local.options().event_driven())
        .producer("p")
        .topic(&topic)
        .start()
        .unwrap();
    local.pass(SECOND);
    local.broker("a").create_topic(TopicConfig::new(&topic, 2)).unwrap();
    local.pass(29 * SECOND);
    assert_eq!(queues(&producer, &topic), "a0");
    local.pass(SECOND);
    assert_eq!(queues(&producer, &topic), "a0 a1");
}

#[test]
fn only_writable_queues_on_a_master_are_sent_to() {
    let local = Local::with_brokers(&["a", "b", "c"]);
    let topic = local.topic(2);
    let mut read_only = TopicConfig::new(&topic, 2);
    read_only.permission = Permission::READ;
    local.client().admin().on_broker("a").create_topic(read_only.clone()).wait().unwrap();
    assert_eq!(queues(&local.producer(), &topic), "b0 b1 c0 c1");

    edit_routes(&local, |route| {
        let addresses =
            &mut route.brokers.iter_mut().find(|broker| &*broker.name == "b").unwrap().addresses;
        *addresses = [(1, addresses[&0].clone())].into();
    });
    assert_eq!(queues(&local.producer(), &topic), "c0 c1");

    local.client().admin().on_broker("c").create_topic(read_only).wait().unwrap();
    let error = local.producer().send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoRoute);
    assert_says(error, &["no writable queue"]);
}

#[test]
fn an_ordered_topic_keeps_its_queues_while_a_broker_is_away() {
    let local = Local::with_brokers(&["a", "b"]);
    let mut config = TopicConfig::new("ordered", 2);
    config.ordered = true;
    local.client().admin().create_topic(config).wait().unwrap();
    let producer = local.producer();
    local.stop("a");

    assert_eq!(queues(&producer, "ordered"), "a0 a1 b0 b1");
    let send = |key: i32| producer.send(Message::new("ordered", "x")).by_hash(key).wait();
    assert_eq!(send(3).unwrap().queue.to_string(), "ordered/b/1");
    assert_says(send(1).unwrap_err(), &["\"a\" has no master"]);

    edit_routes(&local, |route| route.order_config = Some("b:1;nonsense;a:2".into()));
    assert_eq!(queues(&local.producer(), "ordered"), "b0 a0 a1");
}

#[test]
fn an_unknown_topic_has_no_route_where_brokers_create_none() {
    let local = Local::with(&["a"], |options| options.auto_create_topics(false));
    let (client, producer) = (local.client(), local.producer());
    let error = producer.send(Message::new("absent", "x")).wait().unwrap_err();
    assert_eq!((error.kind(), error.may_be_stored()), (ErrorKind::NoRoute, false));
    assert_says(error, &["no broker has topic \"absent\""]);
    assert_eq!(
        client.producer("p").topic("absent").start().unwrap_err().kind(),
        ErrorKind::NoRoute
    );

    client.admin().create_topic(TopicConfig::new("absent", 1)).wait().unwrap();
    producer.send(Message::new("absent", "x")).wait().unwrap();
    client.producer("p").topic("absent").start().unwrap();
}

#[test]
fn one_name_server_is_used_until_it_fails_and_then_the_next() {
    let local = Local::new();
    let (topic, working) = (local.topic(1), local.loopback.name_servers().remove(0));
    local.script.on(RequestKind::Route, |asked, proceed| match asked.to.as_str() {
        "down:1" => Call::ready(Err(CallError::Disconnected(asked.to.clone()))),
        _ => proceed(),
    });
    let admin =
        local.client_with(local.options().name_servers(&format!("down:1; {working}"))).admin();
    local.script.take_all();
    (0..2).for_each(|_| drop(admin.route(&topic).wait().unwrap()));
    let asked: Vec<_> = local.script.take_all().into_iter().map(|asked| asked.to).collect();
    assert_eq!(asked, ["down:1".into(), working.clone(), working]);

    let cut_off =
        local.client_with(local.options().name_servers("down:1")).producer("p").start().unwrap();
    let error = cut_off.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!((error.kind(), error.may_be_stored()), (ErrorKind::Unreachable, false));
}

#[test]
fn a_sends_timeout_cuts_its_route_look_up_short() {
    let local = Local::new();
    let (topic, clock) = (local.topic(1), local.clock.clone());
    let options =
        local.options().call_timeout(3 * SECOND).name_servers("silent:1; silent:2; silent:3");
    let producer = local.client_with(options).producer("p").timeout(4 * SECOND).start().unwrap();
    local.script.on(RequestKind::Route, move |asked, _| {
        let timeout = asked.timeout.unwrap();
        clock.advance(timeout);
        Call::ready(Err(CallError::Timeout(timeout)))
    });
    local.script.take_all();

    let error = producer.send(Message::new(&topic, "x")).wait().unwrap_err();
    assert_eq!((error.kind(), error.may_be_stored()), (ErrorKind::Timeout, false));
    let given = local.script.take(RequestKind::Route).into_iter().map(|asked| asked.timeout);
    assert_eq!(Vec::from_iter(given), [Some(3 * SECOND), Some(SECOND)]);
}

#[test]
fn the_last_route_serves_while_no_name_server_answers() {
    let local = Local::new();
    let topic = local.topic(1);
    let producer = local.client().producer("p").topic(&topic).start().unwrap();
    local.script.on(RequestKind::Route, |_, _| Call::ready(Err(CallError::Timeout(SECOND))));
    local.restart("a");
    local.pass(100 * SECOND);
    producer.send(Message::new(&topic, "x")).wait().unwrap();
}
