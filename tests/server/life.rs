//! Starting and stopping, of the listener and of the brokers behind it.

use pocketmq::disk::SimDisk;
use pocketmq::net::ListenOptions;
use pocketmq::{Loopback, Message, PocketMq};

use crate::raw::{LONG, Raw, pull};
use crate::rig::{Rig, broker};

#[test]
fn a_broker_that_leaves_closes_its_connections_and_gets_its_port_back_when_it_returns() {
    let disk = SimDisk::new(1);
    let first = broker("broker-a", &disk);
    let loopback = Loopback::new([first.clone()]);
    let listener = loopback.listen(ListenOptions::new()).unwrap();
    let address = listener.brokers()[0].1;
    let (mut client, mut name_server) =
        (Raw::connect(address), Raw::connect(listener.name_server()));
    client.send(Message::new("t", "before")).unwrap();

    loopback.leave("broker-a");
    first.close().unwrap();
    drop(first);
    client.expect_closed();
    let mut too_early = Raw::connect(address);
    too_early.begin_send(Message::new("t", "meanwhile"));
    too_early.expect_closed();

    loopback.join(broker("broker-a", &disk));
    assert_eq!(name_server.route("t").unwrap(), [address.to_string()]);
    assert_eq!(Raw::connect(address).bodies("t"), ["before"]);
}

#[test]
fn the_embedded_handle_shares_its_messages_with_clients_on_sockets() {
    let dir = tempfile::tempdir().unwrap();
    let mq = PocketMq::open(&dir).unwrap();
    let listener = mq.listen(ListenOptions::new()).unwrap();
    Raw::connect(listener.brokers()[0].1).send(Message::new("t", "from afar")).unwrap();
    let job = mq.consumer("g", "t").open().unwrap().recv().wait().unwrap();
    assert_eq!(job.text().unwrap(), "from afar");
}

#[test]
fn clients_of_a_paused_listener_wait_and_then_see_what_was_done_meanwhile() {
    let rig = Rig::with(ListenOptions::new().paused());
    let mut early = rig.client();
    let waiting = early.begin_send(Message::new("t", "early"));
    let other = rig.loopback.listen(ListenOptions::new()).unwrap();
    Raw::connect(other.brokers()[0].1).send(Message::new("t", "meanwhile")).unwrap();
    assert_eq!(rig.listener.connections(), 0);

    rig.listener.resume();
    early.outcome(waiting).unwrap();
    assert_eq!(early.bodies("t"), ["meanwhile", "early"]);
}

fn use_and_drop() {
    let rig = Rig::new();
    let mut client = rig.client();
    client.begin(&pull("quiet", 0, LONG));
    client.send(Message::new("t", "hello")).unwrap();
    drop(rig);
    client.expect_closed();
}

#[tokio::test]
async fn async_code_can_start_and_drop_it() {
    use_and_drop();
}

/// Counts threads and descriptors, so it runs in a process of its own.
#[cfg(target_os = "linux")]
#[test]
fn it_leaves_no_thread_or_descriptor() {
    if crate::child::dir().is_none() {
        let output = crate::child::command(&[], "unused".as_ref()).output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let count = |what| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
    // tokio keeps a pair of sockets for signals, once any runtime has run.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let (threads, descriptors) = (count("task"), count("fd"));

    use_and_drop();
    assert_eq!(count("fd"), descriptors);
    runtime.block_on(async { use_and_drop() });
    assert_eq!(count("fd"), descriptors);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let failing = ListenOptions::new().broker_port(taken.local_addr().unwrap().port());
    Rig::new().loopback.listen(failing).unwrap_err();
    drop(taken);
    assert_eq!(count("fd"), descriptors);
    // The system lists a thread for a moment after it was joined.
    crate::rig::eventually(|| count("task") == threads);
}
