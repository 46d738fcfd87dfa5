//! A listening fixture: its commands, and what its faults look like on a socket.

use pocketmq::Message;
use pocketmq::internals::wire::Frame;
use pocketmq::internals::{PeerRequest, Request, SendBack};
use pocketmq::net::{ListenOptions, Listener};
use pocketmq::protocol::{ResultCode, SendStatus};
use pocketmq::testing::TestBroker;
use serde_json::{Value, json};

use crate::raw::{Raw, code, join};
use crate::rig::Rig;

struct Fixture(Listener);

impl Fixture {
    fn new() -> Self {
        let fixture = TestBroker::builder().topic("t", 1).start().unwrap();
        Self(fixture.listen(ListenOptions::new()).unwrap())
    }

    fn client(&self) -> Raw {
        Raw::connect(self.0.brokers()[0].1)
    }

    /// As the manual tells other languages to.
    fn attempt(&self, command: impl ToString) -> Frame {
        let mut client = Raw::connect(self.0.name_server());
        client.write(&Frame { body: command.to_string().into(), ..Frame::request(28100) });
        client.response(0)
    }

    fn command(&self, command: Value) -> Value {
        let answer = self.attempt(command);
        assert_eq!(answer.code, 0, "{}", answer.remark);
        serde_json::from_slice(&answer.body).unwrap()
    }

    fn fault(&self, fault: &str) {
        self.command(json!({ "command": "fault", "rule": { "fault": fault, "on": "send" } }));
    }

    fn advance(&self, millis: u64) -> i64 {
        self.command(json!({ "command": "advance", "millis": millis }))["now"].as_i64().unwrap()
    }
}

#[test]
fn a_delayed_message_is_due_when_the_clock_is_advanced_to_it() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.send(Message::new("t", "in 5 s").delay_level(2)).unwrap();
    let before = fixture.advance(4999);
    assert!(client.bodies("t").is_empty());
    assert_eq!(fixture.advance(1), before + 1);
    assert_eq!(client.bodies("t"), ["in 5 s"]);
}

#[test]
fn a_transaction_check_reaches_its_producer_with_the_port_in_it() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    client.ask::<()>(&join("producer"));
    client.broker_request();
    let half = Message::new("t", "half").property("TRAN_MSG", "true").property("PGROUP", "senders");
    client.send(half).unwrap();
    fixture.advance(60_000);
    let PeerRequest::CheckTransaction(check) = client.broker_request().0 else { panic!() };
    assert_eq!(check.message.body(), b"half");
    assert_eq!(check.message.store_host(), fixture.0.brokers()[0].1);
}

#[test]
fn a_dead_letter_names_its_original_by_an_id_that_can_be_dialled() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    let original = client.send(Message::new("t", "poison")).unwrap().offset_id;
    client.ask::<()>(&Request::SendBack(SendBack {
        group: "readers".into(),
        position: original.position,
        delay_level: -1,
        max_reconsume_times: None,
        id: String::new(),
        topic: "t".into(),
    }));
    let letter = client.records("%DLQ%readers").remove(0);
    assert_eq!(letter.properties().get("ORIGIN_MESSAGE_ID"), Some(&*original.to_string()));
    letter.check_trailer().unwrap();
}

#[test]
fn faults_look_as_they_would_from_a_real_broker() {
    let fixture = Fixture::new();
    let mut client = fixture.client();
    for fault in ["busy", "flush-timeout", "timeout", "reply-lost", "broker-down"] {
        fixture.fault(fault);
    }
    assert_eq!(code(client.send(Message::new("t", "busy"))), ResultCode::SYSTEM_BUSY);
    let sent = client.send(Message::new("t", "not flushed")).unwrap();
    assert_eq!(sent.status, SendStatus::FlushTimeout);
    client.begin_send(Message::new("t", "lost"));
    client.begin_send(Message::new("t", "unanswered"));
    assert!(!client.has_unclaimed());
    let left = fixture.command(json!({ "command": "faults" }));
    assert_eq!(left["faults"][0]["fault"], "broker-down");
    client.begin_send(Message::new("t", "down"));
    client.expect_closed();
    assert_eq!(fixture.client().bodies("t"), ["not flushed", "unanswered"]);
}

#[test]
fn a_restart_keeps_messages_and_a_reset_does_not_and_both_close_connections() {
    let fixture = Fixture::new();
    for (command, kept) in [
        (json!({ "command": "restart" }), 1),
        (json!({ "command": "restart", "power_cut": true }), 2),
        (json!({ "command": "reset" }), 0),
    ] {
        let mut client = fixture.client();
        client.send(Message::new("t", "hello")).unwrap();
        fixture.command(command);
        client.expect_closed();
        assert_eq!(fixture.client().bodies("t").len(), kept);
        assert_eq!(fixture.command(json!({ "command": "stats" }))["topics"][0]["messages"], kept);
    }
}

#[test]
fn a_bad_command_is_refused_with_its_cause() {
    let fixture = Fixture::new();
    for (command, cause) in [
        ("", "cannot read the command"),
        (r#"{"command":"rewind"}"#, "unknown variant `rewind`"),
        (r#"{"command":"advance","millis":-1}"#, "-1"),
        (r#"{"command":"reset","topic":"t"}"#, "unknown field `topic`"),
        (r#"{"command":"fault","rule":{"fault":"flush-timeout","on":"ack"}}"#, "only a send"),
    ] {
        let answer = fixture.attempt(command);
        assert_eq!(answer.code, ResultCode::INVALID_PARAMETER.0);
        assert!(answer.remark.contains(cause), "{}", answer.remark);
    }
}

#[test]
fn a_listener_that_is_not_a_fixture_takes_no_commands() {
    let rig = Rig::new();
    let reset = Request::Control { command: r#"{"command":"reset"}"#.into() };
    for mut client in [rig.name_server(), rig.client()] {
        assert_eq!(code(client.call(&reset)), ResultCode::NO_PERMISSION);
    }
}
