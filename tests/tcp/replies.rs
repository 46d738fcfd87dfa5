//! Replies that are reordered, late, missing, cut up, oversized or garbage.

use std::io::Write;
use std::thread;
use std::time::Duration;

use pocketmq::QueueOffset;
use pocketmq::internals::wire::{Frame, MAX_FRAME_BYTES, ReplyTo};
use pocketmq::internals::{CallError, Request, Response};
use pocketmq::protocol::{Cause, MessageQueue, ResultCode};

use crate::mock::*;

#[test]
fn requests_arrive_in_order_and_replies_find_their_calls_in_any() {
    let server = Server::up();
    let client = server.client();
    let calls: Vec<_> = (0..2000).map(|n| client.ask(n)).collect();

    let mut accepted = server.accept();
    let mut requests: Vec<_> = calls.iter().map(|_| accepted.read()).collect();
    assert!(requests.iter().zip(0..).all(|(request, n)| word_of(request) == n.to_string()));
    fastrand::Rng::with_seed(1).shuffle(&mut requests);
    requests.iter().for_each(|request| accepted.write(&echo_of(request)));
    calls.into_iter().zip(0..).for_each(|(call, n)| assert_eq!(call.wait(), echoed(n)));
}

#[test]
fn threads_share_one_connection() {
    let server = Server::up();
    let client = server.client();
    let (link, to) = (&client.link, &client.to);
    thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for word in (0..50).map(|n| format!("{thread}.{n}")) {
                    let call = link.invoke(to, &question(&word), &Vec::new(), PATIENCE);
                    assert_eq!(call.wait(), echoed(word));
                }
            });
        }
        let mut accepted = server.accept();
        (0..8 * 50).for_each(|_| drop(accepted.echo()));
    });
}

#[test]
fn a_late_repeated_or_unasked_reply_is_dropped_and_the_connection_goes_on() {
    let server = Server::up();
    let client = server.client();
    assert_eq!(client.invoke(&question("late"), MOMENT).wait(), Err(CallError::Timeout(MOMENT)));
    drop(client.ask("given up"));
    let wanted = client.ask("wanted");

    let mut accepted = server.accept();
    let (late, _given_up, request) = (accepted.echo(), accepted.echo(), accepted.read());
    accepted.write(&echo_of(&late));
    accepted.write(&Frame { opaque: -7, ..echo_of(&late) });
    accepted.write(&echo_of(&request));
    accepted.write(&Frame { opaque: request.opaque, ..echo_of(&late) });
    let last = client.ask("last");
    accepted.echo();
    assert_eq!((last.wait(), wanted.wait()), (echoed("last"), echoed("wanted")));
}

#[test]
fn a_deadline_needs_no_timer_of_the_callers_executor() {
    let server = Server::up();
    let client = server.client();
    let without_timers = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let missing = client.invoke(&question("missing"), MOMENT);
    let endless = client.invoke(&question("endless"), Duration::MAX);
    assert_eq!(without_timers.block_on(missing), Err(CallError::Timeout(MOMENT)));

    let mut accepted = server.accept();
    accepted.read();
    accepted.echo();
    assert_eq!(without_timers.block_on(endless), echoed("endless"));
}

#[test]
fn a_reply_may_come_a_byte_at_a_time() {
    let server = Server::up();
    let client = server.client();
    let call = client.ask("slowly");
    let mut accepted = server.accept();
    accepted.stream.set_nodelay(true).unwrap();
    for byte in bytes_of(&echo_of(&accepted.read())) {
        accepted.stream.write_all(&[byte]).unwrap();
    }
    assert_eq!(call.wait(), echoed("slowly"));
}

#[test]
fn a_reply_of_the_largest_size_is_read() {
    let server = Server::up();
    let client = server.client();
    let call = client.ask("large");
    let mut accepted = server.accept();
    let reply = echo_of(&accepted.read());
    let padding = vec![0; MAX_FRAME_BYTES - bytes_of(&reply).len()];
    accepted.write(&Frame { body: padding.into(), ..reply });
    assert_eq!(call.wait(), echoed("large"));
}

#[test]
fn bytes_that_are_no_frame_fail_the_waiting_calls_by_name_and_the_next_call_reconnects() {
    let oversized = (MAX_FRAME_BYTES as u32 - 3).to_be_bytes();
    let cases: [(&[u8], &str); 4] = [
        (&oversized, "16777217 bytes is over the limit"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "over the limit"),
        (b"\0\0\0\x08\x07\0\0\x04oops", "no encoding 7"),
        (b"\0\0\0\x08\0\0\0\x04oops", "unreadable frame header"),
    ];
    let server = Server::up();
    let client = server.client();
    for (garbage, reason) in cases {
        let (answered, waiting) = (client.ask("answered"), client.ask("waiting"));
        let mut accepted = server.accept();
        accepted.echo();
        accepted.stream.write_all(garbage).unwrap();

        let error = waiting.wait().unwrap_err();
        assert!(error.may_have_happened());
        let text = error.to_string();
        assert!(text.contains(reason) && text.contains(server.address.as_str()), "{text}");
        assert_eq!(answered.wait(), echoed("answered"));
    }
}

#[test]
fn half_a_reply_is_a_lost_connection() {
    let server = Server::up();
    let client = server.client();
    let call = client.ask("cut");
    let mut accepted = server.accept();
    let reply = bytes_of(&echo_of(&accepted.read()));
    accepted.stream.write_all(&reply[..reply.len() - 1]).unwrap();
    drop(accepted);
    assert_eq!(call.wait(), client.disconnected());
}

#[test]
fn a_refusal_or_a_reply_with_the_wrong_fields_fails_only_its_own_call() {
    let server = Server::up();
    let client = server.client();
    let max_offset = Request::MaxOffset { queue: MessageQueue::new("topic", "broker", 0) };
    let [refused, garbled, fine] = [(); 3].map(|()| client.invoke(&max_offset, PATIENCE));

    let mut accepted = server.accept();
    let request = accepted.read();
    accepted.refuse(&request, ResultCode::SYSTEM_BUSY);
    for offset in ["many", "7"] {
        let mut reply = ReplyTo::of(&accepted.read()).encode(Ok(&Response::Done));
        reply.fields.push("offset", offset);
        accepted.write(&reply);
    }
    assert_eq!(refused.wait().unwrap_err().code(), Some(ResultCode::SYSTEM_BUSY));
    assert!(
        matches!(garbled.wait(), Err(CallError::BadReply(reason)) if reason.contains("offset"))
    );
    assert_eq!(fine.wait(), Ok(Response::Offset(QueueOffset(7))));
}

#[test]
fn a_request_too_large_for_a_frame_is_refused_unsent() {
    let server = Server::up();
    let client = server.client();
    let error = client.ask("x".repeat(MAX_FRAME_BYTES)).wait().unwrap_err();
    assert_eq!((error.cause(), error.may_have_happened()), (Some(Cause::TooLarge), false));

    let call = client.ask("small");
    server.accept().echo();
    assert_eq!(call.wait(), echoed("small"));
}
