//! A client's identity, life and background work.

use std::time::Duration;

use pocketmq::Message;
use pocketmq::client::{
    Client, ClientError, ClientManager, ErrorKind, RpcContext, RpcHook, ServiceState,
    TransactionState,
};
use pocketmq::internals::Fields;
use pocketmq::protocol::{RequestKind, ResultCode};

use crate::rig::{Local, Rig, SECOND, assert_says, inbox, on_every_backend, refusal};

on_every_backend!(
    a_manager_shares_one_client_for_each_id,
    a_group_has_one_producer_in_a_client_at_a_time,
    a_client_goes_through_its_states_once,
    the_last_handle_can_be_dropped_by_a_callback,
);

fn a_manager_shares_one_client_for_each_id(rig: &Rig) {
    let manager = ClientManager::new(rig.transport.clone());
    let named = |name: &str| manager.client(rig.options().instance_name(name).unit_name("east"));
    let first = named("one");
    assert_eq!(first.id(), format!("{}@one@east", rig.transport.local_ip()));
    assert_ne!(manager.client(rig.options()).id(), manager.client(rig.options()).id());

    let producer = first.producer("p").start().unwrap();
    drop(first);
    assert_eq!(named("one").producer("p").start().unwrap_err().kind(), ErrorKind::GroupTaken);
    named("two").producer("p").start().unwrap();
    drop(producer);
    let second = named("one");
    assert_eq!(second.state(), ServiceState::Created);
    second.shutdown();
    assert_eq!(named("one").state(), ServiceState::Created);
}

fn a_group_has_one_producer_in_a_client_at_a_time(rig: &Rig) {
    let client = rig.client();
    let start = |group: &str| client.producer(group).start();
    let first = start("p").unwrap();
    assert_says(start("p").unwrap_err(), &["already has a producer of group \"p\""]);
    first.shutdown();
    let second = start("p").unwrap();
    drop(first);
    assert_eq!(start("p").unwrap_err().kind(), ErrorKind::GroupTaken);
    drop(second);
    start("p").unwrap();

    for (group, cause) in
        [("", "empty"), ("a b", "' '"), ("DEFAULT_PRODUCER", "reserves"), (&"g".repeat(121), "121")]
    {
        assert_says(start(group).unwrap_err(), &[cause]);
    }
    assert_says(
        client.producer("p").max_message_bytes(0).start().unwrap_err(),
        &["max_message_bytes"],
    );
}

fn a_client_goes_through_its_states_once(rig: &Rig) {
    let (topic, client) = (rig.topic(1), rig.client());
    assert_eq!(client.state(), ServiceState::Created);
    let producer = client.producer("p").topic(&topic).start().unwrap();
    assert_eq!(client.state(), ServiceState::Running);
    client.clone().shutdown();
    client.shutdown();

    assert_eq!([client.state(), producer.state()], [ServiceState::Shutdown; 2]);
    let outcomes = [
        producer.send(Message::new(&topic, "x")).wait().map(drop),
        client.producer("q").start().map(drop),
        client.admin().topics().wait().map(drop),
    ];
    assert_eq!(outcomes.map(|outcome| outcome.unwrap_err().kind()), [ErrorKind::Closed; 3]);
}

fn the_last_handle_can_be_dropped_by_a_callback(rig: &Rig) {
    let (topic, client, (go, gate), (report, reports)) =
        (rig.topic(1), rig.client(), inbox(), inbox());
    // The checker lives exactly as long as the client's producer.
    let (alive, gone) = std::sync::mpsc::channel::<()>();
    let checker = move |_: &_| {
        alive.send(()).map_or(TransactionState::Unknown, |()| TransactionState::Commit)
    };
    let producer =
        client.producer(&rig.name()).checker(checker).timeout(rig.long_timeout()).start().unwrap();
    producer.send(Message::new(&topic, "x")).callback(move |sent| {
        gate.next();
        drop(client);
        report.send(sent).unwrap();
    });
    drop(producer);
    go.send(()).unwrap();
    reports.next().unwrap();
    assert_eq!(
        gone.recv_timeout(crate::rig::PATIENCE),
        Err(std::sync::mpsc::RecvTimeoutError::Disconnected)
    );
}

