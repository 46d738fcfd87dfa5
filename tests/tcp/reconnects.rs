//! Servers that are down, go away, fall silent or stop reading.

use std::time::Instant;

use pocketmq::internals::CallError;
use pocketmq::internals::PeerEvent::{Connected, Disconnected};
use pocketmq::protocol::ResultCode;

use crate::mock::*;

#[test]
fn a_server_that_is_down_is_unreachable_until_it_is_up() {
    let server = Server::down();
    let client = server.client();
    let error = client.ask("early").wait().unwrap_err();
    assert!(matches!(&error, CallError::Unreachable { address, .. } if *address == server.address));
    assert!(!error.may_have_happened());

    let server = server.listen();
    let call = client.ask("in time");
    server.accept().echo();
    assert_eq!(call.wait(), echoed("in time"));
    client.hears(&[Connected]);
}

#[test]
fn attempts_on_a_server_that_is_down_are_spaced_out() {
    let server = Server::down();
    let client = server.client();
    let start = Instant::now();
    (0..4).for_each(|n| drop(unsent(client.ask(n))));
    assert!(start.elapsed().as_millis() >= 100 + 200 + 200);
}

#[test]
fn a_lost_connection_fails_its_calls_which_are_not_repeated() {
    let server = Server::up();
    let client = server.client();
    let lost = client.ask("lost");
    server.accept().read();
    assert_eq!(lost.wait(), client.disconnected());

    let next = client.ask("next");
    assert_eq!(word_of(&server.accept().echo()), "next");
    assert_eq!(next.wait(), echoed("next"));
    client.hears(&[Connected, Disconnected, Connected]);
}

#[test]
fn a_broker_that_had_a_heartbeat_is_dialled_again_unasked() {
    let server = Server::down();
    let client = server.client();
    unsent(client.heartbeat());

    let server = server.listen();
    for _ in 0..2 {
        drop(server.accept());
        client.hears(&[Connected, Disconnected]);
    }
}

#[test]
fn go_away_repeats_the_request_elsewhere_while_the_old_connection_finishes() {
    let server = Server::up();
    let client = server.client();
    let (held, turned_away) = (client.ask("held"), client.ask("turned away"));
    let turned_away = std::thread::spawn(|| turned_away.wait());

    let mut old = server.accept();
    let (first, second) = (old.read(), old.read());
    old.refuse(&second, ResultCode::GO_AWAY);
    let mut new = server.accept();
    new.echo();
    old.write(&echo_of(&first));

    assert_eq!((held.wait(), turned_away.join().unwrap()), (echoed("held"), echoed("turned away")));
    assert_eq!(old.next(), None);
    client.hears(&[Connected, Disconnected, Connected]);
}

#[tokio::test]
async fn a_second_go_away_is_the_answer() {
    let server = Server::up();
    let client = server.client();
    let call = client.ask("twice");
    let refuser = std::thread::spawn(move || {
        for mut accepted in (0..2).map(|_| server.accept()) {
            let request = accepted.read();
            accepted.refuse(&request, ResultCode::GO_AWAY);
        }
    });
    assert_eq!(call.await.unwrap_err().code(), Some(ResultCode::GO_AWAY));
    refuser.join().unwrap();
}

#[test]
fn a_server_that_stays_silent_after_a_timeout_is_given_up() {
    let server = Server::up();
    let client = Client::new(&server.transport().stall_timeout(MOMENT), &server.address);
    let (short, long) = (client.invoke(&question("short"), MOMENT), client.ask("long"));
    let _silent = server.accept();
    assert_eq!(short.wait(), Err(CallError::Timeout(MOMENT)));
    assert_eq!(long.wait(), client.disconnected());
    client.hears(&[Connected, Disconnected]);
}

#[test]
fn a_server_that_stops_reading_is_given_up() {
    let server = Server::up();
    let transport = server.transport().stall_timeout(MOMENT);
    let client = Client::new(&transport, &server.address);
    let call = client.ask("x".repeat(15 << 20));
    let _deaf = server.accept();
    assert_eq!(call.wait(), client.disconnected());
}

#[test]
fn unsent_output_is_bounded_for_one_address_and_drains_when_it_reads_again() {
    let (deaf, other) = (Server::up(), Server::up());
    let client = Client::new(&deaf.transport().max_unsent_bytes(1 << 20), &deaf.address);
    let large = client.ask("x".repeat(15 << 20));
    assert!(unsent(client.ask("over")).contains("1048576 bytes or more wait to be written"));
    assert!(matches!(client.tell("over"), Err(CallError::Unreachable { .. })));

    let call = client.link.invoke(&other.address, &question("other"), &Vec::new(), PATIENCE);
    other.accept().echo();
    assert_eq!(call.wait(), echoed("other"));

    let mut accepted = deaf.accept();
    let request = accepted.read();
    accepted.refuse(&request, ResultCode::SYSTEM_BUSY);
    assert_eq!(large.wait().unwrap_err().code(), Some(ResultCode::SYSTEM_BUSY));
    let call = client.ask("after");
    accepted.echo();
    assert_eq!(call.wait(), echoed("after"));
}