#[test]
fn the_same_seed_gives_the_same_ids_and_queues() {
    let run = |seed| {
        let local = Local::new();
        let (topic, client) = (local.topic(8), local.client_with(local.options().seed(seed)));
        let producer = client.producer("p").start().unwrap();
        let sent = [(); 3].map(|()| producer.send(Message::new(&topic, "x")).wait().unwrap());
        (client.id().to_owned(), sent.map(|sent| (sent.id, sent.queue)))
    };
    assert_eq!(run(7), run(7));
    let (seven, eight) = (run(7), run(8));
    assert!(seven.0 != eight.0 && seven.1[0].0 != eight.1[0].0);
}

#[test]
fn scheduled_tasks_keep_rocketmqs_times_and_end_with_the_last_handle() {
    let local = Local::new();
    let topic = local.topic(1);
    let producer = local.client().producer("p").topic(&topic).start().unwrap();
    local.script.take_all();
    let mut seen = Vec::new();
    for second in 1..=61 {
        local.pass(SECOND);
        seen.extend(local.script.take_all().iter().map(|asked| (second, asked.kind)));
    }
    let rounds =
        [1, 31, 61].map(|second| [(second, RequestKind::Route), (second, RequestKind::Heartbeat)]);
    assert_eq!(seen, rounds.concat());

    drop(producer);
    local.pass(100 * SECOND);
    assert_eq!(
        local.script.take_all().iter().map(|asked| asked.kind).collect::<Vec<_>>(),
        [RequestKind::Unregister]
    );
}

#[test]
fn name_servers_are_looked_up_after_ten_seconds_and_then_every_two_minutes() {
    let local = Local::new();
    let client = local.client();
    let _producer = client.producer("p").start().unwrap();
    // A refusal is an answer, so it is no reason to look for another name server.
    local.script.on(RequestKind::TopicList, |_, _| refusal(ResultCode::NO_PERMISSION));
    let in_use = || {
        client.admin().topics().wait().unwrap_err();
        local.script.take(RequestKind::TopicList).remove(0).to
    };
    for (next, seconds) in [("second:1", 10), ("third:1", 120)] {
        let before = in_use();
        local.script.list_name_servers(vec![next.into()]);
        local.pass((seconds - 1) * SECOND);
        assert_eq!(in_use(), before);
        local.pass(SECOND);
        assert_eq!(in_use().as_str(), next);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn an_event_driven_client_that_only_sends_has_no_thread() {
    use pocketmq::client::ClientOptions;
    use pocketmq::disk::SimDisk;
    use pocketmq::{BrokerOptions, Geometry, Loopback, StoreOptions};

    const IS_ALONE: &str = "POCKETMQ_TEST_IS_ALONE";
    const CLIENTS: usize = 32;
    // Threads are counted by process, so it runs in one that has no other test.
    if std::env::var_os(IS_ALONE).is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        alone.args(["--exact", "instance::an_event_driven_client_that_only_sends_has_no_thread"]);
        let output = alone.env(IS_ALONE, "1").output().unwrap();
        return assert_says(String::from_utf8_lossy(&output.stdout), &["ok. 1 passed"]);
    }
    let options = BrokerOptions::new().store(
        StoreOptions::new().disk(SimDisk::new(1)).geometry(Geometry::with_segment_bytes(256 << 10)),
    );
    let loopback = Loopback::new([options.topic("orders", 1).open("/store").unwrap()]);
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let senders = |options: ClientOptions| {
        [(); CLIENTS].map(|()| {
            let client = options.clone().build(loopback.clone());
            let producer = client.producer("p").timeout(crate::rig::PATIENCE).start().unwrap();
            producer.send(Message::new("orders", "x")).wait().unwrap();
            producer
        })
    };
    // The broker starts a few of its own as it needs them.
    let before = threads();
    let _quiet = senders(ClientOptions::new().event_driven());
    assert!(threads() < before + CLIENTS / 2, "{before} threads became {}", threads());
    let _periodic = senders(ClientOptions::new());
    assert!(threads() >= before + CLIENTS);
}

#[test]
fn a_broker_that_no_route_names_gets_no_more_heartbeats() {
    let local = Local::with_brokers(&["a", "b"]);
    let topic = local.topic(1);
    let _producer = local.client().producer("p").topic(&topic).start().unwrap();
    local.pass(SECOND);
    assert_eq!(local.script.take(RequestKind::Heartbeat).len(), 2);
    local.stop("b");
    local.pass(30 * SECOND);
    assert_eq!(local.script.take(RequestKind::Heartbeat).len(), 1);
}

#[test]
fn an_event_driven_client_is_silent_when_idle_and_lives_through_a_restart() {
    let local = Local::new();
    let (topic, client) = (local.topic(1), local.client_with(local.options().event_driven()));
    let producer = client.producer("p").timeout(Duration::MAX).topic(&topic).start().unwrap();
    local.script.take_all();
    local.restart("a");
    local.pass(3600 * SECOND);
    assert!(local.script.take_all().is_empty());

    producer.send(Message::new(&topic, "x")).wait().unwrap();
    local.stop("a");
    assert_eq!(
        producer.send(Message::new(&topic, "x")).wait().unwrap_err().kind(),
        ErrorKind::Unreachable
    );
    local.start("a");
    assert_eq!(producer.send(Message::new(&topic, "x")).wait().unwrap().queue_offset.0, 1);
}

#[test]
fn rpc_hooks_see_every_request_and_can_add_fields_or_stop_it() {
    struct Stamp(std::sync::mpsc::Sender<(RequestKind, bool)>);
    impl RpcHook for Stamp {
        fn before(&self, call: &RpcContext<'_>, fields: &mut Fields) -> Result<(), String> {
            fields.push(("after".into(), fields.len().to_string()));
            if call.kind == RequestKind::TopicList { Err("not today".into()) } else { Ok(()) }
        }

        fn after(&self, call: &RpcContext<'_>, outcome: Result<(), &ClientError>) {
            self.0.send((call.kind, outcome.is_ok())).unwrap();
        }
    }
    let (local, (report, seen)) = (Local::new(), inbox());
    let topic = local.topic(1);
    let client: Client =
        local.client_with(local.options().rpc_hook(Stamp(report)).namespace_header("v2"));
    client.producer("p").start().unwrap().send(Message::new(&topic, "x")).wait().unwrap();

    assert_eq!(seen.drain(), [(RequestKind::Route, true), (RequestKind::Send, true)]);
    let fields = [("nsd", "true"), ("ns", "v2"), ("after", "2")]
        .map(|(name, value)| (name.into(), value.into()));
    assert_eq!(local.script.take(RequestKind::Send)[0].fields, fields);
    assert_eq!(client.admin().topics().wait().unwrap_err().kind(), ErrorKind::Forbidden);
    assert!(local.script.take_all().is_empty());
}

#[test]
fn a_panic_in_an_rpc_hook_ends_no_scheduled_task() {
    struct Fragile(std::sync::Once);
    impl RpcHook for Fragile {
        fn before(&self, call: &RpcContext<'_>, _: &mut Fields) -> Result<(), String> {
            let mut is_first = false;
            if call.kind == RequestKind::Heartbeat {
                self.0.call_once(|| is_first = true);
            }
            assert!(!is_first, "as intended");
            Ok(())
        }
    }
    let local = Local::new();
    let client = local.client_with(local.options().rpc_hook(Fragile(std::sync::Once::new())));
    let _producer = client.producer("p").topic(&local.topic(1)).start().unwrap();
    local.pass(31 * SECOND);
    assert_eq!(local.script.take(RequestKind::Heartbeat).len(), 1);
}
